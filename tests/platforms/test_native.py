"""What each platform offers beyond plain posts, its fallbacks, and limits that stay narrow."""

import time

import pytest

from laneway.domain.errors import RateLimitedError
from laneway.platforms.discord import markup as discord_markup
from laneway.platforms.discord.adapter import Discord
from laneway.platforms.telegram import polling
from laneway.platforms.telegram.adapter import Telegram
from tests.platforms.rig import rigged
from tests.standins.discord import DiscordStandIn
from tests.standins.discord_rules import Allowance
from tests.standins.telegram import TelegramStandIn

TABLE = """\
| Option | Gain | Cost |
| --- | --- | --- |
| Cache | Pages load at once for everyone | Stale data for a minute |
| Index | Searches take `10 ms` | |"""
PNG = b"\x89PNG\r\n\x1a\n..."


@pytest.fixture
async def telegram():
    async with TelegramStandIn() as standin, rigged(standin, Telegram) as rig:
        yield rig


@pytest.fixture
async def discord():
    async with DiscordStandIn() as standin, rigged(standin, Discord) as rig:
        await rig.listen()
        yield rig


def test_a_table_too_wide_for_a_phone_becomes_a_list_for_each_row():
    assert discord_markup.split(TABLE)[0].rich == (
        "**Option: Cache**\n- Gain: Pages load at once for everyone\n"
        "- Cost: Stale data for a minute\n\n**Option: Index**\n- Gain: Searches take `10 ms`"
    )


def test_a_column_with_only_a_header_is_still_named():
    (part,) = discord_markup.split(f"| a | unknown |\n|-|-|\n| {'word ' * 20}|")
    assert "unknown" in part.rich


async def test_telegram_gets_real_tables_and_headings_and_plain_answers_stay_plain(telegram):
    for text in f"# Choices\n\n- a\n  1. b\n\n{TABLE}", "just **words**":
        await telegram.adapter.send(telegram.post(text))
    rich, ordinary = telegram.standin.posts
    assert rich.structure == ["h1", "ul", "li", "ol", "li", "table", "tr", "tr", "tr"]
    assert ordinary.structure == []


@pytest.mark.parametrize("why", ["old server", "switched off"])
async def test_without_rich_messages_a_table_still_fits_a_phone(why):
    rich = {"rich_messages": why != "switched off"}
    async with TelegramStandIn() as standin, rigged(standin, Telegram, **rich) as rig:
        standin.lacks = {"sendRichMessage"} if why == "old server" else set()
        await rig.adapter.send(rig.post(TABLE))
        (post,) = standin.posts
        assert post.text.startswith("Option: Cache\n• Gain: Pages load at once for everyone\n")


async def test_each_part_of_a_long_table_is_a_table_with_its_header(telegram):
    rows = "".join(f"\n| {n} | {'x' * 30} |" for n in range(200))
    for post in telegram.posts(telegram.address(), f"| n | v |\n|-|-|{rows}"):
        await telegram.adapter.send(post)
    tables = [post.text.split() for post in telegram.standin.posts]
    assert len(tables) > 1
    assert all(words[0] == "n" for words in tables)
    assert [word for words in tables for word in words if word.isdigit()] == [
        str(n) for n in range(200)
    ]


@pytest.mark.parametrize(
    ("name", "content", "is_picture"),
    [("a.PNG", PNG, True), ("a.png", b"words", False), ("a.png", PNG * 10**6, False)],
    ids=["picture", "no picture", "too large"],
)
async def test_telegram_shows_a_picture_and_else_sends_the_file(
    telegram, tmp_path, name, content, is_picture
):
    (path := tmp_path / "upload").write_bytes(content)
    await telegram.adapter.upload(telegram.address(), path, name, "key")
    (post,) = telegram.standin.posts
    assert (post.is_picture, post.file) == (is_picture, (name, content))


async def test_only_progress_is_silent_on_discord(discord):
    for kind in "progress", "answer":
        await discord.adapter.send(discord.post("x", kind=kind))
    assert [post.silent for post in discord.standin.posts] == [True, False]


async def test_while_discord_opens_no_threads_answers_go_on(discord):
    old, new = [(await discord.hear(text)).conversation.address for text in ("old", "new")]
    await discord.adapter.send(discord.post("first", old))
    discord.standin.api.no_threads_until = time.monotonic() + 280
    for address in new, old, new:
        await discord.adapter.send(discord.post("more", address))
    assert [post.thread for post in discord.standin.posts] == [old.thread, None, old.thread, None]
    assert discord.standin.api.rate_limited == 1


async def test_discords_headers_set_the_limit_for_one_channel(discord):
    api, elsewhere = discord.standin.api, discord.address(discord.standin.channel())
    discord.standin.enforce_rates = True
    api.per_route.default_factory = lambda: Allowance(2, 100)
    for _ in range(2):
        await discord.adapter.send(discord.post("fits"))
    with pytest.raises(RateLimitedError) as caught:
        await discord.adapter.send(discord.post("one too many"))
    assert 40 < caught.value.retry_after <= 51
    await discord.adapter.send(discord.post("free", elsewhere))
    assert (len(discord.standin.posts), api.rate_limited) == (3, 0)


async def test_a_server_that_answers_polls_at_once_is_not_flooded(telegram, monkeypatch):
    monkeypatch.setattr(polling, "POLL_SECONDS", 0.001)
    queue = telegram.standin.updates(telegram.bot)
    telegram.standin.strict, began = False, time.monotonic()
    await telegram.listen()
    await telegram.until(lambda: queue.polls >= 3)
    assert time.monotonic() - began >= polling.EMPTY_SECONDS * 0.9
