"""An operator's machine in a folder, with agents that run what they are told in a shell."""

import pytest

from laneway.agents.build import build_agent
from laneway.agents.spec import AgentSpec
from laneway.agents.unconfined import Unconfined
from laneway.agents.workspaces import Folders
from tests.agents.rig import Lane
from tests.support import sandboxes, scripted_agent
from tests.support.repositories import write

SECRET = "xoxb-secret"


class Site:
    def __init__(self, rig):
        self.rig, self.root = rig, rig.root
        self.home = self.root / "home"
        self.state = self.home / ".local/state/laneway"
        self.config = self.home / ".config/laneway"
        self.memory = self.home / ".cache/memory"
        rig.log = self.memory / "log.jsonl"
        self.memory.mkdir(parents=True)
        write(self.state, {"laneway.db": SECRET})
        write(self.config, {"laneway.toml": SECRET})
        self.restart()

    def restart(self, spare=False):
        self.pool = self.rig.new_pool(spare=spare, state=self.state)

    def agent(self, name="coder", cwd=None, clones=True, *, flags=(), sandboxed=True, **spec):
        if spec.get("protocol") != "plain":
            flags += ("--state", self.memory, "--log", self.rig.log, *sandboxes.pid_flags())
            spec["command"] = tuple(scripted_agent.command(*flags))
        spec["env"] = {"HOME": str(self.home), **spec.get("env", {})}
        spec["read"] = (sandboxes.PIDS, *spec.get("read", ()))
        spec["write"] = (self.memory, *spec.get("write", ()))
        launcher = sandboxes.launcher(self.state, self.config) if sandboxed else Unconfined()
        folders = Folders(self.state, name, cwd, clones, lambda: launcher)
        agent = build_agent(AgentSpec(name, **spec), folders, self.pool, launcher)
        agent.name, agent.folders = name, folders
        return self.rig.closing(agent)


class Thread(Lane):
    def __init__(self, agent, chat="C1", thread="1", tools=None):
        audience = f"{agent.name}:slack:work:chat:{chat}"
        super().__init__(agent, f"lane:{audience}:thread:{thread}", f"agent:{audience}", tools)

    async def sh(self, command, **prompt):
        return (await self.run(f"sh {command}", **prompt)).strip()

    async def can(self, command, **prompt):
        return await self.sh(f"({command}) >/dev/null 2>&1 && echo yes", **prompt) == "yes"

    async def cwd(self):
        return await self.agent.folders.prepare(self.seat)

    async def finds(self, word, folder):
        return await self.sh(f"grep -rls {word} {folder} --exclude-dir=memory")


@pytest.fixture
def site(rig):
    return Site(rig)
