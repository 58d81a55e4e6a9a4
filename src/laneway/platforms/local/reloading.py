"""How a command asks the gateway to reload: it connects to a socket, and reads the result."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from laneway.domain.errors import LanewayError
from laneway.platforms.local.folder import Folder

_SOCKET = "reload.sock"
_PATIENCE = 60

Result = dict[str, Any]


@asynccontextmanager
async def taking_reloads(
    state_dir: Path, reload: Callable[[], Awaitable[Result]]
) -> AsyncIterator[None]:
    async def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                result = await reload()
            except LanewayError as error:
                result = {"error": str(error)}
            if not writer.is_closing():
                writer.write(json.dumps(result).encode())

    with (
        Folder(state_dir, _SOCKET).listening() as listener,
        closing(await asyncio.start_unix_server(answer, sock=listener)),
    ):
        yield


def ask_to_reload(state_dir: Path) -> Result | None:
    """None if no gateway is running."""
    try:
        if not state_dir.is_dir() or not (connection := Folder(state_dir, _SOCKET).connect()):
            return None
        connection.settimeout(_PATIENCE)
        with connection, connection.makefile("rb") as stream:
            result: Result = json.load(stream)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or "it gave no answer"
        raise LanewayError(f"Can't tell the gateway on {state_dir} to reload: {why}.") from error
    if "error" in result:
        raise LanewayError(f"The gateway keeps its old config. {result['error']}")
    return result
