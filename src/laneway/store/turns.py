"""Turns, from admission to their recorded outcome."""

from dataclasses import asdict, dataclass, fields, replace

from sqlalchemy import ColumnElement, Update, bindparam, insert, select, update

from laneway.domain.conversation import Address, Attachment
from laneway.domain.turns import (
    FINISHED,
    MOVES,
    Options,
    Outcome,
    State,
    Turn,
    states_before,
)
from laneway.domain.work import Usage
from laneway.store.tables import among, is_open, is_retryable, turns
from laneway.store.transaction import AnyRow, Tx

_ADD = insert(turns)
_THIS = turns.c.id == bindparam("turn")
_CHANGE = update(turns).where(_THIS)
_MOVE: dict[State, Update] = {
    state: _CHANGE.where(among(turns.c.state, states_before(state))).values(state=state)
    for targets in MOVES.values()
    for state in targets
}
_DEFAULT_OPTIONS = [(field.name, field.default) for field in fields(Options)]


@dataclass(frozen=True, slots=True)
class Record:
    """A turn as it stands in the database."""

    turn: Turn
    state: State
    note: str | None
    started_at: float | None
    ended_at: float | None
    usage: Usage


def add(tx: Tx, turn: Turn, host: str) -> Turn:
    """Queue a turn, and give it back with its id."""
    options = {
        n: v for n, default in _DEFAULT_OPTIONS if (v := getattr(turn.options, n)) != default
    }
    result = tx.run(
        _ADD,
        state="queued",
        host=host,
        agent=turn.agent,
        audience=turn.audience,
        place=turn.place,
        chapter=turn.chapter,
        address=str(turn.address),
        owner=turn.owner,
        speaker=turn.speaker,
        message_id=turn.message_id,
        text=turn.text,
        attachments=[asdict(attachment) for attachment in turn.attachments],
        origin=turn.origin,
        options=options,
        created_at=tx.now,
    )
    assert result.inserted_primary_key is not None
    return replace(turn, id=result.inserted_primary_key[0], created_at=tx.now, preview=None)


def start(tx: Tx, turn: Turn) -> bool:
    """False if the turn has already ended. The database refuses if its lane has one running."""
    return tx.run(_MOVE["running"], turn=turn.id, started_at=tx.now).rowcount == 1


def set_waiting(tx: Tx, turn: Turn, waiting: bool) -> None:
    tx.run(_MOVE["waiting" if waiting else "running"], turn=turn.id)


def end(tx: Tx, turn: Turn, outcome: Outcome, usage: Usage) -> bool:
    """False if the turn has already ended: each has exactly one outcome."""
    result = tx.run(
        _MOVE[outcome.state],
        turn=turn.id,
        note=outcome.note or None,
        taken_by=outcome.taken_by,
        ended_at=tx.now,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost,
        # History holds the words from here on. Only a turn that can be retried needs its own.
        text="" if outcome.state in FINISHED else turn.text,
    )
    return result.rowcount == 1


def rewrite(tx: Tx, turn: Turn) -> None:
    """Store a request that has taken in later messages."""
    attachments = [asdict(attachment) for attachment in turn.attachments]
    tx.run(_CHANGE, turn=turn.id, text=turn.text, attachments=attachments)


def set_preview(tx: Tx, turn: Turn, message_id: str | None) -> None:
    tx.run(_CHANGE, turn=turn.id, preview=message_id)


def mark_retried(tx: Tx, turn: Turn, by: Turn) -> None:
    tx.run(_CHANGE, turn=turn.id, taken_by=by.id)


def unfinished(tx: Tx, host: str) -> list[Record]:
    """A host's open turns, and its ended ones whose progress message is still open."""
    mine = turns.c.host == host
    rows = [
        *tx.run(select(turns).where(mine, is_open)),
        *tx.run(select(turns).where(mine, turns.c.preview.is_not(None), ~is_open)),
    ]
    return [_record(row) for row in sorted(rows, key=lambda row: row.id)]


def adopt(tx: Tx, address: Address, host: str) -> list[Record]:
    """Take over other hosts' open turns at an address."""
    theirs = (turns.c.address == str(address), turns.c.host != host, is_open)
    rows = tx.run(update(turns).where(*theirs).values(host=host).returning(turns))
    return [_record(row) for row in sorted(rows, key=lambda row: row.id)]


def latest(tx: Tx, address: Address) -> Record | None:
    return next(iter(_latest(tx, address, 1)), None)


def retryable(tx: Tx, address: Address, since: float) -> list[Turn]:
    """The recent turns at an address that didn't finish and weren't retried, newest first."""
    records = _latest(tx, address, 20, is_retryable, turns.c.ended_at > since)
    return [record.turn for record in records]


def _latest(tx: Tx, address: Address, limit: int, *where: ColumnElement[bool]) -> list[Record]:
    query = select(turns).where(turns.c.address == str(address), *where)
    return [_record(row) for row in tx.run(query.order_by(turns.c.id.desc()).limit(limit))]


def _record(row: AnyRow) -> Record:
    turn = Turn(
        agent=row.agent,
        audience=row.audience,
        place=row.place,
        chapter=row.chapter,
        address=Address.parse(row.address),
        owner=row.owner,
        speaker=row.speaker,
        message_id=row.message_id,
        text=row.text,
        attachments=tuple(Attachment(**attachment) for attachment in row.attachments),
        origin=row.origin,
        options=Options(**row.options),
        id=row.id,
        created_at=row.created_at,
        preview=row.preview,
    )
    usage = Usage(row.input_tokens or 0, row.output_tokens or 0, row.cost or 0.0)
    return Record(turn, row.state, row.note, row.started_at, row.ended_at, usage)
