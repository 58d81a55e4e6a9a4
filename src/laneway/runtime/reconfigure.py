"""Putting a changed config in force while turns run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Protocol

from pydantic import BaseModel

from laneway.config.schema import AnyAccount, Config
from laneway.domain.errors import LanewayError
from laneway.ports import Agent, Platform, Workspaces
from laneway.runtime.core import Core
from laneway.runtime.inbound.connections import Connections
from laneway.runtime.outbound.outlet import Outlet
from laneway.store.chats import outbox
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_NEED_RESTART = ("state_dir", "database", "server", "node.name")
# The runtime reads these as it goes. Any other key is built into the agent or the adapter.
_LIVE_AGENT_KEYS = {
    "after_crash",
    "daily",
    "description",
    "forward_to",
    "instructions",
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


class Reconfigurer:
    def __init__(
        self,
        core: Core,
        parts: Parts,
        connections: Connections,
        take_up_work: Callable[[], Awaitable[None]],
    ) -> None:
        """`take_up_work` connects the accounts and stores the schedules of the config in force."""
        self.stopping = False
        self.listeners: list[Callable[[Config], None]] = []
        """Each is given a new config before any of it is used."""
        self._core = core
        self._parts = parts
        self._connections = connections
        self._take_up_work = take_up_work
        self._one_at_a_time = asyncio.Lock()

    async def reload(self) -> Reloaded:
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
            wanted = await asyncio.to_thread(self._parts.read_config)
            if self.stopping:
                raise LanewayError("The gateway is stopping. It reads the config when it starts.")
            old = self._core.config
            fixed = [key for key in _NEED_RESTART if _differs(old, wanted, key)]
            new = _keeping_fixed_keys(wanted, old)
            await self._apply(old, new)
            return Reloaded([key for key in Config.model_fields if _differs(old, new, key)], fixed)

    async def _apply(self, old: Config, new: Config) -> None:
        core, parts = self._core, self._parts
        for listener in self.listeners:
            listener(new)
        # All that can fail comes first. Nothing that is made here connects or starts yet.
        agents = {
            name: parts.agent(new, name)
            for name, agent in new.agents.items()
            if _needs_rebuilding(old.agents.get(name), agent, _LIVE_AGENT_KEYS)
        }
        platforms = {
            name: parts.platform(name, account)
            for name, account in new.accounts.items()
            if _needs_rebuilding(old.accounts.get(name), account, _LIVE_ACCOUNT_KEYS)
        }
        await core.db.write(self._open_outlets, platforms)
        removed = old.accounts.keys() - new.accounts.keys()

        core.config = new
        for name in core.agents.keys() & {*agents, *(old.agents.keys() - new.agents.keys())}:
            self._retire_agent(name)
        for name, (agent, workspaces) in agents.items():
            core.agents[name], core.workspaces[name] = agent, workspaces
        for name, account in new.accounts.items():
            core.outlets[name].pacer.enabled = account.pace
        for name in removed:
            core.tasks.spawn(self._retire_outlet(name))
        parts.follow(new)
        core.scheduler.set_slots(new.slots_here)
        await self._connections.drop(self._connections.accounts.keys() & {*removed, *platforms})
        await self._take_up_work()
        core.changes.note()

    def _open_outlets(self, tx: Tx, platforms: dict[str, Platform]) -> None:
        """In the writer's order, so that no new letter overtakes those that have waited."""
        core = self._core
        for name, platform in platforms.items():
            tx.after(self._open_outlet, name, platform)
        waiting = [one for one in outbox.pending(tx, core.host) if one.address.account in platforms]
        core.delivery.resume(tx, waiting, own=True)

    def _open_outlet(self, name: str, platform: Platform) -> None:
        core = self._core
        if outlet := core.outlets.get(name):
            # The outlet stays, so that a post which the old token failed gets the new one.
            grace = asyncio.create_task(asyncio.sleep(_SECONDS_FOR_CALLS_IN_FLIGHT))
            core.tasks.spawn(_close_after(grace, outlet.platform))
            outlet.platform = platform
        else:
            core.outlets[name] = Outlet(platform, core.peers, pace=True)

    async def _retire_outlet(self, name: str) -> None:
        """A removed account hears nothing more, but still says what it owes."""
        core = self._core
        outlet = core.outlets[name]
        platform = outlet.platform
        await core.tasks.all_settled(account=name)
        # It may have been added again meanwhile.
        if core.outlets.get(name) is outlet and outlet.platform is platform:
            del core.outlets[name]
            await platform.close()

    def _retire_agent(self, name: str) -> None:
        core = self._core
        agent = core.agents.pop(name)
        running = [t.task for t in core.scheduler.tickets() if t.started and t.turn.agent == name]
        core.retiring[agent] = name
        ended = asyncio.create_task(asyncio.wait(running) if running else asyncio.sleep(0))
        closing = core.tasks.spawn(_close_after(ended, agent))
        closing.add_done_callback(lambda _: core.retiring.pop(agent))


async def _close_after(wait: asyncio.Task[object], part: Agent | Platform) -> None:
    """A gateway that stops cuts the wait short, and still closes the part."""
    try:
        await wait
    finally:
        await part.close()


def _differs(old: Config, new: Config, key: str) -> bool:
    before, after = attrgetter(key)(old), attrgetter(key)(new)
    # The first agent is the default one.
    return bool(before != after or (key == "agents" and list(before) != list(after)))


def _keeping_fixed_keys(new: Config, old: Config) -> Config:
    kept = {key: getattr(old, key) for key in _NEED_RESTART if "." not in key}
    return new.model_copy(
        update=kept | {"node": new.node.model_copy(update={"name": old.node.name})}
    )


def _needs_rebuilding(old: BaseModel | None, new: BaseModel, live: set[str]) -> bool:
    return old is None or old.model_dump(exclude=live) != new.model_dump(exclude=live)
