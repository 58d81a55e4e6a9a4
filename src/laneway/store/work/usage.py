"""Tokens and cost, added up for each day in the gateway's time zone."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from datetime import date, timedelta
from typing import Literal, Self

from sqlalchemy import BigInteger, ColumnElement, cast, func, select

from laneway.domain.text import dollars
from laneway.domain.turns import Turn
from laneway.domain.work import Usage
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import usage
from laneway.store.transaction import Tx

_c = usage.c
_ADD = Upsert.updating(usage, add=("tokens", "cost", "cached", "unpriced"))
TOKENS, _CACHED, _UNPRICED = (
    cast(func.sum(one), BigInteger) for one in _c["tokens", "cached", "unpriced"]
)
SUMS = (TOKENS, func.sum(_c.cost), _CACHED, _UNPRICED)


@dataclass(frozen=True, slots=True)
class Spent:
    tokens: int
    cost: float
    cached: int
    """Of the tokens, those that the model's cache held or took."""
    unpriced: int
    """Of the tokens, those whose cost is unknown, and so is missing from `cost`."""

    @classmethod
    def total(cls, parts: Iterable["Spent"]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @property
    def price(self) -> str:
        if self.unpriced and not self.cost:
            return "cost unknown"
        return f"at least ${self.cost:,.2f}" if self.unpriced else dollars(self.cost)

    def __str__(self) -> str:
        cached = f" ({self.cached:,} cached)" if self.cached else ""
        return f"{self.tokens:,} tokens{cached}, {self.price}"


def add(tx: Tx, turn: Turn, used: Usage) -> None:
    if used:
        key = {"day": _today(tx), "agent": turn.agent, "owner": turn.owner}
        parts = {"cached": used.cached_tokens, "unpriced": 0 if used.cost else used.tokens}
        tx.run(_ADD, key | parts, tokens=used.tokens, cost=used.cost)


def by_person(tx: Tx, owner: str) -> Spent:
    return _spent_today(tx, _c.owner == owner)


def by_agent(tx: Tx, agent: str) -> Spent:
    return _spent_today(tx, _c.agent == agent)


def last_days(tx: Tx, count: int) -> list[str]:
    today = date.fromtimestamp(tx.now)
    return [(today - timedelta(back)).isoformat() for back in reversed(range(count))]


def grouped(
    tx: Tx, by: Literal["agent", "person", "day"], since: str, limit: int | None = None
) -> dict[str, Spent]:
    """Days come in order, and the others with the most tokens first."""
    name = _c["owner" if by == "person" else by]
    query = select(name, *SUMS).where(_c.day >= since).group_by(name).limit(limit)
    rows = tx.run(query.order_by(name if by == "day" else TOKENS.desc()))
    return {key: Spent(*sums) for key, *sums in rows}


def _spent_today(tx: Tx, whose: ColumnElement[bool]) -> Spent:
    sums = tx.run(select(*SUMS).where(_c.day == _today(tx), whose)).one()
    return Spent(*(amount or 0 for amount in sums))


def _today(tx: Tx) -> str:
    return date.fromtimestamp(tx.now).isoformat()
