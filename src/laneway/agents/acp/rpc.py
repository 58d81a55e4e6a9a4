"""JSON-RPC 2.0 over a process's standard streams, one message to a line.

The official SDK is not used here, because all that laneway would take from it is this framing.
Importing any part of it loads its whole schema, which takes 0.45 s and 30 MiB, and a task for
each notification triples the cost of an update. The tests check what laneway sends against the
SDK's schema.
"""

import asyncio
import itertools
import json
import logging
from collections.abc import Callable
from typing import Any, Protocol

from laneway.domain.errors import AgentError

log = logging.getLogger(__name__)

Json = dict[str, Any]
RequestId = int | str
Reply = asyncio.Future[Json]

METHOD_NOT_FOUND = -32601
_encode = json.JSONEncoder(separators=(",", ":")).encode


class RpcError(Exception):
    """The peer answered a request with an error."""

    def __init__(self, error: Json) -> None:
        super().__init__(error.get("code"))
        self.code = error.get("code")
        self.message = str(error.get("message", ""))
        self.data = error.get("data")


class Handler(Protocol):
    """Both methods are called in wire order, and neither may wait."""

    def notified(self, method: str, params: Json) -> None: ...

    def requested(self, request_id: RequestId, method: str, params: Json) -> bool:
        """Whether the method is known. If so, the handler owes a `respond`, now or later."""


class Rpc:
    def __init__(self, write: Callable[[bytes], None], handler: Handler) -> None:
        self._write = write
        self._handler = handler
        self._ids = itertools.count()
        self._pending: dict[int, tuple[Reply, Callable[[Reply], None] | None]] = {}
        self._failure: str | None = None

    def request(
        self, method: str, params: Json, on_reply: Callable[[Reply], None] | None = None
    ) -> Reply:
        """The result, or an `RpcError`, or an `AgentError` if the peer is gone.

        The requester sees it before whatever follows it on the wire: through `on_reply`, or else
        because reading pauses for a round of the event loop.
        """
        if self._failure is not None:
            raise AgentError(self._failure)
        request_id = next(self._ids)
        reply: Reply = asyncio.Future()
        self._pending[request_id] = reply, on_reply
        self._send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return reply

    def notify(self, method: str, params: Json) -> None:
        self._send({"jsonrpc": "2.0", "method": method, "params": params})

    def respond(self, request_id: RequestId, result: Json) -> None:
        self._send({"jsonrpc": "2.0", "id": request_id, "result": result})

    async def read(self, lines: asyncio.StreamReader) -> None:
        """Dispatch until the stream ends. A line over the stream's limit raises `ValueError`."""
        while line := await lines.readline():
            try:
                message = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                continue  # Agents print banners and warnings among their messages.
            try:
                must_pause = self._dispatch(message)
            except Exception as error:
                # Other lanes depend on this loop. The error's own text may quote the message.
                log.warning("Skipped a message from an agent: %s", type(error).__name__)
                continue
            if must_pause:
                await asyncio.sleep(0)

    def fail(self, reason: str) -> None:
        """Fail every request, open or still to come."""
        self._failure = reason
        for request_id in list(self._pending):
            self._settle(request_id, AgentError(reason))

    def _dispatch(self, message: object) -> bool:
        match message:
            case {"method": str(method), "id": int(request_id) | str(request_id)}:
                if not self._handler.requested(request_id, method, table(message, "params")):
                    error = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
                    self._send({"jsonrpc": "2.0", "id": request_id, "error": error})
            case {"method": str(method), "params": dict(params)}:
                self._handler.notified(method, params)
            case {"id": int(request_id)} if request_id in self._pending:
                if error := table(message, "error"):
                    return self._settle(request_id, RpcError(error))
                return self._settle(request_id, table(message, "result"))
        return False

    def _settle(self, request_id: int, outcome: Json | Exception) -> bool:
        """Whether the requester has yet to see it."""
        reply, on_reply = self._pending.pop(request_id)
        if reply.cancelled():
            return False
        if isinstance(outcome, Exception):
            reply.set_exception(outcome)
        else:
            reply.set_result(outcome)
        if on_reply:
            on_reply(reply)
        return on_reply is None

    def _send(self, message: Json) -> None:
        self._write(f"{_encode(message)}\n".encode())


def table(value: object, *path: str) -> Json:
    """The object at this path. An empty one stands for anything absent, null or misshapen."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(value: object) -> str:
    """A string that can be stored: JSON allows half a surrogate pair, and UTF-8 does not."""
    if not isinstance(value, str):
        return ""
    return value if value.isascii() else value.encode(errors="replace").decode()
