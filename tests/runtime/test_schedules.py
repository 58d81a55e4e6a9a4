"""Turns that start by the clock. The clock is the test's."""

import asyncio
import re
from datetime import datetime

import pytest
from msgspec.structs import replace

from laneway.domain.conversation import Address
from laneway.domain.errors import RefusedError, UnreachableError
from laneway.domain.timetable import Timetable
from laneway.store.work import schedules
from laneway.store.work.schedules import Schedule
from tests.runtime.rig import address, until
from tests.runtime.team import C1, calm, do, gate, mcp, phases, reach, said_at, send, start

HOUR, DAY = 3600, 86400
ROOTS_DM = Address("discord", "work", "dm-root")


def hourly(prompt, name="beat", to=C1, **more):
    return {"name": name, "every": "1h", "prompt": prompt, "to": str(to), **more}


async def jump(rig, seconds):
    """Move the clock, as after a sleep, and return once all that fell due has been taken up."""
    rig.skip(seconds)
    rig.gateway.schedules.wake()
    async with asyncio.timeout(15):
        while await rig.db.write(schedules.due):
            await asyncio.sleep(0.01)


async def after(rig, seconds):
    await jump(rig, seconds)
    await calm(rig)


async def stored(rig):
    return await rig.db.read(schedules.listing)


async def test_a_heartbeat_posts_at_its_own_address_whatever_was_active_last(rig):
    await rig.start(schedules=[hourly(do("say beat"))])
    await rig.ask("the latest chat", chat="dm", account="home")
    await after(rig, HOUR - 60)
    assert said_at(rig, C1) == []
    await after(rig, 60)
    assert [(sent.post.address, sent.text) for sent in rig.room.sent] == [(C1, "beat")]
    assert len(rig.rooms["home"].sent) == 1


async def test_the_timer_fires_by_itself_and_no_reply_posts_nothing(rig):
    await rig.start(schedules=[hourly(do("say NO_REPLY"), every="1s")])
    await until(lambda: len(rig.prompts()) >= 2)
    assert rig.room.sent == []


async def test_schedules_that_are_due_together_keep_their_addresses(rig):
    places = [C1, replace(C1, thread="23"), Address("discord", "home", "C1"), ROOTS_DM]
    await rig.start(schedules=[hourly(do(f"say {n}"), f"s{n}", at) for n, at in enumerate(places)])
    await after(rig, HOUR)
    assert [said_at(rig, at) for at in places] == [["0"], ["1"], ["2"], ["3"]]


async def test_it_runs_in_the_addresss_session_on_a_lane_of_its_own(rig):
    await rig.start(schedules=[hourly(do("say beat"), to=ROOTS_DM)])
    await rig.ask("my dentist is on Friday", chat="dm", by="root")
    await rig.ask("not for root", chat="dm")
    await rig.hold("busy", chat="dm", by="root")
    await jump(rig, HOUR)
    await until(lambda: "beat" in said_at(rig, ROOTS_DM))
    (prompt,) = rig.prompts("Request from the schedule beat:\ndo: say beat")
    assert "my dentist is on Friday" in prompt
    assert "not for root" not in prompt


async def test_it_counts_toward_the_cap_and_can_wait_for_an_agent_under_a_cap_of_one(rig):
    entry = hourly(do(send("b", "say 42")))
    await start(rig, "a", "b", schedules=[entry], turns={"max_concurrent": 1})
    await rig.hold("busy")
    await jump(rig, HOUR)
    await until(lambda: phases(rig) == [("a", "queued"), ("a", "running")])
    rig.release("busy")
    await calm(rig)
    assert said_at(rig, C1) == ["42"]


@pytest.mark.parametrize("slow", ["a", "b"])
async def test_a_run_is_skipped_while_any_stage_of_the_last_is_going(rig, slow):
    prompt = do(gate(rig, "go")) if slow == "a" else do(f"say do: {gate(rig, 'go')}")
    await start(rig, "a", "b", a={"forward_to": "b"}, schedules=[hourly(prompt)])
    for _ in range(3):
        await jump(rig, HOUR)
        await reach(rig, **{slow: "running"})
    rig.release("go")
    await calm(rig)
    assert len(rig.prompts(prompt)) == 1
    await after(rig, HOUR)
    assert len(rig.prompts(prompt)) == 2


async def test_a_missed_stretch_fires_once_and_the_rhythm_is_kept(rig):
    await rig.start(schedules=[hourly(do("say beat"))])
    (before,) = await stored(rig)
    await after(rig, 10.5 * HOUR)
    assert said_at(rig, C1) == ["beat"]
    assert (await stored(rig))[0].next_at == pytest.approx(before.next_at + 10 * HOUR, abs=0.01)


async def test_what_fell_due_while_the_gateway_was_down_fires_once(rig):
    await rig.start(schedules=[hourly(do("say beat"))])
    (found,) = await stored(rig)
    rig.gateway.lifecycle.queue.set_paused(True)
    await rig.db.write(schedules.save, replace(found, next_at=rig.db.clock() - 3 * DAY))
    await rig.restart(crash=True)
    await until(lambda: said_at(rig, C1))
    await calm(rig)
    await rig.restart(crash=True)
    await after(rig, 0)
    assert said_at(rig, C1) == ["beat"]


async def test_cron_keeps_local_time_across_a_clock_change(rig):
    def at(text):
        return datetime.fromisoformat(text).timestamp()

    entry = {"name": "standup", "prompt": do("say up"), "to": str(C1)}
    await rig.start(schedules=[{**entry, "cron": "0 9 * * 1-5", "timezone": "Europe/Berlin"}])
    await after(rig, at("2048-10-23 09:30+02:00") - rig.db.clock())
    assert (await stored(rig))[0].next_at == at("2048-10-26 09:00+01:00")
    await after(rig, at("2048-10-26 08:59+01:00") - rig.db.clock())
    assert said_at(rig, C1) == ["up"]
    await after(rig, 60)
    assert said_at(rig, C1) == ["up", "up"]


async def test_the_config_is_followed_and_an_unchanged_timetable_keeps_its_time(rig):
    await rig.start(schedules=[hourly("x", name) for name in ("kept", "faster", "dropped")])
    await rig.db.write(schedules.save, Schedule("mine", "cli", "", "x", C1, Timetable(every=DAY)))
    before = {found.name: found for found in await stored(rig)}
    await rig.restart(schedules=[hourly("new words", "kept"), hourly("x", "faster", every="1m")])
    faster, kept, mine = await stored(rig)
    assert faster.next_at <= rig.db.clock() + 60
    assert (kept, mine) == (replace(before["kept"], prompt="new words"), before["mine"])


@pytest.mark.parametrize("stage", ["first", "last"])
async def test_the_address_hears_of_one_failure_and_the_admins_of_three(rig, stage):
    script = rig.folder / "script.txt"
    prompt = do(f"read {script}") if stage == "first" else do(f"say do: read {script}")
    await start(rig, "a", "b", a={"forward_to": "b"}, schedules=[hourly(prompt)])
    heard = []
    for _ in range(4):
        await after(rig, HOUR)
        heard.append((len(said_at(rig, C1)), len(said_at(rig, ROOTS_DM))))
    assert heard == [(1, 0), (1, 0), (1, 1), (1, 1)]
    assert "has failed 3 times in a row" in said_at(rig, ROOTS_DM)[0]

    script.write_text("NO_REPLY")
    await after(rig, HOUR)
    script.unlink()
    await after(rig, HOUR)
    assert len(said_at(rig, C1, "failure")) == 2


async def test_a_stale_address_runs_nothing_and_is_reported(rig):
    await rig.start(schedules=[hourly(do("say beat"))])
    rig.room.lost_chats["C1"] = RefusedError("Unknown Channel")
    await after(rig, HOUR)
    (report,) = rig.room.sent
    assert (report.post.address, rig.prompts()) == (ROOTS_DM, [])
    assert "can't be reached: Unknown Channel" in report.text


async def test_a_platform_that_is_away_delays_its_own_schedules_only(rig):
    elsewhere = replace(C1, chat="C2")
    await rig.start(schedules=[hourly(do("say 1")), hourly(do("say 2"), "other", elsewhere)])
    rig.room.lost_chats["C1"] = UnreachableError("timed out")
    rig.skip(HOUR)
    rig.gateway.schedules.wake()
    await until(lambda: said_at(rig, elsewhere))
    rig.room.lost_chats.clear()
    await calm(rig)
    assert said_at(rig, C1) == ["1"]


async def test_only_admins_answer_for_a_schedule_from_the_config(rig):
    await rig.start(schedules=[hourly(do("ask execute make"))])
    await jump(rig, HOUR)
    (card,) = await until(lambda: rig.room.sent)
    assert "Only the person" in await rig.press(card, "Allow")
    await rig.press(card, "Allow", by="root")
    await calm(rig)
    assert said_at(rig, C1, "answer") == ["allowed"]


@pytest.mark.parametrize("threads", ["shared", "separate", "serial"])
async def test_a_reply_to_a_scheduled_post_knows_what_it_said(rig, threads):
    entry = hourly(f"do: read {rig.folder / 'news'}", agent="b")
    (rig.folder / "news").write_text("three builds failed")
    await start(rig, "a", "b", schedules=[entry], sessions={"threads": threads})
    await after(rig, HOUR)
    prompt = await rig.prompt_for("which ones?", thread=rig.room.sent[0].id)
    assert prompt.count("> three builds failed") == 1


@pytest.mark.parametrize("thread", [{}, {"thread": "p0"}])
async def test_so_does_a_reply_in_a_direct_chat(rig, thread):
    (rig.folder / "news").write_text("three builds failed")
    await rig.start(schedules=[hourly(f"do: read {rig.folder / 'news'}", to=ROOTS_DM)])
    await after(rig, HOUR)
    assert "> three builds failed" in await rig.prompt_for("which?", chat="dm", by="root", **thread)


async def test_a_reminder_fires_once_in_the_thread_that_asked_for_it(rig):
    await rig.start()
    message = await rig.ask(do(mcp("schedule", prompt=do("say stretch"), **{"in": "20m"})))
    assert re.match(r"Scheduled job-\w+ \(once, next at ", rig.texts(message, "notice")[0])
    await rig.ask("the latest thread")
    await rig.restart(crash=True)
    await after(rig, 1200)
    await after(rig, DAY)
    assert [s.post.address for s in rig.room.sent if s.text == "stretch"] == [address(message)]
    assert await stored(rig) == []


async def test_a_persons_schedule_runs_with_their_rights_while_they_have_any(rig):
    bindings = [{"chat": "OPS", "agents": ["ops"], "allow": ["ann"]}]
    await start(rig, "a", "ops", bindings=bindings)
    prompt = do(send("ops", "say deployed"))
    message = await rig.ask(do(mcp("schedule", prompt=prompt, every="1h")), by="bob")
    await after(rig, HOUR)
    assert "You can't send to 'ops'" in rig.texts(message)[-1]

    await rig.restart(bindings=[{"chat": "C1", "allow": ["ann"]}])
    await after(rig, 3 * HOUR)
    assert len(rig.prompts(f"\n{prompt}")) == 1
    assert "no longer allowed" in said_at(rig, replace(C1, chat="dm-bob"))[0]


async def test_people_list_and_remove_only_their_own_and_only_in_that_chat(rig):
    await rig.start(schedules=[hourly("from the config")])
    await rig.ask(do(mcp("schedule", prompt="water", cron="0 9 * * *", timezone="Asia/Seoul")))
    (name,) = (found.name for found in await stored(rig) if found.source == "tool")
    listing = do(mcp("schedule", action="list"))
    remove = do(mcp("schedule", action="remove", name=name))

    for other in ({"by": "bob"}, {"chat": "C2"}, {"chat": "dm"}, {"account": "home"}):
        assert "has no schedules" in await rig.reply_to(listing, **other)
        assert "has no schedule" in await rig.reply_to(remove, **other)
    assert "has no" in await rig.reply_to(do(mcp("schedule", action="remove", name="beat")))
    await rig.ask("!new", by="root")
    line = rf"{name} \(cron 0 9 \* \* \* in Asia/Seoul, next at \S+ 09:00:00\+09:00\): water\n"
    assert re.match(line, await rig.reply_to(listing))
    assert await rig.reply_to(remove) == "Removed."
    assert [found.name for found in await stored(rig)] == ["beat"]


async def test_a_schedule_cant_add_another(rig):
    await rig.start()
    breed = do(mcp("schedule", prompt="again", every="1h"))
    message = await rig.ask(do(mcp("schedule", prompt=breed, **{"in": "1m"})))
    await after(rig, 60)
    assert "Only a turn that a person started" in rig.texts(message)[-1]


async def test_the_tool_explains_what_it_refuses(rig):
    await rig.start()
    cases = [
        ({}, "exactly one of"),
        ({"cron": "0 9 * * *", "every": "1h"}, "exactly one of"),
        ({"every": "5s"}, "shortest interval"),
        ({"every": "often"}, "every: must be a duration"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"at": "2001-01-01 09:00"}, "that time has passed: it is now"),
        ({"every": "1h", "prompt": " "}, "The prompt must have"),
    ]
    for arguments, cause in cases:
        assert cause in await rig.reply_to(do(mcp("schedule", **{"prompt": "x", **arguments})))
    assert await stored(rig) == []

    def fill(tx):
        for n in range(50):
            schedules.save(tx, Schedule(f"s{n}", "tool", "", "x", C1, Timetable(every=DAY), "ann"))

    await rig.db.write(fill)
    assert "can have 50" in await rig.reply_to(do(mcp("schedule", prompt="x", every="1h", cron="")))


async def test_many_that_fall_due_together_are_not_read_again_and_again(rig, monkeypatch):
    def fill(tx):
        for n in range(60):
            at = replace(C1, chat=f"C{n}")
            schedules.save(tx, Schedule(f"s{n}", "cli", "", "x", at, Timetable(every=DAY)))

    async def one_at_a_time(address, locate=rig.room.locate):
        async with lock:
            await asyncio.sleep(0.005)
            return await locate(address)

    def counted(tx, due=schedules.due):
        read.extend(found := due(tx))
        return found

    read, lock = [], asyncio.Lock()
    await rig.start()
    await rig.db.write(fill)
    monkeypatch.setattr(rig.room, "locate", one_at_a_time)
    monkeypatch.setattr(schedules, "due", counted)
    rig.gateway.lifecycle.queue.slots = 0
    rig.skip(DAY)
    rig.gateway.schedules.wake()
    await until(lambda: len(phases(rig)) == 60)
    # A read after each firing would make it 1,830.
    assert 60 <= len(read) <= 180


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_clock_stepped_forward_and_back_stalls_nothing(rig, restarts):
    await rig.start(schedules=[hourly(do("say beat"))])
    await after(rig, 365 * DAY)
    if restarts:
        await rig.restart()
    else:
        await after(rig, -365 * DAY)
    async with asyncio.timeout(15):
        while (await stored(rig))[0].next_at > rig.db.clock() + HOUR:
            await asyncio.sleep(0.01)
    await after(rig, HOUR)
    assert said_at(rig, C1) == ["beat", "beat"]


async def test_a_schedule_whose_answers_are_refused_is_failing_and_its_owner_hears_why(rig):
    await rig.start(schedules=[hourly(do("say beat"))])
    for failures in (1, 2, 3):
        rig.room.faults.append(RefusedError("topic deleted"))
        await after(rig, HOUR)
        assert [one.failures for one in await stored(rig)] == [failures]
    first, third = said_at(rig, ROOTS_DM)
    assert first.endswith("couldn't post. Its answer was refused: topic deleted")
    assert third.endswith("has failed 3 times in a row. Its answer was refused: topic deleted")
    await after(rig, HOUR)
    assert [one.failures for one in await stored(rig)] == [0]


async def test_a_schedule_doesnt_run_on_while_its_answer_is_held(rig):
    await rig.start(schedules=[hourly(do("say beat"))])
    rig.room.closed.add("C1")
    await after(rig, HOUR)
    await after(rig, HOUR)
    await rig.restart()
    await calm(rig)
    assert ([one.failures for one in await stored(rig)], len(rig.prompts())) == ([2], 1)
    (told,) = said_at(rig, ROOTS_DM)
    assert told.endswith("Its answer was refused: the bot was removed")

    rig.room.closed.clear()
    await rig.ask("!whoami", thread=None)
    assert said_at(rig, C1, "answer") == ["beat"]
    assert [one.failures for one in await stored(rig)] == [0]


async def test_the_owner_of_a_single_run_hears_that_its_answer_was_refused(rig):
    await rig.start()
    timetable = Timetable(at=rig.db.clock() + 60)
    once = Schedule("once", "cli", "coder", do("say beat"), C1, timetable, sender="ann")
    await rig.db.write(schedules.add, once)
    rig.room.closed.add("C1")
    await after(rig, HOUR)
    (told,) = said_at(rig, replace(C1, chat="dm-ann"))
    assert "couldn't post" in told
    (failed,) = await stored(rig)
    assert failed.next_run == "over"
    assert failed.last_run.reason == "Its answer was refused: the bot was removed"
