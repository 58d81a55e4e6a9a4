"""Forms, plans, feedback and handing on, from an agent's process to the chat and back."""

import json

import pytest

from laneway.domain.conversation import Deletion
from laneway.domain.posts import Mention
from laneway.store.talk import search
from tests.runtime.rig import until
from tests.runtime.test_approvals import ASK
from tests.runtime.test_approvals import asked as card_for

PLAN = "# Cache\n\n1. Add `cache.py`"
CALL = {"toolCallId": "1", "kind": "switch_mode", "title": "Go?", "rawInput": {"plan": PLAN}}
PLANS = f"do: permit {json.dumps({'toolCall': CALL})}"
SIZE = {"type": "string", "title": "Size", "enum": ["S", "L"]}


def form(required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return f"do: form {json.dumps({'message': 'Order', 'requestedSchema': schema})}"


async def asked(rig, *arguments, **more):
    found = await card_for(rig, *arguments, **more)
    await until(lambda: not rig.gateway.delivery._in_hand)
    return found


def result(rig, message):
    return json.loads(rig.texts(message, "answer")[-1])


async def test_a_form_is_asked_field_by_field_and_keeps_its_types(rig):
    await rig.start()
    tags = {"type": "array", "items": {"enum": ["a", "b", "c"]}}
    fields = {"size": SIZE, "gift": {"type": "boolean"}, "tags": tags, "n": {"type": "integer"}}
    message, card = await asked(rig, form(**fields, note={"type": "string"}))
    assert card.text.startswith("**coder** asks (1 of 5): Order (Size)\n\n1. S\n2. L")
    assert card.post.mention == Mention("ann", "ann")
    for typed in ("l", "No", "3, 1", "many"):
        _, card = await asked(rig, typed, message, mentions_bot=False)
    assert "That has to be an integer." in card.text
    _, card = await asked(rig, "12", message)
    await rig.press(card, "Skip")
    await rig.settle(message)
    content = {"size": "L", "gift": False, "tags": ["c", "a"], "n": 12}
    assert result(rig, message) == {"action": "accept", "content": content}
    assert all("\n" not in text for text in rig.texts(message, "question"))


async def test_skipping_what_is_required_declines_the_form(rig):
    await rig.start()
    message, card = await asked(rig, form(["size"], note={"type": "string"}, size=SIZE), chat="dm")
    assert card.post.mention is None
    await asked(rig, "hello", message)
    await rig.ask("!deny", message)
    assert result(rig, message) == {"action": "decline"}


async def test_answers_from_before_a_restart_are_not_asked_for_again(rig):
    await rig.start()
    message, _ = await asked(rig, form(size=SIZE, note={"type": "string"}))
    await asked(rig, "2", message)
    await rig.restart(crash=True)
    await rig.ask("no onions", message)
    assert result(rig, message)["content"] == {"size": "L", "note": "no onions"}
    assert "ann answered:\n> L" in rig.prompts()[-1]
    assert len(rig.texts(message, "question")) == 2


async def test_a_reply_to_an_approval_stops_the_agent_and_joins_the_request(rig):
    await rig.start()
    message, card = await asked(rig, f"{ASK} ; sleep 60")
    await rig.say("I agree", message, by="bob")
    await rig.ask("keep the build folder", message, mentions_bot=False)
    assert rig.texts(message, "answer") == ["echo: keep the build folder", "echo: I agree"]
    assert card.text == "`rm -rf build` · Sent back by ann."
    assert "> rm -rf build\nann replied instead" in rig.prompts("build folder")[0]
    assert len(await rig.db.read(search.search, "keep folder", None, 5)) == 1


async def test_deleted_feedback_is_taken_back(rig):
    await rig.start()
    message, _ = await asked(rig)
    feedback = await rig.ask("use hunter2", message)
    await rig.room.inbox.deleted(Deletion("C1", feedback.id))
    assert "hunter2" not in await rig.prompt_for("what now", message)


async def test_a_plan_stays_open_until_it_is_told_what_to_change(rig):
    await rig.start()
    message, card = await asked(rig, PLANS)
    assert rig.texts(message)[0] == PLAN
    assert await rig.press(card, "Revise") is None
    await until(lambda: "What should change?" in rig.texts(message)[-1])
    await rig.ask("skip the cache", message)
    assert rig.texts(message, "answer") == ["echo: skip the cache"]


@pytest.mark.parametrize("restart", [False, True])
async def test_approving_ends_plan_mode_in_that_thread_alone(rig, restart):
    await rig.start(agents={"coder": rig.agent("--modes", "default,plan", permissions="allow")})
    await rig.ask("!mode plan", by="root")
    message, _ = await asked(rig, f"{PLANS} ; settings")
    if restart:
        await rig.restart()
    await rig.ask("yes", message)
    assert rig.texts(message, "answer")[0].startswith("yesmode=default" if restart else "yes")
    assert "mode=default" in await rig.reply_to("do: settings", message)
    assert "mode=plan" in await rig.reply_to("do: settings")


async def test_the_owner_hands_questions_to_a_colleague_who_has_joined(rig):
    await rig.start()
    message, card = await asked(rig, form(size=SIZE, note={"type": "string"}))

    async def refusal(text, **more):
        before = len(rig.texts(message, "failure"))
        await rig.say(text, message, **more)
        return (await until(lambda: rig.texts(message, "failure")[before:]))[0]

    await rig.say("let me", message, by="eve", mentions_bot=False)
    assert "nobody else has" in await refusal("!hand eve")
    await rig.say("I know this", message, by="bob", mentions_bot=False, sender_name="Bob Lee")
    assert "Only the person" in await refusal("!hand bob", by="bob")
    assert "1. Bob Lee" in await refusal("!hand")
    assert "Only the person" in await rig.press(card, "S", by="bob")
    await rig.say("!hand @Bob", message, mentioned=("bob",))
    (notice,) = await until(lambda: rig.posts(message, "notice"))
    assert notice.post.mention == Mention("bob", "Bob Lee")
    _, second = await asked(rig, "1", message, by="bob", mentions_bot=False)
    assert second.post.mention.id == "bob"
    await rig.ask("extra cheese", message, by="bob", mentions_bot=False)
    assert result(rig, message)["content"] == {"size": "S", "note": "extra cheese"}


async def test_a_colleague_allows_once_but_grants_nothing(rig):
    await rig.start()
    message, card = await asked(rig, "do: ask execute pytest")
    await rig.say("hm", message, by="bob", mentions_bot=False)
    await rig.say("!hand bob", message)
    assert "for good" in await rig.press(card, "Always allow `pytest` here", by="bob")
    await rig.ask("yes", message, by="bob", mentions_bot=False)
    assert rig.texts(message, "answer") == ["allowed"]


async def test_paths_in_the_working_directory_are_shown_short(rig):
    await rig.start()
    message = await rig.ask("do: cwd")
    _, card = await asked(rig, f"do: ask edit {rig.texts(message)[0]}/src/a.py", message)
    assert "(edit): src/a.py\n\n```diff\n--- src/a.py\n" in card.text
    assert str(rig.folder) not in card.text


async def test_feedback_that_a_stop_overtakes_is_in_the_retry(rig):
    await rig.start()
    message, _ = await asked(rig, f"{ASK} ; sleep 60")
    await rig.say("keep the build folder", message)
    await rig.ask("!stop", message)
    assert await rig.reply_to("!retry", message) == "echo: keep the build folder"
