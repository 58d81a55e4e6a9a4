"""A page of a transcript, with the turn and the lane of each entry."""

from dataclasses import dataclass

from sqlalchemy import bindparam, func, select

from laneway.domain import keys
from laneway.domain.keys import LaneKey, SessionKey
from laneway.store.tables import history
from laneway.store.talk import transcripts
from laneway.store.transaction import Tx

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


@dataclass(frozen=True, slots=True)
class Transcript:
    """Oldest first. `earlier` is the `before` of the preceding page."""

    entries: list[Entry]
    earlier: int | None


def transcript(
    tx: Tx, session: SessionKey, lane: LaneKey | None, before: int | None, limit: int
) -> Transcript:
    agent, _ = keys.parse_session_key(session)
    earlier = [] if before is None else [_c.id < before]
    newest = select(_c.id).where(*earlier).order_by(_c.id.desc()).limit(limit + 1)
    if lane:
        place = lane.split(":", 2)[2]
        its = newest.where(_c.place == place, (_c.agent == agent) | transcripts.is_background)
        queries = [its.where(_c.chapter == chapter) for chapter in _chapters(tx, place)]
    else:
        queries = [newest.where(*transcripts.within(session))]
    ids = sorted((id_ for query in queries for id_ in tx.run(query).scalars()), reverse=True)

    columns = _c["id", "place", "at", "address", "speaker", "trusted", "text", "turn_id"]
    query = select(*columns, _c.outcome, _c.answer, _c.narration).where(_c.id.in_(ids[:limit]))
    entries, chars = [], 0
    with tx.run(query.order_by(_c.id.desc())) as rows:
        for id_, its_place, *rest in rows:
            entries.append(entry := Entry(id_, keys.lane_key(agent, its_place), *rest))
            if (
                chars := chars + len(entry.text + entry.answer + (entry.narration or ""))
            ) > _MOST_CHARS:
                break
    return Transcript(entries[::-1], entries[-1].id if 0 < len(entries) < len(ids) else None)


def _chapters(tx: Tx, place: str) -> list[int]:
    """The index has a lane's entries in order only within each chapter."""
    found = [0]
    while chapter := tx.run(_NEXT_CHAPTER, place=place, last=found[-1]).scalar_one():
        found.append(chapter)
    return found[1:]
