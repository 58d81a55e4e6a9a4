"""Posts, threads, edits and uploads, and what each of Discord's failures becomes."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from laneway.domain.errors import (
    BadCredentialsError,
    RateLimitedError,
    RefusedError,
    UnreachableError,
)
from laneway.domain.posts import Button
from laneway.platforms.discord import files
from laneway.platforms.discord.adapter import Discord
from tests.platforms.discord_rig import Rig, answer, post, running
from tests.standins.base import Fault
from tests.standins.discord_guild import FORUM
from tests.standins.discord_rules import TooFastError


@pytest.fixture
async def rig():
    async with running() as rig:
        yield rig


def posted(rig):
    return [(p.chat, p.thread, p.text) for p in rig.discord.posts]


@pytest.mark.parametrize(
    ("asked", "name"),
    [("fix\n the build", "fix the build"), ("", "Conversation"), ("한" * 300, "한" * 79 + "…")],
)
async def test_the_first_post_opens_a_thread_named_after_the_request(rig, asked, name):
    message = await rig.hear(asked)
    await rig.adapter.send(answer(message, "one"))
    await rig.adapter.send(post(message.conversation.address, "two"))
    assert posted(rig) == [(rig.chat, message.id, "one"), (rig.chat, message.id, "two")]
    assert rig.discord.guild.channels[message.id].name == name
    assert rig.discord.api.calls["create_thread"] == 1


async def test_any_post_opens_its_thread_also_after_a_restart(rig):
    message = await rig.hear("hi")
    await rig.restart()
    await rig.adapter.send(post(message.conversation.address, "hello"))
    assert posted(rig) == [(rig.chat, message.id, "hello")]


async def test_a_thread_that_already_exists_is_reused(rig):
    message = await rig.hear("hi")
    await rig.restart()
    await rig.say("me first", thread=message.id)
    await rig.adapter.send(answer(message, "one"))
    await rig.adapter.send(answer(message, "two"))
    assert posted(rig) == [(rig.chat, message.id, "one"), (rig.chat, message.id, "two")]
    assert rig.discord.api.calls["create_thread"] == 1


async def test_two_posts_may_race_to_open_one_thread(rig):
    message = await rig.hear("hi")
    await asyncio.gather(*(rig.adapter.send(answer(message, text)) for text in "ab"))
    assert sorted(posted(rig)) == [(rig.chat, message.id, "a"), (rig.chat, message.id, "b")]


async def test_a_forum_post_is_answered_without_a_connection(rig):
    forum = rig.discord.channel(FORUM)
    message = await rig.heard(await rig.discord.start_post(rig.bot, forum, rig.alice, "help"))
    await rig.restart()
    await rig.adapter.send(answer(message, "here"))
    assert posted(rig) == [(forum, message.id, "here")]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("permission", ["create_threads", "send_in_threads"])
async def test_without_threads_the_answer_is_a_reply_in_the_channel(rig, permission, restart):
    rig.discord.deny(rig.chat, permission)
    message = await rig.hear("hi")
    if restart:
        await rig.restart()
    sent = await rig.adapter.send(answer(message, "working"))
    await rig.restart()
    await rig.adapter.edit(sent, answer(message, "done"))
    assert posted(rig) == [(rig.chat, None, "done")]
    reply = rig.app.messages[rig.discord.posts[0].id]
    assert reply["message_reference"]["message_id"] == message.id


async def test_the_answer_arrives_where_the_bot_may_not_even_reply(rig):
    rig.discord.deny(rig.chat, "create_threads", "read_history")
    await rig.adapter.send(answer(await rig.hear("hi"), "hello"))
    assert posted(rig) == [(rig.chat, None, "hello")]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("trouble", ["deleted", "removed from it"])
async def test_a_private_threads_answer_never_spills_into_the_channel(rig, trouble, restart):
    thread = rig.discord.thread(rig.chat, private=True)
    message = await rig.hear("secret", thread=thread)
    rig.discord.deny(rig.chat, "create_threads")
    if trouble == "deleted":
        del rig.discord.guild.channels[thread]
    else:
        rig.discord.deny(thread, "view")
    if restart:
        await rig.restart()
    with pytest.raises(RefusedError):
        await rig.adapter.send(answer(message, "secret too"))
    assert posted(rig) == []


async def test_a_locked_thread_and_a_deleted_request_get_no_answer(rig):
    locked, deleted = await rig.hear("one"), await rig.hear("two")
    await rig.hear("more", thread=locked.id)
    rig.discord.guild.channels[locked.id].locked = True
    del rig.app.messages[deleted.id]
    for message in (locked, deleted):
        with pytest.raises(RefusedError):
            await rig.adapter.send(answer(message, "hello"))
    assert posted(rig) == []


async def test_an_edit_replaces_text_and_buttons_also_in_an_archived_thread(rig):
    message = await rig.hear("hi")
    buttons = tuple(Button(f"{number}" * 90, f"data{number}") for number in range(7))
    sent = await rig.adapter.send(answer(message, "May I?", buttons=buttons))
    (question,) = rig.discord.posts
    assert list(question.buttons.values()) == [button.data for button in buttons]

    rig.discord.guild.channels[message.id].archived = True
    await rig.adapter.edit(sent, answer(message, "Allowed", plain=True))
    assert (question.text, question.buttons) == ("plain Allowed", {})


async def test_a_rate_limit_gives_its_exact_wait_and_spares_other_chats(rig):
    rig.discord.faults.append(Fault("rate_limit", retry_after=30.25))
    with pytest.raises(RateLimitedError) as limited:
        await rig.adapter.send(post(rig.address(), "one"))
    assert limited.value.retry_after == 30.25
    await rig.adapter.send(post(rig.address(rig.discord.channel()), "two"))
    assert [p.text for p in rig.discord.posts] == ["two"]


async def test_a_global_limit_pauses_its_account_and_no_other(rig):
    async def limit(call):
        if call.app is rig.app:
            raise TooFastError(30, everywhere=True)

    rig.discord.api.before["create_message"] = limit
    for chat in (rig.chat, rig.discord.channel()):
        with pytest.raises(RateLimitedError):
            await rig.adapter.send(post(rig.address(chat), "one"))
    assert rig.discord.api.calls["create_message"] == 1

    other = Rig(rig.discord, "other")
    await other.adapter.send(post(other.address(), "two"))
    await other.stop()
    assert [(p.bot, p.text) for p in rig.discord.posts] == [("other", "two")]


async def test_each_account_has_its_own_server(rig):
    async with running() as other:
        for each in (rig, other):
            await each.adapter.send(answer(await each.hear("hi"), each.discord.url))
        assert [p.text for p in other.discord.posts] == [other.discord.url]
    assert [p.text for p in rig.discord.posts] == [rig.discord.url]


async def test_calls_that_hang_hold_up_no_other(rig):
    rig.discord.faults.extend(Fault("hang", rig.chat) for _ in range(120))
    stuck = [asyncio.create_task(rig.adapter.send(post(rig.address(), "x"))) for _ in range(120)]
    await rig.until(lambda: not rig.discord.faults)
    await rig.adapter.send(post(rig.address(rig.discord.channel()), "free"))
    assert not any(task.done() for task in stuck)
    for task in stuck:
        task.cancel()


async def test_the_declared_bursts_fit_discords_limits():
    async with running(enforce_rates=True) as rig:
        rates = rig.adapter.rates(rig.address(), "send")
        for _ in range(min(rate.burst for rate in rates)):
            await rig.adapter.send(post(rig.address(), "fits"))
        with pytest.raises(RateLimitedError):
            for _ in range(20):
                await rig.adapter.send(post(rig.address(), "too fast"))


async def test_threads_share_only_the_accounts_rates(rig):
    first, second = await rig.hear("one"), await rig.hear("two")
    opening = rig.adapter.rates(first.conversation.address, "send")
    shared = set(opening) & set(rig.adapter.rates(second.conversation.address, "send"))
    assert len(shared) == len(opening) - 1
    assert sum(rate.burst + rate.per_second for rate in shared) <= 50
    await rig.adapter.send(answer(first, "hello"))
    assert set(rig.adapter.rates(first.conversation.address, "send")) < set(opening)


async def test_a_recent_unknown_outcome_is_settled_by_its_nonce(rig):
    reply = answer(await rig.hear("hi"), "hello")
    rig.discord.faults.append(Fault("lost_reply"))
    with pytest.raises(UnreachableError):
        await rig.adapter.send(reply)
    sent = await rig.adapter.send(replace(reply, unsure_since=time.time()))
    assert [p.id for p in rig.discord.posts] == [sent]
    assert rig.discord.api.calls["list_messages"] == 0


@pytest.mark.parametrize("fault", ["lost_reply", "server_error"])
@pytest.mark.parametrize("may_open_threads", [True, False])
async def test_an_old_unknown_outcome_is_settled_by_history(rig, fault, may_open_threads):
    rig.discord.api.nonce_window = 0
    if not may_open_threads:
        rig.discord.deny(rig.chat, "create_threads")
    message = await rig.hear("hi")
    for _ in range(150):
        await rig.say("hello", thread=message.id if may_open_threads else None, mention=False)
    reply = answer(message, "hello\n")
    rig.discord.faults.append(Fault(fault))
    with pytest.raises(UnreachableError):
        await rig.adapter.send(reply)

    await rig.restart()
    sent = await rig.adapter.send(replace(reply, unsure_since=time.time() - 600))
    await rig.adapter.edit(sent, answer(message, "edited"))
    assert [p.text for p in rig.discord.posts] == ["edited"]


async def test_another_post_with_the_same_text_is_not_taken_for_an_unsure_one(rig):
    await rig.adapter.send(post(rig.address(), "Done."))
    await rig.adapter.send(post(rig.address(), "Done.", unsure_since=time.time() - 600))
    assert len(rig.discord.posts) == 2


async def test_acknowledging_opens_no_thread_and_falls_back_to_typing(rig):
    message, calls = await rig.hear("hi"), rig.discord.api.calls
    await rig.adapter.acknowledge(message.conversation.address, message.id)
    assert (rig.discord.acknowledged, calls["show_typing"]) == ([rig.chat], 0)
    rig.discord.deny(rig.chat, "react")
    await rig.adapter.acknowledge(message.conversation.address, message.id)
    assert (rig.discord.acknowledged, calls["show_typing"]) == ([rig.chat] * 2, 1)
    assert calls["create_thread"] == 0


async def test_an_upload_opens_the_thread_and_keeps_its_name(rig, tmp_path):
    (path := tmp_path / "out").write_bytes(b"\x00\xff")
    message, name = await rig.hear("hi"), '보고서 "1"\r\n.bin'
    await rig.adapter.upload(message.conversation.address, path, name, "key")
    assert [(p.thread, p.file) for p in rig.discord.posts] == [(message.id, (name, b"\x00\xff"))]


async def test_an_upload_whose_outcome_is_unknown_is_settled_by_its_nonce(rig, tmp_path):
    (path := tmp_path / "out").write_bytes(b"x")
    rig.discord.faults.append(Fault("lost_reply"))
    with pytest.raises(UnreachableError):
        await rig.adapter.upload(rig.address(), path, "first", "one")
    await rig.restart()
    await rig.adapter.upload(rig.address(), path, "first", "one")
    await rig.adapter.upload(rig.address(), path, "second", "two")
    assert [p.file[0] for p in rig.discord.posts] == ["first", "second"]


async def test_an_upload_that_is_too_large_or_unreadable_is_refused(rig, tmp_path, monkeypatch):
    (path := tmp_path / "out").write_bytes(b"x" * 100)
    rig.discord.api.upload_limit = 99
    with pytest.raises(RefusedError, match="over this server's limit"):
        await rig.adapter.upload(rig.address(), path, "out", "key")
    monkeypatch.setattr(files, "LARGEST_UPLOAD", 99)
    with pytest.raises(RefusedError, match="takes no file over"):
        await rig.adapter.upload(rig.address(), path, "out", "key")
    with pytest.raises(RefusedError, match="can't read out"):
        await rig.adapter.upload(rig.address(), tmp_path / "missing", "out", "key")
    assert rig.discord.api.calls["create_message"] == 1


@pytest.mark.parametrize("token", ["wrong-secret", "wrong\nsecret", "wrong-secret-é", ""])
async def test_a_bad_token_is_named_with_its_fix_and_never_quoted(rig, token):
    adapter = Discord("main", token=token, api_url=rig.bot.config["api_url"])
    for call in (lambda: adapter.send(post(rig.address(), "hi")), lambda: adapter.listen(rig)):
        with pytest.raises(BadCredentialsError, match="Reset Token") as refused:
            await call()
        assert "secret" not in str(refused.value)
    await adapter.close()
