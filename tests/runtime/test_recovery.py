import asyncio
from functools import partial

import pytest

from laneway.domain.errors import (
    BadFormatError,
    RateLimitedError,
    RefusedError,
    UnreachableError,
)
from laneway.domain.posts import Rate
from laneway.store.chats import outbox
from tests.runtime.rig import Room, until


async def test_after_a_crash_queued_turns_run_and_a_running_one_waits_for_retry(rig):
    await rig.start()
    running = await rig.hold("work")
    await until(lambda: rig.posts(running, "progress"))
    await rig.db.write(lambda tx: None)
    await rig.say("queued", running, by="bob")
    await rig.restart(crash=True)
    await rig.settle(running)
    told, answer = rig.texts(running)
    assert "restarted" in told
    assert answer == "echo: queued"
    assert rig.texts(running, "progress")[0] == "■ Interrupted"
    assert len(rig.prompts(running.text)) == 1

    rig.release("work")
    assert "owner, or an admin" in await rig.reply_to("!retry", running, by="bob")
    assert await rig.reply_to("!retry", running) == "work"
    assert "nothing to retry" in await rig.reply_to("/retry", running)
    assert len({request["session"] for request in rig.requests("session/prompt")}) == 1


async def test_a_crash_in_the_middle_of_a_long_answer_repeats_and_drops_nothing(rig):
    await rig.start(turns={"progress": "quiet"})
    rig.room.limit = 3
    rig.room.faults.extend([None, "hang"])
    message = await rig.say("do: say abcdefghij")
    await until(lambda: len(rig.room.sent) == 2)
    await rig.restart(crash=True)
    await rig.settle(message)
    assert rig.texts(message) == ["abc", "def", "ghi", "j"]


async def test_a_drain_finishes_running_turns_and_keeps_queued_ones(rig):
    await rig.start()
    message = await rig.hold("work")
    await rig.say("queued", message)
    stopping = asyncio.create_task(rig.stop())
    await asyncio.sleep(0.05)
    await rig.say("during the drain", message)
    rig.release("work")
    await stopping
    assert rig.texts(message) == ["work"]
    await rig.start()
    await rig.settle(message)
    assert rig.texts(message) == ["work", "echo: queued", "echo: during the drain"]


async def test_a_drain_that_runs_out_of_time_tells_the_thread(rig):
    await rig.start(turns={"drain_timeout": 0.1})
    message = await rig.hold("work")
    await rig.stop()
    assert "!retry" in rig.texts(message, "failure")[0]


async def test_what_was_said_during_downtime_is_caught_up_in_order(rig):
    await rig.start()
    before = await rig.ask("before")
    await rig.stop()
    root = await rig.say("missed", heard=False)
    await rig.say("its follow-up", root, heard=False, mentions_bot=False)
    await rig.start()
    await until(lambda: rig.texts(root) == ["echo: missed", "echo: its follow-up"])
    assert rig.texts(before) == ["echo: before"]


async def test_a_first_start_answers_nothing_from_before(rig):
    await rig.say("long ago", heard=False)
    await rig.start()
    await rig.restart()
    await rig.ask("now")
    assert len(rig.prompts()) == 1


async def test_what_is_said_before_the_very_first_connection_is_answered(rig, monkeypatch):
    reachable, listen = asyncio.Event(), Room.listen

    async def listen_later(platform, inbox):
        await reachable.wait()
        await listen(platform, inbox)

    monkeypatch.setattr(Room, "listen", listen_later)
    starting = asyncio.create_task(rig.start())
    await until(lambda: rig.gateway and rig.gateway.connections.inboxes)
    early = await rig.say("early", heard=False)
    reachable.set()
    await starting
    await until(lambda: rig.texts(early) == ["echo: early"])


async def test_an_unknown_outcome_is_checked_and_order_is_kept(rig):
    await rig.start(turns={"progress": "quiet"})
    rig.room.faults.extend([UnreachableError("502"), "lost reply"])
    message = await rig.say("one")
    await rig.ask("two", message)
    assert rig.texts(message) == ["echo: one", "echo: two"]


async def test_a_rate_limit_pauses_that_chat_alone_for_the_whole_wait(rig):
    await rig.start(turns={"progress": "quiet"})
    await rig.ask("warm up", chat="C3")
    rig.room.faults.append(RateLimitedError(1.5))
    limited = await rig.say("limited")
    await until(lambda: not rig.room.faults)
    neighbour, apart = await rig.say("same chat"), await rig.ask("other chat", chat="C2")
    assert rig.texts(limited) == rig.texts(neighbour) == []
    await rig.settle(limited, neighbour)
    assert rig.texts(limited) == ["echo: limited"]
    assert rig.posts(apart)[0].at < rig.posts(neighbour)[0].at
    assert len(rig.room.attempts) == 5


async def test_a_rate_limit_holds_back_edits_in_that_chat_too(rig):
    await rig.start()
    running = await rig.hold("slow")
    (status,) = await until(lambda: rig.posts(running, "progress"))
    rig.room.faults.append(RateLimitedError(600))
    await rig.say("limited")
    await until(lambda: not rig.room.faults)
    shown = list(status.versions)
    rig.release("slow")
    await until(lambda: not rig.gateway.lifecycle.queue.find(1))
    await rig.ask("other chat", chat="C2")
    assert status.versions == shown
    assert rig.texts(running) == []

    await rig.restart(crash=True)
    assert await until(lambda: rig.texts(running)) == ["slow"]


async def test_sends_are_paced(rig):
    await rig.start(turns={"progress": "quiet"})
    rig.room.rate, rig.room.limit = Rate("", per_second=20, burst=2), 1
    times = [sent.at for sent in rig.posts(await rig.ask("do: say abcdefgh"))]
    assert times[-1] - times[0] >= 6 / 20 - 0.02


async def test_refused_markup_is_sent_plain(rig):
    await rig.start(turns={"progress": "quiet"})
    rig.room.faults.append(BadFormatError("can't parse"))
    assert [sent.post.plain for sent in rig.posts(await rig.ask("hi"))] == [True]


async def test_a_refused_post_is_logged_and_blocks_nothing(rig, caplog):
    await rig.start(turns={"progress": "quiet"})
    rig.room.faults.append(RefusedError("the bot is not in the channel"))
    message = await rig.ask("one")
    await rig.ask("two", message)
    notice, answer = rig.texts(message)
    assert "couldn't post it here: the bot is not in the channel" in notice
    assert answer == "echo: two"
    assert "not in the channel" in caplog.text
    assert await rig.db.read(outbox.pending, rig.gateway.coordination.worker) == []


@pytest.mark.parametrize("crash", [True, False], ids=["crash", "drain"])
async def test_an_unattended_agent_resumes_in_its_own_context_ahead_of_its_queue(rig, crash):
    await rig.start(agents={"coder": rig.agent(after_crash="resume")}, turns={"drain_timeout": 0})
    message = await rig.hold("work")
    await rig.say("queued", message)
    await rig.restart(crash=crash)
    rig.release("work")
    await rig.settle(message)
    assert rig.texts(message, "answer", "failure") == ["work", "echo: queued"]
    assert "did not finish" in rig.prompts()[1]
    assert len({request["session"] for request in rig.requests("session/prompt")}) == 1


async def test_resuming_gives_up_after_three_times(rig):
    await rig.start(turns={"after_crash": "resume"})
    message = await rig.hold("work")
    for attempts in range(1, 5):
        await until(lambda count=attempts: len(rig.prompts()) == count)
        await rig.restart(crash=True)
    await rig.settle(message)
    assert "!retry" in rig.texts(message)[-1]
    assert len(rig.prompts()) == 4


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_a_turn_that_an_outage_cut_off_says_so(rig):
    await rig.start()
    for lead in "I lost touch with my database", "I was restarted":
        thread = await rig.hold(lead[2:5])
        if "database" in lead:
            rig.gateway.coordination._lease._lose()
        await rig.restart(crash=True)
        (told,) = await until(partial(rig.texts, thread, "failure"))
        assert told.startswith(lead)
