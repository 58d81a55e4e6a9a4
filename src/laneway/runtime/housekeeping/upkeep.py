"""The slow round: reclaiming idle lanes, and forgetting what is past its time."""

import asyncio
import logging
from collections.abc import Iterable

from laneway.domain.errors import LanewayError
from laneway.runtime.core import Core
from laneway.runtime.housekeeping import standalone
from laneway.runtime.housekeeping.indexing import keep_indexed
from laneway.runtime.housekeeping.recovery import recover
from laneway.runtime.inbound.account import Account
from laneway.store.chats import outbox
from laneway.store.talk import lanes
from laneway.store.transaction import Tx
from laneway.store.work import turns

log = logging.getLogger(__name__)

_EVERY = 60
_SWEEP_EVERY = 3600


async def keep_up(core: Core, accounts: Iterable[Account]) -> None:
    # Each has a task of its own, because a sweep can take minutes.
    core.tasks.spawn(keep_indexed(core.db))
    core.tasks.spawn(_keep_sweeping(core))
    core.tasks.spawn(_keep_adopting(core))
    while True:
        await asyncio.sleep(min(_EVERY, core.config.sessions.idle_after / 2))
        try:
            for account in list(accounts):
                await account.save_mark()
            for outlet in core.outlets.values():
                outlet.pacer.forget_idle()
            await reclaim_idle_lanes(core)
        except LanewayError as error:
            log.error("upkeep: %s", error)


async def _keep_adopting(core: Core) -> None:
    """Recover the work of killed terminals, whose threads may never be opened again."""

    def adopt(tx: Tx, host: str) -> None:
        core.delivery.resume(tx, outbox.take_from(tx, host, core.host))
        recover(tx, core, turns.unfinished(tx, host))

    while True:
        for host in standalone.killed(core.config.state_dir):
            await core.db.insist(adopt, host)
            standalone.forget(core.config.state_dir, host)
        await asyncio.sleep(_EVERY)


async def _keep_sweeping(core: Core) -> None:
    # The first is soon after the start, for a gateway that never runs for long.
    pause = _EVERY
    while True:
        keep_for = core.config.sessions.keep_for
        await asyncio.sleep(min(pause, max(1, keep_for / 2)) if keep_for else pause)
        pause = _SWEEP_EVERY
        try:
            await sweep(core)
        except LanewayError as error:
            log.error("upkeep: %s", error)


async def sweep(core: Core) -> None:
    from laneway.runtime.housekeeping import forgetting

    config = core.config
    keep_for = config.sessions.keep_for
    await forgetting.forget_expired(core.db, keep_for)
    if keep_for:
        await forgetting.forget_expired_lanes(core.db, keep_for, core.peers.node, core.workspaces)
    if not config.database:
        await forgetting.shrink(config.state_dir)


async def reclaim_idle_lanes(core: Core) -> None:
    since = core.db.clock() - core.config.sessions.idle_after
    for agent, seat in await core.db.read(lanes.idle, since, core.peers.node):
        if core.scheduler.lane(seat.lane):
            continue
        with core.scheduler.closed(seat.lane):
            if await core.db.write(lanes.forget_if_idle, seat.lane, since) and agent in core.agents:
                core.tokens.revoke(seat.lane)
                await core.agents[agent].release(seat)
                await core.workspaces[agent].reclaim(seat)
