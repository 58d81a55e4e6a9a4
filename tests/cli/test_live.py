"""`doctor --live`, against stand-ins that refuse what their platforms refuse."""

import asyncio
import json
from pathlib import Path

import pytest

from laneway.cli.doctor.live import check_live
from laneway.config.load import parse_config
from laneway.domain.conversation import Address
from tests.cli.bots import only, run, table
from tests.standins.base import Fault
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.slack_rules import SlackError
from tests.standins.telegram import TelegramStandIn

STEPS = ["find the chat", "post", "edit", "react", "upload a file", "download it", "read back"]


async def check(chat, where, thread=None):
    """Each step's level, and its words with the fix."""
    document = {"agents": {"a": {"preset": "demo"}}, "accounts": {"home": chat.bot.config}}
    config = parse_config(document, Path("/laneway.toml"))
    findings = await check_live(config, Address(chat.platform, "home", where, thread))
    assert all(one.fix for one in findings if one.level in ("warning", "problem"))
    return {one.text.partition(":")[0]: (one.level, f"{one.text} {one.fix}") for one in findings}


def problems(steps):
    return {step: words for step, (level, words) in steps.items() if level == "problem"}


def is_clean(chat):
    return all(post.deleted for post in chat.posts)


@pytest.mark.parametrize("place", ["channel", "thread", "direct"])
async def test_each_step_is_really_taken_and_nothing_stays(chat, place):
    where = chat.direct(chat.bot, chat.user(1)) if place == "direct" else chat.channel()
    thread = chat.thread(where) if place == "thread" else None
    if chat.platform == "discord":
        chat.tokens[chat.bot.config["token"]].manages_threads = True
    steps = await check(chat, where, thread)

    expected = dict.fromkeys([*STEPS, "clean up"], "ok")
    if chat.platform == "telegram":
        expected["read back"] = "skipped"
        assert "Telegram gives a bot no way" in steps["read back"][1]
    elif place == "channel":
        expected["answer that post"] = "ok"
        thread = chat.posts[0].id
    assert {step: level for step, (level, _) in steps.items()} == expected
    *_, edited, upload = chat.posts
    assert (edited.edits, upload.file[0]) == (1, "laneway-doctor.txt")
    assert edited.thread == upload.thread == thread
    assert chat.acknowledged == [where]
    assert is_clean(chat)
    assert not chat.is_connected(chat.bot)
    if chat.platform == "discord":
        assert (thread in chat.guild.channels) == (place == "thread")


@only(SlackStandIn)
@pytest.mark.parametrize(
    ("kind", "scope", "step"),
    [
        ("channel", "chat:write", "post"),
        ("channel", "reactions:write", "react"),
        ("channel", "files:write", "upload a file"),
        ("channel", "files:read", "download it"),
        ("channel", "channels:history", "read back"),
        ("group", "groups:history", "read back"),
    ],
)
async def test_a_missing_slack_scope_fails_its_step_alone(chat, kind, scope, step):
    chat.app(chat.bot).missing_scopes = {scope}
    found = problems(await check(chat, chat.channel(kind)))
    assert list(found) == [step]
    assert f"Add the bot scope {scope} under OAuth & Permissions" in found[step]
    assert not chat.files
    # Only a bot that may read files can find the post that held one.
    assert is_clean(chat) == (scope != "files:read")


@only(SlackStandIn)
async def test_slack_keeping_threads_from_bots_is_not_blamed_on_the_token(chat):
    async def refuse(args):
        raise SlackError("not_allowed_token_type")

    chat.api.before["conversations.replies"] = refuse
    found = problems(await check(chat, chat.channel()))
    assert list(found) == ["read back"]
    assert "doesn't let this bot read threads" in found["read back"]
    assert is_clean(chat)


@only(SlackStandIn)
async def test_a_channel_without_the_bot_ends_the_check(chat):
    channel = chat.channel()
    chat.chats[channel].without.add("home")
    steps = await check(chat, channel)
    assert list(steps) == ["find the chat", "the rest"]
    assert "/invite" in problems(steps)["find the chat"]


@only(DiscordStandIn)
@pytest.mark.parametrize(
    ("denied", "step", "fix"),
    [
        ("view", "find the chat", "View Channel"),
        ("send", "post", "Send Messages"),
        ("react", "react", "Add Reactions"),
        ("attach", "upload a file", "Attach Files"),
        ("read_history", "read back", "Read Message History"),
        ("create_threads", "read back", "Create Public Threads"),
        ("send_in_threads", "read back", "Send Messages in Threads"),
    ],
)
async def test_a_missing_discord_permission_is_named(chat, denied, step, fix):
    channel = chat.channel()
    chat.guild.channels[channel].denied = {denied}
    found = problems(await check(chat, channel))
    assert list(found) == [step]
    assert fix in found[step]
    assert is_clean(chat)


@only(DiscordStandIn)
async def test_a_thread_that_discord_keeps_is_archived_and_reported(chat):
    steps = await check(chat, chat.channel())
    assert steps["clean up"][0] == "warning"
    assert "Manage Threads" in steps["clean up"][1]
    assert chat.guild.channels[chat.posts[0].id].archived


@only(TelegramStandIn)
async def test_a_telegram_group_without_reactions_or_files(chat):
    group = chat.chat_of(chat.bot, chat.channel())
    group.reactions = group.takes_files = False
    steps = await check(chat, group.id)
    assert list(problems(steps)) == ["react", "upload a file"]
    assert steps["download it"][0] == "skipped"
    assert is_clean(chat)


async def test_a_short_rate_limit_is_waited_out_and_a_long_one_is_reported(chat):
    chat.faults.append(Fault("rate_limit", retry_after=0.05))
    assert (await check(chat, chat.channel()))["post"][0] == "ok"
    chat.faults.append(Fault("rate_limit", retry_after=300))
    level, words = (await check(chat, chat.channel()))["post"]
    assert level == "warning"
    assert "300 s" in words


@only(SlackStandIn)
async def test_an_interrupted_check_still_cleans_up(chat):
    async def interrupt(args):
        checking.cancel()

    chat.api.before["reactions.add"] = interrupt
    checking = asyncio.create_task(check(chat, chat.channel()))
    with pytest.raises(asyncio.CancelledError):
        await checking
    assert len(chat.posts) == 2
    assert is_clean(chat)


async def test_a_refused_token_is_named_and_never_shown(chat):
    channel = chat.channel()
    chat.revoke(chat.bot)
    words = problems(await check(chat, channel))["find the chat"]
    assert "token" in words
    assert not any(value in words for key, value in chat.bot.config.items() if "token" in key)


async def test_the_command_takes_nothing_from_a_running_gateway(home, chat):
    user, channel = chat.user(1), chat.channel()
    home.configure(table(chat, allow=[user]))
    gateway = await asyncio.to_thread(home.serve)
    await chat.until(lambda: chat.is_connected(chat.bot))
    address = f"{chat.platform}:home:{channel}"
    doctor = asyncio.create_task(run(home, "doctor", "--live", address, "--json"))
    await chat.post_with("laneway doctor")
    await chat.say(chat.bot, channel, user, "do: say meanwhile")
    report = json.loads((await doctor).stdout)
    assert report["ok"]
    assert {finding["subject"] for finding in report["findings"]} == {f"chat {address}"}
    await chat.post_with("meanwhile")
    assert len(home.prompts()) == 1
    gateway.terminate()
    assert "ERROR" not in (await asyncio.to_thread(gateway.communicate))[1]


@only(TelegramStandIn)
async def test_the_command_needs_a_good_address_and_only_that_accounts_token(home, chat):
    unset = f'platform = "telegram"\ntoken = "${{UNSET}}"\napi_url = "{chat.url}"\n'
    home.configure(f"{table(chat)}[accounts.other]\n{unset}")
    for address, words in [
        ("telegram:home", "PLATFORM:ACCOUNT:CHAT"),
        ("telegram:hom:1", 'Did you mean "home"?'),
        ("slack:home:1", "must start with telegram:home"),
        ("local:terminal:main", "laneway ask"),
        ("telegram:other:1", "UNSET is not set"),
    ]:
        assert words in (await run(home, "doctor", "--live", address, code=2)).stderr
    told = (await run(home, "doctor", "--live", "telegram:home:-1", code=1)).stdout
    assert "chat not found" in told
    assert "fix: Check the id" in told
