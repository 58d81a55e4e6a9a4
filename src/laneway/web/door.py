"""Where the server listens, and the two files in state_dir that let its owner in."""

import errno
import logging
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from laneway import atomic
from laneway.config.schema import Config, Server
from laneway.domain.errors import LanewayError
from laneway.platforms.local.folder import Folder

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_REACHED_AT = {"0.0.0.0": _LOOPBACK, "::": "::1"}


class Door(Struct, frozen=True):
    """A bound socket. Connections queue on it until a server takes them."""

    listener: socket.socket
    token: str | None = None
    """What the API asks for. Without one, only the agents' tools are served."""

    @property
    def url(self) -> str:
        bound, port = self.listener.getsockname()[:2]
        host = _REACHED_AT.get(bound, bound)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def front_door(config: Config) -> Iterator[Door]:
    """The gateway's own address, which is published in state_dir while it is open."""
    with _listen_as_configured(config.server) as listener:
        door = Door(listener, api_token(config))
        published = _url_file(config.state_dir)
        _write_privately(published, door.url)
        try:
            yield door
        finally:
            published.unlink(missing_ok=True)


@contextmanager
def tools_door() -> Iterator[Door]:
    with _listen(_LOOPBACK, 0) as listener:
        yield Door(listener)


def published_url(state_dir: Path) -> str | None:
    """The address of the last gateway here. One that was killed leaves its address behind."""
    return _read(_url_file(state_dir))


def serving_at(state_dir: Path) -> str | None:
    """The address of the gateway that is running on a state folder, if one is."""
    # By the terminals' socket, because connecting to the port would start the web server.
    if (url := published_url(state_dir)) and (connection := Folder(state_dir).connect()):
        connection.close()
        return url
    return None


def api_token(config: Config) -> str:
    """`server.token`, or else the one in state_dir, which is made if it is missing."""
    if config.server.token:
        return config.server.token.get_secret_value()
    path = config.state_dir / "token"
    if not (token := _read(path)):
        _write_privately(path, token := secrets.token_urlsafe(32))
    return token


def _listen_as_configured(server: Server) -> socket.socket:
    host, _, port = server.listen.rpartition(":")
    try:
        return _listen(host.strip("[]"), int(port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE and "listen" not in server.model_fields_set:
            log.info("%s is taken, so a free port is used; server.listen sets one", server.listen)
            return _listen(host, 0)
        cause = str(error.strerror).partition(" (while")[0]
        raise LanewayError(
            f"Can't listen on {server.listen}: {cause}. Set server.listen to another address."
        ) from error


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    # Connections inherit this. Without it a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url_file(state_dir: Path) -> Path:
    return state_dir / "url"


def _read(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise LanewayError(f"Can't read {path}: {error.strerror}.") from error


def _write_privately(path: Path, line: str) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        atomic.write(path, f"{line}\n".encode())
    except OSError as error:
        raise LanewayError(f"Can't write {path}: {error.strerror}.") from error
