"""Which sessions exist, and which lanes have written to them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeVarTuple

from sqlalchemy import Select, bindparam, func, select, tuple_

from laneway.domain.keys import SessionKey
from laneway.domain.turns import Turn
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import seats, sessions
from laneway.store.transaction import Tx

Columns = TypeVarTuple("Columns")

_c = sessions.c
_READ_AT_ONCE = 2000
_ADD_SEAT = Upsert.updating(seats, "last_active", add=("turns",))
_new_seats = select(func.count()).where(
    seats.c.session == bindparam("session"), seats.c.lane == bindparam("lane"), seats.c.turns == 1
)
_ADD_TO_SESSION = Upsert.updating(
    sessions, "last_active", add=("lanes", "turns"), lanes=_new_seats.scalar_subquery()
)


@dataclass(frozen=True, slots=True)
class Session:
    key: SessionKey
    agent: str
    scope: str
    """The `dm_scope` or `threads` value that shaped it."""
    lanes: int
    turns: int
    last_active: float


def count_turn(tx: Tx, turn: Turn) -> None:
    key = turn.session
    both = {"agent": turn.agent, "scope": turn.scope, "turns": 1, "last_active": tx.now}
    tx.run(_ADD_SEAT, both, session=key, lane=turn.lane)
    tx.run(_ADD_TO_SESSION, both, key=key, session=key, lane=turn.lane)


def find(tx: Tx, key: SessionKey) -> Session | None:
    row = tx.run(select(sessions).where(_c.key == key)).first()
    return Session(*row) if row else None


def find_all(tx: Tx, keys: Collection[SessionKey]) -> list[Session]:
    return [Session(*row) for row in tx.run(select(sessions).where(_c.key.in_(keys)))]


def listing(
    tx: Tx,
    scope: str | None = None,
    after: tuple[float, str] | None = None,
    limit: int | None = None,
) -> list[Session]:
    """The most recently active first. `after` is the `last_active` and key that a page ended on."""
    return [Session(*row) for row in tx.run(_page(select(sessions), scope, after, limit))]


def listing_where(
    tx: Tx,
    is_wanted: Callable[[SessionKey], bool],
    scope: str | None,
    after: tuple[float, str] | None,
    limit: int,
) -> list[Session]:
    """As `listing`. A rare match takes it through all the keys, which an index holds."""
    keys, wanted = select(_c.last_active, _c.key), list[SessionKey]()
    while len(wanted) < limit and (batch := tx.run(_page(keys, scope, after, _READ_AT_ONCE)).all()):
        wanted += [key for _, key in batch if is_wanted(key)]
        after = batch[-1].last_active, batch[-1].key
    found = {session.key: session for session in find_all(tx, wanted[:limit])}
    return [found[key] for key in wanted[:limit] if key in found]


def _page(
    query: Select[*Columns], scope: str | None, after: tuple[float, str] | None, limit: int | None
) -> Select[*Columns]:
    query = query.order_by(_c.last_active.desc(), _c.key.desc()).limit(limit)
    if scope:
        query = query.where(_c.scope == scope)
    return query.where(tuple_(_c.last_active, _c.key) < after) if after else query
