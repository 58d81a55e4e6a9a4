"""How a command tells the gateway that it has stored a schedule: it connects to a socket."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from laneway.platforms.local.folder import Folder

_SOCKET = "schedules.sock"


@asynccontextmanager
async def listening_for_schedules(
    state_dir: Path, on_new: Callable[[], None]
) -> AsyncIterator[None]:
    def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.close()
        on_new()

    with (
        Folder(state_dir, _SOCKET).listening() as listener,
        closing(await asyncio.start_unix_server(answer, sock=listener)),
    ):
        # One may have been stored just before the socket was there.
        on_new()
        yield


def announce_schedule(state_dir: Path) -> bool:
    """False if no gateway heard it."""
    with suppress(OSError):
        if connection := Folder(state_dir, _SOCKET).connect():
            connection.close()
            return True
    return False
