"""This node's name, and its right to act, which it renews while it can reach the database."""

import asyncio
import logging
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from time import monotonic

from laneway import atomic
from laneway.config.schema import Config
from laneway.domain.errors import LanewayError, LeaseLostError, StoreError
from laneway.runtime.tasks import Tasks
from laneway.store.cluster import nodes, signals
from laneway.store.cluster.nodes import LEASE_SECONDS, Node
from laneway.store.cluster.signals import EVERY_NODE
from laneway.store.database import Database
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

BEAT = 1.5
# A node stops acting well before the others may start, so that a post on its way has time to land.
_TRUSTED_FOR = LEASE_SECONDS - 2


class Lease:
    def __init__(self, worker: str, db: Database, tasks: Tasks, lost: asyncio.Event) -> None:
        self._worker = worker
        self._db = db
        self._tasks = tasks
        self._lost = lost
        self._trusted_until = 0.0
        self.predecessor = ""
        """The worker that last served from this state folder."""
        self.predecessor_lapsed = False
        """It lost its lease, and wasn't stopped or killed."""

    async def take(self, me: Node, state_dir: Path) -> None:
        path, self._lapse = state_dir / "node-worker", state_dir / "node-lapsed"
        self.predecessor = _read(path)
        self.predecessor_lapsed = self._lapse.exists()
        await _claim_name(self._db, me, self.predecessor)
        atomic.write(path, me.worker.encode())
        self._lapse.unlink(missing_ok=True)
        self._db.write_as(me.worker, self._lose)
        self._trusted_until = monotonic() + _TRUSTED_FOR
        self._tasks.spawn(self._watch())
        await self._renew(announce=True)
        self._tasks.spawn(self._keep())

    async def require(self) -> None:
        if monotonic() >= self._trusted_until:
            self._lose()
        if self._lost.is_set():
            raise asyncio.CancelledError

    async def _keep(self) -> None:
        while not self._lost.is_set():
            await asyncio.sleep(BEAT)
            try:
                await self._renew()
            except LeaseLostError:
                return
            except StoreError as error:
                log.warning("can't renew this node's lease: %s", error)

    async def _renew(self, *, announce: bool = False) -> None:
        def renew(tx: Tx) -> tuple[float, float | None, list[str]]:
            began, now = monotonic(), nodes.renew(tx, self._worker)
            expelled = nodes.expel_expired(tx)
            if expelled or announce:
                signals.send(tx, EVERY_NODE, signals.RosterChanged())
            return began, now, expelled

        # Beside the writer, so that a backlog of turns can't cost the lease.
        began, now, expelled = await self._db.write_at_once(renew)
        for name in expelled:
            log.warning("node %s is gone, and the others take over its work", name)
        if now is None:
            self._lose()
        else:
            self._trusted_until = began + _TRUSTED_FOR
            self._db.set_time(now)

    async def _watch(self) -> None:
        while (left := self._trusted_until - monotonic()) > 0:
            await asyncio.sleep(left)
        self._lose()

    def _lose(self) -> None:
        if not self._lost.is_set():
            log.error("this node has lost its lease, so it ends its agents and sends nothing more")
            self._lost.set()
            self._db.abandon()
            # It only chooses the words in which the next worker tells the threads.
            with suppress(OSError):
                self._lapse.touch()


def node_name(config: Config) -> str:
    """It ties the node's lanes to the disk that has their files."""
    if config.node.name:
        return config.node.name
    path = config.state_dir / "node-name"
    if not _read(path):
        atomic.write(path, f"{socket.gethostname()}-{secrets.token_hex(3)}".encode())
    return _read(path)


async def _claim_name(db: Database, me: Node, predecessor: str) -> None:
    """Join instead of the name's last worker, once that is known to be no longer at work."""

    def join(tx: Tx) -> tuple[str, float] | None:
        other = nodes.namesake(tx, me.name)
        # We hold the folder's lock, so whoever last served from it is gone.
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


def _read(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""
