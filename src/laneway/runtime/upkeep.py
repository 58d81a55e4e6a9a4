"""The slow round: reclaiming idle lanes, and forgetting old bookkeeping. History stays."""

import asyncio
import logging
from collections.abc import Iterable

from laneway.domain.errors import LanewayError
from laneway.domain.turns import RETRY_WITHIN
from laneway.runtime.account import LONGEST_CATCH_UP, Account
from laneway.runtime.core import Core
from laneway.store import files, lanes, messages, outbox
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_EVERY = 60
# A message must be remembered for as long as catching up could bring it back.
_VERDICTS_KEPT = 2 * LONGEST_CATCH_UP


async def keep_up(core: Core, accounts: Iterable[Account]) -> None:
    while True:
        await asyncio.sleep(min(_EVERY, core.config.sessions.idle_after / 2))
        try:
            for account in list(accounts):
                await account.save_mark()
            for outlet in core.outlets.values():
                outlet.pacer.forget_idle()
            await core.db.write(_forget_old)
            await reclaim_idle_lanes(core)
        except LanewayError as error:
            log.error("upkeep: %s", error)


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


def _forget_old(tx: Tx) -> None:
    messages.forget_before(tx, tx.now - _VERDICTS_KEPT)
    files.forget_before(tx, tx.now - RETRY_WITHIN)
    outbox.forget_refused_before(tx, tx.now - _VERDICTS_KEPT)
