"""A real agent in a real pool, on a repository, against the model stub."""

import asyncio
from contextlib import suppress

import psutil

from laneway.agents.build import build_agent
from laneway.agents.pool import Pool
from laneway.agents.unconfined import Unconfined
from laneway.domain.questions import Answer
from laneway.domain.work import Prompt, Text, Usage
from tests.agents.rig import until
from tests.support import real_agents, sandboxes
from tests.support.repositories import Project, seat

LANE, OTHER_LANE = seat("1"), seat("2")


class Turn:
    """A listener that records what it hears, and gives one answer to every request."""

    def __init__(self, allow=False):
        self.allow = allow
        self.updates = []
        self.asked = []
        self.origin = self.ending = None

    def update(self, update):
        self.updates.append(update)

    async def ask(self, request):
        self.asked.append(request)
        return Answer(("once" if self.allow else "deny",))

    @property
    def text(self):
        return "".join(update.text for update in self.updates if isinstance(update, Text))

    @property
    def usage(self):
        return sum((update for update in self.updates if isinstance(update, Usage)), Usage())

    @property
    def tokens(self):
        return self.usage.input_tokens, self.usage.output_tokens

    @property
    def cost(self):
        return self.usage.cost


class Gateway:
    """As much of the runtime as an agent meets: it keeps each lane's saved context."""

    def __init__(self, name, stub, folder, **spec):
        self.name = name
        self.stub = stub
        self.spec = real_agents.spec(name, stub.url, folder, **spec)
        self.project = Project(folder)
        self.saved = {}

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.close()
        assert self.processes() == []

    async def start(self, spare=False, sandboxed=True):
        self.pool = Pool(self.project.state, size=4, close_after=600, spare=spare)
        launcher = sandboxes.launcher(self.project.state) if sandboxed else Unconfined()
        self.agent = build_agent(self.spec, self.project.restarted(), self.pool, launcher)

    async def close(self):
        await self.agent.close()
        await self.pool.close()

    async def ask(self, text, lane=LANE, turn=None, **fields):
        turn = turn or Turn()
        async with asyncio.timeout(90), self.agent.open(lane, self.saved.get(lane.lane)) as context:
            turn.origin = context.origin
            try:
                turn.ending = await context.prompt(Prompt(text, **fields), turn)
            finally:
                self.saved[lane.lane] = context.saved
        # So that the next lane finds the spare, which starts a moment after a turn.
        await until(lambda: self.agent._next_spare is None)
        return turn

    def billed_once(self, *turns):
        """Any turn may also pay for a title, but together they pay for no call twice."""
        costs = [turn.cost for turn in turns]
        return sum(costs) <= min(costs) * (len(self.stub.requests) + self.stub.side_jobs) + 1e-9

    async def cwd(self, lane=LANE):
        return await self.project.folders.prepare(lane)

    def processes(self, command=None):
        """Those that this test started: its descendants that have this agent's own variable."""
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                ours = process.environ().get("STARTED_BY") == self.spec.env["STARTED_BY"]
                if ours and command in (None, process.cmdline()):
                    found.append(process)
        return found

    def kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
