"""Waiting for room under `max_concurrent`, which all nodes share."""

import asyncio

from laneway.domain.turns import Turn
from laneway.runtime.core import Core
from laneway.store.cluster import slots
from laneway.store.transaction import Tx


class Cap:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._wanting: dict[int, asyncio.Future[None]] = {}

    def ask(self, tx: Tx, turn: Turn, *, resuming: bool) -> bool:
        return slots.want(tx, turn, self._core.host, self._size, resuming=resuming)

    async def take(self, turn: Turn, *, resuming: bool) -> None:
        def want(tx: Tx) -> None:
            if self.ask(tx, turn, resuming=resuming):
                tx.after(self.grant, turn.id)

        granted = self._wanting.setdefault(turn.id, asyncio.Future())
        await self._core.db.insist(want)
        await asyncio.shield(granted)

    def free(self, tx: Tx, turn: Turn) -> None:
        """Give up a turn's slot, or its place in line."""
        self._announce(tx, slots.free(tx, turn, self._size))
        # Whoever still waits for this slot has no more use for it.
        tx.after(self.grant, turn.id)

    def free_all_of(self, tx: Tx, host: str) -> None:
        self._announce(tx, slots.free_all_of(tx, host, self._size))

    def grant(self, turn_id: int) -> None:
        if granted := self._wanting.pop(turn_id, None):
            granted.set_result(None)

    async def look_for_grants(self) -> None:
        """After signals may have been lost."""

        def look(tx: Tx, wanting: list[int]) -> None:
            for turn_id in slots.held(tx, wanting):
                tx.after(self.grant, turn_id)

        await self._core.db.read_in_order(look, list(self._wanting))

    @property
    def _size(self) -> int:
        return self._core.config.turns.max_concurrent

    def _announce(self, tx: Tx, grants: slots.Grants) -> None:
        for host, turn_id in grants:
            self._core.peers.signal(tx, host, {"slot": turn_id})
