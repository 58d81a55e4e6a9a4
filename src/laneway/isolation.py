"""Where the sandbox doesn't work, agents that ask for it run only while one person is admitted."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from laneway.agents.git import checkout_around
from laneway.agents.launch import Launcher
from laneway.agents.sandbox.bubblewrap import Bubblewrap, find_bwrap, remedy
from laneway.agents.sandbox.files import OutOfSight, SandboxError, for_root_alone
from laneway.agents.unconfined import Unconfined
from laneway.config.checks import who_may_write
from laneway.domain.access import EVERYONE
from laneway.domain.errors import AgentError
from laneway.domain.rules import identity

if TYPE_CHECKING:
    from laneway.config.schema import Config
    from laneway.domain.work import Choices, Seat
    from laneway.ports import Agent, AgentContext
    from laneway.store.chats.pairing import Pairing
    from laneway.store.database import Database

log = logging.getLogger(__name__)


class Exposure(Struct, frozen=True):
    """Some agents ask for a sandbox that they can't have."""

    fault: str
    fixes: str
    refused: bool
    """More than one person is admitted, so a gateway won't start."""

    @property
    def text(self) -> str:
        return f"{self.fault}. {self.fixes}"


def launcher_for(config: Config, agent: str) -> Launcher:
    """What runs an agent's programs. The first call tries the sandbox out, and blocks a moment."""
    return _launcher(config, agent, _try_sandbox())


def check_sandbox(config: Config, pairings: Iterable[Pairing]) -> Exposure | None:
    """Try the sandbox out, as a gateway does at its start. This blocks for a moment."""
    if isinstance(found := _try_sandbox(), SandboxError):
        return _exposure(config, str(found), refused=_admits_several(config, pairings))
    return None


def _launcher(config: Config, agent: str, bwrap: str | SandboxError) -> Launcher:
    unwanted = agent in config.agents and config.agents[agent].sandbox == "none"
    if unwanted or isinstance(bwrap, SandboxError):
        return Unconfined()
    state_dir, *files = config.private_paths
    folders = (one.parent for file in files if file.exists() for one in (file, file.resolve()))
    places = [one.cwd for one in config.agents.values()]
    places += [one.path for one in config.projects.values()]
    checkouts = (checkout_around(place) or place for place in places if place)
    return Bubblewrap(bwrap, OutOfSight((state_dir, *folders), (Path.home(), *checkouts)))


def _exposure(config: Config, cause: str, *, refused: bool) -> Exposure | None:
    names = [name for name in config.agents_here if config.agents[name].sandbox != "none"]
    if not names:
        return None
    risk = (
        "More than one person is admitted, and an agent could read the others' sessions and the "
        "bot tokens"
        if refused
        else "An agent can read laneway's database and tokens"
    )
    tables = ", ".join(f"[agents.{name}]" for name in names)
    fixes = f'{remedy(cause)}, or for people who trust each other set sandbox = "none" in {tables}.'
    return Exposure(f"No sandbox: {cause}. {risk}", fixes, refused)


def _admits_several(config: Config, pairings: Iterable[Pairing]) -> bool:
    people = {person for name in config.accounts for person in who_may_write(config, name)}
    for paired in pairings:
        if paired.accepted_at is not None and paired.account in config.accounts:
            account = config.rules.accounts[paired.account]
            who = identity(account.platform, account.team or paired.account, paired.sender)
            people.add(config.rules.people.get(who, who))
    return EVERYONE in people or len(people) > 1


class Isolation:
    """Finds a gateway's sandbox. Without one, it keeps checking that one person is admitted."""

    def __init__(self, config: Config, *, terminal_only: bool) -> None:
        """A terminal's own gateway serves the operator alone, whomever the config admits."""
        self._config = config
        self._terminal_only = terminal_only
        # In the trial's thread, each of this search's system calls would interrupt the imports.
        for_root_alone()
        self._trial = asyncio.get_running_loop().run_in_executor(None, _try_sandbox)
        self._fault: str | None = None
        self._pairings: list[Pairing] = []

    async def start(self, db: Database) -> None:
        """Raises if no sandbox works, and the gateway may not go on without one."""
        if not isinstance(found := await self._trial, SandboxError):
            return
        self._db = db
        if not self._terminal_only:
            self._fault = str(found)
            await self._recount()
        # With no accounts there is no token, and nobody else's history, to keep from an agent.
        exposure = _exposure(self._config, str(found), refused=False)
        if self._config.accounts and exposure:
            log.warning("%s", exposure.text)

    def launcher(self, config: Config, agent: str) -> Launcher:
        """By the trial at the start, so that a sandbox which breaks later fails its turns."""
        return _launcher(config, agent, self._trial.result())

    def check(self, config: Config) -> None:
        """Refuse a config that would let several people at an agent that lacks its sandbox."""
        exposure = self._fault and _exposure(config, self._fault, refused=True)
        if exposure and _admits_several(config, self._pairings):
            raise AgentError(exposure.text)

    def follow(self, config: Config) -> None:
        self._config = config

    def guard(self, agent: Agent) -> Agent:
        return _Guarded(agent, self._recount) if self._fault else agent

    async def _recount(self) -> None:
        from laneway.store.chats import pairing

        self._pairings = await self._db.read(pairing.listing)
        self.check(self._config)


def _try_sandbox() -> str | SandboxError:
    """Bubblewrap's path, or the reason why there is no sandbox."""
    try:
        return find_bwrap()
    except SandboxError as error:
        return error


class _Guarded(Struct, frozen=True, eq=False):
    """Any process can pair someone at any time, so the people are counted before each turn."""

    agent: Agent
    recount: Callable[[], Awaitable[None]]

    @asynccontextmanager
    async def open(self, seat: Seat, saved: str | None) -> AsyncIterator[AgentContext]:
        await self.recount()
        async with self.agent.open(seat, saved) as context:
            yield context

    def warm(self) -> None:
        self.agent.warm()

    def secrets(self) -> Collection[str]:
        return self.agent.secrets()

    async def choices(self, seat: Seat) -> Choices:
        return await self.agent.choices(seat)

    async def commands(self, seat: Seat) -> Mapping[str, str]:
        return await self.agent.commands(seat)

    async def release(self, seat: Seat) -> None:
        await self.agent.release(seat)

    async def close(self) -> None:
        await self.agent.close()
