"""Tokens and cost, added up for each day in the gateway's time zone."""

from datetime import date

from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from laneway.domain.turns import Turn
from laneway.domain.work import Usage
from laneway.store.prepared import Upsert
from laneway.store.tables import usage
from laneway.store.transaction import Tx

_ADD = Upsert.updating(usage, add=("tokens", "cost"))


class Spent(Struct, frozen=True):
    tokens: int
    cost: float


def add(tx: Tx, turn: Turn, used: Usage) -> None:
    tokens = used.input_tokens + used.output_tokens
    if tokens or used.cost:
        key = {"day": _today(tx), "agent": turn.agent, "owner": turn.owner}
        tx.run(_ADD, key, tokens=tokens, cost=used.cost)


def by_person(tx: Tx, owner: str) -> Spent:
    return _spent_today(tx, usage.c.owner == owner)


def by_agent(tx: Tx, agent: str) -> Spent:
    return _spent_today(tx, usage.c.agent == agent)


def _spent_today(tx: Tx, whose: ColumnElement[bool]) -> Spent:
    totals = select(func.sum(usage.c.tokens), func.sum(usage.c.cost))
    tokens, cost = tx.run(totals.where(usage.c.day == _today(tx), whose)).one()
    return Spent(int(tokens or 0), cost or 0.0)


def _today(tx: Tx) -> str:
    return date.fromtimestamp(tx.now).isoformat()
