"""Waiting for room under `max_concurrent`, which all nodes share."""

import asyncio
from collections.abc import Callable

from msgspec import field

from laneway.domain.turns import Turn
from laneway.runtime.component import Component
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.store.cluster import slots
from laneway.store.cluster.signals import Signal, SlotGranted
from laneway.store.database import Database
from laneway.store.transaction import Tx


class Cap(Component):
    worker: str
    db: Database
    registry: Registry
    tasks: Tasks
    signal: Callable[[Tx, str, Signal], None]
    _wanting: dict[int, asyncio.Future[None]] = field(default_factory=dict)

    def has_room(self, tx: Tx) -> bool:
        return tx.last_step(self._new_claims).has_room(tx)

    def ask(self, tx: Tx, turn: Turn, *, resuming: bool) -> bool:
        return tx.last_step(self._new_claims).want(tx, turn.id, resuming=resuming)

    async def take(self, turn: Turn, *, resuming: bool) -> None:
        granted: asyncio.Future[None] = asyncio.Future()

        def want(tx: Tx) -> None:
            # In the order of commits, or an earlier `free` of this turn could pass for its grant.
            tx.after(self._wanting.__setitem__, turn.id, granted)
            if self.ask(tx, turn, resuming=resuming):
                tx.after(self.grant, turn.id)

        await self.db.insist_in_batch(want)
        await asyncio.shield(granted)

    def free(self, tx: Tx, turn: Turn) -> None:
        """Give up a turn's slot, or its position in line."""
        tx.last_step(self._new_claims).free(turn.id)
        # Wake any `take` that still waits for this turn, or its future would leak.
        tx.after(self.grant, turn.id)

    def free_all_of(self, tx: Tx, worker: str) -> None:
        self._announce(tx, slots.free_all_of(tx, worker, self._size))

    def grant(self, turn_id: int) -> None:
        if granted := self._wanting.pop(turn_id, None):
            granted.set_result(None)

    def hear_of_grant(self, turn_id: int) -> None:
        if turn_id in self._wanting:
            self.grant(turn_id)
        else:
            # The signal may have overtaken the commit with which the turn begins to wait.
            self.tasks.spawn(self.look_for_grants())

    async def look_for_grants(self) -> None:
        """In the order of commits, so that it also finds a turn that is just beginning to wait."""

        def look(tx: Tx) -> None:
            for turn_id in slots.held_by(tx, self.worker):
                tx.after(self.grant, turn_id)

        await self.db.read_in_order(look)

    @property
    def _size(self) -> int:
        return self.registry.config.turns.max_concurrent

    def _new_claims(self) -> slots.Claims:
        return slots.Claims(self.worker, self._size, self._announce)

    def _announce(self, tx: Tx, grants: slots.Grants) -> None:
        for worker, turn_id in grants:
            self.signal(tx, worker, SlotGranted(turn_id))
