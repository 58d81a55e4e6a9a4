"""Where terminals and the gateway meet: an owner-only folder with a socket and thread locks."""

import fcntl
import hashlib
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from laneway.domain import keys
from laneway.domain.errors import LanewayError

# The kernel holds a socket's path in 104 bytes on macOS, and in 108 on Linux.
_LONGEST_SOCKET_PATH = 100


class ThreadInUseError(LanewayError):
    pass


class Folder:
    def __init__(self, state_dir: Path, socket_name: str = "gateway.sock") -> None:
        self._path = state_dir / "terminals"
        self._path.mkdir(mode=0o700, exist_ok=True)
        self._path.chmod(0o700)
        self.socket = self._path / socket_name

    @contextmanager
    def listening(self) -> Iterator[socket.socket]:
        """The caller must be the only gateway on this state: any socket there is a dead one's."""
        self.socket.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            with self._short_path() as path:
                listener.bind(path)
            try:
                self.socket.chmod(0o600)
                listener.listen()
                listener.setblocking(False)
                yield listener
            finally:
                self.socket.unlink(missing_ok=True)

    def connect(self) -> socket.socket | None:
        """None if no gateway is running."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            with self._short_path() as path:
                connection.connect(path)
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return None
        return connection

    @contextmanager
    def holding(self, chat: str, thread: str) -> Iterator[None]:
        """Keep every other terminal out of a thread, until this one leaves or dies."""
        name = hashlib.sha256(keys.join(chat, thread).encode()).hexdigest()[:32]
        path = self._path / f"{name}.lock"
        while True:
            with path.open("a") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise ThreadInUseError(
                        f"Thread {thread} is open in another terminal. "
                        "Close it there, or use another thread."
                    ) from None
                # The last holder removes the file, perhaps just after it was opened here.
                if os.fstat(file.fileno()).st_nlink:
                    try:
                        yield
                    finally:
                        path.unlink(missing_ok=True)
                    return

    @contextmanager
    def _short_path(self) -> Iterator[str]:
        if len(os.fsencode(self.socket)) <= _LONGEST_SOCKET_PATH:
            yield str(self.socket)
            return
        # Not in TMPDIR, which may be as deep as the state folder.
        with TemporaryDirectory(dir="/tmp") as shallow:
            link = Path(shallow, "link")
            link.symlink_to(self._path.absolute())
            yield str(link / self.socket.name)
