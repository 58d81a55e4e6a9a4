"""The runtime as a whole: put together, started, and drained."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Self

from laneway.config.schema import Config
from laneway.domain.errors import LanewayError
from laneway.domain.text import counted, literal
from laneway.ports import Platform
from laneway.runtime.automation.schedules import Schedules
from laneway.runtime.commands.dispatch import Commands
from laneway.runtime.core import Core
from laneway.runtime.housekeeping.recovery import recover
from laneway.runtime.housekeeping.upkeep import keep_up
from laneway.runtime.inbound.account import Account
from laneway.runtime.inbound.connections import Connections
from laneway.runtime.inbound.intake import Intake
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.outbound.outlet import Outlet
from laneway.runtime.peers import THE_GATEWAY, Peers
from laneway.runtime.reconfigure import Parts, Reconfigurer, Reloaded
from laneway.runtime.running import answers
from laneway.runtime.running.approvals import Approvals
from laneway.runtime.running.ending import INTERRUPTED
from laneway.runtime.running.runner import Runner
from laneway.runtime.running.scheduler import Scheduler
from laneway.runtime.running.stopping import halt_chain
from laneway.runtime.signals import Signals
from laneway.runtime.tasks import Tasks, at_most
from laneway.runtime.tools.tokens import Tokens
from laneway.store.chats import outbox
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import turns
from laneway.store.work.questions import Choice

log = logging.getLogger(__name__)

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
        parts: Parts,
        host: str | None = None,
        tools_url: str | None = None,
    ) -> None:
        self._standalone = host is not None
        node, self._cluster = "", None
        if config.database:
            from laneway.runtime.cluster.member import Cluster
            from laneway.runtime.cluster.naming import node_name

            node = node_name(config)
            self._cluster = None if host else Cluster(node)
        self.lost = self._cluster.lost if self._cluster else asyncio.Event()
        """Set when the other nodes may have taken over. Only a new gateway can work again."""

        peers, tasks = self._cluster or Peers(host or THE_GATEWAY, node), Tasks()
        outlets = {
            name: Outlet(
                platform, peers, pace=name in config.accounts and config.accounts[name].pace
            )
            for name, platform in platforms.items()
        }
        made = {name: parts.agent(config, name) for name in config.agents}
        self.core = core = Core(
            config=config,
            db=db,
            peers=peers,
            outlets=outlets,
            agents={name: agent for name, (agent, _) in made.items()},
            workspaces={name: workspaces for name, (_, workspaces) in made.items()},
            tasks=tasks,
            scheduler=Scheduler(config.slots_here),
            delivery=Delivery(db, outlets, tasks, peers.host),
            tokens=Tokens(tools_url),
        )
        approvals, commands = Approvals(core), Commands(core)
        core.launch = Runner(core, approvals).launch
        peers.core, peers.on_signal = core, Signals(core, approvals, commands).receive
        self._connections = Connections(core, Intake(core, commands))
        self._schedules = Schedules(core)
        self._reconfigurer = Reconfigurer(core, parts, self._connections, self._follow_config)
        self._hurry = asyncio.Event()

    @property
    def accounts(self) -> list[Account]:
        """Those whose connection this node holds."""
        return list(self._connections.accounts.values())

    async def __aenter__(self) -> Self:
        core = self.core
        if self._cluster:
            try:
                await self._cluster.join(self._hold_configured, self._schedules.follow_config)
            except BaseException:
                await self._close()
                raise
        else:
            if not self._standalone:
                await core.db.write(self._recover)
            await self._connections.hold(core.outlets)
        if not self._standalone:
            core.tasks.spawn(self._schedules.keep_time())
            core.tasks.spawn(keep_up(core, self._connections.accounts.values()))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._reconfigurer.stopping = True
        await at_most(None, self._drain(), self.lost.wait())
        await self._close()

    async def reload(self) -> Reloaded:
        """Read the config again, and put it in force. After an error the old one still is."""
        return await self._reconfigurer.reload()

    async def reload_on(self, wish: asyncio.Event) -> None:
        while await wish.wait():
            wish.clear()
            # The log has the reason.
            with suppress(LanewayError):
                await self.reload()

    def before_reload(self, listener: Callable[[Config], None]) -> None:
        self._reconfigurer.listeners.append(listener)

    def hurry(self) -> None:
        """Interrupt the running turns instead of waiting for them."""
        self._hurry.set()

    async def stop_turn(self, turn_id: int, by: str) -> bool:
        """Stop a turn and its chain, as the operator. False if there was nothing to stop."""
        note = f"Stopped by {literal(by)}."
        return await self.core.db.write(halt_chain, self.core, turn_id, note)

    async def answer(self, token: str, choice: Choice, by: str) -> str | None:
        """Answer a permission request, as the operator. Gives the reason if that did nothing."""
        return await self.core.db.write(answers.answer, self.core, token, choice, by)

    async def _hold_configured(self, names: Collection[str]) -> None:
        """The database may still name this node for an account that a reload has removed."""
        await self._connections.hold(self.core.config.accounts.keys() & names)

    async def _follow_config(self) -> None:
        core = self.core
        if self._cluster:
            await self._cluster.follow_config()
        else:
            await self._connections.hold(core.config.accounts)
            await core.db.insist(self._schedules.follow_config)

    def _recover(self, tx: Tx) -> None:
        self.core.delivery.resume(tx, outbox.pending(tx, self.core.host))
        recover(tx, self.core, turns.unfinished(tx, self.core.host))
        self._schedules.follow_config(tx)

    async def _drain(self) -> None:
        """Messages still arrive meanwhile: commands work, and turns wait for the restart."""
        core = self.core
        core.scheduler.set_paused(True)
        if self._cluster:
            await self._cluster.drain()
        if running := sum(ticket.started for ticket in core.scheduler.tickets()):
            log.info("waiting for %s to finish", counted(running, "running turn"))
        await at_most(core.config.turns.drain_timeout, self._started_turns(), self._hurry.wait())

        for ticket in core.scheduler.tickets():
            if ticket.started:
                ticket.stop(INTERRUPTED)
            elif not ticket.outcome:
                ticket.task.cancel()
        await at_most(_SECONDS_TO_STOP_AGENTS, self._started_turns())
        await at_most(_SECONDS_TO_SEND, core.tasks.all_settled())

    async def _close(self) -> None:
        core = self.core
        tasks_ended = asyncio.create_task(core.tasks.close())
        # A cancelled turn gives its agent time to stop. A lost node has no time to give.
        if not self.lost.is_set():
            await tasks_ended
        await asyncio.gather(tasks_ended, *(agent.close() for agent in core.agents.values()))
        if not self.lost.is_set():
            await at_most(_SECONDS_TO_SEND, self._hand_in())
        await asyncio.gather(*(outlet.platform.close() for outlet in core.outlets.values()))

    async def _hand_in(self) -> None:
        await self._connections.drop(self._connections.accounts)
        if self._cluster:
            await self._cluster.leave()

    async def _started_turns(self) -> None:
        while tasks := [ticket.task for ticket in self.core.scheduler.tickets() if ticket.started]:
            await asyncio.wait(tasks)
