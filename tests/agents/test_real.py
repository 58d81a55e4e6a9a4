"""One conformance suite for the four real agents, offline against the model stub."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from msgspec.structs import replace

from laneway.agents.build import build_agent
from laneway.agents.pool import Pool
from laneway.domain.errors import AgentError
from laneway.domain.questions import Answer
from laneway.domain.work import Prompt, Text, ToolCall, ToolServer
from tests.support import real_agents, sandboxes
from tests.support.model_stub import ModelStub
from tests.support.model_stub_formats import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.repositories import CHANNEL, Project, seat

pytestmark = pytest.mark.real_agent

LANE, OTHER_LANE = seat("1"), seat("2")
ONE_CALL = (INPUT_TOKENS, OUTPUT_TOKENS)
REPORT_COST = ("opencode", "claude")
FOLDER_VARIABLES = {
    "CLAUDE_CONFIG_DIR": ".claude",
    "CODEX_HOME": ".codex",
    "GEMINI_CLI_HOME": "",
    "XDG_CACHE_HOME": "cache",
    "XDG_DATA_HOME": "data",
}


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
    def tokens(self):
        return self.ending.usage.input_tokens, self.ending.usage.output_tokens

    @property
    def cost(self):
        return self.ending.usage.cost


class Gateway:
    """As much of the runtime as an agent meets: it keeps each lane's saved context."""

    def __init__(self, name, stub, folder):
        self.name = name
        self.stub = stub
        self.spec = real_agents.spec(name, stub.url, folder)
        self.project = Project(folder)
        self.saved = {}

    async def start(self, spare=False):
        self.pool = Pool(self.project.state, size=4, close_after=600, spare=spare)
        launcher = sandboxes.launcher(self.project.state)
        self.agent = build_agent(self.spec, self.project.restarted(), self.pool, launcher)

    async def close(self):
        await self.agent.close()
        await self.pool.close()

    async def ask(self, text, lane=LANE, turn=None):
        turn = turn or Turn()
        async with asyncio.timeout(90), self.agent.open(lane, self.saved.get(lane.lane)) as context:
            turn.origin = context.origin
            try:
                turn.ending = await context.prompt(Prompt(text), turn)
            finally:
                self.saved[lane.lane] = context.saved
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


async def until(condition, timeout):
    async with asyncio.timeout(timeout):
        while not condition():
            await asyncio.sleep(0.05)


@pytest.fixture(params=real_agents.NAMES)
async def gateway(request, tmp_path):
    async with ModelStub() as stub:
        gateway = Gateway(request.param, stub, tmp_path)
        await gateway.start()
        try:
            yield gateway
        finally:
            await gateway.close()
        assert gateway.processes() == []


async def test_answer_and_usage(gateway):
    first = await gateway.ask("Some background.\nhello 안녕")
    second = await gateway.ask("again")

    assert (first.origin, first.text, first.ending.reason) == ("new", "echo: hello 안녕", "done")
    assert (second.origin, second.text) == ("kept", "echo: again")
    assert "echo: hello 안녕" in (await gateway.stub.arrival("again")).text
    assert first.tokens == second.tokens == ONE_CALL
    assert (second.cost > 0) == (gateway.name in REPORT_COST)
    assert gateway.billed_once(first, second, await gateway.ask("once more"))


async def test_usage_adds_up_the_model_calls_of_a_turn(gateway):
    turn = await gateway.ask("do: escalate touch made.txt", turn=Turn(allow=True))
    assert len(gateway.stub.requests) == 2
    # OpenCode reports the tokens of a turn's last call only.
    calls = 1 if gateway.name == "opencode" else 2
    assert turn.tokens == (calls * INPUT_TOKENS, calls * OUTPUT_TOKENS)


async def test_approve(gateway):
    command = "touch made.txt && expr 6000 + 42"
    turn = await gateway.ask(f"do: escalate {command}", turn=Turn(allow=True))

    [request] = turn.asked
    assert (request.topic, request.language) == ("execute", "sh")
    assert command in request.detail
    assert (await gateway.cwd() / "made.txt").exists()
    assert "6042" in turn.text
    assert [u.status for u in turn.updates if isinstance(u, ToolCall)][-1] == "completed"

    again = await gateway.ask(f"do: escalate {command}")
    assert len(again.asked) == 1


async def test_refuse(gateway):
    turn = await gateway.ask("do: escalate touch made.txt")

    assert len(turn.asked) == 1
    assert turn.ending.reason == "done"
    assert (await gateway.ask("next")).text == "echo: next"
    assert not (await gateway.cwd() / "made.txt").exists()


async def test_cancel(gateway):
    running = asyncio.create_task(gateway.ask("do: wait never"))
    await gateway.stub.arrival("wait never")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await gateway.stub.arrival("wait never", aborted=True, timeout=10)

    after = await gateway.ask("next")
    assert (after.origin, after.text) == ("kept", "echo: next")


async def test_cancel_ends_a_running_command(gateway):
    def sleepers():
        return gateway.processes(command=["sleep", "100"])

    running = asyncio.create_task(
        gateway.ask("do: escalate touch started && sleep 100", turn=Turn(allow=True))
    )
    await until(sleepers, 60)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: not sleepers(), 10)

    after = await gateway.ask("next")
    assert (after.origin, after.text) == ("kept", "echo: next")


async def test_cancel_while_a_request_is_open(gateway):
    class Undecided(Turn):
        async def ask(self, request):
            running.cancel()
            await asyncio.Event().wait()

    running = asyncio.create_task(gateway.ask("do: escalate touch made.txt", turn=Undecided()))
    with pytest.raises(asyncio.CancelledError):
        await running

    assert (await gateway.ask("next")).text == "echo: next"
    assert not (await gateway.cwd() / "made.txt").exists()


async def test_resume_after_a_kill(gateway):
    await gateway.ask("the word is heron")
    running = asyncio.create_task(gateway.ask("do: wait never"))
    await gateway.stub.arrival("wait never")
    gateway.kill()
    with pytest.raises(AgentError):
        await running
    await gateway.close()
    await gateway.start()

    resumed = await gateway.ask("which word?")
    assert (resumed.origin, resumed.text) == ("kept", "echo: which word?")
    assert "echo: the word is heron" in (await gateway.stub.arrival("which word?")).text
    assert resumed.tokens == ONE_CALL

    assert len((await gateway.ask("do: escalate touch made.txt")).asked) == 1
    assert not (await gateway.cwd() / "made.txt").exists()


async def test_resume_after_a_clean_stop(gateway):
    earlier = [await gateway.ask(text) for text in ("one", "two")]
    await gateway.close()
    await gateway.start()

    resumed = await gateway.ask("which word?")
    assert (resumed.origin, resumed.text) == ("kept", "echo: which word?")
    assert resumed.tokens == ONE_CALL
    assert gateway.billed_once(*earlier, resumed)
    assert (resumed.cost > 0) == (gateway.name in REPORT_COST)


async def test_a_model_error_is_a_failure(gateway):
    with pytest.raises(AgentError, match="the model is unwell"):
        await gateway.ask("do: error the model is unwell")
    assert (await gateway.ask("next")).text == "echo: next"


async def test_two_lanes_of_one_session_run_at_once(gateway):
    script = "do: wait {0} ; escalate touch {0}.txt"
    left = asyncio.create_task(gateway.ask(script.format("left"), LANE, Turn(allow=True)))
    right = asyncio.create_task(gateway.ask(script.format("right"), OTHER_LANE, Turn(allow=True)))
    requests = [await gateway.stub.arrival(f"wait {side}") for side in ("left", "right")]
    assert "wait right" not in requests[0].text
    assert "wait left" not in requests[1].text

    gateway.stub.release("right")
    assert ["right.txt" in request.detail for request in (await right).asked] == [True]
    assert not left.done()
    gateway.stub.release("left")
    assert ["left.txt" in request.detail for request in (await left).asked] == [True]

    for lane, own, other in ((LANE, "left", "right"), (OTHER_LANE, "right", "left")):
        diff = await gateway.project.folders.diff(lane)
        assert f"{own}.txt" in diff
        assert f"{other}.txt" not in diff


@sandboxes.needs_sandbox
@pytest.mark.parametrize("moved", [False, True])
async def test_no_session_finds_anothers_words(gateway, tmp_path, moved):
    """The words are said to a spare, which must still know them after a restart."""
    env = {k: v for k, v in gateway.spec.env.items() if k not in FOLDER_VARIABLES}
    home = Path(env["HOME"])
    if moved:
        home = home.rename(tmp_path / "elsewhere")
        Path(env["HOME"]).mkdir()
        env |= {name: str(home / part) for name, part in FOLDER_VARIABLES.items()}
    gateway.spec = replace(gateway.spec, env=env)
    await gateway.close()
    await gateway.start(spare=True)
    stranger = seat("3", CHANNEL.replace("C1", "C2"))
    await gateway.ask("hello", stranger)
    await gateway.ask("the word is heronword")
    await gateway.ask("do: escalate echo heronword | tee said.txt && seq 60000", turn=Turn(True))
    with pytest.raises(AgentError):
        await gateway.ask("do: error heronword")

    search = f"do: escalate echo found $(grep -rls 'h[e]ronword' {tmp_path} | wc -l) files"
    assert "found 0 files" in (await gateway.ask(search, stranger, Turn(True))).text
    assert "found 0 files" not in (await gateway.ask(search, LANE, Turn(True))).text
    await gateway.close()
    own = gateway.project.folders.view(LANE)
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    holders = [path for path in files if b"heronword" in path.read_bytes()]
    allowed = (own.session_folder, *own.own)
    assert [p for p in holders if not any(map(p.is_relative_to, allowed))] == []

    await gateway.start()
    assert (await gateway.ask("which word?")).origin == "kept"
    assert "echo: the word is heronword" in (await gateway.stub.arrival("which word?")).text


async def test_a_command_runs_in_the_agents_own_sandbox_if_it_has_one(gateway):
    turn = await gateway.ask("do: run touch made.txt && git status --short", turn=Turn(allow=True))
    assert "?? made.txt" in turn.text
    if gateway.name == "codex":
        assert turn.asked == []


@asynccontextmanager
async def tool_server():
    """An MCP server with one tool, which greets in the name of the caller's token."""
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}

    async def handle(request):
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        params = message.get("params", {})
        match message["method"]:
            case "initialize":
                reply = {"protocolVersion": params["protocolVersion"]}
                reply |= {
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "t", "version": "1"},
                }
            case "tools/list":
                reply = {"tools": [{"name": "greet", "description": "Hi", "inputSchema": schema}]}
            case "tools/call":
                text = f"{request.headers['Authorization']} greets {params['arguments']['name']}"
                reply = {"content": [{"type": "text", "text": text}]}
            case _:
                error = {"code": -32601, "message": "Method not found"}
                return web.json_response({"jsonrpc": "2.0", "id": message["id"], "error": error})
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": reply})

    app = web.Application()
    app.router.add_post("/mcp", handle)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
    finally:
        await runner.cleanup()


async def test_each_lane_calls_laneways_tools_unasked_with_its_own_token(gateway):
    async with tool_server() as url:
        first = replace(LANE, tools=ToolServer("laneway", url, "lane-one"))
        second = replace(OTHER_LANE, tools=ToolServer("laneway", url, "lane-two"))
        for lane in (first, second, first):
            turn = await gateway.ask('do: mcp greet {"name": "alice"}', lane)
            assert f"{lane.tools.token} greets alice" in turn.text
            assert turn.asked == []
