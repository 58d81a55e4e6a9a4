"""The runtime as a whole: its parts put together, started, and drained."""

import asyncio
import logging
import secrets
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from laneway.config.schema import Config
from laneway.domain.errors import LanewayError
from laneway.domain.text import counted
from laneway.ports import Platform
from laneway.runtime.automation.schedule_health import ScheduleHealth
from laneway.runtime.automation.schedules import Schedules
from laneway.runtime.automation.webhooks import Webhooks
from laneway.runtime.background import BackgroundWatch
from laneway.runtime.changes import Changes
from laneway.runtime.commands.dispatch import Commands
from laneway.runtime.coordination import THE_GATEWAY, Alone, Coordination
from laneway.runtime.inbound import drafting
from laneway.runtime.inbound.account import AccountInbox, Connections
from laneway.runtime.inbound.intake import Intake
from laneway.runtime.inbound.naming import Naming
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.outbound.outlet import Outlet
from laneway.runtime.questions import Questions
from laneway.runtime.registry import Registry
from laneway.runtime.reloading import Parts, Reloader
from laneway.runtime.tasks import Tasks, at_most, wait_for
from laneway.runtime.turns.erasing import Eraser
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.runtime.turns.nudges import Nudges
from laneway.runtime.turns.prompting import Prompter
from laneway.runtime.turns.revoking import Revoker
from laneway.runtime.turns.tokens import Tokens
from laneway.runtime.upkeep import Upkeep
from laneway.store.cluster import signals
from laneway.store.database import Database
from laneway.store.transaction import Tx

if TYPE_CHECKING:
    from laneway.forges import Forge
    from laneway.runtime.publishing import Publishing
    from laneway.runtime.publishing.publisher import Publisher
    from laneway.runtime.tools.toolbox import Toolbox
    from laneway.store.work.branches import Branch

log = logging.getLogger(__name__)

_SECONDS_TO_STOP_AGENTS = 10
_SECONDS_TO_SEND = 3
_SECONDS_BETWEEN_LOOKS_FOR_TOKENS = 20
_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_BETWEEN_REVIEWS = 60


class Gateway:
    """It closes the platforms and agents that it is given."""

    def __init__(
        self,
        config: Config,
        db: Database,
        *,
        platforms: Mapping[str, Platform],
        parts: Parts,
        standalone: str | None = None,
        tools_url: str | None = None,
    ) -> None:
        """`standalone` names the worker of a terminal that leaves all other work alone."""
        self.db = db
        self.registry = registry = Registry(config)
        self.tasks = tasks = Tasks()
        self.changes = changes = Changes()
        self.tokens = Tokens(tools_url)
        self._is_standalone = standalone is not None
        self._hurry = asyncio.Event()
        self._publishing: Publishing | None = None
        self._taken_back = asyncio.Event()

        worker = standalone or (secrets.token_hex(8) if config.database else THE_GATEWAY)
        self.delivery = delivery = Delivery(db, registry.outlets, tasks, worker)
        self.coordination = coordination = self._coordinate(worker)
        for name, platform in platforms.items():
            pace = name in config.accounts and config.accounts[name].pace
            registry.outlets[name] = Outlet(
                platform, coordination.require_lease, registry.mask, pace=pace
            )
        for name in config.agents:
            registry.agents[name], registry.workspaces[name] = parts.agent(config, name)

        self.questions = questions = Questions(db, coordination, delivery, changes)
        self._watch = watch = BackgroundWatch(db, coordination, delivery, tasks)
        prompter = Prompter(
            db, registry, coordination, delivery, questions, tasks, self.tokens, watch
        )
        health = ScheduleHealth(db, registry, delivery, tasks)
        self.lifecycle = lifecycle = Lifecycle(
            db, registry, coordination, delivery, prompter, tasks, changes, health.note_outcome
        )
        self._nudges = Nudges(db, lifecycle, tasks, worker)
        self._eraser = eraser = Eraser(db, registry, coordination, lifecycle, delivery)
        self.revoker = Revoker(registry, coordination, lifecycle)

        self.schedules = Schedules(db, registry, lifecycle, health, tasks)
        self.webhooks = Webhooks(db, registry, lifecycle)
        self._commands = Commands(
            db,
            registry,
            coordination,
            lifecycle,
            questions,
            delivery,
            tasks,
            eraser,
            self._publisher,
            watch,
        )
        self.intake = Intake(
            registry, lifecycle, self._commands, questions, delivery, changes, eraser
        )
        self.naming = naming = Naming(db, registry, changes)
        inbox = partial(
            AccountInbox, db, registry, coordination, self.intake, lifecycle, tasks, changes, naming
        )
        self.connections = Connections(registry, tasks, inbox)
        self.upkeep = Upkeep(db, registry, coordination.node, lifecycle, self.tokens)
        self.reloader = Reloader(
            db,
            registry,
            coordination,
            parts,
            self.connections,
            lifecycle.queue,
            delivery,
            tasks,
            self.revoker,
        )

    def _coordinate(self, worker: str) -> Coordination:
        db, registry = self.db, self.registry
        if not self.config.database:
            return Alone(worker, "", db, registry, self)
        from laneway.runtime.cluster.lease import node_name
        from laneway.runtime.cluster.member import Cluster

        node = node_name(self.config)
        if self._is_standalone:
            return Alone(worker, node, db, registry, self)
        return Cluster(worker, node, db, registry, self, self.delivery, self.tasks, self.changes)

    @property
    def config(self) -> Config:
        return self.registry.config

    @cached_property
    def toolbox(self) -> "Toolbox":
        from laneway.runtime.tools.toolbox import Toolbox

        parts = (self.db, self.registry, self.lifecycle, self.delivery, self.tasks)
        return Toolbox(*parts, self.schedules.wake, self._publisher)

    async def __aenter__(self) -> Self:
        try:
            await self.coordination.join()
        except BaseException:
            await self._close()
            raise
        if not self._is_standalone:
            for duty in (self.schedules.keep_time, *self.connections.duties, *self.upkeep.duties):
                self.tasks.keep(duty)
            self.tasks.keep(self._watch.keep_reporting_lost)
            self.tasks.keep(self._keep_taking_back)
            self.tasks.keep(self.naming.keep_learning)
            self.tasks.keep(self._keep_hearing_feedback)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.reloader.stopping = True
        await at_most(None, self._drain(), self.coordination.lost.wait())
        await self._close()

    async def reload_on(self, wish: asyncio.Event) -> None:
        while await wish.wait():
            wish.clear()
            # The log has the reason.
            with suppress(LanewayError):
                await self.reloader.reload()

    def hurry(self) -> None:
        """Interrupt the running turns instead of waiting for them."""
        self._hurry.set()

    def hear(self, signal: signals.Signal) -> None:
        match signal:
            case signals.TurnChanged(turn):
                self._nudges.look_at(turn)
            case signals.Answered(token):
                self.questions.wake(token)
            case signals.EndBackground(turn):
                self._watch.end(turn)
            case signals.CommandWaits():
                self.tasks.spawn(self.db.insist(self._commands.take_up_waiting))
            case signals.Merged():
                self.tasks.spawn(self._publish().feedback.note_merged(signal), at=signal.address)
            case signals.ConsoleChanged():
                self.changes.pass_on()
            case signals.RosterChanged():
                # The node that knew of the next schedule may be the one that has gone.
                self.schedules.wake()
            case signals.TakenBack():
                self._taken_back.set()
            case signals.MissedSome():
                self._taken_back.set()
                self._nudges.look_at(None)
                self.tasks.spawn(self.questions.look_for_answers())
                self.tasks.spawn(self.db.insist(self._commands.take_up_waiting))
                self.schedules.wake()

    async def hold_accounts(self, names: Collection[str]) -> None:
        await self.connections.hold(names)

    def store_schedules(self, tx: Tx) -> None:
        self.schedules.follow_config(tx)
        tx.after(self.changes.note)

    async def _keep_taking_back(self) -> None:
        """Also now and then with no signal, in case a command's word never got here."""
        while True:
            self._taken_back.clear()
            await self.db.insist(self.revoker.review)
            await self._eraser.remove_files()
            await wait_for(self._taken_back, _SECONDS_BETWEEN_REVIEWS)

    def _publish(self) -> "Publishing":
        from laneway.runtime.publishing import Publishing

        self._publishing = self._publishing or Publishing(
            self.db, self.registry, self.lifecycle, self.delivery, self.tasks, drafting.draft
        )
        return self._publishing

    def forge_of(self, branch: "Branch") -> "Forge | None":
        return self._publish().feedback.forge_of(branch)

    def _publisher(self) -> "Publisher":
        return self._publish().publisher

    async def _keep_hearing_feedback(self) -> None:
        # A reload may bring the first token.
        while not any(project.token for project in self.config.projects.values()):
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS_FOR_TOKENS)
        await self._publish().feedback.keep_looking()

    async def _drain(self) -> None:
        """Messages still arrive meanwhile: commands work, and turns wait for the restart."""
        self.lifecycle.set_paused(True)
        await self.coordination.drain()
        if running := self._at_work():
            log.info("waiting for %s to finish", counted(len(running), "running turn"))
        await at_most(self.config.turns.drain_timeout, self._none_at_work(), self._hurry.wait())
        self.lifecycle.interrupt_all()
        await at_most(_SECONDS_TO_STOP_AGENTS, self._all_ended())
        await at_most(_SECONDS_TO_SEND, self._watch.report_shutdown())
        await at_most(_SECONDS_TO_SEND, self.tasks.all_settled())

    async def _close(self) -> None:
        registry, lost = self.registry, self.coordination.lost
        tasks_ended = asyncio.create_task(self.tasks.close())
        # Agents get time to stop, unless another node may be running their turns by now.
        if not lost.is_set():
            await tasks_ended
        await asyncio.gather(tasks_ended, *(agent.close() for agent in registry.agents.values()))
        if not lost.is_set():
            await at_most(_SECONDS_TO_SEND, self._hand_in())
        await asyncio.gather(*(outlet.platform.close() for outlet in registry.outlets.values()))
        if self._publishing:
            await self._publishing.clients.close()

    async def _hand_in(self) -> None:
        await self.connections.drop(self.connections.inboxes)
        await self.coordination.leave()

    def _started(self) -> list[asyncio.Task[None]]:
        return [live.task for live in self.lifecycle.queue.open_turns() if live.phase != "queued"]

    def _at_work(self) -> list[asyncio.Task[None]]:
        """A question can wait for the next worker."""
        turns = self.lifecycle.queue.open_turns()
        return [live.task for live in turns if live.phase != "queued" and not live.is_asking]

    async def _none_at_work(self) -> None:
        while tasks := self._at_work():
            # With a timeout, because a turn may come to ask, and so never end.
            await asyncio.wait(tasks, timeout=_SECONDS_BETWEEN_LOOKS)

    async def _all_ended(self) -> None:
        while tasks := self._started():
            await asyncio.wait(tasks)
