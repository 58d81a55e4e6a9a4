"""A project with a remote, and one agent's workspaces of it."""

import os
from contextlib import asynccontextmanager
from unittest.mock import patch

from msgspec.structs import replace

from laneway.agents.build import build_agent
from laneway.agents.pool import Pool
from laneway.agents.spec import AgentSpec
from laneway.agents.unconfined import Unconfined
from laneway.agents.workspaces import Folders
from laneway.domain.projects import Project
from laneway.domain.work import Prompt
from tests.agents.rig import Ears
from tests.support import sandboxes
from tests.support.repositories import git, make_repository


def in_lanes(state, name):
    """That file in each lane's clone. Those in the reserve or the trash come and go unasked."""
    return [*state.glob(f"worktrees/[!.]*/*/*/*/{name}")]


class Team:
    """`remote` is the repository that colleagues push to."""

    def __init__(self, folder, pool):
        self.remote = make_repository(folder / "remote")
        self.state = pool.state_dir
        self.reports = []
        self._pool = pool

    def checkout(self):
        """The operator's own."""
        git(self.remote.parent, "clone", self.remote, "own")
        return self.remote.with_name("own")

    def configure(self, *, cwd=None, sandboxed=True, lanes_per_process=None, **keys):
        keys |= {} if {"url", "path"} & keys.keys() else {"url": str(self.remote)}
        launcher = sandboxes.launcher(self.state) if sandboxed else Unconfined()
        projects = [] if cwd else [Project("app", **keys)]
        self.folders = Folders(self.state, "coder", cwd, True, lambda: launcher, projects)
        command = ("sh", "-c", "sh 2>&1; true")
        spec = AgentSpec("coder", command=command, protocol="plain", env={"PATH": os.defpath})
        if lanes_per_process:
            spec = replace(spec, protocol="acp", lanes_per_process=lanes_per_process)
        self._agent = build_agent(spec, self.folders, self._pool, launcher)

    async def turn(self, seat, hosts=()):
        """Gives the lane's folder. `readied` holds what the turn would be told."""
        self.reports.clear()
        self.readied = await self.folders.ready(seat, hosts, self.reports.append)
        return await self.folders.prepare(seat)

    async def sh(self, seat, line):
        """What the line prints when the lane's agent runs it."""
        ears = Ears()
        async with self._agent.open(seat, None) as context:
            await context.prompt(Prompt(line), ears)
        return "".join(getattr(update, "text", "") for update in ears.updates).strip()

    async def fill_reserve(self):
        self.folders.keep_spare_of("app")
        with patch("laneway.agents.workspaces.reserve._HEAD_START", 0):
            await self.folders.tend()

    def spares(self):
        return len([*self.state.glob("worktrees/.reserve/*/*.note")])

    def let_a_minute_pass(self):
        for noted in self.state.glob("mirrors/*/origin/fetched.json"):
            noted.write_text(noted.read_text().replace('"tried_at": ', '"tried_at": -'))


@asynccontextmanager
async def team_in(folder):
    pool = Pool(folder / "state", size=4, close_after=60, spare=False)
    try:
        yield Team(folder, pool)
    finally:
        await pool.close()
