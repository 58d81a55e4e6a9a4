"""A question outlives its agent's process and a restart, and its answer resumes the work."""

import asyncio
from copy import copy

import pytest

from laneway.store.work import turns
from tests.runtime.rig import until
from tests.runtime.team import do
from tests.runtime.test_approvals import ASK, asked
from tests.runtime.test_walls import ASK as ASK_FOR_HOST
from tests.runtime.test_walls import start as start_walled
from tests.support.sandboxes import needs_sandbox


def processes(rig):
    return len(rig.gateway.registry.agents["coder"]._instances)


async def posted(rig):
    await until(lambda: not rig.gateway.delivery._in_hand)


async def test_unanswered_approvals_stay_within_the_pool_and_each_can_be_answered(rig):
    agents = {"coder": rig.agent(lanes_per_process=1, sandbox="none")}
    await rig.start(agents=agents, turns={"max_concurrent": 2}, pool={"max_idle": 1})
    waiting = [await asked(rig, f"do: ask execute make {number}") for number in range(6)]
    await until(lambda: processes(rig) == 3)
    for number, (_, card) in enumerate(waiting):
        assert await rig.press(card, "Deny" if number % 2 else "Allow") is None
    await rig.settle(*(message for message, _ in waiting))
    assert [rig.texts(m, "answer") for m, _ in waiting] == [["allowed"], ["refused"]] * 3
    assert sum(sent.post.kind == "question" for sent in rig.room.sent) == 6
    assert "ann allowed it, but it has not run yet" in rig.prompts("make 0")[-1]
    assert len(rig.prompts("make 5")) == 1


async def test_waiting_lanes_in_a_shared_process_are_bounded(rig):
    agent = rig.agent(preset="claude", env={"HOME": str(rig.folder)})
    await rig.start(agents={"coder": agent})
    waiting = [await asked(rig, f"do: ask execute make {number}") for number in range(6)]
    await until(lambda: len(rig.requests("session/close")) == 2)
    message, card = waiting[0]
    await rig.press(card, "Allow")
    await rig.settle(message)
    assert (rig.texts(message, "answer"), processes(rig)) == (["allowed"], 1)


@pytest.mark.parametrize("crash", [False, True])
async def test_a_question_outlives_a_restart_and_keeps_its_place_in_the_lane(rig, crash):
    await rig.start()
    message, card = await asked(rig)
    await rig.say("queued behind it", message, by="bob")
    await posted(rig)
    async with asyncio.timeout(15):
        await rig.restart(crash=crash)
    assert [record.state for record in await rig.db.read(turns.all_open)] == ["waiting", "queued"]
    assert processes(rig) == 0
    assert await rig.press(card, "Allow") is None
    await rig.settle(message)
    assert rig.texts(message)[1:] == ["allowed", "echo: queued behind it"]
    assert card.text == "`rm -rf build` · Allowed by ann."


async def test_an_answer_from_before_allows_that_call_once_and_no_other(rig):
    await rig.start()
    message, card = await asked(rig, f"{ASK} ; ask execute rm -rf build")
    await posted(rig)
    await rig.restart()
    await rig.press(card, "Allow")
    await until(lambda: len(rig.posts(message, "question")) == 2)


async def test_an_answer_that_was_acted_on_is_not_given_again_after_a_crash(rig):
    await rig.start()
    message, card = await asked(rig, f"{ASK} ; write {rig.folder}/ran x ; sleep 60")
    await rig.press(card, "Allow")
    await until((rig.folder / "ran").exists)
    await rig.restart(crash=True)
    await rig.settle(message)
    assert "I was restarted" in rig.texts(message)[-1]
    assert len(rig.prompts()) == 1


async def test_a_card_that_a_crash_kept_back_is_posted_with_its_buttons(rig):
    await rig.start(turns={"progress": "quiet"})
    rig.room.faults.append("hang")
    message, card = await asked(rig)
    await rig.restart(crash=True)
    await posted(rig)
    await rig.ask("yes", message)
    assert rig.texts(message) == [card.text, "allowed"]


async def test_after_a_restart_it_can_be_stopped(rig):
    await rig.start()
    message, card = await asked(rig)
    as_it_was = copy(card)
    await posted(rig)
    await rig.restart()
    await rig.ask("!stop", message)
    assert "Withdrawn" in card.text
    assert "no longer open" in await rig.press(as_it_was, "Allow")
    assert await rig.reply_to("next", message) == "echo: next"


async def test_its_time_runs_on_through_a_restart(rig):
    await rig.start(turns={"approval_timeout": 1.5})
    message, card = await asked(rig)
    await rig.restart(crash=True, turns={"approval_timeout": 600})
    await rig.settle(message)
    assert rig.texts(message, "answer") == ["refused"]
    assert "nobody answered" in card.text


@needs_sandbox
async def test_a_tools_question_outlives_a_restart_too(rig):
    await start_walled(rig)
    message, card = await asked(rig, do(ASK_FOR_HOST))
    await posted(rig)
    await rig.restart()
    await rig.press(card, "Allow in this conversation")
    await rig.settle(message)
    assert rig.texts(message)[1].startswith("Open now")
