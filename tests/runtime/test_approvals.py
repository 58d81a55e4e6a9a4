import asyncio
from copy import copy

import pytest
from msgspec.structs import replace

from laneway.domain.errors import RateLimitedError
from tests.runtime.rig import until

ASK = "do: ask execute rm -rf build"


async def asked(rig, text=ASK, to=None, **more):
    before = len(rig.room.sent)
    message = await rig.say(text, to, **more)
    (card,) = await until(lambda: [s for s in rig.room.sent[before:] if s.post.buttons])
    return message, card


@pytest.mark.parametrize(("label", "said"), [("Allow", "allowed"), ("Deny", "refused")])
async def test_the_owner_decides_and_the_buttons_go(rig, label, said):
    await rig.start()
    message, card = await asked(rig)
    assert "```sh\nrm -rf build\n```" in card.text
    old = copy(card)
    assert "Only the person" in await rig.press(card, label, by="bob")
    assert "aren't allowed" in await rig.press(card, label, by="eve")
    assert await rig.press(card, label) is None
    await rig.settle(message)
    assert rig.texts(message, "answer") == [said]
    assert card.text.endswith("by ann.")
    assert card.post.buttons == ()
    assert "no longer open" in await rig.press(old, "Allow")


@pytest.mark.parametrize(
    ("typed", "by", "said"),
    [("!allow", "root", "allowed"), ("Yes", "ann", "allowed"), ("/deny", "ann", "refused")],
)
async def test_a_typed_reply_does_as_well(rig, typed, by, said):
    await rig.start()
    message, _ = await asked(rig)
    await rig.say("!allow", message, by="bob")
    await until(lambda: "Only the person" in rig.texts(message)[-1])
    await rig.ask(typed, message, by=by)
    assert rig.texts(message, "answer") == [said]


async def test_a_waiting_turn_holds_no_slot_and_then_goes_first(rig):
    await rig.start(turns={"max_concurrent": 1})
    waiting, card = await asked(rig)
    await rig.hold("other", by="bob")
    queued = await rig.say("queued", by="bob")
    await rig.press(card, "Allow")
    await asyncio.sleep(0.1)
    assert rig.texts(waiting, "answer") == []
    rig.release("other")
    await rig.settle(waiting, queued)
    assert rig.posts(waiting, "answer")[0].at < rig.posts(queued, "answer")[0].at


async def test_a_request_expires_as_a_refusal_and_the_turns_clock_stands_meanwhile(rig):
    await rig.start(turns={"timeout": 2, "approval_timeout": 2.2})
    await rig.ask("warm up")
    message, card = await asked(rig)
    await rig.settle(message)
    assert rig.texts(message, "answer") == ["refused"]
    assert "nobody answered" in card.text


async def test_a_grant_covers_one_scope_person_and_lane_until_new(rig):
    await rig.start()
    message, card = await asked(rig, "do: ask execute touch x")
    await rig.press(card, "Always allow `touch` here")
    await rig.settle(message)
    await rig.restart()
    touch = "do: ask execute touch y && touch z"
    assert await rig.reply_to(touch, message) == "allowed"

    async def asks_again(*arguments, by="ann"):
        again, card = await asked(rig, *arguments, by=by)
        await rig.press(card, "Deny", by)
        await rig.settle(again)
        return rig.texts(again, "answer")[-1] == "refused"

    assert await asks_again("do: ask edit a.py", message)
    assert await asks_again("do: ask execute git push --force", message)
    assert await asks_again("do: ask execute touch x && git push --force", message)
    assert await asks_again("do: ask execute touch $(git push --force)", message)
    assert await asks_again(touch, message, by="bob")
    assert await asks_again(touch)
    await rig.ask("!new", message)
    await rig.ask("!switch 1", message)
    assert await asks_again(touch, message)


async def test_status_lists_grants_and_one_can_be_withdrawn(rig):
    await rig.start()
    message, _ = await asked(rig, "do: ask execute git push && pytest")
    await rig.ask("!allow thread", message)
    listed = "1. exactly `git push`, for coder when discord:ann asks\n2. `pytest`, for coder"
    assert listed in await rig.reply_to("!status", message)
    assert "withdraws one of those" in await rig.reply_to("!grants end 3", message)
    assert "Withdrawn: exactly `git push`" in await rig.reply_to("!grants end 1", message)
    assert await rig.reply_to("do: ask execute pytest -x", message) == "allowed"
    await asked(rig, "do: ask execute git push", message)


async def test_where_no_scope_is_on_offer_allow_thread_allows_once(rig):
    await rig.start()
    message, card = await asked(rig, "do: ask execute sudo make")
    assert [button.label for button in card.post.buttons] == ["Allow", "Deny"]
    await rig.ask("!allow thread", message)
    assert rig.texts(message, "answer") == ["allowed"]
    assert "Nothing has been granted" in await rig.reply_to("!grants", message)


async def test_stopping_a_waiting_turn_withdraws_its_question(rig):
    await rig.start(turns={"max_concurrent": 1})
    message, card = await asked(rig)
    await rig.ask("!stop", message)
    assert "Withdrawn" in card.text
    assert await rig.reply_to("next", message) == "echo: next"
    assert rig.gateway.lifecycle.queue.running == 0


async def test_the_command_is_shown_whole_and_can_hide_nothing(rig):
    await rig.start()
    message, _ = await asked(rig, "do: ask execute echo ``` \u202e" + "x" * 3000 + " end")
    assert rig.texts(message)[0] == "````sh\necho ``` \\u202e" + "x" * 3000 + " end\n````"


@pytest.mark.parametrize(("permissions", "said"), [("allow", "allowed"), ("deny", "refused")])
async def test_allow_and_deny_ask_nobody(rig, permissions, said):
    await rig.start(agents={"coder": rig.agent(permissions=permissions)})
    assert rig.texts(await rig.ask(ASK)) == [said]


@pytest.mark.parametrize("fast_by", [0, 120, -120])
async def test_a_typed_answer_grants_only_what_its_sender_can_have_seen(rig, fast_by):
    await rig.start(turns={"progress": "quiet"})
    rig.skip(fast_by)
    rig.room.faults.append(RateLimitedError(1))
    message = await rig.say(ASK)
    await until(lambda: rig.room.attempts)
    await rig.say("yes", message)
    await until(lambda: len(rig.texts(message)) == 2)
    delayed = await rig.say("!allow", message, heard=False)
    await rig.room.inbox.receive(replace(delayed, sent_at=delayed.sent_at - 60))
    await until(lambda: len(rig.texts(message)) == 3)
    assert all("before the request was shown" in text for text in rig.texts(message)[1:])
    await rig.ask("!allow", message)
    assert rig.texts(message, "answer") == ["allowed"]
