"""The gateway as a whole: its state, its metrics and its config."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import PlainTextResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from tzlocal import get_localzone_name

from laneway.config.platforms import LABELS
from laneway.runtime.reloading import Reloaded
from laneway.runtime.reports import directions
from laneway.runtime.reports.status import Status, status
from laneway.runtime.tasks import wait_for
from laneway.store.transaction import Tx
from laneway.store.work import usage
from laneway.store.work.usage_reports import DayUsage, PersonUsage
from laneway.web.api.common import Here, Id, Limit, event
from laneway.web.metrics import exposition

router = APIRouter(tags=["gateway"])

_BETWEEN_EVENTS = 0.4
# Commands, terminals and the clock change things too, and tell no gateway.
_LONGEST_SILENCE = 3

Days = Annotated[int, Query(ge=1, le=366, description="Today and the days before it.")]


@dataclass(frozen=True, slots=True)
class Usage:
    """A row for each agent on each day that it was used."""

    days: list[str]
    rows: list[DayUsage]


@router.get("/api/status")
async def get_status(here: Here) -> Status:
    """Open turns, the outbox and the accounts, across all nodes."""
    return await here.gateway.db.read(status, here.gateway.config)


@router.get("/api/events", response_class=EventSourceResponse)
async def follow_changes(here: Here) -> AsyncIterator[ServerSentEvent]:
    """An event at once, one after any turn changes its state, and one every three seconds."""
    async with here.gateway.changes.subscribe() as changed:
        while not here.closed:
            changed.clear()
            yield event({"now": here.gateway.db.clock()})
            await asyncio.sleep(_BETWEEN_EVENTS)
            await wait_for(changed, _LONGEST_SILENCE - _BETWEEN_EVENTS)


@router.post("/api/reload")
async def reload_config(here: Here) -> Reloaded:
    """Read this node's config file again. A bad one is a 409, and the old config stays."""
    return await here.gateway.reloader.reload()


@router.get("/api/platforms")
async def list_platforms() -> dict[str, str]:
    """What to call each platform, by the name that it has in keys and addresses."""
    return LABELS


@router.get("/api/timezone")
async def get_timezone() -> str:
    """The gateway's own, in which usage is counted and times are explained."""
    # A machine may have a zone with no name, as with `TZ=KST-9`.
    with suppress(LookupError):
        if name := get_localzone_name():
            return name
    return datetime.now().astimezone().isoformat()[-6:]


@router.get("/api/route")
async def explain_route(
    here: Here,
    platform: Id,
    account: Id,
    peer: Id,
    chat: Id | None = None,
    thread: Id | None = None,
    category: Id | None = None,
    private: bool = False,
) -> directions.Directions:
    """Where a message from `peer` would go, and why. With no `chat`, it is a direct message."""
    config = here.gateway.config
    try:
        where = directions.imagine(config, platform, account, peer, chat, thread, category, private)
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    return await here.gateway.db.read(directions.directions, config, where)


@router.get("/api/usage")
async def get_usage(here: Here, days: Days = 30) -> Usage:
    """Tokens and cost, for each day in the gateway's time zone."""

    def read(tx: Tx) -> Usage:
        period = usage.last_days(tx, days)
        return Usage(period, here.usage.by_day(tx, period[0]))

    return await here.gateway.db.read(read)


@router.get("/api/usage/people")
async def get_usage_by_person(here: Here, days: Days = 30, limit: Limit = 20) -> list[PersonUsage]:
    """Those who used the most tokens."""
    return await here.gateway.db.read(
        lambda tx: here.usage.top_people(tx, usage.last_days(tx, days)[0], limit)
    )


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(here: Here) -> Response:
    """In Prometheus's text format."""
    text = exposition(await get_status(here), here.gateway.lifecycle.tally)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
