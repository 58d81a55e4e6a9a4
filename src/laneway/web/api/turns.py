"""Turns: watching them, stopping them, and answering what they ask."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, HTTPException

from laneway.runtime.questions import Answerer
from laneway.runtime.reports import explain
from laneway.store.work import activity, questions, turns
from laneway.store.work.activity import TurnSummary
from laneway.web.api.common import Body, Here, Id, Limit, Serial
from laneway.web.open_threads import OPERATOR

router = APIRouter(prefix="/api", tags=["turns"])

_BY = f"the {OPERATOR}"
_NO_SUCH_TURN = "There is no such turn, or it is no longer kept."


@dataclass(frozen=True, slots=True)
class Approval:
    id: str
    turn: int
    agent: str
    address: str
    kind: str
    title: str
    detail: str
    asked_at: float
    choices: dict[str, str]
    """The label of each `choice`, from the one that allows the least to `deny`."""


class Verdict(Body):
    choice: Literal["once", "thread", "here", "always", "deny"]


@router.get("/turns")
async def list_turns(here: Here, limit: Limit = 100) -> list[TurnSummary]:
    """Up to `limit` each of the turns at work, the oldest open ones and the newest, by id."""
    return await here.gateway.db.read(activity.timeline, limit)


@router.get("/turns/{turn}")
async def explain_turn(here: Here, turn: Serial) -> explain.Explanation:
    """What became of a turn, and why."""
    if (found := await here.gateway.db.read(explain.explain_turn, turn)) is None:
        raise HTTPException(404, _NO_SUCH_TURN)
    return found


@router.post("/turns/{turn}/stop", status_code=204)
async def stop_turn(here: Here, turn: Serial) -> None:
    """Stop a turn and its whole chain, on whichever nodes they run."""
    if await here.gateway.db.write(here.gateway.lifecycle.stop_chain, turn, f"Stopped by {_BY}."):
        return
    if await here.gateway.db.read(turns.find, turn):
        raise HTTPException(409, "That turn has ended, or runs in a terminal of its own.")
    raise HTTPException(404, _NO_SUCH_TURN)


@router.get("/approvals")
async def list_approvals(here: Here) -> list[Approval]:
    """The requests for permission that wait for an answer, oldest first."""
    return [
        Approval(
            *(one.token, one.turn_id, one.agent, one.address),
            *(asks.topic, asks.title, asks.detail, one.asked_at),
            choices={option.id: option.label for option in asks.options},
        )
        for one in await here.gateway.db.read(questions.listing)
        if (asks := one.question).form == "permission"
    ]


@router.post("/approvals/{approval}", status_code=204)
async def answer_approval(here: Here, approval: Id, verdict: Verdict) -> None:
    """Allow a tool `once` or for the `thread`, open hosts `here` or `always`, or `deny`."""
    gateway, who = here.gateway, Answerer(OPERATOR, _BY, admin=True)
    if reason := await gateway.db.write(gateway.questions.choose, approval, verdict.choice, who):
        raise HTTPException(409, reason)
