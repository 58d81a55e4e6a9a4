"""Joins the parts that a config names into a running gateway."""

from __future__ import annotations

import fcntl
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec import Struct

from laneway.domain.conversation import TERMINAL_ACCOUNT
from laneway.domain.errors import LanewayError

# A terminal beside a running gateway needs none of the heavy parts, so each is imported late.
if TYPE_CHECKING:
    from pydantic import SecretStr

    from laneway.agents.interface import Interface
    from laneway.agents.pool import Pool
    from laneway.agents.spec import AgentSpec
    from laneway.agents.workspaces import Folders
    from laneway.config import schema
    from laneway.isolation import Isolation
    from laneway.platforms.local.adapter import Terminals
    from laneway.platforms.local.folder import Folder
    from laneway.ports import Agent, Platform, Workspaces
    from laneway.runtime.gateway import Gateway

log = logging.getLogger(__name__)


def prepare_state(state_dir: Path) -> Folder:
    """Make the state folder, for its owner alone, and in it the one where terminals meet."""
    from laneway.platforms.local.folder import Folder

    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if state_dir.stat().st_mode & 0o077:
            # A folder that holds other things, such as a home, isn't ours to close.
            if any(state_dir.iterdir()):
                log.warning("other users can look into %s; `chmod 700` closes it", state_dir)
            else:
                state_dir.chmod(0o700)
        return Folder(state_dir)
    except OSError as error:
        raise LanewayError(
            f"Can't use {state_dir} as state_dir: {error.strerror}. "
            "Set state_dir to a folder of your own."
        ) from error


@asynccontextmanager
async def serving(config: schema.Config) -> AsyncIterator[Gateway]:
    """The one gateway of a state folder, with every account. It drains on leaving."""
    from laneway.platforms.local.adapter import Terminals
    from laneway.platforms.local.control import taking_requests

    async def reload() -> dict[str, Any]:
        return asdict(await gateway.reloader.reload()) | {"path": str(gateway.config.source)}

    async def look_for_schedules() -> dict[str, Any]:
        gateway.schedules.wake()
        return {}

    async def look_at_pairings() -> dict[str, Any]:
        await gateway.db.write(gateway.revoker.review_everywhere)
        return {}

    async def look_at_desks() -> dict[str, Any]:
        from laneway.runtime.turns.desks import let_go

        await let_go(gateway.registry)
        return {}

    folder = prepare_state(config.state_dir)
    # Listening comes first, so that a terminal that starts meanwhile waits for this gateway.
    advice = "Stop it first, or give this one its own state_dir."
    with alone_in(config.state_dir, advice), folder.listening() as listener:
        platforms = {
            name: platform_for(name, account, config.state_dir)
            for name, account in config.accounts.items()
        }
        platforms[TERMINAL_ACCOUNT] = Terminals(listener)
        async with (
            running(config, platforms, spare=config.pool.spare) as gateway,
            taking_requests(
                config.state_dir,
                {
                    "reload": reload,
                    "schedules": look_for_schedules,
                    "pairings": look_at_pairings,
                    "desks": look_at_desks,
                },
            ),
        ):
            # One may have been stored just before the socket was there.
            gateway.schedules.wake()
            yield gateway


@asynccontextmanager
async def standalone(config: schema.Config, *, one_shot: bool) -> AsyncIterator[Terminals]:
    """A gateway for this process's own terminal. It interrupts its turns on leaving."""
    from laneway.platforms.local.adapter import Terminals
    from laneway.runtime.standalone import new_worker

    terminals, spare = Terminals(), config.pool.spare and not one_shot
    with new_worker(config.state_dir) as worker:
        platforms: dict[str, Platform] = {TERMINAL_ACCOUNT: terminals}
        async with running(config, platforms, spare=spare, standalone=worker) as own:
            own.hurry()
            yield terminals


def workspaces_of(config: schema.Config, name: str) -> Folders:
    """The agent need not be in the config: a removed one's folders are still there."""
    from laneway.agents.workspaces import Folders
    from laneway.isolation import launcher_for

    agent = config.agents.get(name)
    cwd, clones = (agent.cwd, agent.workspace == "worktree") if agent else (None, False)
    projects = [table.named(key) for key, table in config.projects.items()]
    launcher = partial(launcher_for, config, name)
    return Folders(config.state_dir, name, cwd, clones, launcher, projects)


def interface_of(config: schema.Config, name: str) -> Interface:
    from laneway.agents.build import starter_for
    from laneway.agents.interface import Interface
    from laneway.agents.pool import Pool
    from laneway.isolation import launcher_for

    spec, workspaces = agent_spec(name, config.agents[name]), workspaces_of(config, name)
    pool = Pool(config.state_dir, size=1, close_after=config.pool.close_after, spare=False)
    return Interface(starter_for(spec, workspaces, pool, launcher_for(config, name)), workspaces)


def agent_spec(name: str, agent: schema.Agent, tools_host: str | None = None) -> AgentSpec:
    from laneway.agents.spec import AgentSpec, McpServer

    def revealed(secrets: Mapping[str, SecretStr]) -> dict[str, str]:
        return {key: value.get_secret_value() for key, value in secrets.items()}

    return AgentSpec(
        name=name,
        preset=agent.preset,
        command=agent.command,
        protocol=agent.protocol,
        env=revealed(agent.env),
        permissions=agent.permissions,
        lanes_per_process=agent.lanes_per_process,
        hosts=agent.hosts,
        read=tuple(Path(os.path.normpath(path)) for path in agent.read),
        write=tuple(Path(os.path.normpath(path)) for path in agent.write),
        max_processes=agent.max_processes,
        tools_host=tools_host,
        model=agent.model,
        effort=agent.effort,
        instructions=agent.instructions,
        mcp=tuple(
            McpServer(key, one.url, revealed(one.headers), one.command or (), revealed(one.env))
            for key, one in agent.mcp.items()
        ),
    )


def with_filed_keys(config: schema.Config) -> schema.Config:
    """A variable that a preset takes from the environment may also be in the secrets file."""
    from laneway.config.variables import read_secrets, secrets_file

    if not (filed := read_secrets(secrets_file(config.source)) if config.source else {}):
        return config
    from pydantic import SecretStr

    from laneway.agents.presets import preset_for

    agents = {}
    for name, agent in config.agents.items():
        unset = {v for v in preset_for(agent_spec(name, agent)).variables if not os.environ.get(v)}
        keys = {variable: SecretStr(filed[variable]) for variable in unset & filed.keys()}
        agents[name] = agent.model_copy(update={"env": keys | agent.env})
    return config.model_copy(update={"agents": agents})


@asynccontextmanager
async def running(
    config: schema.Config,
    platforms: dict[str, Platform],
    *,
    spare: bool,
    standalone: str | None = None,
) -> AsyncIterator[Gateway]:
    """The store, the agents, the runtime and the web server, around the given platforms."""
    from laneway.isolation import Isolation

    # First, so that its trial of the sandbox runs while the rest is imported.
    isolation = Isolation(config, terminal_only=standalone is not None)

    from laneway.agents.pool import Pool
    from laneway.runtime.gateway import Gateway
    from laneway.store.database import Database
    from laneway.web.door import front_door, tools_door
    from laneway.web.server import TOOLS_PATH, Server

    size = config.slots_here + config.pool.max_idle
    pool = Pool(config.state_dir, size=size, close_after=config.pool.close_after, spare=spare)
    with (
        tools_door() if standalone else front_door(config) as door,
        Database(config.state_dir, config.database_url) as db,
    ):
        await isolation.start(db)
        await pool.start()
        try:
            gateway = Gateway(
                config,
                db,
                platforms=platforms,
                parts=Parts(config, pool, isolation, door.url),
                standalone=standalone,
                tools_url=door.url + TOOLS_PATH,
            )
            async with Server(door, gateway) as server, gateway:
                server.open()
                yield gateway
        finally:
            await pool.close()


class Parts(Struct, frozen=True):
    """Makes what a config names, at the start and at each reload."""

    first: schema.Config
    """The config at the start, which says where later ones come from."""
    pool: Pool
    isolation: Isolation
    own_url: str

    def read_config(self) -> schema.Config:
        from laneway.config.load import find_config, load_config, needs_trust

        source, only_if_trusted = self.first.source, self.first.needs_trust
        if self.first.is_unwritten:
            source, only_if_trusted = find_config(None), needs_trust(None)
        if source is None:
            raise LanewayError("This gateway has no config file. `laneway init` writes one.")
        config = load_config(source, default_preset=default_preset, only_if_trusted=only_if_trusted)
        self.isolation.check(config)
        return with_filed_keys(config)

    def platform(self, name: str, account: schema.AnyAccount) -> Platform:
        return platform_for(name, account, self.first.state_dir)

    def agent(self, config: schema.Config, name: str) -> tuple[Agent, Workspaces]:
        from laneway.agents.build import build_agent

        table, workspaces = config.agents[name], workspaces_of(config, name)
        spec = agent_spec(name, table, urlsplit(self.own_url).hostname)
        for project in config.usual_projects(name) if name in config.agents_here else ():
            workspaces.keep_spare_of(project)
        agent = build_agent(spec, workspaces, self.pool, self.isolation.launcher(config, name))
        return agent if table.sandbox == "none" else self.isolation.guard(agent), workspaces

    def follow(self, config: schema.Config) -> None:
        self.isolation.follow(config)
        size, settings = config.slots_here + config.pool.max_idle, config.pool
        self.pool.adjust(size=size, close_after=settings.close_after, spare=settings.spare)


def default_preset() -> str:
    from laneway.agents.presets import installed

    return next(iter(installed()), "demo")


def platform_for(name: str, account: schema.AnyAccount, state_dir: Path) -> Platform:
    from laneway.config.platforms import DESCRIPTORS
    from laneway.platforms.uninstalled import Uninstalled

    def folder() -> Path:
        prepare_state(state_dir)
        own = state_dir / "accounts" / name
        own.parent.mkdir(mode=0o700, exist_ok=True)
        own.mkdir(mode=0o700, exist_ok=True)
        return own

    descriptor = DESCRIPTORS[account.platform]
    return account.adapter(name, folder) if descriptor.is_installed else Uninstalled(descriptor)


@contextmanager
def alone_in(state_dir: Path, advice: str) -> Iterator[None]:
    """Hold the lock that allows one gateway on a state folder."""
    (path := state_dir / "serve.lock").touch(0o600)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            text = f"Another `laneway serve` is running on {state_dir}. {advice}"
            raise LanewayError(text) from None
        yield
