"""Real agents ask, plan and leave work running, through the whole runtime and the model stub."""

import json
import re

import pytest

from tests.agents.rig import working_in
from tests.runtime.rig import until
from tests.support import real_agents
from tests.support.model_stub import ModelStub

pytestmark = [
    pytest.mark.real_agent,
    pytest.mark.parametrize("database_url", [None], ids=["sqlite"]),
]

PLAN = "# Cache\n\n1. Add `cache.py`\n2. Test it"
OPTIONS = [{"label": "Redis", "description": "Shared"}, {"label": "Disk", "description": "Simple"}]


@pytest.fixture
async def model():
    async with ModelStub() as model:
        yield model


async def start(rig, model, name, permissions="auto", **settings):
    real = real_agents.table(name, model.url, rig.folder / name)
    await rig.start(agents={"coder": real | {"permissions": permissions}}, **settings)
    await finished(rig, message := await rig.say("hello"))
    return message


async def finished(rig, message):
    await until(lambda: not rig.gateway.lifecycle.queue.open_turns(), 90)
    await rig.settle(message)
    return rig.texts(message)[-1]


async def next_card(rig, message, text):
    before = len(rig.room.sent)
    await rig.say(text, message)

    def cards():
        assert rig.gateway.lifecycle.queue.open_turns(), rig.texts(message)
        return [sent for sent in rig.room.sent[before:] if sent.post.buttons]

    (card,) = await until(cards, 90)
    await until(lambda: not rig.gateway.delivery._in_hand)
    return card


def asks(name, *texts):
    questions = [
        {"question": text, "header": "Store", "options": OPTIONS}
        | ({"multiSelect": False} if name == "claude" else {"id": f"q{number}"})
        for number, text in enumerate(texts)
    ]
    tool = {"claude": "AskUserQuestion", "codex": "request_user_input"}[name]
    return f"mcp {tool} {json.dumps({'questions': questions})}"


def plans(name, model, text):
    """The steps by which a model presents a plan. Claude and Gemini are told where to write it."""
    if name == "codex":
        return "say " + f"<proposed_plan>\n{text}\n</proposed_plan>".replace("\n", "\\n")
    told = json.dumps(model.requests[-1].body)
    if name == "claude":
        file = {"file_path": re.findall(r"/[\w/.-]+/plans/[\w-]+\.md", told)[-1], "content": text}
        return f"mcp Write {json.dumps(file)} ; mcp ExitPlanMode {{}}"
    file = {"file_path": re.findall(r"/[\w/.-]+/plans", told)[-1] + "/p.md", "content": text}
    return f'mcp write_file {json.dumps(file)} ; mcp exit_plan_mode {{"plan_filename": "p.md"}}'


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_questions_in_a_row_take_a_press_and_words(rig, model, name):
    message = await start(rig, model, name)
    if name == "codex":  # It asks only in plan mode.
        await rig.ask("!mode plan", message)
    first = await next_card(rig, message, f"do: {asks(name, 'Which cache?', 'Which queue?')}")
    assert "(1 of 2): Which cache?\n\n1. Redis: Shared\n2. Disk: Simple\n\n" in first.text
    assert [button.label for button in first.post.buttons] == ["Redis", "Disk", "Skip"]
    second = await next_card(rig, message, "2")
    assert "(2 of 2): Which queue?" in second.text
    await rig.say("none at all", message)
    answer = await finished(rig, message)
    assert "Disk" in answer
    assert "none at all" in answer
    assert first.text == "Which cache? · Answered by ann: Disk"


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
async def test_a_plan_is_revised_and_approved_and_plan_mode_ends(rig, model, name):
    message = await start(rig, model, name)
    await rig.ask("!mode plan", message)
    await finished(rig, await rig.say("think it over", message))
    first = await next_card(rig, message, f"do: {plans(name, model, PLAN)}")
    assert rig.texts(message, "question")[-2] == PLAN
    assert [button.label for button in first.post.buttons] == ["Approve", "Revise"]

    second = await next_card(rig, message, f"shorter; do: {plans(name, model, '# Shorter')}")
    assert first.text == "Plan · Sent back by ann."
    assert rig.texts(message, "question")[-2] == "# Shorter"
    await rig.press(second, "Approve")
    assert "MODE_UPDATE" not in await finished(rig, message)

    assert "the agent's own" in await rig.reply_to("!mode", message)
    await finished(rig, await rig.say("do: run touch made.txt", message))
    assert list(rig.folder.rglob("made.txt"))
    assert len(rig.texts(message, "question")) == 4
    assert not rig.texts(message, "failure")


@pytest.mark.parametrize("name", real_agents.NAMES)
async def test_an_approval_outlives_a_restart_and_a_reply_is_feedback(rig, model, name):
    message = await start(rig, model, name, "ask")
    card = await next_card(rig, message, "do: escalate touch made.txt")
    await rig.restart()
    await rig.press(card, "Allow")
    await finished(rig, message)
    assert list(rig.folder.rglob("made.txt"))

    await next_card(rig, message, "do: escalate touch other.txt")
    await rig.say("use the other folder", message)
    assert await finished(rig, message) == "echo: use the other folder"
    assert not list(rig.folder.rglob("other.txt"))
    assert len(rig.texts(message, "question")) == 2
    assert rig.texts(message, "failure", "notice") == []


@pytest.mark.parametrize("name", real_agents.NAMES)
async def test_background_work_is_listed_and_stopped_and_the_agent_stays(rig, model, name):
    message = await start(rig, model, name)
    await finished(rig, await rig.say("do: run true", message))
    await until(lambda: not rig.gateway._watch._watched)
    step = {
        "claude": 'mcp Bash {"command": "sleep 91", "run_in_background": true}',
        "codex": 'mcp exec_command {"cmd": "sleep 91", "yield_time_ms": 300}',
        "gemini": 'mcp run_shell_command {"command": "sleep 91", "is_background": true}',
        "opencode": "run nohup sleep 91 >/dev/null 2>&1 &",
    }[name]
    await finished(rig, await rig.say(f"do: {step}", message))
    assert ": `sleep 91`\n" in await rig.reply_to("!status", message)
    await rig.ask("!stop", message)
    assert "Ended `sleep 91`, which ran in the background." in rig.texts(message)
    await until(lambda: "sleep" not in working_in(rig.folder))
    await finished(rig, await rig.say("still there", message))
    # Claude also remarks on the end of its job.
    assert any(text.endswith("echo: still there") for text in rig.texts(message))
