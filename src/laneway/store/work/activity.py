"""Open and recent turns, and a session's latest lanes. No query here grows with the history."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, select

from laneway.domain import keys
from laneway.domain.keys import LaneKey, SessionKey
from laneway.domain.turns import HOLDS_LANE, Origin, State
from laneway.store.sql.columns import among
from laneway.store.tables import history, is_open, outbox, turns
from laneway.store.transaction import Tx

_TITLE_CHARS = 160
_LATEST_ENTRIES = 40
_LANES_SHOWN = 5

_t, _h = turns.c, history.c
_holds_lane = among(_t.state, HOLDS_LANE)


def title(text: ColumnElement[Any]) -> ColumnElement[str]:
    return func.substr(text, 1, _TITLE_CHARS)


@dataclass(frozen=True, slots=True)
class Load:
    running: int
    waiting: int
    """For a person or another agent. Such a turn holds no slot."""
    queued: int
    unsent: int
    """Posts that are stored and still to be sent."""
    refused: int
    """Posts that their platform will never take."""


@dataclass(frozen=True, slots=True)
class TurnSummary:
    id: int
    state: State
    agent: str
    session: SessionKey
    lane: LaneKey
    address: str
    speaker: str
    origin: Origin
    parent: int | None
    title: str
    created_at: float
    started_at: float | None
    ended_at: float | None


@dataclass(frozen=True, slots=True)
class LaneSummary:
    key: LaneKey
    title: str
    last_active: float


def load(tx: Tx, dead_workers: Collection[str] = ()) -> Load:
    alive = [_t.worker.not_in(dead_workers)] if dead_workers else []
    by_state = select(_t.state, func.count()).where(_holds_lane, *alive).group_by(_t.state)
    holding: dict[str, int] = dict(tx.run(by_state).all())
    open_turns = tx.run(select(func.count()).select_from(turns).where(is_open, *alive)).scalar_one()
    unsent = select(func.count(), func.count(outbox.c.refusal)).where(outbox.c.role.is_(None))
    posts, refused = tx.run(unsent).one()
    queued = max(0, open_turns - sum(holding.values()))
    return Load(
        holding.get("running", 0), holding.get("waiting", 0), queued, posts - refused, refused
    )


# A finished turn has handed its words to history.
_request = (
    select(_h.text)
    .where(_h.place == _t.place, _h.chapter == _t.chapter, _h.turn_id == _t.id)
    .order_by(_h.id.desc())
    .limit(1)
    .scalar_subquery()
)
_SUMMARIES = select(
    *_t["id", "state", "agent", "audience", "place", "address", "speaker", "origin", "parent"],
    title(func.coalesce(func.nullif(_t.text, ""), _request, "")),
    *_t["created_at", "started_at", "ended_at"],
).order_by(_t.id)


def timeline(tx: Tx, limit: int) -> list[TurnSummary]:
    """Up to `limit` each of the turns at work, the oldest open ones and the newest, by id."""
    choices = (
        select(_t.id).where(_holds_lane),
        # With `id + 0` the planner uses the index of open turns, and doesn't read all by id.
        select(_t.id).where(is_open).order_by(_t.id + 0),
        select(_t.id).order_by(_t.id.desc()),
    )
    ids = {turn_id for query in choices for turn_id in tx.run(query.limit(limit)).scalars()}
    return [
        TurnSummary(
            id_, state, agent, keys.session_key(agent, audience), keys.lane_key(agent, place), *rest
        )
        for id_, state, agent, audience, place, *rest in tx.run(_SUMMARIES.where(_t.id.in_(ids)))
    ]


def _latest_lanes() -> Select[*tuple[Any, ...]]:
    latest = (
        select(*_h["id", "at", "place", "agent"])
        .where(_h.audience == bindparam("audience"))
        .order_by(_h.id.desc())
        .limit(_LATEST_ENTRIES)
        .subquery()
    )
    lanes = (
        select(latest.c.place, func.min(latest.c.id).label("id"), func.max(latest.c.at).label("at"))
        .where(latest.c.agent == bindparam("agent"))
        .group_by(latest.c.place)
        .order_by(func.max(latest.c.id).desc())
        .limit(_LANES_SHOWN)
        .subquery()
    )
    titled = select(lanes.c.place, title(_h.text), lanes.c.at).where(_h.id == lanes.c.id)
    return titled.order_by(lanes.c.at.desc())


_LATEST_LANES = _latest_lanes()


def latest_lanes(tx: Tx, session: SessionKey) -> list[LaneSummary]:
    """The few lanes that last ended a turn in a session."""
    agent, audience = keys.parse_session_key(session)
    rows = tx.run(_LATEST_LANES, audience=audience, agent=agent)
    return [LaneSummary(keys.lane_key(agent, place), text, at) for place, text, at in rows]
