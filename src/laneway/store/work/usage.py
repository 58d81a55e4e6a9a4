"""Tokens and cost, added up for each day in the gateway's time zone."""

from dataclasses import dataclass
from datetime import date, timedelta

from msgspec import Struct
from sqlalchemy import BigInteger, ColumnElement, cast, func, select

from laneway.domain.turns import Turn
from laneway.domain.work import Usage
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import usage
from laneway.store.transaction import Tx

_c = usage.c
_ADD = Upsert.updating(usage, add=("tokens", "cost"))
_TOKENS, _COST = cast(func.sum(_c.tokens), BigInteger), func.sum(_c.cost)


class Spent(Struct, frozen=True):
    tokens: int
    cost: float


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


def add(tx: Tx, turn: Turn, used: Usage) -> None:
    tokens = used.input_tokens + used.output_tokens
    if tokens or used.cost:
        key = {"day": _today(tx), "agent": turn.agent, "owner": turn.owner}
        tx.run(_ADD, key, tokens=tokens, cost=used.cost)


def by_person(tx: Tx, owner: str) -> Spent:
    return _spent_today(tx, _c.owner == owner)


def by_agent(tx: Tx, agent: str) -> Spent:
    return _spent_today(tx, _c.agent == agent)


def last_days(tx: Tx, count: int) -> list[str]:
    today = date.fromtimestamp(tx.now)
    return [(today - timedelta(back)).isoformat() for back in reversed(range(count))]


def by_day(tx: Tx, since: str) -> list[DayUsage]:
    query = select(_c.day, _c.agent, _TOKENS, _COST).where(_c.day >= since)
    return [
        DayUsage(*row)
        for row in tx.run(query.group_by(_c.day, _c.agent).order_by(_c.day, _c.agent))
    ]


def top_people(tx: Tx, since: str, limit: int) -> list[PersonUsage]:
    """Those who used the most tokens."""
    query = select(_c.owner, _TOKENS, _COST).where(_c.day >= since).group_by(_c.owner)
    return [PersonUsage(*row) for row in tx.run(query.order_by(_TOKENS.desc()).limit(limit))]


def _spent_today(tx: Tx, whose: ColumnElement[bool]) -> Spent:
    totals = select(_TOKENS, _COST)
    tokens, cost = tx.run(totals.where(_c.day == _today(tx), whose)).one()
    return Spent(tokens or 0, cost or 0.0)


def _today(tx: Tx) -> str:
    return date.fromtimestamp(tx.now).isoformat()
