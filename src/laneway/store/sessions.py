"""Which sessions exist, and which lanes have written to them."""

from dataclasses import dataclass

from sqlalchemy import func, select

from laneway.domain.keys import SessionKey
from laneway.domain.turns import Turn
from laneway.store.tables import seats
from laneway.store.transaction import Tx, Upsert

_COUNT_TURN = Upsert.updating(seats, "last_active", add=("turns",))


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
    tx.run(
        _COUNT_TURN,
        session=turn.session,
        lane=turn.lane,
        agent=turn.agent,
        scope=turn.scope,
        turns=1,
        last_active=tx.now,
    )


def scope_of(tx: Tx, key: SessionKey) -> str | None:
    """None if there is no such session."""
    return tx.run(select(seats.c.scope).where(seats.c.session == key).limit(1)).scalar()


def listing(tx: Tx, scope: str | None = None) -> list[Session]:
    """Every session, the most recently active first."""
    last_active = func.max(seats.c.last_active)
    query = (
        select(
            seats.c.session,
            func.min(seats.c.agent),
            func.min(seats.c.scope),
            func.count(),
            func.sum(seats.c.turns),
            last_active,
        )
        .group_by(seats.c.session)
        .order_by(last_active.desc())
    )
    if scope:
        query = query.having(func.min(seats.c.scope) == scope)
    return [
        Session(key, agent, its_scope, lanes, int(turns), active)
        for key, agent, its_scope, lanes, turns, active in tx.run(query)
    ]
