"""A node's name, which ties its lanes to the disk that has their files."""

import secrets
import socket

from laneway.config.schema import Config


def node_name(config: Config) -> str:
    if config.node.name:
        return config.node.name
    path = config.state_dir / "node-name"
    if not (path.exists() and path.stat().st_size):
        path.write_text(f"{socket.gethostname()}-{secrets.token_hex(3)}")
    return path.read_text().strip()
