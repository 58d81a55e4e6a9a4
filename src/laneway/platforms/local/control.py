"""The control socket: a command sends the gateway one word, and reads the result as JSON."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, Literal

from laneway.domain.errors import LanewayError
from laneway.platforms.local.folder import Folder

_SOCKET = "control.sock"
_PATIENCE = 60

Request = Literal["reload", "schedules", "pairings", "desks"]
"""Read the config again, or look at one of the others, which have just changed."""
Result = dict[str, Any]


@asynccontextmanager
async def taking_requests(
    state_dir: Path, handlers: Mapping[Request, Callable[[], Awaitable[Result]]]
) -> AsyncIterator[None]:
    by_line = {f"{request}\n".encode(): handler for request, handler in handlers.items()}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            try:
                if not (handler := by_line.get(await reader.read(100))):
                    raise LanewayError("It is another version of laneway. Restart it.")
                result = await handler()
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
        result = _ask(state_dir, "reload")
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or "it gave no answer"
        raise LanewayError(f"Can't tell the gateway on {state_dir} to reload: {why}.") from error
    if result and "error" in result:
        raise LanewayError(f"The gateway keeps its old config. {result['error']}")
    return result


def announce(state_dir: Path, changed: Literal["schedules", "pairings", "desks"]) -> bool:
    """False if no gateway heard it."""
    with suppress(OSError, ValueError):
        return _ask(state_dir, changed) is not None
    return False


def _ask(state_dir: Path, request: Request) -> Result | None:
    if not state_dir.is_dir() or not (connection := Folder(state_dir, _SOCKET).connect()):
        return None
    connection.settimeout(_PATIENCE)
    with connection, connection.makefile("rb") as stream:
        connection.sendall(f"{request}\n".encode())
        result: Result = json.load(stream)
    return result
