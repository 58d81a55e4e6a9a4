"""Standing permissions: one kind of tool, for one person's turns in one lane."""

from sqlalchemy import delete, select

from laneway.domain.turns import Turn
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import grants
from laneway.store.transaction import Tx

_ADD = Upsert.ignoring(grants)


def add(tx: Tx, turn: Turn, kind: str) -> None:
    tx.run(_ADD, _key(turn, kind), granted_at=tx.now)


def covers(tx: Tx, turn: Turn, kind: str) -> bool:
    return tx.run(select(grants).filter_by(**_key(turn, kind))).first() is not None


def clear(tx: Tx, place: str) -> None:
    tx.run(delete(grants).where(grants.c.place == place))


def _key(turn: Turn, kind: str) -> dict[str, str | int]:
    return {
        "place": turn.place,
        "chapter": turn.chapter,
        "agent": turn.agent,
        "owner": turn.owner,
        "kind": kind,
    }
