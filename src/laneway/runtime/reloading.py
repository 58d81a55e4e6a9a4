"""Putting a changed config in force while turns run."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Protocol

from pydantic import BaseModel

from laneway.config.schema import AnyAccount, Config
from laneway.domain.errors import LanewayError
from laneway.ports import Agent, Platform, Workspaces
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.inbound.account import Connections
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.outbound.outlet import Outlet
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns.open_turn import Queue
from laneway.runtime.turns.revoking import Revoker
from laneway.store.chats import outbox
from laneway.store.database import Database
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_NEED_RESTART = ("state_dir", "database", "server", "node.name")
# The runtime reads these as it goes. Any other key is built into the agent or the adapter.
_LIVE_AGENT_KEYS = {
    "after_crash",
    "daily",
    "description",
    "forward_to",
    "reads",
    "send_to",
}
_LIVE_ACCOUNT_KEYS = {"admins", "allow", "dm_scope", "pace", "team", "threads"}
_SECONDS_FOR_CALLS_IN_FLIGHT = 30


class Parts(Protocol):
    """Where a config comes from, and how the things that it names are made."""

    def read_config(self) -> Config: ...

    def platform(self, name: str, account: AnyAccount) -> Platform: ...

    def agent(self, config: Config, name: str) -> tuple[Agent, Workspaces]: ...

    def follow(self, config: Config) -> None:
        """Apply the settings that belong to no one agent or account."""


@dataclass(frozen=True, slots=True)
class Reloaded:
    changed: list[str]
    """The top-level keys whose new values are in force."""
    needs_restart: list[str]
    """The keys that keep their old values until the gateway restarts."""

    def __str__(self) -> str:
        text = f"changed: {', '.join(self.changed) or 'nothing'}"
        waiting = ", ".join(self.needs_restart)
        return f"{text}; only a restart changes: {waiting}" if waiting else text


class Reloader(Component):
    db: Database
    registry: Registry
    coordination: Coordination
    parts: Parts
    connections: Connections
    queue: Queue
    delivery: Delivery
    tasks: Tasks
    revoker: Revoker

    def __post_init__(self) -> None:
        self.stopping = False
        self.listeners: list[Callable[[Config], None]] = []
        """Each is given a new config before any of it is used."""
        self._one_at_a_time = asyncio.Lock()

    async def reload(self) -> Reloaded:
        """Read the config again, and put it in force. After an error the old one still is."""
        try:
            # A caller that gives up must not leave half a config in force.
            reloaded = await asyncio.shield(self._reload())
        except LanewayError as error:
            log.error("not reloaded, so the old config stays in force: %s", error)
            raise
        log.log(
            logging.WARNING if reloaded.needs_restart else logging.INFO, "reloaded; %s", reloaded
        )
        return reloaded

    async def _reload(self) -> Reloaded:
        async with self._one_at_a_time:
            wanted = await asyncio.to_thread(self.parts.read_config)
            if self.stopping:
                raise LanewayError("The gateway is stopping. It reads the config when it starts.")
            old = self.registry.config
            fixed = [key for key in _NEED_RESTART if _differs(old, wanted, key)]
            new = _keeping_fixed_keys(wanted, old)
            await self._apply(old, new)
            return Reloaded([key for key in Config.model_fields if _differs(old, new, key)], fixed)

    async def _apply(self, old: Config, new: Config) -> None:
        registry, parts = self.registry, self.parts
        for listener in self.listeners:
            listener(new)
        # All that can fail comes first. Nothing that is made here connects or starts yet.
        agents = {
            name: parts.agent(new, name)
            for name, agent in new.agents.items()
            if _needs_rebuilding(old.agents.get(name), agent, _LIVE_AGENT_KEYS)
            or _differs(old, new, "projects")
        }
        platforms = {
            name: parts.platform(name, account)
            for name, account in new.accounts.items()
            if _needs_rebuilding(old.accounts.get(name), account, _LIVE_ACCOUNT_KEYS)
        }
        await self.db.write(self._open_outlets, platforms)
        removed = old.accounts.keys() - new.accounts.keys()

        registry.config = new
        for name in registry.agents.keys() & {*agents, *(old.agents.keys() - new.agents.keys())}:
            self._retire_agent(name)
        for name, (agent, workspaces) in agents.items():
            registry.agents[name], registry.workspaces[name] = agent, workspaces
        for name, account in new.accounts.items():
            registry.outlets[name].pacer.enabled = account.pace
        for name in removed:
            self.tasks.spawn(self._retire_outlet(name))
        parts.follow(new)
        await self.db.insist(self.revoker.follow_config)
        self.queue.set_slots(new.slots_here)
        await self.connections.drop(self.connections.inboxes.keys() & {*removed, *platforms})
        await self.coordination.follow_config()

    def _open_outlets(self, tx: Tx, platforms: dict[str, Platform]) -> None:
        """In the writer's order, so that no new letter overtakes those that have waited."""
        for name, platform in platforms.items():
            tx.after(self._open_outlet, name, platform)
        pending = outbox.pending(tx, self.coordination.worker)
        waiting = [letter for letter in pending if letter.address.account in platforms]
        self.delivery.resume(tx, waiting, own=True)

    def _open_outlet(self, name: str, platform: Platform) -> None:
        registry = self.registry
        if outlet := registry.outlets.get(name):
            # The outlet stays, so that a post which the old token failed gets the new one.
            grace = asyncio.create_task(asyncio.sleep(_SECONDS_FOR_CALLS_IN_FLIGHT))
            self.tasks.spawn(_close_after(grace, outlet.platform))
            outlet.platform = platform
        else:
            registry.outlets[name] = Outlet(
                platform, self.coordination.require_lease, registry.mask, pace=True
            )

    async def _retire_outlet(self, name: str) -> None:
        """A removed account hears nothing more, but still says what it owes."""
        registry = self.registry
        outlet = registry.outlets[name]
        platform = outlet.platform
        await self.tasks.all_settled(account=name)
        # It may have been added again meanwhile.
        if registry.outlets.get(name) is outlet and outlet.platform is platform:
            del registry.outlets[name]
            await platform.close()

    def _retire_agent(self, name: str) -> None:
        registry = self.registry
        agent = registry.agents.pop(name)
        running = [
            live.task
            for live in self.queue.open_turns()
            if live.phase != "queued" and live.turn.agent == name
        ]
        registry.retiring[agent] = name
        ended = asyncio.create_task(asyncio.wait(running) if running else asyncio.sleep(0))
        closing = self.tasks.spawn(_close_after(ended, agent))
        closing.add_done_callback(lambda _: registry.retiring.pop(agent))


async def _close_after(wait: asyncio.Task[object], part: Agent | Platform) -> None:
    """A gateway that stops cuts the wait short, and still closes the part."""
    try:
        await wait
    finally:
        await part.close()


def _differs(old: Config, new: Config, key: str) -> bool:
    before, after = attrgetter(key)(old), attrgetter(key)(new)
    # The first of each of these is the default one.
    return bool(before != after or (key in ("agents", "projects") and list(before) != list(after)))


def _keeping_fixed_keys(new: Config, old: Config) -> Config:
    kept = {key: getattr(old, key) for key in _NEED_RESTART if "." not in key}
    return new.model_copy(
        update=kept | {"node": new.node.model_copy(update={"name": old.node.name})}
    )


def _needs_rebuilding(old: BaseModel | None, new: BaseModel, live: set[str]) -> bool:
    return old is None or old.model_dump(exclude=live) != new.model_dump(exclude=live)
