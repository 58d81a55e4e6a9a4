"""Where a message's words went, so that they can be traced: into other messages' requests, or
into a lane's context by a way that the history doesn't show.
"""

from collections.abc import Collection, Iterable
from typing import Literal

from sqlalchemy import delete, select

from laneway.domain.conversation import Address
from laneway.domain.keys import LaneKey
from laneway.domain.turns import Turn
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import reuses
from laneway.store.transaction import Tx

How = Literal["joined", "retried", "quoted", "part", "lane"]

_c = reuses.c
_ADD = Upsert.ignoring(reuses)


def add(tx: Tx, at: Address, source: str, user: str, how: How) -> None:
    tx.run(_ADD, _in(at), source=source, used_by=user, how=how, at=tx.now)


def add_turn(tx: Tx, source: Turn, user: Turn, how: How) -> None:
    if source.message_id and user.message_id:
        add(tx, source.address, source.message_id, user.message_id, how)


def undo_joining(tx: Tx, source: Turn, user: Turn) -> None:
    pair = {"source": source.message_id, "used_by": user.message_id, "how": "joined"}
    tx.run(delete(reuses).filter_by(**_in(source.address), **pair))


def has_taken_in(tx: Tx, turn: Turn) -> bool:
    query = select(_c.source).filter_by(**_in(turn.address), used_by=turn.message_id, how="joined")
    return tx.run(query.limit(1)).first() is not None


def parts_of(tx: Tx, chat: Address, message_id: str) -> list[str]:
    """All the ids under which the platform delivered this message, its own first."""
    query = select(_c.source, _c.used_by).filter_by(**_in(chat), how="part")
    row = tx.run(query.where(_c.source == message_id)).first()
    whole = row.used_by if row else message_id
    return [whole, *tx.run(query.where(_c.used_by == whole)).scalars()]


def quoting(tx: Tx, chat: Address, message_id: str) -> list[str]:
    query = select(_c.used_by).filter_by(**_in(chat), source=message_id, how="quoted")
    return list(tx.run(query).scalars())


def lanes_holding(tx: Tx, chat: Address, ids: Collection[str]) -> set[LaneKey]:
    query = select(_c.used_by).filter_by(**_in(chat), how="lane").where(_c.source.in_(ids))
    return set(tx.run(query).scalars())


def carrying(tx: Tx, chat: Address, ids: Iterable[str]) -> set[str]:
    """These messages, and all whose requests took them in or retried them, at any remove."""
    return _follow(tx, chat, ids, "source", "used_by", ["joined", "retried"])


def carried_by(tx: Tx, chat: Address, message_id: str, *hows: How) -> set[str]:
    """The other way round: this message, and all whose words its request holds."""
    return _follow(tx, chat, [message_id], "used_by", "source", hows)


def _follow(
    tx: Tx, chat: Address, ids: Iterable[str], start: str, end: str, hows: Collection[How]
) -> set[str]:
    query = select(_c[end]).filter_by(**_in(chat)).where(_c.how.in_(hows))
    found: set[str] = set()
    latest = set(ids)
    while latest:
        found |= latest
        latest = set(tx.run(query.where(_c[start].in_(latest))).scalars()) - found
    return found


def _in(at: Address) -> dict[str, str]:
    return {"account": at.account, "chat": at.chat}
