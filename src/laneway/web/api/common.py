"""What the routes share."""

import json
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.sse import ServerSentEvent
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import JSONResponse

from laneway.runtime.gateway import Gateway
from laneway.store.work.usage_reports import UsageReports
from laneway.web.logins import Logins
from laneway.web.open_threads import OpenThreads

Id = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f]+$")]
Serial = Annotated[int, Field(ge=1, le=2**53)]
Limit = Annotated[int, Field(ge=1, le=100)]


@dataclass(slots=True)
class Context:
    gateway: Gateway
    token: str
    logins: Logins
    threads: OpenThreads
    usage: UsageReports = field(default_factory=UsageReports)
    closed: bool = False


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Here = Annotated[Context, Depends(_context)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True, slots=True)
class Problem:
    detail: str


class Json(JSONResponse):
    """In ASCII, because an agent's text can hold half a character, which UTF-8 can't."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def event(content: Any) -> ServerSentEvent:
    return ServerSentEvent(raw_data=json.dumps(content, default=asdict))
