"""Turns: watching them, stopping them, and answering what they ask."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException
from pydantic import Field

from laneway.domain.conversation import LONGEST_MESSAGE
from laneway.domain.questions import SKIP, Answer, Form, Question
from laneway.domain.text import one_line
from laneway.domain.turns import Turn
from laneway.runtime.commands import control
from laneway.runtime.questions import Answerer
from laneway.runtime.reports import explain
from laneway.store.talk import record
from laneway.store.transaction import Tx
from laneway.store.work import activity, questions, turns
from laneway.store.work.activity import TurnSummary
from laneway.store.work.questions import Asked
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
    form: Form
    kind: str
    title: str
    detail: str
    asked_at: float
    choices: dict[str, str]
    """The label of each `choice`, with `deny` or `skip` last."""
    descriptions: dict[str, str]
    scopes: list[str]
    """What the choice `thread` allows from now on."""
    takes_text: bool
    session: str
    lane: str
    speaker: str
    request: str
    """The first words of what the turn was asked."""


class Verdict(Body):
    choice: str = Field("", max_length=64)
    text: str = Field("", max_length=LONGEST_MESSAGE)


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


@router.post("/turns/{turn}/retry", status_code=204)
async def retry_turn(here: Here, turn: Serial) -> None:
    """Continue a turn that failed, or was stopped or interrupted, as `!retry` does."""
    lifecycle = here.gateway.lifecycle

    def retry(tx: Tx) -> tuple[int, str] | None:
        if not (found := turns.find(tx, turn)):
            return 404, _NO_SUCH_TURN
        tx.lock(found.turn.audience)
        if not record.retryable_among(tx, [turn]):
            return 409, "Only an unfinished turn can be retried, once, within a week."
        if not lifecycle.is_welcome(tx, found.turn):
            return 409, "That turn's owner is no longer allowed there."
        control.run_again(lifecycle, tx, found.turn, found.turn.message_id)
        return None

    if refusal := await here.gateway.db.write(retry):
        raise HTTPException(*refusal)


@router.get("/approvals")
async def list_approvals(here: Here) -> list[Approval]:
    """The permissions, plans and questions that wait for an answer, oldest first."""

    def read(tx: Tx) -> list[Approval]:
        waiting = questions.listing(tx)
        found = {r.turn.id: r.turn for r in turns.find_all(tx, [one.turn_id for one in waiting])}
        return [_approval(one, found[one.turn_id]) for one in waiting if one.turn_id in found]

    return await here.gateway.db.read(read)


@router.post("/approvals/{approval}", status_code=204)
async def answer_approval(here: Here, approval: Id, verdict: Verdict) -> None:
    """Give one of its `choices`, or a `text` that is read as a reply in its chat would be."""

    def reading(question: Question) -> Answer | None:
        if verdict.choice:
            return Answer((question.nearest(verdict.choice),))
        return question.read(verdict.text)

    if bool(verdict.choice) == bool(verdict.text):
        raise HTTPException(422, "Give either `choice` or `text`.")
    gateway, who = here.gateway, Answerer(OPERATOR, _BY, admin=True)
    if reason := await gateway.db.write(gateway.questions.choose, approval, reading, who):
        raise HTTPException(409, reason)


def _approval(asked: Asked, turn: Turn) -> Approval:
    asks = asked.question
    offered = asks.options if asks.is_decision else (*asks.options, SKIP)
    return Approval(
        *(asked.token, asked.turn_id, asked.agent, asked.address),
        asks.form,
        *(asks.topic, asks.title, asks.detail, asked.asked_at),
        choices={option.id: option.label for option in offered},
        descriptions={option.id: option.description for option in offered if option.description},
        scopes=[*map(str, asks.scopes)],
        takes_text=asks.form != "one" or asks.takes_words,
        session=turn.session,
        lane=turn.lane,
        speaker=turn.speaker,
        request=one_line(turn.text, 120),
    )
