"""The slow round: reclaiming idle lanes, and forgetting what is past its time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from laneway.domain.errors import AgentError, DamagedStoreError
from laneway.domain.keys import LaneKey
from laneway.ports import Workspaces
from laneway.runtime import standalone
from laneway.runtime.component import Component
from laneway.runtime.registry import Registry
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.runtime.turns.releasing import release
from laneway.runtime.turns.tokens import Tokens
from laneway.store.database import Database
from laneway.store.talk import lanes
from laneway.store.transaction import Tx
from laneway.store.upkeep import integrity
from laneway.store.upkeep.indexing import keep_indexed
from laneway.store.work import turns

log = logging.getLogger(__name__)

_EVERY = 60
_CLONES_EVERY = 2
_SWEEP_EVERY = 3600
_VERIFY_EVERY = 86400
_LONGEST_TRUSTED_STEP = 86400
_WAIT_AFTER_STEP = 86400


class Upkeep(Component):
    db: Database
    registry: Registry
    node: str
    lifecycle: Lifecycle
    tokens: Tokens

    def __post_init__(self) -> None:
        self._started_at: float | None = self.db.clock()
        self._tending: dict[Workspaces, asyncio.Task[None]] = {}

    @property
    def duties(self) -> list[Callable[[], Awaitable[None]]]:
        """Each needs a task of its own, because a sweep can take minutes."""
        indexing = partial(keep_indexed, self.db)
        rounds = self._keep_reclaiming, self._keep_adopting, self._keep_sweeping
        often = self.release_unattended, self._tend_reserves, self._keep_warm, self._empty_trash
        for_clones = [partial(self._while_there_are_clones, duty) for duty in often]
        return [indexing, *rounds, self._keep_verifying, *for_clones]

    async def _while_there_are_clones(self, duty: Callable[[], Awaitable[None]]) -> None:
        while True:
            if has_clones := self.registry.config.may_have_clones:
                await duty()
            await asyncio.sleep(_CLONES_EVERY if has_clones else _EVERY)

    async def release_unattended(self) -> None:
        """A lane with no work gives up its checkout once its agent has closed."""
        registry, queue = self.registry, self.lifecycle.queue
        for agent, workspaces in list(registry.workspaces.items()):
            for seat in workspaces.unattended():
                await _logging_faults(release(registry, queue, agent, seat, unless_at_work=True))
        if self._started_at and self._started_at < self.db.clock() - _EVERY:
            # A restart has closed the agents of all the lanes from before it.
            since, self._started_at = self._started_at, None
            for agent, seat in await self.db.read(lanes.idle, since, self.node):
                if agent in registry.agents and await self.db.read(_is_unused, seat.lane, since):
                    await _logging_faults(
                        release(registry, queue, agent, seat, unless_at_work=True)
                    )

    async def _tend_reserves(self) -> None:
        """One agent's slow setup holds up no other's, and a reload ends that of an old config."""
        current = {self.registry.workspaces[name] for name in self.registry.agents}
        for workspaces in self._tending.keys() - current:
            self._tending.pop(workspaces).cancel()
        for workspaces in current if self.registry.config.projects else ():
            if workspaces not in self._tending or self._tending[workspaces].done():
                self._tending[workspaces] = self.lifecycle.tasks.spawn(workspaces.tend())

    async def _keep_warm(self) -> None:
        """A checkout in reserve is of little use if the thread then waits for its agent."""
        config = self.registry.config
        for name in filter(config.usual_projects, config.agents_here):
            self.registry.agents[name].warm()

    async def _empty_trash(self) -> None:
        for workspaces in list(self.registry.workspaces.values())[:1]:
            await workspaces.empty_trash()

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
        pause, last_look = _EVERY, self.db.clock()
        while True:
            keep_for = self.registry.config.sessions.keep_for
            await asyncio.sleep(min(pause, max(1, keep_for / 2)) if keep_for else pause)
            # A clock that was set wrong can be set right, but what it expired can't come back.
            if self.db.clock() - last_look > _LONGEST_TRUSTED_STEP:
                log.warning("the clock has jumped ahead, so nothing expires for a day")
                await asyncio.sleep(_WAIT_AFTER_STEP)
            pause, last_look = _SWEEP_EVERY, self.db.clock()
            await self.sweep()

    async def _keep_verifying(self) -> None:
        """So that damage shows while the older backups are still there."""
        await asyncio.sleep(_EVERY)
        while True:
            await self.verify()
            await asyncio.sleep(_VERIFY_EVERY)

    async def verify(self) -> None:
        try:
            await self.db.read(integrity.verify, bool(self.registry.config.database))
        except DamagedStoreError as error:
            log.error("%s", error)

    async def sweep(self) -> None:
        from laneway.store.upkeep import backups, forgetting

        config, workspaces = self.registry.config, self.registry.workspaces
        keep_for = config.sessions.keep_for
        await forgetting.forget_expired(self.db, keep_for)
        if keep_for:
            await forgetting.forget_expired_lanes(self.db, keep_for, self.node, workspaces)
        await asyncio.to_thread(backups.forget_expired, config.state_dir, self.db.clock(), keep_for)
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
                    await _logging_faults(registry.workspaces[agent].reclaim(seat))


def _is_unused(tx: Tx, key: LaneKey, since: float) -> bool:
    """A terminal that started before this gateway may be running a turn there."""
    lane = lanes.find(tx, key)
    is_idle = lane is not None and lane.last_active < since
    return is_idle and not turns.open_in_place(tx, key.split(":", 2)[2])


async def _logging_faults(reclaiming: Awaitable[object]) -> None:
    """One lane's fault must not keep the others' room."""
    try:
        await reclaiming
    except AgentError as error:
        log.warning("a lane keeps its checkout: %s", error)
