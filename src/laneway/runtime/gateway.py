"""The runtime as a whole: put together, started, and drained."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from typing import Any, Self

from laneway.config.schema import Config
from laneway.domain.errors import StoreError
from laneway.domain.text import counted
from laneway.ports import Agent, Platform, Workspaces
from laneway.runtime.account import Account
from laneway.runtime.approvals import Approvals
from laneway.runtime.commands import Commands
from laneway.runtime.core import Core
from laneway.runtime.delivery import Delivery
from laneway.runtime.ending import INTERRUPTED
from laneway.runtime.intake import Intake
from laneway.runtime.outlet import Outlet
from laneway.runtime.runner import Runner
from laneway.runtime.scheduler import Scheduler
from laneway.runtime.schedules import Schedules
from laneway.runtime.tasks import Tasks
from laneway.runtime.tools.tokens import Tokens
from laneway.runtime.upkeep import keep_up
from laneway.store import outbox, turns
from laneway.store.database import Database
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_THE_GATEWAY = "gateway"
_SECONDS_TO_STOP_AGENTS = 10
_SECONDS_TO_SEND = 3


class Gateway:
    """With a `host` of its own it is a standalone terminal, and leaves all other work alone.

    It closes the platforms and agents that it is given.
    """

    def __init__(
        self,
        config: Config,
        db: Database,
        *,
        platforms: Mapping[str, Platform],
        agents: Mapping[str, Agent],
        workspaces: Mapping[str, Workspaces],
        host: str | None = None,
        tools_url: str | None = None,
    ) -> None:
        host, tasks = host or _THE_GATEWAY, Tasks()
        outlets = {
            name: Outlet(platform, pace=name in config.accounts and config.accounts[name].pace)
            for name, platform in platforms.items()
        }
        scheduler = Scheduler(config.turns.max_concurrent)
        delivery = Delivery(db, outlets, tasks, host)
        self.core = core = Core(
            config,
            db,
            host,
            outlets,
            agents,
            workspaces,
            tasks,
            scheduler,
            delivery,
            Tokens(tools_url),
        )
        approvals = Approvals(core)
        self._runner = Runner(core, approvals)
        core.launch = self._runner.launch
        self._schedules = Schedules(core)
        intake = Intake(core, Commands(core, approvals))
        self.accounts = [Account(name, core, intake, self._runner, approvals) for name in platforms]
        self._hurry = asyncio.Event()

    async def __aenter__(self) -> Self:
        core = self.core
        if core.host == _THE_GATEWAY:
            await core.db.write(self._recover)
            core.tasks.spawn(self._schedules.keep_time())
            core.tasks.spawn(keep_up(core, self.accounts))
        for account in self.accounts:
            core.tasks.spawn(account.stay_connected())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Messages still arrive during the drain: commands work, and turns wait for the restart."""
        core = self.core
        core.scheduler.drain()
        if running := sum(ticket.started for ticket in core.scheduler.tickets()):
            log.info("waiting for %s to finish", counted(running, "running turn"))
        await _at_most(core.config.turns.drain_timeout, self._started_turns(), self._hurry.wait())

        for ticket in core.scheduler.tickets():
            if ticket.started:
                ticket.stop(INTERRUPTED)
        await _at_most(_SECONDS_TO_STOP_AGENTS, self._started_turns())
        for ticket in core.scheduler.tickets():
            if not ticket.outcome:
                ticket.task.cancel()
        await _at_most(_SECONDS_TO_SEND, core.tasks.all_settled())

        await core.tasks.close()
        for account in self.accounts:
            with suppress(StoreError):
                await account.save_mark()
        platforms = (outlet.platform for outlet in core.outlets.values())
        await asyncio.gather(
            *(a.close() for a in core.agents.values()), *(p.close() for p in platforms)
        )

    def hurry(self) -> None:
        """Interrupt the running turns instead of waiting for them."""
        self._hurry.set()

    def _recover(self, tx: Tx) -> None:
        self.core.delivery.resume(tx, outbox.pending(tx, self.core.host))
        self._runner.recover(tx, turns.unfinished(tx, self.core.host))
        self._schedules.follow_config(tx)

    async def _started_turns(self) -> None:
        if tasks := [ticket.task for ticket in self.core.scheduler.tickets() if ticket.started]:
            await asyncio.wait(tasks)


async def _at_most(seconds: float, *waits: Coroutine[Any, Any, object]) -> None:
    """Wait for the first of these, but no longer than `seconds`."""
    tasks = [asyncio.create_task(wait) for wait in waits]
    await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
