"""A chat that keeps the bot out for a while."""

from laneway.domain.errors import RefusedError
from laneway.store.chats import outbox
from laneway.store.database import Database
from laneway.store.upkeep import restoring
from laneway.store.work import traces, turns
from tests.runtime.rig import until
from tests.runtime.team import do, mcp

QUIET = {"progress": "quiet"}


async def shut_out(rig):
    await rig.start(turns=QUIET)
    rig.room.closed.add("C1")


async def test_held_posts_and_files_go_out_in_order_by_themselves(rig):
    await shut_out(rig)
    thread = await rig.ask(
        do("write a.txt x", "quietly " + mcp("send_file", path="a.txt"), "say 1")
    )
    await rig.ask("!whoami", thread)
    await rig.ask(do("say 2"), thread)
    assert await rig.reply_to("elsewhere", chat="C2") == "echo: elsewhere"
    unsent = await rig.db.read(lambda tx: traces.unsent(tx, turns.find(tx, 1).turn))
    assert [post.held_because for post in unsent] == ["the bot was removed"] * 2

    rig.room.closed.clear()
    await until(lambda: len(rig.posts(thread)) == 3)
    assert [sent.post.kind for sent in rig.posts(thread)] == ["answer", "notice", "answer"]
    assert rig.texts(thread, "answer") == ["1", "2"]
    assert [name for _, name, _ in rig.room.uploads] == ["a.txt"]


async def test_a_held_answer_goes_on_from_the_part_that_was_refused(rig):
    await rig.start(turns=QUIET)
    rig.room.limit = 2
    rig.room.faults.extend([None, RefusedError("removed", shut_out=True)])
    thread = await rig.ask(do("say abcdef"))
    await until(lambda: len(rig.posts(thread)) == 3)
    assert rig.texts(thread) == ["ab", "cd", "ef"]


async def test_a_post_that_arrived_just_before_the_chat_closed_isnt_repeated(rig):
    await rig.start(turns=QUIET)
    rig.room.faults.append("lost reply")
    thread = await rig.say("one")
    await until(lambda: rig.room.sent)
    rig.room.closed.add("C1")
    await rig.settle(thread)
    rig.room.closed.clear()
    await rig.ask("two", thread)
    assert rig.texts(thread) == ["echo: one", "echo: two"]


async def test_a_held_post_outlasts_a_restart(rig):
    await shut_out(rig)
    thread = await rig.ask("one")
    await rig.restart(crash=True)
    rig.room.closed.clear()
    assert await until(lambda: rig.texts(thread)) == ["echo: one"]


async def test_a_post_is_held_for_a_day(rig):
    await shut_out(rig)
    thread = await rig.ask("one")
    rig.skip(86401)
    rig.room.closed.clear()
    await rig.ask("two", thread)
    notice = "I have an answer, but couldn't post it here: the bot was removed"
    assert rig.texts(thread) == [notice, "echo: two"]


async def test_a_held_post_that_a_restore_cancelled_never_goes_out(rig, database_url):
    await shut_out(rig)
    thread = await rig.ask("one")
    await rig.stop()
    state = rig.folder / "state"
    with Database(state, database_url) as db, db.transaction() as tx:
        restoring._cancel_pending_work(tx)
    await rig.start(turns=QUIET)
    rig.room.closed.clear()
    await rig.ask("two", thread)
    assert rig.texts(thread) == ["echo: two"]


async def test_stop_drops_only_its_senders_held_answers(rig):
    await shut_out(rig)
    thread = await rig.ask("one")
    await rig.ask("two", thread, by="bob")
    await rig.ask("!stop", thread)
    rig.room.closed.clear()
    await until(lambda: len(rig.posts(thread)) == 2)
    assert rig.texts(thread) == ["echo: two", "I dropped what was still unsent of 1 answer."]
    await rig.settle(thread)
    assert await rig.db.read(outbox.pending, rig.gateway.coordination.worker) == []


async def test_a_question_is_shown_if_the_chat_opens_soon(rig):
    await shut_out(rig)
    thread = await rig.say(do("ask execute make"))
    await until(lambda: rig.room.attempts)
    rig.room.closed.clear()
    (question,) = await until(lambda: rig.posts(thread, "question"))
    await rig.press(question, "Allow")
    assert await until(lambda: rig.texts(thread, "answer")) == ["allowed"]


async def test_a_question_that_stays_held_blocks_nothing_and_allows_nothing(rig):
    await shut_out(rig)
    thread = await rig.say(do("ask execute make"))
    await until(lambda: rig.room.attempts)
    rig.skip(31)
    await rig.settle(thread)
    await rig.ask("two", thread)
    rig.room.closed.clear()
    await until(lambda: len(rig.posts(thread)) == 3)
    notice = "I had a question, but couldn't post it here: the bot was removed"
    assert rig.texts(thread) == [notice, "refused", "echo: two"]


async def test_a_question_that_is_refused_for_good_blocks_nothing(rig):
    await rig.start(turns=QUIET)
    rig.room.faults.append(RefusedError("no buttons here"))
    assert rig.texts(await rig.ask(do("ask execute make")), "answer") == ["refused"]
