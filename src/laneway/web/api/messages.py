"""Why a message got a turn, or none."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from laneway.runtime.reports import explain
from laneway.store.chats.messages import Verdict
from laneway.store.work import traces
from laneway.web.api.common import Here, Limit

router = APIRouter(prefix="/api", tags=["messages"])


@dataclass(frozen=True, slots=True)
class Ignored:
    id: str
    address: str
    sender: str
    received_at: float
    verdict: Verdict
    why: str
    access: str


@dataclass(frozen=True, slots=True)
class IgnoredPage:
    """`next` is the `after` of the following page."""

    messages: list[Ignored]
    next: float | None


@router.get("/why")
async def explain_subject(
    here: Here, subject: Annotated[str, Query(min_length=1, max_length=2000)]
) -> list[explain.Explanation]:
    """What became of a turn, by its id, or of a message, by its link."""
    try:
        named = explain.parse_subject(subject)
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    if found := await here.gateway.db.read(explain.explain_subject, named):
        return found
    raise HTTPException(404, str(explain.no_record(named)))


@router.get("/ignored")
async def list_ignored(
    here: Here,
    after: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    limit: Limit = 25,
) -> IgnoredPage:
    """The messages that came to nothing, the newest first. Their text is not kept."""
    found = await here.gateway.db.read(traces.ignored, after, limit + 1)
    page = [
        Ignored(
            *(one.id, one.address, one.sender, one.received_at),
            one.verdict,
            why=explain.VERDICTS[one.verdict],
            access=one.reason,
        )
        for one in found[:limit]
    ]
    return IgnoredPage(page, page[-1].received_at if len(found) > limit else None)
