"""A page of a transcript, with the turn and the lane of each entry."""

from dataclasses import dataclass

from sqlalchemy import Select, bindparam, func, select

from laneway.domain import keys
from laneway.domain.keys import LaneKey, SessionKey
from laneway.store.tables import history
from laneway.store.talk import record, transcripts
from laneway.store.talk.record import Said
from laneway.store.transaction import AnyRow, Tx
from laneway.store.work import turns

# A page ends early rather than carry many megabytes.
_MOST_CHARS = 1_000_000

_c = history.c
_NEXT_CHAPTER = select(func.min(_c.chapter)).where(
    _c.place == bindparam("place"), _c.chapter > bindparam("last")
)


@dataclass(frozen=True, slots=True)
class Entry:
    """An ended turn, or, with no `turn`, a message that was kept as background."""

    id: int
    lane: LaneKey
    at: float
    address: str
    speaker: str
    trusted: bool
    text: str
    turn: int | None
    outcome: str | None
    answer: str
    narration: str | None
    """What the agent said on the way to its answer."""
    messages: list[Said]
    """The request, and all that its thread was then shown."""


@dataclass(frozen=True, slots=True)
class Transcript:
    """Oldest first. For the pages around it, pass `earlier` as `before`, or `later` as `after`."""

    entries: list[Entry]
    earlier: int | None
    later: int | None
    so_far: list[Said]
    """On a lane's last page: what its open turns have shown, such as a plan that was approved."""


def transcript(
    tx: Tx,
    session: SessionKey,
    lane: LaneKey | None,
    before: int | None,
    limit: int,
    after: int | None = None,
) -> Transcript:
    """The last entries before an id, or with `after` the first ones after that id."""
    scopes = _scopes(tx, session, lane)
    if after is None:
        rows = _rows(tx, _nearest(tx, scopes, before, limit, backwards=True))
    else:
        rows = _rows(tx, _nearest(tx, scopes, after, limit, backwards=False))
    if not rows:
        return Transcript([], None, None, _so_far(tx, session, lane))
    first, last = rows[0].id, rows[-1].id
    earlier = _nearest(tx, scopes, first, 1, backwards=True)
    later = _nearest(tx, scopes, last, 1, backwards=False)
    until = tx.run(select(_c.at).where(_c.id == later[0])).scalar() if later else None
    agent, _ = keys.parse_session_key(session)
    messages = _messages(tx, rows, until)
    entries = [
        Entry(
            *(row.id, keys.lane_key(agent, row.place), row.at, row.address, row.speaker),
            *(row.trusted, row.text, row.turn_id, row.outcome, row.answer, row.narration),
            messages[row.id],
        )
        for row in rows
    ]
    so_far = [] if later else _so_far(tx, session, lane)
    return Transcript(entries, first if earlier else None, last if later else None, so_far)


def _so_far(tx: Tx, session: SessionKey, lane: LaneKey | None) -> list[Said]:
    going = turns.open_in_place(tx, lane.split(":", 2)[2]) if lane else []
    ids = [one.turn.id for one in going if one.turn.session == session]
    return record.of_turns(tx, ids) if ids else []


def _scopes(tx: Tx, session: SessionKey, lane: LaneKey | None) -> list[Select[int]]:
    """Queries for the ids, each of which one index has in order."""
    if not lane:
        return [select(_c.id).where(*transcripts.within(session))]
    agent, place = keys.parse_session_key(session)[0], lane.split(":", 2)[2]
    its = select(_c.id).where(_c.place == place, (_c.agent == agent) | transcripts.is_background)
    return [its.where(_c.chapter == chapter) for chapter in _chapters(tx, place)]


def _nearest(
    tx: Tx, scopes: list[Select[int]], start: int | None, limit: int, *, backwards: bool
) -> list[int]:
    """The ids on one side of `start`, the nearest first."""
    beyond = [] if start is None else [_c.id < start if backwards else _c.id > start]
    order = _c.id.desc() if backwards else _c.id.asc()
    queries = (scope.where(*beyond).order_by(order).limit(limit) for scope in scopes)
    ids = (id_ for query in queries for id_ in tx.run(query).scalars())
    return sorted(ids, reverse=backwards)[:limit]


def _rows(tx: Tx, ids: list[int]) -> list[AnyRow]:
    """Oldest first. Those that don't fit are left out from the end of `ids`."""
    order = _c.id.asc() if ids == sorted(ids) else _c.id.desc()
    found, chars = [], 0
    with tx.run(select(*record.ENTRY).where(_c.id.in_(ids)).order_by(order)) as rows:
        for row in rows:
            found.append(row)
            chars += len(row.text) + len(row.answer) + len(row.narration or "")
            if chars > _MOST_CHARS:
                break
    return sorted(found, key=lambda row: row.id)


def _messages(tx: Tx, rows: list[AnyRow], until: float | None) -> dict[int, list[Said]]:
    """By entry. What belongs to no turn goes with the entry that it followed in its thread."""
    said = {row.id: [*record.of_entry(row)] for row in rows}
    entry_of = {row.turn_id: row.id for row in rows if row.turn_id}
    for one in record.of_turns(tx, entry_of.keys()):
        said[entry_of[one.turn]].append(one)
    for address, one in record.without_turn(tx, {row.address for row in rows}, rows[0].at, until):
        if before := [row.id for row in rows if row.address == address and row.at < one.at]:
            said[before[-1]].append(one)
    retryable = record.retryable_among(tx, entry_of.keys())
    return {id_: record.in_order(its, retryable) for id_, its in said.items()}


def _chapters(tx: Tx, place: str) -> list[int]:
    """The index has a lane's entries in order only within each chapter."""
    found = [0]
    while chapter := tx.run(_NEXT_CHAPTER, place=place, last=found[-1]).scalar_one():
        found.append(chapter)
    return found[1:]
