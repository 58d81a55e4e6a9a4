"""The statements that change a turn's row. Only `runtime/turns/lifecycle.py` may use them."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from msgspec import convert, to_builtins
from msgspec.structs import replace
from sqlalchemy import Update, bindparam, update

from laneway.domain.conversation import Attachment
from laneway.domain.turns import FINISHED, MOVES, Outcome, State, StopOrder, Turn, states_before
from laneway.domain.work import Usage
from laneway.store.sql.columns import among
from laneway.store.sql.prepared import Addition, Prepared
from laneway.store.tables import has_not_ended, turns
from laneway.store.transaction import Tx

_ADD = Addition(turns)
_CHANGE = update(turns).where(turns.c.id == bindparam("turn"))
_NOT_STOPPED = turns.c.stop_id.is_(None)
# The planner would rather read an index of the open turns than find the row by its id. No index
# matches `state || ''`.
_state = turns.c.state.concat("")
_MOVE: dict[State, Update] = {
    state: _CHANGE.where(among(_state, states_before(state))).values(state=state)
    for targets in MOVES.values()
    for state in targets
}
_NOT_ERASED = turns.c.erased.is_(None)
_ENDED = turns.c["stop_id", "stop_note", "awaited_by", "text", "erased", "outdated"]
_END = {state: Prepared(move.returning(*_ENDED)) for state, move in _MOVE.items()}
_FREE_TO_RUN = _CHANGE.where(has_not_ended, _NOT_STOPPED)
_REQUEST = turns.c["text", "attachments", "quote"]
_START = Prepared(_FREE_TO_RUN.values(state="running").returning(*_REQUEST))


class Ended(NamedTuple):
    stop: StopOrder | None
    """An order that had been stored by then."""
    was_awaited: bool
    """Its caller waited for it to the last, though the caller's own turn may have ended first."""
    text: str
    """The request as it is stored, unless the turn has finished."""
    erased: bool
    outdated: bool


def add(tx: Tx, turn: Turn, worker: str, state: Literal["queued", "running"] = "queued") -> Turn:
    """Store a new turn, and give it back with its id."""
    new_id = tx.run(
        _ADD,
        state=state,
        worker=worker,
        agent=turn.agent,
        audience=turn.audience,
        scope=turn.scope,
        place=turn.place,
        chapter=turn.chapter,
        address=str(turn.address),
        owner=turn.owner,
        sender=turn.sender,
        speaker=turn.speaker,
        message_id=turn.message_id,
        text=turn.text,
        attachments=to_builtins(turn.attachments),
        quote=turn.quote,
        origin=turn.origin,
        options=to_builtins(turn.options),
        chain=turn.chain,
        parent=turn.parent,
        hops=turn.hops,
        resumes=0,
        trace=turn.trace,
        awaited_by=turn.options.caller if turn.options.awaited else None,
        created_at=tx.now,
        started_at=tx.now if state == "running" else None,
    ).new_id()
    return replace(turn, id=new_id, created_at=tx.now, resumes=0)


def start(tx: Tx, turn: Turn) -> Turn | None:
    """The turn as it reads now, or None if it has ended or been told to stop.

    The database refuses a second in its lane.
    """
    row = tx.run(_START, turn=turn.id, started_at=tx.now).first()
    return _reading(turn, *row) if row else None


def _reading(turn: Turn, text: str, attachments: object, quote: str) -> Turn:
    files = convert(attachments, tuple[Attachment, ...])
    return replace(turn, text=text, attachments=files, quote=quote)


def set_waiting(tx: Tx, turn: Turn, waiting: bool) -> None:
    tx.run(_MOVE["waiting" if waiting else "running"], turn=turn.id)


def requeue(tx: Tx, turn: Turn) -> bool:
    """Queue an interrupted turn again, ahead of its lane's others. False if it was told to stop."""
    again = _MOVE["queued"].where(_NOT_STOPPED)
    if not tx.run(again, turn=turn.id, resumes=turn.resumes + 1).rowcount:
        return False
    release_children(tx, turn)
    return True


def release_children(tx: Tx, turn: Turn) -> None:
    """Its tool calls are gone, so what they were waiting for must go to the thread."""
    children = (turns.c.chain == (turn.chain or turn.id), turns.c.parent == turn.id)
    tx.run(update(turns).where(*children).values(awaited_by=None))


def order_stop(tx: Tx, turn: Turn, order: StopOrder) -> None:
    """A turn keeps the first order that reaches it."""
    tx.run(_CHANGE.where(_NOT_STOPPED), turn=turn.id, stop_id=order.id, stop_note=order.note)


def end(tx: Tx, turn: Turn, outcome: Outcome, usage: Usage) -> Ended | None:
    """None if the turn has already ended: each has exactly one outcome."""
    row = tx.run(
        _END[outcome.state],
        # History holds the words from here on. Only a turn that can be retried needs its own.
        {"text": "", "quote": ""} if outcome.state in FINISHED else None,
        turn=turn.id,
        note=outcome.note or None,
        cause=outcome.cause,
        joined=outcome.joined,
        trace=turn.trace,
        ended_at=tx.now,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cost=usage.cost,
    ).first()
    if row is None:
        return None
    stop_id, stop_note, awaited_by, text, erased, outdated = row
    stop = StopOrder(stop_id, stop_note) if stop_id else None
    return Ended(stop, awaited_by is not None, text, bool(erased), bool(outdated))


def rewrite(tx: Tx, turn: Turn) -> None:
    """Store a request that has taken in later messages."""
    words = {"text": turn.text, "attachments": to_builtins(turn.attachments), "quote": turn.quote}
    tx.run(_CHANGE.where(has_not_ended, _NOT_ERASED), words, turn=turn.id)


def keep_text(tx: Tx, turn: Turn) -> None:
    """Store the request as its agent was given it, with corrections and transcripts."""
    tx.run(_CHANGE.where(has_not_ended, _NOT_ERASED), turn=turn.id, text=turn.text)


def reword(tx: Tx, turn: Turn) -> bool:
    """False if the old wording may have reached an agent.

    One that is being steered changes all the same, since it runs by itself if the agent declines.
    """
    queued = _CHANGE.where(has_not_ended, turns.c.started_at.is_(None), _NOT_ERASED)
    words = {"text": turn.text, "attachments": to_builtins(turn.attachments)}
    row = tx.run(queued.returning(turns.c.steering_into), words, turn=turn.id).first()
    return row is not None and row[0] is None


def erase(tx: Tx, ids: Collection[int]) -> None:
    these = update(turns).where(turns.c.id.in_(ids))
    tx.run(these, text="", quote="", attachments=[], trace={}, note=None, erased=True)


def drop_quote(tx: Tx, turn: Turn) -> None:
    own = [file for file in turn.attachments if not file.source]
    tx.run(_CHANGE, turn=turn.id, quote="", attachments=to_builtins(own))


def mark_outdated(tx: Tx, ids: Collection[int]) -> None:
    tx.run(update(turns).where(turns.c.id.in_(ids)), outdated=True)


def reassign(tx: Tx, turn: Turn, worker: str) -> None:
    tx.run(_CHANGE, turn=turn.id, worker=worker)


def mark_steering(tx: Tx, turn: Turn, into: Turn) -> Turn | None:
    """Note that a queued turn's words may reach a running one. It gives the same as `start`."""
    row = tx.run(_FREE_TO_RUN.returning(*_REQUEST), turn=turn.id, steering_into=into.id).first()
    return _reading(turn, *row) if row else None


def unmark_steering(tx: Tx, turn: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, steering_into=None)


def mark_retried(tx: Tx, turn: Turn, retry: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, retried_as=retry.id)


def stop_awaiting(tx: Tx, turn: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, awaited_by=None)
