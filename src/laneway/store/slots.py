"""The cap on running turns across all nodes: a semaphore with a line, kept in a table."""

from collections.abc import Collection

from sqlalchemy import Double, Integer, Text, bindparam, delete, false, func, select, update

from laneway.domain.turns import Turn
from laneway.store.tables import is_open, nodes, slots, turns
from laneway.store.transaction import Tx, Upsert

# `SKIP LOCKED` alone holds no cap: two nodes could each count one free slot, and each take it.
_LOCK = "slots"

_c = slots.c
_wanted = select(
    turns.c.id, bindparam("me", type_=Text), bindparam("place_in_line", type_=Double), false()
).where(turns.c.id == bindparam("turn"), is_open)
_WANT = Upsert(slots, lambda insert: insert.from_select(list(_c), _wanted).on_conflict_do_nothing())
_FREE = delete(slots).where(_c.turn_id == bindparam("turn"))
_room = bindparam("cap", type_=Integer) - select(func.count()).where(_c.held).scalar_subquery()
_first_in_line = select(_c.turn_id).where(~_c.held).order_by(_c.rank).limit(func.greatest(_room, 0))
_GRANT = (
    update(slots)
    .where(_c.turn_id.in_(_first_in_line))
    .values(held=True)
    .returning(_c.host, _c.turn_id)
)

Grants = list[tuple[str, int]]
"""The host and id of each turn that has just been given a slot."""


def want(tx: Tx, turn: Turn, host: str, cap: int, *, resuming: bool) -> Grants:
    tx.run(_WANT, turn=turn.id, me=host, place_in_line=0 if resuming else tx.now)
    return _grant(tx, cap)


def free(tx: Tx, turn: Turn, cap: int) -> Grants:
    return _grant(tx, cap) if tx.run(_FREE, turn=turn.id).rowcount else []


def free_all_of(tx: Tx, host: str | None, cap: int) -> Grants:
    """Those of a host that is leaving, if one is named, and of every expelled one."""
    tx.run(delete(slots).where((_c.host == host) | _c.host.not_in(select(nodes.c.host))))
    return _grant(tx, cap)


def held(tx: Tx, turn_ids: Collection[int]) -> list[int]:
    return list(tx.run(select(_c.turn_id).where(_c.held, _c.turn_id.in_(turn_ids))).scalars())


def _grant(tx: Tx, cap: int) -> Grants:
    tx.lock(_LOCK)
    return [(host, turn_id) for host, turn_id in tx.run(_GRANT, cap=cap)]
