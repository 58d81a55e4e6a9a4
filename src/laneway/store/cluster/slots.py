"""The cap on running turns across all nodes: a semaphore with a line, kept in a table.

Whoever frees a slot hands on the room that there is, so a newcomer has only to count.
"""

from collections.abc import Collection

from sqlalchemy import (
    ColumnElement,
    Double,
    Integer,
    Text,
    bindparam,
    delete,
    func,
    select,
    update,
)

from laneway.domain.turns import Turn
from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import slots
from laneway.store.transaction import Tx

# `SKIP LOCKED` alone holds no cap: two nodes could each count one free slot, and each take it.
_LOCK = "slots"

_c = slots.c
_CAP = bindparam("cap", type_=Integer)
_taken = select(func.count()).where(_c.held)
_wanted = select(
    bindparam("turn", type_=_c.turn_id.type),
    bindparam("me", type_=Text),
    bindparam("position", type_=Double),
    _taken.scalar_subquery() < _CAP,
)
_WANT = Upsert(
    slots,
    lambda insert: (
        insert.from_select(list(_c), _wanted)
        .on_conflict_do_update(index_elements=[_c.turn_id], set_={"worker": insert.excluded.worker})
        .returning(_c.held)
    ),
)


def _freeing(which: ColumnElement[bool]) -> Prepared:
    """One statement, whose other parts still see the rows that it deletes."""
    room = func.greatest(_CAP - _taken.where(~which).scalar_subquery(), 0)
    first_in_line = select(_c.turn_id).where(~_c.held, ~which).order_by(_c.rank).limit(room)
    return Prepared(
        update(slots)
        .add_cte(delete(slots).where(which).cte("freed"))
        .where(_c.turn_id.in_(first_in_line))
        .values(held=True)
        .returning(_c.worker, _c.turn_id)
    )


_FREE = _freeing(_c.turn_id == bindparam("turn"))
_FREE_ALL = _freeing(_c.worker == bindparam("whose"))

Grants = list[tuple[str, int]]
"""The worker and id of each turn that has just been given a slot."""


def want(tx: Tx, turn: Turn, worker: str, cap: int, *, resuming: bool) -> bool:
    """True if the turn has a slot now. Otherwise it is in line for one."""
    tx.lock(_LOCK)
    rank = 0 if resuming else tx.now
    return bool(tx.run(_WANT, turn=turn.id, me=worker, position=rank, cap=cap).scalar())


def free(tx: Tx, turn: Turn, cap: int) -> Grants:
    tx.lock(_LOCK)
    return tx.run(_FREE, turn=turn.id, cap=cap)


def free_all_of(tx: Tx, worker: str, cap: int) -> Grants:
    tx.lock(_LOCK)
    return tx.run(_FREE_ALL, whose=worker, cap=cap)


def held(tx: Tx, turn_ids: Collection[int]) -> list[int]:
    return list(tx.run(select(_c.turn_id).where(_c.held, _c.turn_id.in_(turn_ids))).scalars())
