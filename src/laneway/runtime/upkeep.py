"""The slow round: reclaiming idle lanes, and forgetting what is past its time."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from laneway.runtime import standalone
from laneway.runtime.registry import Registry
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.runtime.turns.tokens import Tokens
from laneway.store.database import Database
from laneway.store.talk import lanes
from laneway.store.upkeep.indexing import keep_indexed

_EVERY = 60
_SWEEP_EVERY = 3600


@dataclass
class Upkeep:
    db: Database
    registry: Registry
    node: str
    lifecycle: Lifecycle
    tokens: Tokens

    @property
    def duties(self) -> list[Callable[[], Awaitable[None]]]:
        """Each needs a task of its own, because a sweep can take minutes."""
        indexing = partial(keep_indexed, self.db)
        return [indexing, self._keep_reclaiming, self._keep_adopting, self._keep_sweeping]

    async def _keep_reclaiming(self) -> None:
        while True:
            await asyncio.sleep(min(_EVERY, self.registry.config.sessions.idle_after / 2))
            for outlet in self.registry.outlets.values():
                outlet.pacer.forget_idle()
            await self.reclaim_idle_lanes()

    async def _keep_adopting(self) -> None:
        """Recover the work of killed terminals, whose threads may never be opened again."""
        state_dir = self.registry.config.state_dir
        while True:
            for worker in standalone.killed(state_dir):
                await self.db.insist(self.lifecycle.take_over, worker)
                standalone.forget(state_dir, worker)
            await asyncio.sleep(_EVERY)

    async def _keep_sweeping(self) -> None:
        # The first is soon after the start, for a gateway that never runs for long.
        pause = _EVERY
        while True:
            keep_for = self.registry.config.sessions.keep_for
            await asyncio.sleep(min(pause, max(1, keep_for / 2)) if keep_for else pause)
            pause = _SWEEP_EVERY
            await self.sweep()

    async def sweep(self) -> None:
        from laneway.store.upkeep import forgetting

        config, workspaces = self.registry.config, self.registry.workspaces
        keep_for = config.sessions.keep_for
        await forgetting.forget_expired(self.db, keep_for)
        if keep_for:
            await forgetting.forget_expired_lanes(self.db, keep_for, self.node, workspaces)
        if not config.database:
            await forgetting.shrink(config.state_dir)

    async def reclaim_idle_lanes(self) -> None:
        registry, queue = self.registry, self.lifecycle.queue
        since = self.db.clock() - registry.config.sessions.idle_after
        for agent, seat in await self.db.read(lanes.idle, since, self.node):
            if queue.lane(seat.lane):
                continue
            with queue.closed(seat.lane):
                is_idle = await self.db.write(lanes.forget_if_idle, seat.lane, since)
                if is_idle and agent in registry.agents:
                    self.tokens.revoke(seat.lane)
                    await registry.agents[agent].release(seat)
                    await registry.workspaces[agent].reclaim(seat)
