"""The HTTP API, which the console is built on."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.responses import Response

from laneway.domain.errors import LanewayError, StoreError
from laneway.web.api import (
    chat,
    gateway,
    kept,
    lanes,
    login,
    markdown,
    messages,
    names,
    pairings,
    projects,
    schedules,
    sessions,
    setup,
    turns,
)
from laneway.web.api.common import Json, Problem

_MOST_FAULTS_NAMED = 5


def build_api() -> FastAPI:
    """It answers once `state.context` is set. The guard in front of it checks the token."""
    app = FastAPI(
        title="laneway",
        version=version("laneway"),
        description="Times are seconds since the Unix epoch.",
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        default_response_class=Json,
        dependencies=[Depends(HTTPBearer(scheme_name="token"))],
        responses={"4XX": {"model": Problem, "description": "Refused"}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={RequestValidationError: _bad_input, LanewayError: _refused},
    )
    talking = (sessions, turns, messages, chat, names)
    operating = (setup, pairings, schedules, projects, kept)
    for module in (gateway, login, lanes, markdown, *talking, *operating):
        app.include_router(module.router)
    return app


async def _bad_input(_: Request, error: RequestValidationError) -> Response:
    """Name the fields, and never repeat what was sent."""
    faults = (
        f"{[part for part in fault['loc'] if isinstance(part, str)][-1]}: {fault['msg']}"
        for fault in error.errors()[:_MOST_FAULTS_NAMED]
    )
    return Json({"detail": "; ".join(faults)}, 422)


async def _refused(_: Request, error: LanewayError) -> Response:
    return Json({"detail": str(error)}, 503 if isinstance(error, StoreError) else 409)
