"""Everything that is served but the agents' tools."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from laneway.runtime.gateway import Gateway
from laneway.web import webhooks
from laneway.web.api import build_api
from laneway.web.api.common import Context
from laneway.web.guard import CONSOLE_PATH, Guard
from laneway.web.logins import Logins
from laneway.web.open_threads import OpenThreads

_CONSOLE = Path(__file__).with_name("console")
# Room for the longest chat message, with every character escaped.
_MAX_BODY_BYTES = 8 << 20


@asynccontextmanager
async def site(gateway: Gateway, token: str) -> AsyncIterator[ASGIApp]:
    private = build_api()
    logins = Logins(gateway.db, token)
    private.state.context = context = Context(gateway, token, logins, OpenThreads(gateway))
    private.add_route("/", lambda _: FileResponse(_CONSOLE / "index.html"))
    private.mount(CONSOLE_PATH, StaticFiles(directory=_CONSOLE))
    bounded = RequestBodyLimitMiddleware(private, _MAX_BODY_BYTES)

    # A webhook comes through a proxy or a tunnel, under any Host, and has a signature of its own.
    app = FastAPI(openapi_url=None)
    app.include_router(webhooks.router(gateway))
    app.mount("", Guard(bounded, token, logins, lambda: gateway.config.server))
    try:
        yield app
    finally:
        context.closed = True
        gateway.changes.pass_on()
        await context.threads.close()
