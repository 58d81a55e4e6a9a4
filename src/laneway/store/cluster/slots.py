"""The cap on running turns across all nodes: a semaphore with a line, kept in a table.

The table changes only under one lock, in a transaction's last step, so whoever has that lock
waits for no other. Each change hands on the room that there is, so a newcomer has only to count.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Double,
    Integer,
    Text,
    any_,
    bindparam,
    delete,
    false,
    func,
    select,
    update,
)

from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import slots
from laneway.store.transaction import OvertakenError, Tx

# `SKIP LOCKED` alone holds no cap: two nodes could each count one free slot, and each take it.
_LOCK = "slots"
# Ranks in the line. A turn that is neither of these has the time at which it asked.
_PROMISED, _RESUMING = -1.0, 0.0

_c = slots.c
_TURNS = bindparam("turns", type_=ARRAY(BigInteger))
_THESE = _c.turn_id == any_(_TURNS)
_COUNT_OTHERS = Prepared(select(func.count()).where(~_THESE))
_IS_HELD = Prepared(select(_c.held).where(_c.turn_id == bindparam("turn")))
_HELD_BY = Prepared(select(_c.turn_id).where(_c.held, _c.worker == bindparam("whose")))
_wanted = select(
    func.unnest(_TURNS),
    bindparam("me", type_=Text),
    func.unnest(bindparam("ranks", type_=ARRAY(Double))),
    false(),
)
_LINE_UP = Upsert(
    slots,
    lambda insert: (
        insert.from_select(list(_c), _wanted)
        .on_conflict_do_update(
            index_elements=[_c.turn_id],
            set_={
                "worker": insert.excluded.worker,
                "rank": func.least(_c.rank, insert.excluded.rank),
            },
        )
        .returning(_c.turn_id, _c.held)
    ),
)


def _freeing(which: ColumnElement[bool]) -> Prepared:
    """One statement, whose other parts still see the rows that it deletes."""
    taken = select(func.count()).where(_c.held, ~which).scalar_subquery()
    room = func.greatest(bindparam("cap", type_=Integer) - taken, 0)
    first_in_line = select(_c.turn_id).where(~_c.held, ~which).order_by(_c.rank).limit(room)
    return Prepared(
        update(slots)
        .add_cte(delete(slots).where(which).cte("freed"))
        .where(_c.turn_id.in_(first_in_line))
        .values(held=True)
        .returning(_c.worker, _c.turn_id)
    )


_FREE = _freeing(_THESE)
_FREE_ALL = _freeing(_c.worker == bindparam("whose"))

Grants = list[tuple[str, int]]
"""The worker and id of each turn that has just been given a slot."""


@dataclass
class Claims:
    """The slots that one transaction takes and frees, which are stored as its last step.

    Until then it counts without the lock. If another node takes the last slot meanwhile, the
    transaction runs again, and finds the cap full.
    """

    worker: str
    cap: int
    announce: Callable[[Tx, Grants], None]
    _ranks: dict[int, float] = field(default_factory=dict)
    """Of the turns that want a slot."""
    _freed: set[int] = field(default_factory=set)
    _room: int = 0
    """What is left of the slots that were free at the last count."""

    def has_room(self, tx: Tx) -> bool:
        """Whether a slot is left even if all who are in line get theirs."""
        if self._room <= 0:
            others = tx.run(_COUNT_OTHERS, turns=[*self._ranks, *self._freed]).scalar()
            self._room = self.cap - others - len(self._ranks)
        return self._room > 0

    def want(self, tx: Tx, turn_id: int, *, resuming: bool) -> bool:
        """True if the turn has a slot from this commit on. Otherwise it is in line for one."""
        if self.has_room(tx) or tx.run(_IS_HELD, turn=turn_id).scalar():
            # Or a later turn of this transaction could get the slot, however often it ran again.
            self._ranks[turn_id] = _PROMISED
        else:
            self._ranks.setdefault(turn_id, _RESUMING if resuming else tx.now)
        self._room -= 1
        self._freed.discard(turn_id)
        return self._ranks[turn_id] == _PROMISED

    def free(self, turn_id: int) -> None:
        self._ranks.pop(turn_id, None)
        self._freed.add(turn_id)

    def finish(self, tx: Tx) -> None:
        if not (self._ranks or self._freed):
            return
        tx.lock(_LOCK)
        have = set()
        if self._ranks:
            line = {"turns": list(self._ranks), "ranks": list(self._ranks.values())}
            have = {turn for turn, is_held in tx.run(_LINE_UP, line, me=self.worker) if is_held}
        grants = tx.run(_FREE, turns=list(self._freed), cap=self.cap)
        promised = {turn for turn, rank in self._ranks.items() if rank == _PROMISED}
        if promised - have - {turn for _, turn in grants}:
            raise OvertakenError("another node has taken the last slot")
        self.announce(tx, [grant for grant in grants if grant[1] not in promised])


def free_all_of(tx: Tx, worker: str, cap: int) -> Grants:
    tx.lock(_LOCK)
    return tx.run(_FREE_ALL, whose=worker, cap=cap)


def held_by(tx: Tx, worker: str) -> list[int]:
    return [turn_id for (turn_id,) in tx.run(_HELD_BY, whose=worker)]
