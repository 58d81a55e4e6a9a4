"""How a command tells the gateway that it has stored a schedule: it connects to a socket."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from laneway.platforms.local.folder import Folder

_SOCKET = "schedules.sock"


@asynccontextmanager
async def hearing_bell(state_dir: Path, on_ring: Callable[[], None]) -> AsyncIterator[None]:
    def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.close()
        on_ring()

    with (
        Folder(state_dir, _SOCKET).listening() as listener,
        closing(await asyncio.start_unix_server(answer, sock=listener)),
    ):
        # Someone may have come just before the bell was there.
        on_ring()
        yield


def ring_bell(state_dir: Path) -> bool:
    """False if no gateway heard it."""
    with suppress(OSError):
        if connection := Folder(state_dir, _SOCKET).connect():
            connection.close()
            return True
    return False
