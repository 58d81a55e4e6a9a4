"""Looking up the turns that signals name, in order and many at once."""

import asyncio
import heapq

from msgspec import field

from laneway.runtime.component import Component
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import turns

_AT_ONCE = 500


class Nudges(Component):
    db: Database
    lifecycle: Lifecycle
    tasks: Tasks
    worker: str
    _ids: list[int] = field(default_factory=list)
    """A heap: the oldest turn is looked at first, so that lanes keep their order."""
    _missed_some: bool = False
    _looking: asyncio.Task[None] | None = None

    def look_at(self, turn_id: int | None) -> None:
        """With None, look at every turn that this worker runs or waits for."""
        if turn_id is None:
            self._missed_some = True
        else:
            heapq.heappush(self._ids, turn_id)
        if self._looking is None or self._looking.done():
            self._looking = self.tasks.spawn(self._look())

    async def _look(self) -> None:
        ids = self._ids
        while ids or self._missed_some:
            if self._missed_some:
                from laneway.store.cluster import holdings

                self._missed_some = False
                ids.extend(await self.db.read_in_order(holdings.open_turns, self.worker))
                ids.extend(self.lifecycle.awaited)
                heapq.heapify(ids)
            else:
                oldest = [heapq.heappop(ids) for _ in range(min(len(ids), _AT_ONCE))]
                await self.db.read_in_order(self._follow, oldest)

    def _follow(self, tx: Tx, ids: list[int]) -> None:
        for record in turns.find_all(tx, ids):
            self.lifecycle.follow(tx, record)
