"""Usage over a run of days."""

from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import BigInteger, cast, func, select

from laneway.store.tables import usage
from laneway.store.transaction import Tx

_c = usage.c
_TOKENS, _COST = cast(func.sum(_c.tokens), BigInteger), func.sum(_c.cost)


@dataclass(frozen=True, slots=True)
class DayUsage:
    day: str
    agent: str
    tokens: int
    cost: float


@dataclass(frozen=True, slots=True)
class PersonUsage:
    person: str
    """Empty for work that nobody asked for, such as the config's schedules."""
    tokens: int
    cost: float


def last_days(tx: Tx, count: int) -> list[str]:
    today = date.fromtimestamp(tx.now)
    return [(today - timedelta(back)).isoformat() for back in reversed(range(count))]


def by_day(tx: Tx, since: str) -> list[DayUsage]:
    query = select(_c.day, _c.agent, _TOKENS, _COST).where(_c.day >= since)
    return [
        DayUsage(*row)
        for row in tx.run(query.group_by(_c.day, _c.agent).order_by(_c.day, _c.agent))
    ]


def by_person(tx: Tx, since: str, limit: int) -> list[PersonUsage]:
    """Those who used the most tokens."""
    query = select(_c.owner, _TOKENS, _COST).where(_c.day >= since).group_by(_c.owner)
    return [PersonUsage(*row) for row in tx.run(query.order_by(_TOKENS.desc()).limit(limit))]
