"""Real agents of the scripted kind, in a real pool, for the tests of the agent side."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from laneway.agents.build import build_agent
from laneway.agents.pool import Pool
from laneway.agents.spec import AgentSpec
from laneway.agents.unconfined import Unconfined
from laneway.agents.workspaces import View
from laneway.domain.questions import Answer
from laneway.domain.work import Prompt, Seat, Text, Usage
from tests.support import sandboxes, scripted_agent


class Folders:
    """A folder for each lane, or one for all."""

    shared = ()

    def __init__(self, root, one_for_all):
        self.root, self.one_for_all = root, one_for_all

    def home(self, seat):
        return self.root.parent / "state/homes" / seat.session

    def session_folder(self, seat):
        return self.root.parent / "state/sessions" / seat.session

    def view(self, seat):
        folder = self.session_folder(seat)
        (folder / "lanes").mkdir(parents=True, exist_ok=True)
        return View(folder, (folder / "lanes",))

    def source(self, seat):
        return None

    def attend(self, seat):
        pass

    def let_go(self, seat, after=0):
        pass

    async def prepare(self, seat):
        folder = self.root / ("all" if self.one_for_all else seat.lane)
        folder.mkdir(parents=True, exist_ok=True)
        return folder


@dataclass
class Ears:
    """A listener. With `allow=None` it never decides."""

    allow: bool | None = True
    updates: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    withdrawn: int = 0

    @property
    def text(self):
        return "".join(update.text for update in self.updates if isinstance(update, Text))

    @property
    def usage(self):
        return sum((update for update in self.updates if isinstance(update, Usage)), Usage())

    def update(self, update):
        self.updates.append(update)

    async def ask(self, request):
        self.requests.append(request)
        if self.allow is None:
            try:
                await asyncio.Event().wait()
            finally:
                self.withdrawn += 1
        return Answer(("once" if self.allow else "deny",))


class Lane:
    """Runs turns as the runtime does, and keeps what the runtime would store."""

    def __init__(self, agent, name="a", session="s", tools=None, saved=None):
        self.agent, self.seat, self.saved = agent, Seat(session, name, tools), saved
        self.ears = self.origin = self.ending = self.context = None

    async def run(self, script, ears=None, **fields):
        self.ears = ears = ears or Ears()
        async with self.agent.open(self.seat, self.saved) as self.context:
            self.origin = self.context.origin
            try:
                self.ending = await self.context.prompt(Prompt(f"do: {script}", **fields), ears)
            finally:
                self.saved = self.context.saved
        return ears.text

    async def pid(self):
        return int(await self.run("pid"))

    async def begin(self, script, ears=None):
        """Start a turn, and return its task once the agent is at work."""
        ears = ears or Ears()
        task = asyncio.create_task(self.run(f"think started ; {script}", ears))
        await until(lambda: ears.updates or task.done())
        return task


class Rig:
    def __init__(self, root):
        self.root = root
        self.log = root / "log.jsonl"
        self.pool = None
        self._open = []

    def new_pool(self, size=8, close_after=600, spare=False, state=None):
        state = state or self.root / "state"
        self.pool = Pool(state, size=size, close_after=close_after, spare=spare)
        return self.closing(self.pool)

    def closing(self, part):
        self._open.append(part)
        return part

    def agent(self, *flags, shared_folder=False, sandboxed=True, **spec):
        memory = ("--state", self.root / "memory", "--log", self.log, *sandboxes.pid_flags())
        # A preset would give its sandbox the settings and the login of whoever runs the tests.
        if "preset" in spec:
            spec["env"] = {"HOME": str(self.root), **spec.get("env", {})}
        spec.setdefault("command", tuple(scripted_agent.command(*memory, *flags)))
        folders = Folders(self.root / "work", shared_folder)
        spec = AgentSpec("coder", read=(sandboxes.PIDS,), write=(self.root,), **spec)
        launcher = sandboxes.launcher(self.root / "state") if sandboxed else Unconfined()
        return self.closing(build_agent(spec, folders, self.pool or self.new_pool(), launcher))

    def seen(self, method=None):
        return scripted_agent.requests(self.log, method)

    def started(self):
        return [entry["pid"] for entry in self.seen("initialize")]

    async def close(self):
        for part in reversed(self._open):
            await part.close()


@pytest.fixture
async def rig(tmp_path):
    """Also fails a test that leaves a process behind, or an error that nobody handled."""
    unhandled = []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: unhandled.append(error))
    rig = Rig(tmp_path)
    yield rig
    await rig.close()
    assert not [pid for pid in rig.started() if alive(pid)]
    assert not unhandled


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def working_in(folder):
    """The names of the live processes that work in the folder, sandboxed or not."""
    everyone = [process.info for process in psutil.process_iter(["cwd", "name"])]
    return [one["name"] for one in everyone if Path(one["cwd"] or "/").is_relative_to(folder)]


async def until(condition, seconds=15):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.005)


async def gone(*pids):
    await until(lambda: not any(map(alive, pids)))


async def stop(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
