"""How a worker shares the work with others. `Alone` has none; `cluster.member` is the other way."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from laneway.domain.turns import Break, Turn
from laneway.runtime.registry import Registry
from laneway.store.cluster.signals import Signal
from laneway.store.database import Database
from laneway.store.transaction import Tx

THE_GATEWAY = "gateway"
"""The one worker that serves a SQLite database. Its name is the same after a restart."""

Assign = Callable[[Tx, Turn], str]
"""Decides which worker runs a turn."""


class Coordination(Protocol):
    worker: str
    """This process, as the owner of turns and letters."""
    node: str
    """Whose disk the agents' contexts are on. Empty on SQLite."""
    lost: asyncio.Event
    """Set when others may have taken over. This worker is then finished for good."""

    async def join(self) -> None:
        """Take up this worker's share of the accounts, and of the work that others have left."""

    async def follow_config(self) -> None:
        """Do the same for a config that has just come into force."""

    async def drain(self) -> None:
        """Give away whatever another worker can do."""

    async def leave(self) -> None: ...

    async def require_lease(self) -> None:
        """Return only if this worker may still act on the outside world."""

    def assign(self, tx: Tx, turn: Turn) -> str:
        """Decide which worker runs a new turn."""

    def worker_of_lane(self, tx: Tx, agent: str, place: str) -> str: ...

    def live_workers(self, tx: Tx) -> set[str]: ...

    def why_gone(self, worker: str) -> Break: ...

    def reaches(self, worker: str) -> bool:
        """Whether a signal would get there. A standalone terminal hears none but its own."""

    def signal(self, tx: Tx, worker: str, signal: Signal) -> None: ...

    def has_room(self, tx: Tx) -> bool:
        """If so, this transaction's next `try_slot` succeeds."""

    def try_slot(self, tx: Tx, turn: Turn) -> bool:
        """Take room under the cap that all workers share, or else get in line for `take_slot`."""

    async def take_slot(self, turn: Turn, *, resuming: bool) -> None: ...

    def free_slot(self, tx: Tx, turn: Turn) -> None: ...


class Handover(Protocol):
    """How turns pass between workers. `Lifecycle` explains each method."""

    def recover(self, tx: Tx, gone: str, ids: list[int], assign: Assign) -> None: ...

    def hand_over(self, tx: Tx, ids: list[int], assign: Assign) -> None: ...

    def take_over(self, tx: Tx, worker: str) -> None: ...

    def set_paused(self, paused: bool) -> None: ...

    def movable(self) -> list[Turn]: ...

    async def withdraw(self, ids: Iterable[int]) -> None: ...


class Duties(Protocol):
    """The gateway, as its coordination directs it."""

    @property
    def lifecycle(self) -> Handover: ...

    def hear(self, signal: Signal) -> None: ...

    async def hold_accounts(self, names: Collection[str]) -> None:
        """Connect these, and return once the others are disconnected."""

    def store_schedules(self, tx: Tx) -> None: ...


class Alone(Coordination):
    """The scheduler is the only cap, and every turn runs here."""

    def __init__(
        self, worker: str, node: str, db: Database, registry: Registry, duties: Duties
    ) -> None:
        self.worker, self.node, self.lost = worker, node, asyncio.Event()
        self._db = db
        self._registry = registry
        self._duties = duties

    async def join(self) -> None:
        # A standalone terminal has no past of its own, and leaves the schedules to the gateway.
        if self.worker == THE_GATEWAY:
            await self._db.write(self._duties.lifecycle.take_over, self.worker)
            await self._db.write(self._duties.store_schedules)
        await self._duties.hold_accounts(self._registry.config.accounts)

    async def follow_config(self) -> None:
        await self._duties.hold_accounts(self._registry.config.accounts)
        await self._db.insist(self._duties.store_schedules)

    async def drain(self) -> None:
        pass

    async def leave(self) -> None:
        pass

    async def require_lease(self) -> None:
        pass

    def assign(self, tx: Tx, turn: Turn) -> str:
        return self.worker

    def worker_of_lane(self, tx: Tx, agent: str, place: str) -> str:
        return self.worker

    def live_workers(self, tx: Tx) -> set[str]:
        return {self.worker}

    def why_gone(self, worker: str) -> Break:
        return "restart"

    def reaches(self, worker: str) -> bool:
        return worker == self.worker

    def signal(self, tx: Tx, worker: str, signal: Signal) -> None:
        if worker == self.worker:
            tx.after(self._duties.hear, signal)

    def has_room(self, tx: Tx) -> bool:
        return True

    def try_slot(self, tx: Tx, turn: Turn) -> bool:
        return True

    async def take_slot(self, turn: Turn, *, resuming: bool) -> None:
        pass

    def free_slot(self, tx: Tx, turn: Turn) -> None:
        pass
