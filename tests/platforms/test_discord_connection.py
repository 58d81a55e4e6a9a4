"""Staying connected, and reading what was said while the bot wasn't."""

import asyncio
import time

import pytest

from laneway.domain.errors import BadCredentialsError, UnreachableError
from laneway.platforms import retrying
from laneway.platforms.discord import gateway, readiness
from tests.platforms.discord_rig import answer, post, running
from tests.standins.discord_guild import FORUM
from tests.standins.discord_rules import DiscordError, TooFastError


@pytest.fixture
async def idle(monkeypatch):
    monkeypatch.setattr(gateway, "RESUME_GAP", 0)
    monkeypatch.setattr(retrying, "FIRST_PAUSE", 0.001)
    async with running(connect=False) as rig:
        yield rig


@pytest.fixture
async def rig(idle):
    await idle.connect()
    return idle


async def ended(rig):
    await asyncio.wait_for(rig.listening, 10)


@pytest.mark.parametrize(
    "interrupt",
    [
        pytest.param(lambda link: link.cut(), id="cut"),
        pytest.param(lambda link: link.close(4000), id="unknown error"),
        pytest.param(lambda link: link.close(1001), id="going away"),
        pytest.param(lambda link: (link.detach(), link.send(7)), id="reconnect"),
        pytest.param(lambda link: (link.detach(), link.send(9, True)), id="resumable"),
    ],
)
async def test_a_drop_is_resumed_without_loss_or_repeat(rig, interrupt):
    for text in "abc":
        interrupt(rig.discord.link(rig.bot))
        await rig.hear(text)
    assert await rig.texts() == ["a", "b", "c"]
    assert (rig.discord.gateway.identifies, rig.discord.gateway.resumes) == (1, 3)
    assert rig.connections == 1


async def test_a_reconnect_in_place_of_the_hello_keeps_the_session(rig):
    server = rig.discord.gateway
    server.turns_away = 1
    rig.discord.link(rig.bot).cut()
    with pytest.raises(UnreachableError, match="before it was ready"):
        await ended(rig)
    await rig.say("meanwhile")
    await rig.connect()
    await rig.hear("later")
    assert await rig.texts() == ["meanwhile", "later"]
    assert (server.identifies, server.resumes) == (1, 1)


async def test_heartbeats_keep_a_connection_and_find_a_dead_one(idle):
    server = idle.discord.gateway
    server.heartbeat_interval = 0.1
    await idle.connect()
    await idle.until(lambda: server.heartbeats >= 4)
    link = idle.discord.link(idle.bot)
    link.deaf = True
    await idle.until(lambda: idle.discord.link(idle.bot) not in (None, link))
    assert server.identifies == 1


async def test_a_request_for_a_heartbeat_is_answered_at_once(idle):
    idle.discord.gateway.heartbeat_interval = 10**9
    await idle.connect()
    idle.discord.link(idle.bot).send(1)
    assert await idle.until(lambda: idle.discord.gateway.heartbeats) == 1


@pytest.mark.parametrize("code", [4007, 4009, None])
async def test_a_lost_session_ends_listening_and_the_next_one_is_announced(rig, code):
    if code:
        rig.discord.link(rig.bot).close(code)
    else:
        await rig.discord.drop_connections()
    await ended(rig)
    await rig.connect()
    assert (rig.discord.gateway.identifies, rig.connections) == (2, 2)
    await rig.until(lambda: rig.app.commands)
    assert rig.discord.api.calls["set_commands"] == 1


async def test_a_session_outlives_a_resume_host_that_fails(idle):
    await idle.connect()
    ready = {"user": idle.app.user, "application": {"id": idle.app.id}, "guilds": []}
    dead = {"session_id": idle.app.session.id, "resume_gateway_url": f"{idle.discord.url}/gone"}
    idle.app.session.dispatch("READY", ready | dead)
    await idle.texts()
    idle.discord.link(idle.bot).cut()
    said = await idle.say("meanwhile")
    with pytest.raises(UnreachableError):
        await ended(idle)
    await idle.connect()
    await idle.heard(said)
    assert idle.discord.gateway.identifies == 1


async def test_a_message_that_awaits_its_lookup_outlives_the_session(rig):
    answered = asyncio.Event()
    rig.discord.api.before["get_channel"] = lambda _: answered.wait()
    said = await rig.say("hi", thread=rig.discord.thread(rig.chat))
    await rig.texts()
    await rig.discord.drop_connections()
    await ended(rig)
    answered.set()
    assert (await rig.heard(said)).text == "hi"


async def test_stopping_ends_the_session(rig):
    await rig.stop()
    assert await rig.until(lambda: rig.app.session is None)


async def test_a_missing_intent_names_the_switch(idle):
    idle.app.may_read_content = False
    with pytest.raises(BadCredentialsError, match="switch on Message Content Intent"):
        await idle.adapter.listen(idle)


async def test_a_token_that_is_reset_while_connected_names_the_fix(rig):
    rig.discord.revoke(rig.bot)
    with pytest.raises(BadCredentialsError, match="Reset Token"):
        await ended(rig)


async def test_a_login_that_comes_too_soon_asks_for_a_pause():
    async with running(enforce_rates=True) as rig:
        rig.app.identified_at = time.monotonic() + 60
        await rig.discord.drop_connections()
        await ended(rig)
        with pytest.raises(UnreachableError, match="before it was ready"):
            await rig.adapter.listen(rig)


async def test_the_days_last_logins_are_not_spent(idle, caplog):
    idle.app.identifies_left = 1
    idle.listening = asyncio.create_task(idle.adapter.listen(idle))
    async with asyncio.timeout(10):
        while "waiting 3600 s" not in caplog.text:
            await asyncio.sleep(0.01)
    assert idle.discord.gateway.identifies == 0


async def test_registering_commands_delays_nothing(idle):
    idle.discord.api.before["set_commands"] = lambda _: asyncio.Future()
    await idle.connect()
    assert (await idle.hear("hi")).text == "hi"


async def test_a_server_in_an_outage_is_announced_again_when_it_is_back(idle, monkeypatch):
    monkeypatch.setattr(readiness, "GUILD_WAIT", 0.01)
    idle.discord.gateway.outage = True
    await idle.connect()
    idle.app.session.dispatch("GUILD_CREATE", idle.discord.guild.guild_json(idle.app))
    assert await idle.until(lambda: idle.connections == 2)


async def missed(rig, since, *known):
    return [message async for message in rig.adapter.missed(since, known)]


async def a_moment():
    """A time that no message shares, for ids count whole milliseconds."""
    await asyncio.sleep(0.002)
    return time.time()


async def test_catching_up_covers_channels_threads_forums_and_known_direct_chats(idle):
    discord = idle.discord
    direct, forum = discord.direct(idle.bot, idle.alice), discord.channel(FORUM)
    quiet, hidden = discord.channel(), discord.channel()
    private, archived = discord.thread(idle.chat, private=True), discord.thread(idle.chat)
    await idle.say("old", quiet)
    await idle.say("old")
    since = await a_moment()

    root = await idle.say(f"<@&{idle.app.role}> root", mention=False, mention_roles=[idle.app.role])
    await idle.say("reply", thread=root.id)
    await idle.say("private", thread=private)
    await idle.say("archived", thread=archived)
    await idle.say("direct", direct)
    await idle.say("hidden", hidden)
    await discord.start_post(idle.bot, forum, idle.alice, "forum")
    await idle.adapter.send(post(idle.address(), "own"))
    discord.guild.channels[archived].archived = True
    discord.deny(hidden, "view")
    await idle.connect()

    known = idle.address(thread=archived), idle.address(direct), idle.address("1")
    found = {message.text: message for message in await missed(idle, since, *known)}
    assert list(found)[:2] == ["root", "direct"]
    assert sorted(found) == ["archived", "direct", "forum", "private", "reply", "root"]
    assert found["root"].mentions_bot
    assert found["direct"].conversation.direct
    assert found["private"].conversation.private
    assert found["reply"].conversation.address == found["root"].conversation.address
    # One for each place with news, the hidden one included. Quiet channels cost nothing.
    assert discord.api.calls["list_messages"] == 7


async def test_catching_up_pages_in_order_and_waits_out_trouble(idle):
    trouble = [None, TooFastError(0.01), DiscordError(500, 0, "oops")]

    async def fail(_):
        if trouble and (error := trouble.pop(0)):
            raise error

    idle.discord.api.before["list_messages"] = fail
    for number in range(250):
        await idle.say(f"{number}")
    found = await missed(idle, 0, idle.address())
    assert [message.text for message in found] == [f"{number}" for number in range(250)]
    await idle.adapter.send(answer(found[7], "late"))
    assert idle.discord.guild.channels[found[7].id].name == "7"


async def test_a_channel_that_keeps_failing_is_reported_after_the_others(idle):
    async def fail(call):
        if call["channel_id"] == idle.chat:
            raise DiscordError(500, 0, "oops")

    idle.discord.api.before["list_messages"] = fail
    other = idle.discord.channel()
    await idle.say("unreadable")
    await idle.say("readable", other)
    found = idle.adapter.missed(0, [idle.address(), idle.address(other)])
    assert (await anext(found)).text == "readable"
    with pytest.raises(UnreachableError):
        await anext(found)


@pytest.mark.parametrize("start", ["message", "forum post", "nothing"])
@pytest.mark.parametrize(("count", "limit"), [(2, 10), (130, 3), (130, 120), (2, 0)])
async def test_a_threads_earlier_messages_start_with_its_first(idle, start, count, limit):
    chat = idle.discord.channel(FORUM) if start == "forum post" else idle.chat
    if start == "message":
        thread = (await idle.say("first")).id
    elif start == "forum post":
        thread = (await idle.discord.start_post(idle.bot, chat, idle.alice, "first")).id
    else:
        thread = (await idle.say("first", thread=idle.discord.thread(chat, private=True))).thread
    address = idle.address(chat, thread)
    for number in range(count):
        await idle.say(f"{number}", chat, thread=thread)
    await idle.adapter.send(post(address, "own"))
    request = await idle.say("request", chat, thread=thread)
    await idle.say("later", chat, thread=thread)

    earlier = await idle.adapter.earlier(address, request.id, limit)
    expected = ["first", *(f"{number}" for number in range(max(0, count - limit), count))]
    assert [message.text for message in earlier] == expected
    assert {message.conversation.address for message in earlier} == {address}
    assert await idle.adapter.earlier(address, earlier[0].id, limit) == []


async def test_only_discords_own_word_counts_as_a_deletion(idle):
    discord, forum, hidden = idle.discord, idle.discord.channel(FORUM), idle.discord.channel()
    first = await discord.start_post(idle.bot, forum, idle.alice, "first")
    unreadable = await idle.say("unreadable", hidden)
    discord.deny(hidden, "view")
    await idle.connect()
    assert not await idle.adapter.is_deleted(idle.address(hidden, unreadable.id), unreadable.id)
    assert not await idle.adapter.is_deleted(idle.address(forum, first.id), first.id)
    discord.delete_unseen(idle.bot, first)
    assert await idle.adapter.is_deleted(idle.address(forum, first.id), first.id)
