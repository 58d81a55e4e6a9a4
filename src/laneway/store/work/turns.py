"""Turns, from admission to their recorded outcome."""

from collections.abc import Collection
from typing import NamedTuple, cast

from msgspec import Struct, to_builtins
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Update, bindparam, func, select, true, update

from laneway.domain.conversation import Address, Attachment
from laneway.domain.trace import Trace
from laneway.domain.turns import (
    FINISHED,
    MOVES,
    OPEN,
    EndState,
    Options,
    Outcome,
    State,
    Turn,
    states_before,
)
from laneway.domain.work import Usage
from laneway.store.sql.columns import among
from laneway.store.sql.prepared import Addition, Prepared
from laneway.store.tables import has_not_ended, is_open, is_retryable, turns
from laneway.store.transaction import AnyRow, Tx

_ADD = Addition(turns)
_THIS = turns.c.id == bindparam("turn")
_CHANGE = update(turns).where(_THIS)
# An expression, which no index of open turns matches, so that the id is what finds the row.
_state = turns.c.state.concat("")
_MOVE: dict[State, Update] = {
    state: _CHANGE.where(among(_state, states_before(state))).values(state=state)
    for targets in MOVES.values()
    for state in targets
}
_LEFT = turns.c["halt", "awaited_by"]
_END = {state: Prepared(move.returning(*_LEFT)) for state, move in _MOVE.items()}
_DELIVERED = Prepared(_CHANGE)
_REWRITE = _CHANGE.where(has_not_ended)
_START = Prepared(_CHANGE.where(has_not_ended, turns.c.halt.is_(None)).values(state="running"))
_parent = turns.alias("parent")
_AWAITED = (
    turns.c.awaited_by.is_not(None),
    _parent.c.id == turns.c.parent,
    _parent.c.ended_at.is_(None),
)
_AWAITING_HOST = Prepared(select(_parent.c.host).where(_THIS, *_AWAITED))
_WAITS = Prepared(
    select(turns.c.awaited_by, turns.c.agent).where(
        turns.c.place == bindparam("place"), has_not_ended, *_AWAITED
    )
)
_COUNT_IN_CHAIN = Prepared(
    select(func.count()).where(turns.c.chain == bindparam("chain"), turns.c.origin != "forward")
)
_open_turns = select(func.count()).where(has_not_ended)
_COUNT_OPEN = Prepared(
    select(
        _open_turns.where(
            turns.c.owner == bindparam("owner"), turns.c.origin == "message"
        ).scalar_subquery(),
        _open_turns.where(
            turns.c.place == bindparam("place"), turns.c.agent == bindparam("agent")
        ).scalar_subquery(),
    )
)
_FIND = select(turns).where(turns.c.id.in_(bindparam("ids", expanding=True))).order_by(turns.c.id)


class Record(Struct, frozen=True):
    """A turn as it stands in the database."""

    turn: Turn
    state: State
    host: str
    note: str | None
    halt: str | None
    """An order to stop it, as what its thread is to be told."""
    started_at: float | None
    ended_at: float | None
    usage: Usage
    delivered_at: float | None
    taken_by: int | None

    @property
    def outcome(self) -> Outcome | None:
        if self.state in OPEN:
            return None
        return Outcome(cast("EndState", self.state), self.note or "")


class Ended(NamedTuple):
    halt: str | None
    """An order to stop that had been stored by then."""
    awaited_by: str | None
    """The agent that waited for it to the last, though its own turn may have ended first."""


def add(tx: Tx, turn: Turn, host: str) -> Turn:
    """Queue a turn, and give it back with its id."""
    new_id = tx.run(
        _ADD,
        state="queued",
        host=host,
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


def requeue(tx: Tx, turn: Turn) -> bool:
    """Queue an interrupted turn again, in its old place. False if it was told to stop."""
    again = _MOVE["queued"].where(turns.c.halt.is_(None))
    if not tx.run(again, turn=turn.id, resumes=turn.resumes + 1).rowcount:
        return False
    # Its tool calls are gone, so what they were waiting for must go to the thread.
    children = (turns.c.chain == (turn.chain or turn.id), turns.c.parent == turn.id)
    tx.run(update(turns).where(*children).values(awaited_by=None))
    return True


def halt(tx: Tx, turn: Turn, note: str) -> None:
    tx.run(_CHANGE, turn=turn.id, halt=note)


def another_will_report(tx: Tx, turn: Turn, note: str) -> bool:
    """Whether an open turn at the same address has this order to stop, and will say so."""
    here = (turns.c.address == str(turn.address), turns.c.audience == turn.audience)
    speaks = (turns.c.awaited_by.is_(None), turns.c.options["quiet"].as_boolean().is_(None))
    query = select(turns.c.id).where(is_open, turns.c.halt == note, *here, *speaks)
    # Newest first, or each turn of a stopped queue would read the address's whole past.
    return tx.run(query.order_by(turns.c.id.desc()).limit(1)).first() is not None


def stopped_a_later_one(tx: Tx, turn: Turn, note: str) -> bool:
    """Whether this order to stop has ended a turn that came after this one at its address."""
    later = (turns.c.address == str(turn.address), turns.c.id > turn.id)
    return (
        tx.run(select(turns.c.id).where(*later, turns.c.note == note).limit(1)).first() is not None
    )


def move(tx: Tx, turn: Turn, host: str) -> None:
    tx.run(_CHANGE, turn=turn.id, host=host)


def mark_delivered(tx: Tx, turn_id: int) -> None:
    tx.run(_DELIVERED, turn=turn_id, delivered_at=tx.now)


def set_waiting(tx: Tx, turn: Turn, waiting: bool) -> None:
    tx.run(_MOVE["waiting" if waiting else "running"], turn=turn.id)


def end(tx: Tx, turn: Turn, outcome: Outcome, usage: Usage) -> Ended | None:
    """None if the turn has already ended: each has exactly one outcome."""
    row = tx.run(
        _END[outcome.state],
        turn=turn.id,
        note=outcome.note or None,
        taken_by=outcome.taken_by,
        trace=turn.trace,
        ended_at=tx.now,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost,
        # History holds the words from here on. Only a turn that can be retried needs its own.
        text="" if outcome.state in FINISHED else turn.text,
        quote="" if outcome.state in FINISHED else turn.quote,
    ).first()
    return Ended(*row) if row else None


def rewrite(tx: Tx, turn: Turn) -> None:
    """Store a request that has taken in later messages."""
    attachments = to_builtins(turn.attachments)
    tx.run(_REWRITE, turn=turn.id, text=turn.text, attachments=attachments, quote=turn.quote)


def mark_steering(tx: Tx, turn: Turn, into: int | None) -> None:
    """Note that a queued turn's words may have reached a running one, or with None did not."""
    tx.run(_CHANGE, turn=turn.id, taken_by=into)


def mark_retried(tx: Tx, turn: Turn, by: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, taken_by=by.id)


def awaiting_host(tx: Tx, turn: Turn) -> str | None:
    """The host of the turn's caller, if that is still there to be handed the answer."""
    host: str | None = tx.run(_AWAITING_HOST, turn=turn.id).scalar()
    return host


def stop_awaiting(tx: Tx, turn: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, awaited_by=None)


def waits_at(tx: Tx, place: str) -> list[tuple[str, str]]:
    """Each agent that is waiting at a place, with the agent that it waits for."""
    return tx.run(_WAITS, place=place)


def count_in_chain(tx: Tx, chain: int) -> int:
    """How many turns agents have asked for. A pipeline's stages are the config's doing."""
    return int(tx.run(_COUNT_IN_CHAIN, chain=chain).scalar())


def find(tx: Tx, turn_id: int) -> Record | None:
    return next(iter(find_all(tx, [turn_id])), None)


def find_all(tx: Tx, ids: Collection[int]) -> list[Record]:
    return list(map(_record, tx.run(_FIND, ids=list(ids))))


def open_at(tx: Tx, address: Address) -> list[Record]:
    return _open(tx, turns.c.address == str(address))


def open_in_chat(tx: Tx, chat: Address) -> list[Record]:
    """The open turns of a chat and of all its threads."""
    found = _open(tx, turns.c.address.startswith(str(chat), autoescape=True))
    return [record for record in found if record.turn.address.whole_chat == chat]


def open_in_place(tx: Tx, place: str) -> list[Record]:
    return _open(tx, turns.c.place == place, has_not_ended)


def count_open(tx: Tx, turn: Turn) -> tuple[int, int]:
    """How many open turns its owner has asked for, and how many its lane has."""
    counts = tx.run(_COUNT_OPEN, owner=turn.owner, place=turn.place, agent=turn.agent)
    of_owner, in_lane = counts[0]
    return of_owner, in_lane


def count_running(tx: Tx) -> int:
    running = select(func.count()).where(is_open, turns.c.state == "running")
    return int(tx.run(running).scalar_one())


def _open(tx: Tx, where: ColumnElement[bool], still: ColumnElement[bool] = is_open) -> list[Record]:
    # Sorted here, because an order by id would draw the planner away from the open turns' indexes.
    rows = tx.run(select(turns).where(still, where))
    return [_record(row) for row in sorted(rows, key=lambda row: row.id)]


def all_open(tx: Tx) -> list[Record]:
    return _open(tx, true())


def unfinished(tx: Tx, host: str) -> list[Record]:
    return _open(tx, turns.c.host == host)


def latest(tx: Tx, address: Address) -> Record | None:
    return next(iter(_latest(tx, address, 1)), None)


def retryable(tx: Tx, address: Address, since: float, limit: int) -> list[Record]:
    """The latest turns at an address that didn't finish and weren't retried, oldest first."""
    # Retrying the caller is what continues a turn that was awaited to the last.
    recent = (is_retryable, turns.c.ended_at > since, turns.c.awaited_by.is_(None))
    return _latest(tx, address, limit, *recent)[::-1]


def _latest(tx: Tx, address: Address, limit: int, *where: ColumnElement[bool]) -> list[Record]:
    query = select(turns).where(turns.c.address == str(address), *where)
    return [_record(row) for row in tx.run(query.order_by(turns.c.id.desc()).limit(limit))]


def _record(row: AnyRow) -> Record:
    turn = Turn(
        agent=row.agent,
        audience=row.audience,
        scope=row.scope,
        place=row.place,
        chapter=row.chapter,
        address=Address.parse(row.address),
        owner=row.owner,
        sender=row.sender,
        speaker=row.speaker,
        message_id=row.message_id,
        text=row.text,
        attachments=tuple(Attachment(**attachment) for attachment in row.attachments),
        quote=row.quote,
        origin=row.origin,
        options=Options(**row.options),
        chain=row.chain,
        parent=row.parent,
        hops=row.hops,
        resumes=row.resumes,
        trace=row.trace or Trace(),
        id=row.id,
        created_at=row.created_at,
    )
    usage = Usage(row.input_tokens or 0, row.output_tokens or 0, row.cost or 0.0)
    return Record(
        turn,
        row.state,
        row.host,
        row.note,
        row.halt,
        row.started_at,
        row.ended_at,
        usage,
        row.delivered_at,
        row.taken_by,
    )
