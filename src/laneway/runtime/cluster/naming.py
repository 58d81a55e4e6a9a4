"""A node's name, which ties its lanes to the disk that has their files."""

import asyncio
import logging
import secrets
import socket
from pathlib import Path

from laneway.config.schema import Config
from laneway.domain.errors import LanewayError
from laneway.store.cluster import nodes
from laneway.store.cluster.nodes import Node
from laneway.store.database import Database
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)


def node_name(config: Config) -> str:
    if config.node.name:
        return config.node.name
    path = config.state_dir / "node-name"
    if not _read(path):
        path.write_text(f"{socket.gethostname()}-{secrets.token_hex(3)}")
    return _read(path)


async def claim_name(db: Database, me: Node, state_dir: Path) -> None:
    """Join in place of the name's last host, once that is known to be no longer at work."""
    path = state_dir / "node-host"
    # We hold the folder's lock, so whoever last served from it is gone.
    predecessor = _read(path)

    def join(tx: Tx) -> tuple[str, float] | None:
        other = nodes.namesake(tx, me.name)
        if other and other[0] != predecessor:
            return other
        nodes.join(tx, me)
        return None

    first_seen = other = await db.write_at_once(join)
    if other:
        log.info("another node is named %s; waiting to see whether it is alive", me.name)
    while other:
        if other != first_seen:
            raise LanewayError(
                f"Another node named {me.name} is running. Give this one its own `node.name`."
            )
        await asyncio.sleep(0.5)
        other = await db.write_at_once(join)
    path.write_text(me.host)


def _read(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
