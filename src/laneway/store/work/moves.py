"""The statements that change a turn's row. Only `runtime/turns/lifecycle.py` may use them."""

from typing import NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace
from sqlalchemy import Update, bindparam, update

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
_ENDED = turns.c["stop_id", "stop_note", "awaited_by"]
_END = {state: Prepared(move.returning(*_ENDED)) for state, move in _MOVE.items()}
_START = Prepared(_CHANGE.where(has_not_ended, _NOT_STOPPED).values(state="running"))


class Ended(NamedTuple):
    stop: StopOrder | None
    """An order that had been stored by then."""
    was_awaited: bool
    """Its caller waited for it to the last, though the caller's own turn may have ended first."""


def add(tx: Tx, turn: Turn, worker: str) -> Turn:
    """Queue a turn, and give it back with its id."""
    new_id = tx.run(
        _ADD,
        state="queued",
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
    ).new_id()
    return replace(turn, id=new_id, created_at=tx.now, resumes=0)


def start(tx: Tx, turn: Turn) -> bool:
    """False if it has ended or been told to stop. The database refuses a second in its lane."""
    return tx.run(_START, turn=turn.id, started_at=tx.now).rowcount == 1


def set_waiting(tx: Tx, turn: Turn, waiting: bool) -> None:
    tx.run(_MOVE["waiting" if waiting else "running"], turn=turn.id)


def requeue(tx: Tx, turn: Turn) -> bool:
    """Queue an interrupted turn again, ahead of its lane's others. False if it was told to stop."""
    again = _MOVE["queued"].where(_NOT_STOPPED)
    if not tx.run(again, turn=turn.id, resumes=turn.resumes + 1).rowcount:
        return False
    # Its tool calls are gone, so what they were waiting for must go to the thread.
    children = (turns.c.chain == (turn.chain or turn.id), turns.c.parent == turn.id)
    tx.run(update(turns).where(*children).values(awaited_by=None))
    return True


def order_stop(tx: Tx, turn: Turn, order: StopOrder) -> None:
    """A turn keeps the first order that reaches it."""
    tx.run(_CHANGE.where(_NOT_STOPPED), turn=turn.id, stop_id=order.id, stop_note=order.note)


def end(tx: Tx, turn: Turn, outcome: Outcome, usage: Usage) -> Ended | None:
    """None if the turn has already ended: each has exactly one outcome."""
    row = tx.run(
        _END[outcome.state],
        turn=turn.id,
        note=outcome.note or None,
        cause=outcome.cause,
        joined=outcome.joined,
        trace=turn.trace,
        ended_at=tx.now,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost,
        # History holds the words from here on. Only a turn that can be retried needs its own.
        text="" if outcome.state in FINISHED else turn.text,
        quote="" if outcome.state in FINISHED else turn.quote,
    ).first()
    if row is None:
        return None
    stop_id, stop_note, awaited_by = row
    return Ended(StopOrder(stop_id, stop_note) if stop_id else None, awaited_by is not None)


def rewrite(tx: Tx, turn: Turn) -> None:
    """Store a request that has taken in later messages."""
    words = {"text": turn.text, "attachments": to_builtins(turn.attachments), "quote": turn.quote}
    tx.run(_CHANGE.where(has_not_ended), words, turn=turn.id)


def reassign(tx: Tx, turn: Turn, worker: str) -> None:
    tx.run(_CHANGE, turn=turn.id, worker=worker)


def mark_steering(tx: Tx, turn: Turn, into: int | None) -> None:
    """Note that a queued turn's words may have reached a running one, or with None did not."""
    tx.run(_CHANGE, turn=turn.id, steering_into=into)


def mark_retried(tx: Tx, turn: Turn, retry: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, retried_as=retry.id)


def stop_awaiting(tx: Tx, turn: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, awaited_by=None)
