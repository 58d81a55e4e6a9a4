"""Everything that is served but the agents' tools."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from starlette.types import ASGIApp

from laneway.runtime.gateway import Gateway
from laneway.web import webhooks


@asynccontextmanager
async def site(gateway: Gateway, token: str) -> AsyncIterator[ASGIApp]:
    app = FastAPI(openapi_url=None)
    app.include_router(webhooks.router(gateway))
    yield app
