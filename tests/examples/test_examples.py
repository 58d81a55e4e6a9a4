"""Each example, with a stand-in for its platform and scripted agents in place of its presets."""

import asyncio
import base64
import tomllib
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

import pytest

from laneway.app import serving
from laneway.config.load import load_config, parse_config
from tests.e2e.rig import answer, answer_place, place, prompts, scripted
from tests.runtime.team import do, mcp, send
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.repositories import NOTES, git, make_repository

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@asynccontextmanager
async def example(name, standin, folder, ids):
    """The running gateway and its bot. `ids` are what a user would put in."""
    text = (EXAMPLES / name).read_text()
    for placeholder, own in ids.items():
        assert placeholder in text
        text = text.replace(placeholder, str(own))
    document = tomllib.loads(text)
    for agent in document["agents"].values():
        del agent["preset"]
        agent |= scripted(folder)
    ((account, settings),) = document["accounts"].items()
    bot = standin.add_bot(account)
    settings |= bot.config | {"pace": False}
    document |= {"state_dir": "state", "server": {"listen": "127.0.0.1:0"}}

    async with serving(parse_config(document, folder / name)) as gateway:
        await standin.until(lambda: standin.is_connected(bot))
        try:
            yield gateway, bot
        finally:
            gateway.hurry()
    assert standin.violations == []


def hand_on(script):
    """A step that says a whole script, for the next stage to obey."""
    return f"shell echo {base64.b64encode(script.encode()).decode()} | base64 -d"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_an_example_is_valid_as_it_is_written(path):
    config = load_config(path, unused_secrets=["accounts"])
    assert all(agent.preset for agent in config.agents.values())


async def test_the_pipeline_passes_a_file_from_stage_to_stage(tmp_path):
    last_file = "\"$(sed -n 's/^Attached file: //p' | tail -1)\""
    synthesizer = do(f"shell cat {last_file}")
    analyst = do(
        f"shell tr a-z A-Z < {last_file} > analysis.md",
        "quietly " + mcp("send_file", path="analysis.md"),
        hand_on(synthesizer),
    )
    collector = do(
        "write report.md login fails",
        "quietly " + mcp("send_file", path="report.md"),
        hand_on(analyst),
    )
    async with SlackStandIn() as slack:
        alice, chat = slack.user(1), slack.channel()
        ids = {"U0ALICE": alice, "C0SUPPORT": chat}
        async with example("pipeline.toml", slack, tmp_path, ids) as (_, bot):
            await slack.say(bot, chat, alice, "lunch? " + do("say NO_REPLY"), mention=False)
            report = await slack.say(bot, chat, alice, collector, mention=False)
            post = await answer(slack, "LOGIN FAILS")

    assert (slack.posts, place(post)) == ([post], answer_place(report))
    roles = ["You read a support", "You read a support", "Read the attached report,", "Tell the"]
    for prompt, role in zip(prompts(tmp_path), roles, strict=True):
        assert role in prompt["text"]


async def test_the_reviewer_sees_the_coders_uncommitted_diff(tmp_path):
    repository = make_repository(tmp_path / "app")
    review = "shell git -C \"$(sed -n 's/^Agent coder.s clone.*: //p')\" diff | grep '^+[^+]'"
    async with DiscordStandIn() as discord:
        alice, chat = discord.user(1), discord.channel()
        ids = {"100000000000000001": alice, "~/src/app": repository}
        async with example("team.toml", discord, tmp_path, ids) as (_, bot):
            script = do("write notes.txt a new note", "say Reviewed:", send("reviewer", review))
            asked = await discord.say(bot, chat, alice, script)
            assert place(await answer(discord, "Reviewed:+a new note")) == answer_place(asked)
            assert place(await answer(discord, "**coder** asks **reviewer**")) == answer_place(
                asked
            )

            by_name = "reviewer: " + do("say Again:", review)
            await discord.say(bot, chat, alice, by_name, thread=asked.answer_thread)
            await answer(discord, "Again:+a new note")

    assert (repository / "notes.txt").read_text() == NOTES
    assert git(repository, "rev-list", "--all", "--count") == "1"


async def test_the_morning_report_comes_at_nine_and_can_be_asked_about(tmp_path):
    def set_clock(time):
        at = datetime.fromisoformat(f"{time}+09:00").timestamp()
        gateway.db.clock = lambda: at
        gateway.schedules.wake()

    async with TelegramStandIn() as telegram:
        alice, chat = telegram.user(1), telegram.group("supergroup")
        ids = {"100001": alice, "-1001234567890": chat}
        ids["~/src/app"] = make_repository(tmp_path / "app")
        ids["If there were none, answer exactly NO_REPLY."] = do("shell git log --format=%s")
        async with example("morning-report.toml", telegram, tmp_path, ids) as (gateway, bot):
            set_clock("2049-01-04 09:00")
            assert place(await answer(telegram, "Start")) == (chat, None)
            async with asyncio.timeout(20):
                await gateway.tasks.all_settled()

            await telegram.say(bot, chat, alice, "who wrote that?")
            await answer(telegram, "echo: who wrote that?")

    report, question = prompts(tmp_path)
    assert "Request from the schedule morning-report:\nSummarise the commits" in report["text"]
    assert "answering the schedule morning-report:\n> Start" in question["text"]
