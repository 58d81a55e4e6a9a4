"""Questions other than permissions, put through the port that agents use."""

import asyncio

import pytest

from laneway.domain.questions import DENY, ONCE, Answer, Option, Question
from laneway.store.work import questions
from tests.runtime.rig import until

COLOURS = (Option("r", "Red"), Option("g", "Pale green"), Option("b", "*Blue*"))


async def put(rig, question, **settings):
    await rig.start(turns={"progress": "quiet", **settings})
    root = await rig.hold("asking")
    (live,) = rig.gateway.lifecycle.queue.open_turns()
    asking = asyncio.create_task((await live.prompted).listener.ask(question))
    (card,) = await until(lambda: rig.posts(root, "question"))
    await until(lambda: not rig.gateway.delivery._in_hand)
    return root, card, asking


@pytest.fixture(autouse=True)
def _let_the_turn_end(rig):
    yield
    rig.release("asking")


@pytest.mark.parametrize(
    ("form", "typed", "answer", "verdict"),
    [
        ("one", "2", Answer(("g",), by="ann"), "Pale green"),
        ("one", "pale GREEN", Answer(("g",), by="ann"), "Pale green"),
        ("several", "3 1 3", Answer(("b", "r"), by="ann"), "Red, \\*Blue\\*"),
        ("several", "red, pale green", Answer(("r", "g"), by="ann"), "Red, Pale green"),
        ("text", "a\n" + "b" * 400, Answer(text="a\n" + "b" * 400, by="ann"), None),
    ],
)
async def test_a_typed_answer_reaches_the_agent_and_is_stored(rig, form, typed, answer, verdict):
    prefix = "!answer " if typed == "2" else ""
    root, card, asking = await put(rig, Question(form, "Which?", COLOURS * (form != "text")))
    token = card.post.key.partition("-")[0]
    await rig.say(f"{prefix}{typed}", root, mentions_bot=False)
    assert await asking == answer
    assert await rig.db.read(questions.answer_to, token) == answer
    await until(
        lambda: card.text == f"Which? · Answered by ann{f': {verdict}' if verdict else '.'}"
    )


async def test_a_choice_has_buttons_and_takes_nothing_else(rig):
    root, card, asking = await put(rig, Question("one", "Which?", COLOURS))
    assert "1. Red\n2. Pale green\n3. \\*Blue\\*" in card.text
    for typed in ("!answer 4", "!answer 1 2", "!answer", "!allow"):
        await rig.say(typed, root)
    await until(lambda: len(rig.texts(root, "failure")) == 4)
    assert all("doesn't answer" in text for text in rig.texts(root, "failure"))
    assert "Only the person" in await rig.press(card, "Red", by="bob")
    assert await rig.press(card, "Red") is None
    assert await asking == Answer(("r",), by="ann")


async def test_an_option_can_be_for_admins_alone(rig):
    always = Option("always", "Always", "Allowed for good", admins_only=True)
    _, card, asking = await put(rig, Question("permission", "x", (ONCE, always, DENY), "network"))
    assert "There is also `!allow always`." in card.text
    assert await rig.press(card, "Always") == "Only an admin can choose that."
    await rig.press(card, "Always", by="root")
    assert await asking == Answer(("always",), by="root")


async def test_an_expiry_is_stored_as_the_result(rig):
    _, card, asking = await put(rig, Question("text", "Why?"), approval_timeout=2)
    assert await asking == Answer(missing="expired")
    stored = await rig.db.read(questions.answer_to, card.post.key.partition("-")[0])
    assert stored == Answer(missing="expired")
    await until(lambda: "Closed, because nobody answered" in card.text)


async def test_allow_is_no_free_text(rig):
    root, _, asking = await put(rig, Question("text", "Why?"))
    for typed in ("!allow", "!answer because"):
        await rig.say(typed, root)
    assert await asking == Answer(text="because", by="ann")


def test_a_permission_is_not_given_by_a_number_that_its_card_never_showed():
    assert Question.permission("make", "execute", "make", "sh").read("1").allows is False
