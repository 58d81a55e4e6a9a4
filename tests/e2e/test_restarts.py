"""The real gateway process stops, is killed, and comes back."""

import signal
import sqlite3
from contextlib import closing

import pytest

from tests.e2e.rig import answer_place, answers, place
from tests.standins.base import Fault
from tests.support.served import eventually


async def start_held_turn(office):
    thread = office.standin.thread(office.channel)
    said = await office.say(f"do: wait {office.gate} ; say released", thread=thread)
    await eventually(office.prompts)
    return said


async def test_what_was_said_during_downtime_is_answered_once(office):
    standin = office.standin
    thread, direct = standin.thread(office.channel), standin.direct(office.bot, office.alice)
    async with office.open():
        await office.exchange("before, in a thread", thread=thread)
        await office.exchange("before, in private", chat=direct)
        assert await office.served.stop() == 0
        await standin.drop_connections()
        missed = {
            "missed at the top": await office.say("missed at the top"),
            "missed in a thread": await office.say("missed in a thread", thread=thread),
            "missed in private": await office.say("missed in private", chat=direct),
        }

        await office.restart()
        for text, said in missed.items():
            assert place(await office.answer(f"echo: {text}")) == answer_place(said)
            await standin.repeat(office.bot, said)
        await office.exchange("after", thread=thread)

    assert len(answers(standin, "echo: ")) == len(office.prompts()) == 6


@pytest.mark.parametrize("office", ["slack", "discord"], indirect=True)
async def test_what_was_deleted_during_downtime_is_erased_and_nothing_else(office):
    def stored():
        with closing(sqlite3.connect(next(office.folder.rglob("laneway.db")))) as db:
            return {text for (text,) in db.execute("SELECT text FROM history")}

    standin = office.standin
    thread, direct = standin.thread(office.channel), standin.direct(office.bot, office.alice)
    places = {"top": {}, "thread": {"thread": thread}, "direct": {"chat": direct}}
    async with office.open():
        said = {}
        for fate in ("gone", "kept"):
            for name, where in places.items():
                said[fate, name] = await office.say(f"{fate} {name}", **where)
                await office.answer(f"echo: {fate} {name}")
        assert await office.served.stop() == 0
        await standin.drop_connections()
        for name in places:
            standin.delete_unseen(office.bot, said["gone", name])
        await office.restart()
        await eventually(lambda: not any("gone" in text for text in stored()))
        assert stored() >= {f"kept {name}" for name in places}


async def test_a_kill_while_sending_loses_nothing(office):
    standin = office.standin

    def hang_on_the_second_part(_):
        if len(standin.posts) == 1:
            standin.faults.append(Fault("hang"))

    standin.on_post = hang_on_the_second_part
    async with office.open(progress="quiet"):
        await office.say("do: chunks 3800 ; say END")
        await standin.until(lambda: len(standin.posts) == 2)
        await office.served.kill()
        await office.restart()
        await office.answer("END")

    texts = [post.text for post in standin.posts]
    # Telegram offers no way to tell whether a send took effect, and a repeat beats a loss.
    if standin.platform == "telegram":
        assert texts.pop(1) == texts[1]
    assert " ".join(texts).split() == [*map(str, range(3800)), "END"]
    assert len(office.prompts()) == 1


async def test_after_a_kill_a_running_turn_waits_for_retry_and_a_queued_one_runs(office):
    async with office.open():
        held = await start_held_turn(office)
        await office.say("next in line", thread=held.thread, user=office.bob)
        await office.standin.post_with("Queued behind")
        await office.served.kill()

        await office.restart()
        assert place(await office.answer("I was restarted")) == answer_place(held)
        await office.answer("echo: next in line")
        assert len(office.prompts()) == 2

        office.gate.touch()
        await office.say("!retry", thread=held.thread)
        assert place(await office.answer("released")) == answer_place(held)


async def test_sigterm_lets_running_turns_finish_and_keeps_new_ones_for_later(office):
    served = office.served
    async with office.open():
        held = await start_held_turn(office)
        served.signal(signal.SIGTERM)
        await served.logged("waiting for 1 running turn")
        late = await office.say("too late")
        await office.standin.post_with("Queued")
        office.gate.touch()
        assert await served.ended() == 0
        assert list(map(place, answers(office.standin, "released"))) == [answer_place(held)]
        assert len(office.prompts()) == 1

        await office.restart()
        assert place(await office.answer("echo: too late")) == answer_place(late)
    assert not answers(office.standin, "I was restarted")


async def test_a_turn_that_outlasts_the_drain_is_interrupted_and_its_thread_told(office):
    async with office.open(drain_timeout="1s"):
        held = await start_held_turn(office)
        assert await office.served.stop() == 0

    (notice,) = answers(office.standin, "I was restarted")
    assert place(notice) == answer_place(held)
