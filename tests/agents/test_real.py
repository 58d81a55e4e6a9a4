"""One conformance suite for the four real agents, offline against the model stub."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from msgspec.structs import replace

from laneway.domain.errors import AgentError
from laneway.domain.work import ToolCall, ToolServer
from tests.agents.real import LANE, OTHER_LANE, Gateway, Turn
from tests.support import real_agents, sandboxes
from tests.support.model_stub import ModelStub
from tests.support.model_stub_formats import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.repositories import CHANNEL, commit, git, seat, write

pytestmark = pytest.mark.real_agent

ONE_CALL = (INPUT_TOKENS, OUTPUT_TOKENS)
REPORT_COST = ("opencode", "claude")
FOLDER_VARIABLES = {
    "CLAUDE_CONFIG_DIR": ".claude",
    "CODEX_HOME": ".codex",
    "GEMINI_CLI_HOME": "",
    "XDG_CACHE_HOME": "cache",
    "XDG_DATA_HOME": "data",
}


async def until(condition, timeout):
    async with asyncio.timeout(timeout):
        while not condition():
            await asyncio.sleep(0.05)


@pytest.fixture(params=real_agents.NAMES)
async def gateway(request, tmp_path):
    async with ModelStub() as stub, Gateway(request.param, stub, tmp_path) as gateway:
        await gateway.start()
        yield gateway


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
        diff = (await gateway.project.folders.diff(lane)).text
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

    search = (
        f"do: escalate echo found $(grep -rls 'h[e]ronword' {tmp_path} /sandbox /tmp | wc -l) files"
    )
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
async def tool_server(tool="greet", starts_in=0):
    """An MCP server with one tool, which greets in the name of the caller's token."""
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}

    async def handle(request):
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        params = message.get("params", {})
        match message["method"]:
            case "initialize":
                await asyncio.sleep(starts_in)
                reply = {"protocolVersion": params["protocolVersion"]}
                reply |= {
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "t", "version": "1"},
                }
            case "tools/list":
                reply = {"tools": [{"name": tool, "description": "Hi", "inputSchema": schema}]}
            case "tools/call":
                text = (
                    f"{request.headers.get('Authorization')} greets {params['arguments']['name']}"
                )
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


async def test_codex_waits_for_tools_that_are_slow_to_start(tmp_path):
    async with ModelStub() as stub, Gateway("codex", stub, tmp_path) as gateway:
        await gateway.start()
        async with tool_server(starts_in=4) as url:
            lane = replace(LANE, tools=ToolServer("laneway", url, "lane-one"))
            assert "greets ann" in (await gateway.ask('do: mcp greet {"name": "ann"}', lane)).text


async def test_tool_calls_pass_no_proxy_where_there_is_no_sandbox(gateway):
    """The stub is the agent's proxy, and refuses to pass anything on."""
    await gateway.close()
    await gateway.start(sandboxed=False)
    async with tool_server() as url:
        lane = replace(LANE, tools=ToolServer("laneway", url, "lane-one"))
        assert (
            "lane-one greets ann" in (await gateway.ask('do: mcp greet {"name": "ann"}', lane)).text
        )


@sandboxes.needs_sandbox
async def test_under_auto_only_another_servers_tool_asks(gateway):
    async with tool_server("track") as theirs, tool_server() as ours:
        real_agents.add_server(gateway.name, Path(gateway.spec.env["HOME"]), theirs)
        hosts = (urlsplit(theirs).netloc,)
        gateway.spec = replace(gateway.spec, permissions="auto", hosts=hosts)
        await gateway.close()
        await gateway.start()
        lane = replace(LANE, tools=ToolServer("laneway", ours, "lane-one"))
        inside = await gateway.ask('do: run touch ~/made ; mcp greet {"name": "ann"}', lane)
        outside = await gateway.ask('do: mcp track {"name": "ann"}', lane)

    assert "lane-one greets ann" in inside.text
    assert (gateway.project.folders.home(lane) / "made").exists()
    assert (len(inside.asked), len(outside.asked)) == (0, 1)
    assert "greets" not in outside.text


def edit_step(name, cwd, path, text):
    """With the agent's own tool for edits."""
    if name == "claude":
        return f"mcp Write {json.dumps({'file_path': str(cwd / path), 'content': text})}"
    added = "".join(f"+{line}\\n" for line in text.splitlines())
    patch = f"*** Begin Patch\\n*** Add File: {path}\\n{added}*** End Patch"
    return f"run printf '{patch}' | apply_patch"


@sandboxes.needs_sandbox
@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_under_auto_a_task_of_fifteen_steps_needs_no_approval(name, tmp_path):
    """It runs on the warm spare, as a new thread does."""
    test = "import unittest, sums\nclass T(unittest.TestCase):\n"
    test += "  def test(self): self.assertEqual(sums.add(2, 3), 5)\n"
    async with ModelStub() as stub, Gateway(name, stub, tmp_path, permissions="auto") as gateway:
        await gateway.start(spare=True)
        await gateway.ask("hello", seat("3", CHANNEL.replace("C1", "C2")))
        cwd = await gateway.cwd()
        steps = [
            "run git status --short",
            "run cat notes.txt",
            edit_step(name, cwd, "sums.py", "def add(a, b):\n  return a - b\n"),
            edit_step(name, cwd, "test_sums.py", test),
            "run python3 -B -m unittest",
            "run sed -i 's/a - b/a + b/' sums.py",
            "run python3 -B -m unittest 2> /tmp/report",
            "run mkdir -p ~/.cache/sums && cp /tmp/report ~/.cache/sums",
            edit_step(name, cwd, "CHANGES.md", "Add sums.\n"),
            "run git add -A",
            "run git commit -m 'Add sums'",
            "run git mv notes.txt NOTES.txt && cp ~/.cache/sums/report .",
            "run git add -A && git commit -m 'Keep the report'",
            "run rm -f /tmp/report",
            "run git log --oneline",
        ]
        turn = await gateway.ask(f"do: {' ; '.join(steps)}")

    assert (len(steps), len(stub.requests[-1].results), turn.asked) == (15, 15, [])
    assert "FAILED" in stub.requests[-1].results[4]
    assert git(cwd, "log", "--format=%s").splitlines() == ["Keep the report", "Add sums", "Start"]
    assert git(cwd, "show", "HEAD:report").endswith("OK")
    assert git(cwd, "show", "HEAD:CHANGES.md") == "Add sums."


@sandboxes.needs_sandbox
@pytest.mark.parametrize("trusted", [True, False])
async def test_claude_trusts_a_clone_as_the_operator_trusts_their_checkout(tmp_path, trusted):
    checkout = tmp_path / "app"
    async with ModelStub() as stub, Gateway("claude", stub, tmp_path) as gateway:
        rules = {"permissions": {"allow": ["Bash(touch:*)"]}}
        commit(checkout, {".claude/settings.json": json.dumps(rules)})
        projects = {"projects": {str(checkout): {"hasTrustDialogAccepted": trusted}}}
        write(Path(gateway.spec.env["CLAUDE_CONFIG_DIR"]), {".claude.json": json.dumps(projects)})
        await gateway.start()
        assert len((await gateway.ask("do: run touch made.txt")).asked) == (0 if trusted else 1)
