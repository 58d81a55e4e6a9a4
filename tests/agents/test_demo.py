import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from laneway.agents import demo
from laneway.agents.build import build_agent
from laneway.agents.pool import Pool
from laneway.agents.presets import PRESETS
from laneway.agents.spec import AgentSpec
from laneway.agents.workspaces import Folders
from laneway.domain.work import Prompt
from tests.support import sandboxes
from tests.support.repositories import seat


class Heard:
    text = ""

    def update(self, update):
        self.text += update.text


@pytest.fixture
async def agent(tmp_path):
    pool = Pool(tmp_path, size=2, close_after=60, spare=False)
    folders = Folders(tmp_path, "demo", None, True)
    agent = build_agent(AgentSpec("demo", "demo"), folders, pool, sandboxes.launcher(tmp_path))
    yield agent
    await agent.close()
    await pool.close()


async def ask(context, text):
    heard = Heard()
    assert (await context.prompt(Prompt(text), heard)).reason == "done"
    return heard.text


def shown(answer):
    [block] = [token.content for token in MarkdownIt().parse(answer) if token.type == "fence"]
    return block.removesuffix("\n")


async def test_it_says_how_to_get_a_real_agent_once_and_shows_its_prompt(agent):
    prompt = "Earlier:\n```\n안녕\n```\nalice: hello"
    async with agent.open(seat(), None) as context:
        first, second = await ask(context, prompt), await ask(context, "again")

    assert (shown(first), shown(second)) == (prompt, "again")
    assert "no model" in first
    assert "no model" in second
    assert all(preset.package in first for preset in PRESETS.values())
    assert "npm" not in second


async def test_its_context_must_be_rebuilt_once_it_is_released(agent):
    async with agent.open(seat(), None) as context:
        await ask(context, "hello")
    await agent.release(seat())
    async with agent.open(seat(), context.saved) as reopened:
        assert reopened.origin != "kept"


def test_a_long_prompt_is_cut_from_the_front():
    answer = demo.answer("x" * 9993 + "the end", first=False)
    assert len(shown(answer)) == demo.MAX_SHOWN_CHARS
    assert shown(answer).endswith("the end")
    assert "of 10,000 characters" in answer


def test_it_refuses_unknown_methods_and_imports_nothing_heavy():
    messages = [{"method": "session/cancel"}, {"id": 0, "method": "session/load"}]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "laneway.agents.demo"],
        input="".join(f"{json.dumps(message)}\n" for message in messages),
        capture_output=True,
        text=True,
        check=True,
    )
    reply = json.loads(done.stdout)
    assert (reply["id"], reply["error"]["code"]) == (0, -32601)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "json" in imported
    assert imported.isdisjoint({"asyncio", "acp", "pydantic", "psutil"})
