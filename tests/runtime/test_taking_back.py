"""Edits, deletions and `!forget`."""

import os
import time
from unittest.mock import Mock
from uuid import uuid4

import pytest
from msgspec.structs import replace
from sqlalchemy import select

from laneway.agents.workspaces import transcripts
from laneway.agents.workspaces.layout import transcripts_in
from laneway.domain.conversation import Attachment, Conversation, Deletion, Message, Quote
from laneway.store.tables import metadata
from laneway.store.work import turns
from tests.runtime.rig import until
from tests.runtime.team import do, mcp

SECRET = "hunter2"


async def edit(rig, message, text, **more):
    changes = {"text": text, "edited": True, "edited_at": time.time(), **more}
    await rig.room.inbox.receive(replace(message, **changes))


async def delete(rig, message):
    await rig.room.inbox.deleted(Deletion(message.conversation.chat, message.id))


def reply_to(message):
    return {"quote": Quote(message.text, message.conversation.sender, id=message.id)}


async def tables_with(rig, word):
    def find(tx):
        tables = metadata.sorted_tables
        return [table.name for table in tables if word in str(tx.run(select(table)).all())]

    return await rig.db.read(find)


async def is_told(rig, word, to=None, **more):
    """Whether the context that takes the next request there has ever been given the word."""
    request = f"next, at {time.monotonic()}"
    await rig.ask(request, to, **more)
    prompts = rig.requests("session/prompt")
    context = next(one["session"] for one in prompts if one["text"].endswith(request))
    return any(word in one["text"] for one in prompts if one["session"] == context)


async def test_a_queued_request_runs_as_it_was_last_edited(rig):
    await rig.start()
    first = await rig.hold("first")
    queued = await rig.say("drop the table users", first)
    await edit(rig, queued, "drop the table users_tmp")
    await edit(rig, queued, "an older edit, which comes late", edited_at=1)
    await edit(rig, queued, "bob's words", conversation=replace(queued.conversation, sender="bob"))
    rig.release("first")
    await rig.settle(first)
    assert rig.texts(first, "answer") == ["first", "echo: drop the table users_tmp"]


async def test_an_edit_after_the_start_runs_nothing_and_shows_in_the_history(rig):
    await rig.start()
    asked = await rig.ask("drop the table users")
    for _repeat in range(2):
        await edit(rig, asked, "drop the table users_tmp")
    prompt = await rig.prompt_for("what did I say?", asked)
    assert len(rig.prompts()) == 2
    assert "This wording was not run" in prompt
    assert prompt.count("users_tmp") == 1


async def test_an_edited_remark_replaces_its_old_wording(rig):
    await rig.start()
    asked = await rig.ask("hello")
    remark = await rig.say(f"it is {SECRET}", asked, by="bob", mentions_bot=False)
    await edit(rig, remark, "it is in the vault")
    assert await tables_with(rig, SECRET) == []
    assert "it is in the vault" in await rig.prompt_for("where?", asked)


async def test_a_deleted_request_is_cancelled_or_stopped_and_cannot_be_retried(rig):
    await rig.start()
    running = await rig.hold("never")
    queued = await rig.say("drop the table users", running)
    await rig.say("still wanted", running)
    await delete(rig, queued)
    await delete(rig, running)
    await rig.settle(running)
    assert rig.texts(running) == ["echo: still wanted"]
    assert "nothing to retry" in await rig.reply_to("!retry", running)


async def test_a_deletion_may_overtake_its_message(rig):
    await rig.start()
    late = await rig.say("drop the table users", heard=False)
    await delete(rig, late)
    await rig.room.inbox.receive(late)
    await rig.settle(late)
    assert rig.prompts() == []


@pytest.mark.parametrize("kind", ["request", "remark", "failed and retried"])
async def test_a_deleted_message_leaves_the_tables_and_every_context(rig, kind):
    await rig.start()
    thread, other = await rig.ask("hello"), await rig.ask("another thread", by="bob")
    if kind == "remark":
        leak = await rig.say(SECRET, thread, by="bob", mentions_bot=False)
    elif kind == "request":
        leak = await rig.ask(SECRET, thread)
        assert await is_told(rig, SECRET, other, by="bob")
    else:
        leak = await rig.ask(f"do: error {SECRET}", thread)
        await rig.ask("!retry", thread)
    assert await is_told(rig, SECRET, thread)

    await delete(rig, leak)
    assert await tables_with(rig, SECRET) == []
    assert not await is_told(rig, SECRET, thread)
    assert not await is_told(rig, SECRET, other, by="bob")
    assert await is_told(rig, "hello", thread)


async def test_a_turn_that_was_running_keeps_no_context_with_the_deleted_words(rig):
    await rig.start()
    leak = await rig.ask(SECRET)
    running = await rig.hold("done", by="bob")
    await delete(rig, leak)
    rig.release("done")
    await rig.settle(running)
    assert rig.texts(running) == ["done"]
    assert not await is_told(rig, SECRET, running, by="bob")


async def test_a_deleted_message_s_files_leave_the_lane_s_folder(rig):
    await rig.start()
    rig.room.files |= {"a": b"kept", "b": SECRET.encode()}
    kept = await rig.ask("one", attachments=(Attachment("kept.txt", "text/plain", "a"),))
    leak = await rig.ask("two", kept, attachments=(Attachment("key.txt", "text/plain", "b"),))
    state = rig.folder / "state"
    assert list(state.rglob("key.txt"))
    await delete(rig, leak)
    await until(lambda: not list(state.rglob("key.txt")))
    assert list(state.rglob("kept.txt"))


async def test_forget_as_a_reply_is_for_the_author_or_an_admin_and_holds_against_quotes(rig):
    await rig.start()
    leak = await rig.ask(SECRET)
    assert "Only an admin" in await rig.reply_to("!forget", leak, by="bob", **reply_to(leak))
    assert "as a reply" in await rig.reply_to("!forget", leak)
    assert await tables_with(rig, SECRET) == ["history"]
    assert "Forgotten" in await rig.reply_to("!forget", leak, **reply_to(leak))
    await edit(rig, leak, f"{SECRET} again")
    assert await tables_with(rig, SECRET) == []
    assert not await is_told(rig, SECRET, leak, **reply_to(leak))


async def test_forget_takes_a_link_into_this_chat_only(rig):
    await rig.start()
    leak = Message(Conversation("discord", "work", "10", "ann", opens="77"), "77", SECRET, 1)
    leak = replace(leak, mentions_bot=True)
    await rig.room.inbox.receive(leak)
    await rig.settle(leak)
    command = "!forget https://discord.com/channels/1/10/77"
    assert "another chat" in await rig.reply_to(command, chat="11", by="root")
    assert await tables_with(rig, SECRET) == ["history"]
    assert "Forgotten" in await rig.reply_to(command, chat="10", by="root")
    assert await tables_with(rig, SECRET) == []


async def test_a_queued_reply_loses_its_quote_of_a_deleted_message(rig):
    await rig.start()
    leak = await rig.say(SECRET, mentions_bot=False)
    first = await rig.hold("first")
    await rig.say("what is this?", first, **reply_to(leak))
    await delete(rig, leak)
    rig.release("first")
    await rig.settle(first)
    assert SECRET not in rig.prompts("what is this?")[0]


async def test_forgetting_one_part_of_a_cut_text_forgets_the_whole(rig):
    await rig.start()
    leak = await rig.ask(SECRET, parts=("second", "third"))
    assert "Forgotten" in await rig.reply_to("!forget", leak, quote=Quote("", "ann", id="second"))
    assert await tables_with(rig, SECRET) == []
    assert not await is_told(rig, SECRET, leak, quote=Quote(SECRET, "ann", id="third"))


async def test_the_agents_own_transcript_of_a_dropped_context_is_removed(rig):
    await rig.start()
    leak = await rig.ask(SECRET)
    await rig.ask("elsewhere", chat="C2")
    contexts = [one["session"] for one in rig.requests("session/prompt")]
    seat = (await rig.db.read(turns.find, 1)).turn.seat
    store = transcripts_in(rig.gateway.registry.workspaces["coder"].session_folder(seat)) / "a"
    (store / contexts[0]).mkdir(parents=True)
    for context in contexts:
        (store / f"rollout-{context}.jsonl").touch()
    await delete(rig, leak)
    await until(lambda: [path.name for path in store.iterdir()] == [f"rollout-{contexts[1]}.jsonl"])


async def test_the_transcripts_are_searched_once_however_many_threads_were_told(rig, monkeypatch):
    await rig.start()
    leak = await rig.ask(SECRET)
    for number in range(5):
        await rig.ask(f"question {number}")
    seat = (await rig.db.read(turns.find, 1)).turn.seat
    store = transcripts_in(rig.gateway.registry.workspaces["coder"].session_folder(seat))
    store.mkdir(exist_ok=True)
    for one in rig.requests("session/prompt"):
        (store / f"{one['session']}.jsonl").touch()
    await until(lambda: not rig.gateway.lifecycle.queue.open_turns())
    monkeypatch.setattr(transcripts, "remove", remove := Mock(wraps=transcripts.remove))
    await delete(rig, leak)
    await until(lambda: not any(store.glob("*.jsonl")))
    assert [call.args[0] for call in remove.call_args_list].count(store) == 1


async def test_a_retry_runs_the_wording_of_the_last_edit(rig):
    await rig.start()
    asked = await rig.hold("never")
    await edit(rig, asked, "do: say second ; error boom")
    await rig.ask("!stop", asked)
    await rig.ask("!retry", asked)
    assert rig.prompts()[-1].endswith("do: say second ; error boom")
    await edit(rig, asked, "drop the table users_tmp")
    await rig.ask("!retry", asked)
    assert rig.texts(asked, "answer")[-1] == "echo: drop the table users_tmp"


async def test_deleting_an_edited_remark_ends_the_contexts_that_know_its_old_wording(rig):
    await rig.start()
    thread = await rig.ask("hello")
    remark = await rig.say(SECRET, thread, by="bob", mentions_bot=False)
    assert await is_told(rig, SECRET, thread)
    await edit(rig, remark, "oops")
    await delete(rig, remark)
    assert not await is_told(rig, SECRET, thread)


@pytest.mark.parametrize(
    "call", [mcp("sessions_search", query="password"), mcp("sessions_history")]
)
async def test_a_context_that_has_read_a_deleted_message_with_a_tool_ends(rig, call):
    await rig.start()
    thread = await rig.ask("hello")
    remark = await rig.say(f"the password is {SECRET}", thread, by="bob", mentions_bot=False)
    reader = await rig.ask(do(call), by="bob")
    assert SECRET in rig.texts(reader, "answer")[0]
    await delete(rig, remark)
    await rig.ask("next", reader, by="bob")
    *_, read, later = rig.requests("session/prompt")
    assert later["session"] != read["session"]


async def test_a_deleted_command_leaves_the_requests_that_quote_it(rig):
    await rig.start()
    thread = await rig.ask("hello")
    command = await rig.ask(f"!remember {SECRET}", thread)
    await rig.ask("is that right?", thread, **reply_to(command))
    await rig.hold("first", thread)
    await rig.say("and this?", thread, **reply_to(command))
    await delete(rig, command)
    assert await tables_with(rig, SECRET) == []
    rig.release("first")
    await rig.settle(thread)
    assert not await is_told(rig, SECRET, thread)


async def test_the_transcripts_of_contexts_that_were_replaced_earlier_are_removed_too(rig):
    await rig.start()
    leak = await rig.ask(SECRET)
    await rig.ask("!new", leak)
    thread = await rig.ask("hello", chat="C2")
    former, current = [one["session"] for one in rig.requests("session/prompt")]
    await rig.ask("afresh", leak)
    seat = (await rig.db.read(turns.find, 1)).turn.seat
    store = transcripts_in(rig.gateway.registry.workspaces["coder"].session_folder(seat)) / "a"
    kept = [f"{current}.jsonl", f"session-1-{current[:8]}.json", f"{current}/{uuid4()}.jsonl"]
    for name in [*kept, f"{former}.jsonl", f"session-1-{former[:8]}.json", f"{former}/result"]:
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (store / name).touch()
        os.utime(store / name, (1, 1))
    await delete(rig, leak)
    await until(
        lambda: {*store.rglob("*.json*"), *store.rglob("result")} == {store / n for n in kept}
    )
    assert await is_told(rig, "hello", thread)
