import asyncio
import gc
from uuid import uuid4

from msgspec.structs import replace

from laneway.domain.history import Entry, _as_told
from laneway.domain.progress import Activity
from laneway.store.talk import sessions
from laneway.store.work import turns
from tests.runtime.rig import until


async def test_a_slow_thread_delays_no_other(rig):
    await rig.start()
    slow = await rig.hold("slow")
    assert await rig.reply_to("hi", by="bob") == "echo: hi"
    assert rig.texts(slow) == []
    rig.release("slow")
    await rig.settle(slow)
    assert rig.texts(slow) == ["slow"]


async def test_a_burst_is_stored_as_running_only_as_far_as_there_are_slots(rig):
    await rig.start(turns={"max_concurrent": 2})
    await asyncio.gather(*(rig.say(f"do: wait {rig.folder / 'never'}") for _ in range(6)))
    await until(lambda: len(rig.prompts()) == 2)
    assert await rig.db.read(turns.count_running) == 2


async def test_a_turn_that_is_stored_as_running_takes_one_slot(rig):
    await rig.start(turns={"max_concurrent": 2})
    await rig.hold("first")
    await rig.hold("second")
    third = await rig.say("third")
    rig.release("second")
    await until(lambda: "echo: third" in rig.texts(third))


async def test_thirty_threads_are_one_session(rig):
    await rig.start()
    asked = await asyncio.gather(*(rig.ask(f"question {n}") for n in range(30)))
    assert [rig.texts(m) for m in asked] == [[f"echo: question {n}"] for n in range(30)]
    (session,) = await rig.db.read(sessions.listing)
    assert (session.key, session.lanes) == ("agent:coder:discord:work:chat:C1", 30)


async def test_a_lane_runs_one_turn_at_a_time_in_order(rig):
    await rig.start()
    first = await rig.hold("first")
    for n in range(3):
        await rig.say(f"then {n}", first, by=("bob", "ann")[n % 2])
    assert len(rig.prompts()) == 1
    rig.release("first")
    await rig.settle(first)
    assert rig.texts(first) == ["first", "echo: then 0", "echo: then 1", "echo: then 2"]


async def test_serial_queues_a_channel_but_answers_each_in_its_own_thread(rig):
    await rig.start(sessions={"threads": "serial"})
    await rig.hold("first")
    later = [await rig.say("one"), await rig.say("two")]
    assert await rig.reply_to("elsewhere", chat="C2") == "echo: elsewhere"
    assert rig.prompts("one") == []
    rig.release("first")
    await rig.settle(*later)
    assert [rig.texts(message) for message in later] == [["echo: one"], ["echo: two"]]


async def test_a_busy_channel_does_not_crowd_out_a_quiet_one(rig):
    await rig.start(turns={"max_concurrent": 1})
    await rig.hold("first")
    busy = [await rig.say(f"busy {n}") for n in range(5)]
    await rig.say("quiet", chat="C2")
    assert len(rig.prompts()) == 1
    rig.release("first")
    await rig.settle(*busy)
    assert rig.prompts()[1].endswith("quiet")


async def test_a_shared_session_still_answers_each_person_in_their_own_chat(rig):
    await rig.start(sessions={"dm_scope": "main", "share_main": True})
    ann = await rig.hold("for-ann", chat="dm")
    bob = await rig.say("for bob", chat="dm", by="bob", account="home")
    rig.release("for-ann")
    await rig.settle(ann, bob)
    assert (rig.texts(ann), rig.texts(bob)) == (["for-ann"], ["echo: for bob"])


async def test_an_agent_that_dies_fails_one_turn_and_comes_back(rig):
    await rig.start(agents={"coder": rig.agent(lanes_per_process=None)})
    other = await rig.hold("other")
    dead = await rig.ask("do: exit")
    assert "scripted exit" in rig.texts(dead, "failure")[0]
    assert await rig.reply_to("again", dead) == "echo: again"
    rig.release("other")
    await rig.settle(other)
    assert rig.texts(other) == ["other"]


async def test_a_missing_agent_is_named_in_the_thread_and_the_log(rig, caplog):
    await rig.start(agents={"coder": {"command": ["no-such-agent"]}})
    assert "no-such-agent" in await rig.reply_to("hi")
    assert "no-such-agent" in caplog.text


async def test_a_turn_that_runs_too_long_is_stopped_and_frees_its_lane(rig):
    await rig.start(turns={"timeout": 2})
    message = await rig.ask("warm up")
    assert "turns.timeout" in await rig.reply_to("do: sleep 60 ; say late", message)
    assert await rig.reply_to("next", message) == "echo: next"


async def test_a_silent_turn_is_stopped_but_a_talking_one_is_not(rig):
    await rig.start(turns={"silence_timeout": 2})
    message = await rig.ask("warm up")
    talking = await rig.say("do: " + "think hm ; sleep 0.5 ; " * 6 + "say done")
    assert "silent for 2 s" in await rig.reply_to("do: sleep 60", message)
    await rig.settle(talking)
    assert rig.texts(talking) == ["done"]


async def test_an_empty_or_cut_off_turn_is_reported(rig):
    await rig.start()
    assert "without doing or saying" in await rig.reply_to("do: nothing")
    cut = await rig.ask("do: say half ; stop max_tokens")
    assert rig.texts(cut, "answer") == ["half"]
    assert "limit of tokens" in rig.texts(cut, "failure")[0]
    assert rig.texts(await rig.ask("do: say NO_REPLY")) == []


async def test_output_after_the_turn_goes_to_its_thread_and_not_into_the_next_answer(rig):
    await rig.start(sessions={"threads": "serial"})
    message = await rig.ask(f"do: later {rig.folder / 'ended'} say afterwards ; say now")
    rig.release("ended")
    await until(lambda: rig.texts(message) == ["now", "afterwards"])
    assert await rig.reply_to("next") == "echo: next"


async def test_an_open_context_keeps_neither_the_briefing_nor_the_answer_of_its_last_turn(rig):
    def kept():
        # This holds a fixed number of entries, however many lanes there are.
        _as_told.cache_clear()
        gc.collect()
        everything = gc.get_objects()
        texts = [one.text for one in everything if type(one) in (Entry, Activity)]
        return [text for text in texts if marker in text]

    await rig.start()
    # Earlier tests may have left objects in this process.
    await rig.ask(marker := uuid4().hex)
    assert marker in await rig.prompt_for("and then?")
    await until(lambda: not rig.gateway.lifecycle.queue.open_turns())
    assert not rig.requests("session/close")
    assert not kept()


async def test_repeats_and_edits_run_nothing_twice(rig):
    await rig.start()
    message = await rig.say("once")
    await rig.room.inbox.receive(message)
    await rig.room.inbox.receive(replace(message, text="typo fixed", edited=True))
    await rig.restart()
    await rig.room.inbox.receive(message)
    await rig.settle(message)
    assert rig.texts(message) == ["echo: once"]


async def test_a_command_that_comes_again_after_a_restart_runs_once(rig):
    await rig.start()
    command = await rig.ask("!new", await rig.ask("first", chat="dm"))
    await rig.ask("second", command)
    before = rig.texts(command)
    await rig.restart()
    await rig.room.inbox.receive(command)
    await rig.settle(command)
    assert rig.texts(command) == before


async def test_another_bot_on_the_same_account_may_use_an_id_again(rig):
    await rig.start()
    old = await rig.ask("to the old bot", chat="dm")
    new = replace(old, text="to the new bot", sent_at=old.sent_at + 60)
    for _ in range(2):
        await rig.room.inbox.receive(new)
    await rig.settle(new)
    assert rig.texts(new) == ["echo: to the old bot", "echo: to the new bot"]


async def test_an_edit_may_add_a_forgotten_mention(rig):
    await rig.start()
    message = await rig.ask("hello", mentions_bot=False)
    for _ in range(2):
        await rig.room.inbox.receive(replace(message, mentions_bot=True, edited=True))
    await rig.settle(message)
    assert rig.texts(message) == ["echo: hello"]


async def test_a_plain_reply_is_a_turn_only_from_someone_who_addressed_the_agent(rig):
    await rig.start()
    root = await rig.ask("start")
    await rig.ask("from a bystander", root, by="bob", mentions_bot=False)
    await rig.ask("to a colleague", root, mentions_bot=False, mentioned=("bob",))
    await rig.ask("not in a thread", mentions_bot=False)
    prompt = await rig.prompt_for("go on", root, mentions_bot=False)
    assert rig.texts(root) == ["echo: start", "echo: go on"]
    assert "> from a bystander" in prompt
    assert "> to a colleague" in prompt
    assert "not in a thread" not in prompt


async def test_oversized_input_and_output_are_refused_plainly(rig):
    await rig.start()
    assert "the limit is 1,000,000" in await rig.reply_to("x" * 1_000_001)
    assert "passed the limit" in await rig.reply_to("do: big 4000001 ; sleep 60")


async def test_output_after_the_turn_is_kept_in_history(rig):
    await rig.start()
    message = await rig.ask(f"do: later {rig.folder / 'ended'} say afterwards ; say now")
    rig.release("ended")
    await until(lambda: "afterwards" in rig.texts(message))
    rig.skip(100 * 3600)
    assert "answering ann:\n> afterwards" in await rig.prompt_for("next", message)
