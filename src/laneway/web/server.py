"""The HTTP server. Each part of it is loaded by the first request that needs that part.

uvicorn, FastAPI and the MCP SDK take seconds and tens of megabytes between them, which a
gateway should pay neither before it has connected nor if nobody calls.
"""

from __future__ import annotations

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from laneway.runtime.gateway import Gateway
from laneway.web.door import Door

if TYPE_CHECKING:
    import uvicorn
    from starlette.types import ASGIApp, Receive, Scope, Send

    Opener = Callable[[], AbstractAsyncContextManager[ASGIApp]]

log = logging.getLogger(__name__)

T = TypeVar("T")

TOOLS_PATH = "/mcp"
_SECONDS_TO_ANSWER = 2


class Server:
    """Enter it before the gateway, so that agents keep their tools through the drain."""

    def __init__(self, door: Door, gateway: Gateway) -> None:
        self._door = door
        self._gateway = gateway
        self._closing = asyncio.Event()
        self._importing = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []
        self._apps: dict[str, asyncio.Future[ASGIApp]] = {}
        self._uvicorn: uvicorn.Server | None = None
        self._accepting: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    def open(self) -> None:
        """Start to answer, now that the gateway is ready."""
        self._accepting = asyncio.create_task(self._accept())

    async def __aexit__(self, *_: object) -> None:
        if self._accepting:
            self._accepting.cancel()
            with suppress(asyncio.CancelledError):
                await self._accepting
        # The apps end their streams, which uvicorn would otherwise wait for.
        self._closing.set()
        await asyncio.gather(*self._tasks)
        if self._uvicorn:
            await self._uvicorn.shutdown()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._closing.is_set():
            app = _plain(503, b"stopping")
        elif scope["path"] == TOOLS_PATH:
            app = await self._app("tools", self._tools)
        elif not self._door.token:
            app = _plain(404, b"not found")
        elif scope["path"] == "/healthz":
            is_damaged = self._gateway.db.is_damaged
            app = _plain(503, b"the database is damaged") if is_damaged else _plain(200, b"ok")
        else:
            app = await self._app("site", partial(self._site, self._door.token))
        await app(scope, receive, send)

    def _tools(self) -> Opener:
        from laneway.web.tools import tool_server

        return partial(tool_server, self._gateway)

    def _site(self, token: str) -> Opener:
        from laneway.web.site import site

        return partial(site, self._gateway, token)

    async def _accept(self) -> None:
        await _first_caller(self._door.listener)
        server = await self._off_the_loop(partial(_uvicorn_for, self))
        # Not `serve`, which would take over the signals and wake ten times a second.
        await server.startup([self._door.listener])
        self._uvicorn = server

    async def _app(self, name: str, load: Callable[[], Opener]) -> ASGIApp:
        if name not in self._apps:
            self._apps[name] = asyncio.get_running_loop().create_future()
            self._tasks.append(asyncio.create_task(self._run_app(name, load)))
        return await asyncio.shield(self._apps[name])

    async def _run_app(self, name: str, load: Callable[[], Opener]) -> None:
        """An app is entered and left in one task, as the task groups inside it demand."""
        try:
            opener = await self._off_the_loop(load)
            async with opener() as app:
                self._apps[name].set_result(app)
                await self._closing.wait()
        except Exception:
            log.exception("the web server's %s failed", name)
            if not (waiting := self._apps.pop(name)).done():
                waiting.set_result(_plain(500, b"failed to start; see the gateway's log"))

    async def _off_the_loop(self, load: Callable[[], T]) -> T:
        # Two threads that import one package can each find it half made.
        async with self._importing:
            return await asyncio.to_thread(load)


def _uvicorn_for(app: ASGIApp) -> uvicorn.Server:
    import uvicorn

    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_ANSWER,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    return server


async def _first_caller(listener: socket.socket) -> None:
    loop, knocked = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener.fileno(), knocked.set)
    try:
        await knocked.wait()
    finally:
        loop.remove_reader(listener.fileno())


def _plain(status: int, text: bytes) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % len(text))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": text})

    return answer
