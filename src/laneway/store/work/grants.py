"""Standing permissions: each is one scope, for one person's turns in one conversation."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct, to_builtins
from sqlalchemy import delete, func, select

from laneway.domain.scopes import Kind, Scope
from laneway.domain.turns import Turn
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import grants
from laneway.store.transaction import Tx

_c = grants.c
_ADD = Upsert.ignoring(grants)


class Grant(Struct, frozen=True):
    place: str
    agent: str
    owner: str
    scope: Scope


@dataclass(frozen=True, slots=True)
class ListedGrant:
    place: str
    agent: str
    owner: str
    kind: Kind
    subject: str
    granted_at: float


def add(tx: Tx, turn: Turn, scopes: Iterable[Scope]) -> None:
    granting = {"granted_at": tx.now, "asked_in": to_builtins(turn.options.asked_in)}
    for scope in scopes:
        tx.run(_ADD, _whose(turn) | granting, kind=scope.kind, subject=scope.subject)


def covers(tx: Tx, turn: Turn, scopes: Iterable[Scope]) -> bool:
    rows = tx.run(select(_c.kind, _c.subject).filter_by(**_whose(turn)))
    return {Scope(*row) for row in rows}.issuperset(scopes)


def at(tx: Tx, place: str) -> list[Grant]:
    """Oldest first."""
    query = select(grants).where(_c.place == place).order_by(_c.granted_at, _c.subject)
    return [Grant(r.place, r.agent, r.owner, Scope(r.kind, r.subject)) for r in tx.run(query)]


def page(tx: Tx, skipped: int, limit: int) -> list[ListedGrant]:
    """The newest first."""
    same, at = _c["place", "agent", "owner", "kind", "subject"], func.max(_c.granted_at)
    query = select(*same, at).group_by(*same).order_by(at.desc(), *same)
    return [ListedGrant(*row) for row in tx.run(query.offset(skipped).limit(limit))]


def end(tx: Tx, grant: Grant) -> bool:
    whose = {"place": grant.place, "agent": grant.agent, "owner": grant.owner}
    this = delete(grants).filter_by(**whose, kind=grant.scope.kind, subject=grant.scope.subject)
    return tx.run(this).rowcount > 0


def clear(tx: Tx, place: str) -> None:
    tx.run(delete(grants).where(_c.place == place))


def _whose(turn: Turn) -> dict[str, str | int]:
    place, chapter = turn.usual_lane
    return {"place": place, "chapter": chapter, "agent": turn.agent, "owner": turn.owner}
