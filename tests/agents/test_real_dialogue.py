"""What the four real agents offer beyond a prompt and its answer, against the model stub.

Each test is a row of the table in docs/agents.md.
"""

import asyncio
import json
import re
import sys
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from laneway.agents.spec import McpServer
from laneway.domain.errors import AgentError
from laneway.domain.work import Fill, Picture, Prompt, Retraction, Retrying
from tests.agents.real import LANE, Gateway, Turn
from tests.agents.rig import stop, until
from tests.agents.test_real import REPORT_COST, tool_server
from tests.support import real_agents, sandboxes
from tests.support.model_stub import ModelStub
from tests.support.model_stub_formats import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.repositories import commit

pytestmark = pytest.mark.real_agent
every_agent = pytest.mark.parametrize("name", real_agents.NAMES)

SKILL = "---\nname: ship\ndescription: Ship it\n---\nHoist the sails $ARGUMENTS\n"
SKILL_FILES = {
    "claude": ".claude/skills/ship/SKILL.md",
    "codex": ".agents/skills/ship/SKILL.md",
    "opencode": ".opencode/commands/ship.md",
}
# A new version's command may change its settings or its login, so each is looked at first.
BUILT_IN = {
    "claude": "batch claude-api code-review compact context dataviz debug deep-research effort "
    "goal init insights list-agents model plugin-authoring recap reload-skills rename run "
    "run-skill-generator security-review simplify team-onboarding usage verify workflow-authoring",
    "codex": "compact create-statusline goal imagegen openai-docs rename review review-agent "
    "review-branch review-commit skill-creator skill-installer skills status",
    "gemini": "about help init memory",
    "opencode": "compact customize-opencode init review",
}
ONE_PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
STDIO_SERVER = """
import json, os, sys
picture = {"type": "image", "mimeType": "image/png", "data": os.environ["PICTURE"]}
for message in map(json.loads, sys.stdin):
    version = message.get("params", {}).get("protocolVersion")
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "local", "version": "1"}}
    result = {
        "initialize": {"protocolVersion": version, **about},
        "tools/list": {"tools": [{"name": "motto", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ["MOTTO"]}, picture]},
    }.get(message["method"], {})
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@asynccontextmanager
async def started(name, folder, files=None, env=None, **spec):
    async with ModelStub() as stub, Gateway(name, stub, folder, **spec) as gateway:
        gateway.spec = replace(gateway.spec, env=gateway.spec.env | (env or {}))
        if files:
            commit(folder / "app", files)
        await gateway.start()
        yield gateway


def heard(turn, kind):
    return [update for update in turn.updates if isinstance(update, kind)]


@every_agent
async def test_commands_and_a_repositorys_skill(name, tmp_path):
    files = {SKILL_FILES[name]: SKILL} if name in SKILL_FILES else {}
    async with started(name, tmp_path, files) as gateway:
        await gateway.ask("the word is heron")
        await gateway.close()
        await gateway.start()
        async with gateway.agent.open(LANE, gateway.saved[LANE.lane]):
            offered = await gateway.agent.commands(LANE)
        assert offered.keys() == {*BUILT_IN[name].split(), *(["ship"] if files else [])}

        if name == "gemini":
            assert "0.72.0" in (await gateway.ask("", command="about")).text
            return
        assert "Ship it" in offered["ship"]
        shipped = await gateway.ask("!`expr 600 + 1` !$'`expr 600 + 2`", command="ship")
        told = gateway.stub.requests[-1].text
        assert "Hoist the sails" in told
        assert not re.search(r"\b60[12]\b", told.rpartition("Hoist the sails")[2])
        assert shipped.asked == []

        if name == "claude":
            assert (await gateway.ask("", command="context")).text.count("Context Usage") == 1
        await gateway.ask("", command="compact")
        await gateway.ask("what now?")
        assert "echo: the word is heron" not in gateway.stub.requests[-1].text


@pytest.mark.parametrize("name", ["codex", "opencode"])
async def test_a_review_runs_nothing_unasked(name, tmp_path):
    async with started(name, tmp_path) as gateway:
        gateway.stub.script = "do: escalate touch ~/unasked"
        review = await gateway.ask("", command="review")
        assert gateway.stub.requests
        assert len(review.asked) == (name == "opencode")
        assert not (gateway.project.folders.home(LANE) / "unasked").exists()


@every_agent
async def test_the_configs_model_effort_and_instructions(name, tmp_path):
    models = {"claude": "sonnet", "codex": "gpt-5.5", "gemini": "gemini-2.5-pro"}
    model, has_both = models.get(name, "stub/other"), name in ("claude", "codex")
    settings = {"model": model, "effort": "low", "instructions": "Speak like a heron."}
    async with started(name, tmp_path, **settings) as gateway:
        await gateway.ask("hello")
        request = gateway.stub.requests[-1]
        assert model.rpartition("/")[2] in request.path + request.body.get("model", "")
        assert "Speak like a heron." in json.dumps(request.body)
        assert ("like a heron" not in request.text) == has_both
        assert ("high" in (await gateway.agent.choices(LANE)).efforts) == has_both
        if not has_both:
            return
        assert '"effort": "low"' in json.dumps(request.body)

        await gateway.close()
        gateway.spec = replace(gateway.spec, instructions="Speak like an owl.")
        await gateway.start()
        assert (await gateway.ask("again", effort="high")).origin == "kept"
        sent = json.dumps(gateway.stub.requests[-1].body)
        assert '"effort": "high"' in sent
        assert "Speak like an owl." in sent


@every_agent
async def test_the_configs_servers_and_their_pictures(name, tmp_path):
    (script := tmp_path / "server.py").write_text(STDIO_SERVER)
    env = {"MOTTO": "ever on", "PICTURE": ONE_PIXEL}
    async with tool_server("track") as url:
        servers = (
            McpServer("tracker", url, {"Authorization": "Bearer the-trackers-key"}),
            McpServer("local", command=(sys.executable, str(script)), env=env),
        )
        async with started(name, tmp_path, mcp=servers) as gateway:
            turn = await gateway.ask('do: mcp track {"name": "ann"} ; mcp motto', turn=Turn(True))
            assert "the-trackers-key" in gateway.agent.secrets()
    sent = json.dumps(gateway.stub.requests[-1].body)
    assert "the-trackers-key greets ann" in sent
    assert "ever on" in sent
    assert bool(heard(turn, Picture)) == (name != "gemini")


@every_agent
async def test_usage_of_cached_failed_and_stopped_turns(name, tmp_path):
    one_call = INPUT_TOKENS + OUTPUT_TOKENS
    async with started(name, tmp_path) as gateway:
        cached = await gateway.ask("do: cached 50000 ; say hello")
        assert (cached.tokens, cached.usage.cached_tokens) == ((INPUT_TOKENS, OUTPUT_TOKENS), 50000)
        assert heard(cached, Fill)[-1].used >= 50000 + INPUT_TOKENS

        failed, stopped = Turn(allow=True), Turn(allow=True)
        with pytest.raises(AgentError, match="unwell"):
            await gateway.ask("do: run true ; error the model is unwell", turn=failed)
        before = len(gateway.stub.requests)
        running = asyncio.create_task(gateway.ask("do: run true ; wait never", turn=stopped))
        await until(lambda: len(gateway.stub.requests) == before + 2, 60)
        await stop(running)

        for turn in (failed, stopped):
            assert turn.usage.tokens == (0 if name == "opencode" else one_call)
            assert (turn.cost > 0) == (name in REPORT_COST)
        # Claude says its error before it reports it.
        assert failed.text == "".join(update.text for update in heard(failed, Retraction))


TROUBLES = {
    "claude": "rate login quota overflow poison",
    "codex": "rate quota overflow poison",
    "gemini": "login overflow poison",
    "opencode": "login poison",
}
"""Those that end a turn at once. The others are tried again, or compacted away."""
NAMES = {"rate": "rate_limit", "quota": "usage_limit", "poison": "rejected"}


@every_agent
async def test_trouble_has_a_name(name, tmp_path):
    async with started(name, tmp_path) as gateway:
        for kind in TROUBLES[name].split():
            turn = Turn()
            with pytest.raises(AgentError) as failure:
                await gateway.ask(f"do: trouble {kind}", turn=turn)
            assert failure.value.trouble == NAMES.get(kind, kind), str(failure.value)
            assert turn.text == "".join(update.text for update in heard(turn, Retraction))


@pytest.mark.parametrize(
    ("name", "kind"), [("claude", "rate"), ("codex", "outage"), ("gemini", "rate")]
)
async def test_trouble_shows_while_the_agent_tries_again(name, kind, tmp_path):
    async with started(name, tmp_path, env={"CLAUDE_CODE_MAX_RETRIES": "10"}) as gateway:
        running = asyncio.create_task(gateway.ask(f"do: trouble {kind}", turn=(turn := Turn())))
        await until(lambda: heard(turn, Retrying) or running.done(), 60)
        await stop(running)
    assert heard(turn, Retrying)[0].trouble == NAMES.get(kind, kind)


@every_agent
async def test_steering(name, tmp_path):
    async with started(name, tmp_path) as gateway, gateway.agent.open(LANE, None) as context:
        running = asyncio.create_task(context.prompt(Prompt("do: wait go ; say first"), Turn()))
        await gateway.stub.arrival("wait go")
        taken = await context.steer(Prompt("turn left"))
        gateway.stub.release("go")
        await running
    told = any("turn left" in json.dumps(request.body) for request in gateway.stub.requests)
    assert taken == told == (name in ("claude", "codex"))


async def test_no_model_judges_claudes_commands_in_plan_mode(tmp_path):
    # Root gets the mode `bypassPermissions`, as other users do, only with this variable.
    async with started("claude", tmp_path, env={"IS_SANDBOX": "1"}) as gateway:
        assert len((await gateway.ask("do: run touch made", mode="plan")).asked) == 1
    # That is how it asks the provider for a verdict on each call.
    assert not any("safeguards" in request.body for request in gateway.stub.requests)


async def test_claude_runs_a_repositorys_command_file(tmp_path):
    async with started("claude", tmp_path, {".claude/commands/ship.md": SKILL}) as gateway:
        assert "Ship it" in (await gateway.agent.commands(LANE))["ship"]
        await gateway.ask("now", command="ship")
    assert "Hoist the sails now" in gateway.stub.requests[-1].text


async def test_opencodes_effort_is_a_variant_of_its_model(tmp_path):
    variants = {level: {"reasoningEffort": level} for level in ("low", "high")}
    settings = {"provider": {"stub": {"models": {"m": {"variants": variants}}}}}
    files = {"opencode.json": json.dumps(settings)}
    async with started("opencode", tmp_path, files, effort="low") as gateway:
        await gateway.ask("hello")
        await gateway.ask("again", effort="high")
    assert [one.body["reasoning_effort"] for one in gateway.stub.requests] == ["low", "high"]


async def test_claude_has_no_timers_of_its_own(tmp_path):
    async with started("claude", tmp_path) as gateway:
        await gateway.ask("hello")
        await gateway.close()
        await gateway.start()
        await gateway.ask("again")
    for request in gateway.stub.requests:
        assert "Bash" in request.tools
        assert not [tool for tool in request.tools if "Cron" in tool or "Schedule" in tool]


@sandboxes.needs_sandbox
async def test_claude_obeys_the_repositorys_allow_rules_though_nobody_was_asked_to_trust(tmp_path):
    rules = {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash(touch:*)"]}})}
    async with started("claude", tmp_path, rules) as gateway:
        assert (await gateway.ask("do: run touch made.txt")).asked == []
        assert len((await gateway.ask("do: run mkdir made")).asked) == 1
