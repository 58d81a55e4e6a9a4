"""The agents' MCP server: stateless streamable HTTP, with a bearer token for each lane."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from laneway.domain.conversation import LONGEST_MESSAGE
from laneway.domain.errors import LanewayError
from laneway.domain.keys import LaneKey
from laneway.runtime.gateway import Gateway
from laneway.runtime.tools.caller import ToolError
from laneway.runtime.tools.toolbox import Toolbox
from laneway.runtime.turns.tokens import SERVER_NAME
from laneway.web import tool_definitions

Context = ServerRequestContext[Any]

# OpenCode and Claude give up on a call that is silent for 60 s.
PROGRESS_EVERY = 10.0
# JSON may spend twelve bytes on one character.
_LARGEST_BODY = 13 * LONGEST_MESSAGE
_LANE = "laneway.lane"


@asynccontextmanager
async def tool_server(gateway: Gateway) -> AsyncIterator[ASGIApp]:
    """This module is slow to import, so import it when it is needed, off the event loop."""
    calls = _Calls(gateway.toolbox)
    server = Server(SERVER_NAME, on_list_tools=calls.list_tools, on_call_tool=calls.call_tool)
    server.add_notification_handler(
        "notifications/cancelled", types.CancelledNotificationParams, calls.withdraw
    )
    manager = StreamableHTTPSessionManager(
        server, stateless=True, max_request_body_size=_LARGEST_BODY
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (lane := gateway.tokens.lane_of(token)):
            await manager.handle_request({**scope, _LANE: lane}, receive, send)
        else:
            text, challenge = "A lane's token is needed.", {"WWW-Authenticate": "Bearer"}
            await PlainTextResponse(text, 401, challenge)(scope, receive, send)

    async with manager.run():
        yield app


class _Calls:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._open: dict[tuple[LaneKey, types.RequestId | None], asyncio.Task[str]] = {}

    async def list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=name,
                description=description,
                input_schema=schema,
                annotations=types.ToolAnnotations(
                    read_only_hint=name in tool_definitions.READ_ONLY
                ),
            )
            for name, description, schema in tool_definitions.describe(
                self._toolbox.colleagues_of(_lane(context))
            )
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            text, failed = await self._run(context, params), False
        except LanewayError as error:
            text, failed = str(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    async def withdraw(self, context: Context, params: types.CancelledNotificationParams) -> None:
        """Without sessions, the SDK can't tell which request another one cancels. The token can."""
        if work := self._open.get((_lane(context), params.request_id)):
            work.cancel()

    async def _run(self, context: Context, params: types.CallToolRequestParams) -> str:
        """A call lasts no longer than its turn, nor than its client stays to listen."""
        key = (_lane(context), context.request_id)
        caller = self._toolbox.caller_in(key[0])
        tool = tool_definitions.parse(params.name, params.arguments or {})
        # Not in the SDK's task, whose cancellation would also cancel each await of our cleanup.
        self._open[key] = work = asyncio.create_task(tool.run(self._toolbox, caller))
        either: list[asyncio.Task[Any]] = [work, caller.live.task]
        try:
            for beat in itertools.count(1):
                done, _ = await asyncio.wait(
                    either, timeout=PROGRESS_EVERY, return_when=asyncio.FIRST_COMPLETED
                )
                if done:
                    break
                await context.session.report_progress(beat)
        finally:
            self._open.pop(key, None)
            work.cancel()
        if work.cancelled() or not work.done():
            raise ToolError("The call was withdrawn, or your turn has ended.")
        return work.result()


def _lane(context: Context) -> LaneKey:
    assert context.request is not None
    return LaneKey(context.request.scope[_LANE])
