"""One long answer holds up nobody else."""

import asyncio

from laneway.domain.conversation import Address
from laneway.domain.errors import RefusedError
from laneway.domain.posts import Rate
from laneway.runtime.outbound.pacing import Pacer
from tests.runtime.rig import Room, until
from tests.runtime.team import do

QUIET = {"progress": "quiet"}


async def test_past_20000_characters_the_opening_is_posted_and_the_whole_attached(rig):
    await rig.start(turns=QUIET)
    rig.room.limit = 4000
    assert len(rig.texts(await rig.ask(do("big 20000")))) == 5
    assert rig.texts(await rig.ask(do("big 20001"))) == [
        "x" * 4000,
        "That is only the opening. The whole answer, 20,001 characters, is in `answer.md`.",
    ]
    assert [upload[1:] for upload in rig.room.uploads] == [("answer.md", b"x" * 20001)]


async def test_the_attached_answer_is_masked_as_a_post_would_be(rig):
    token = "made-up-0123456789abcdefghijklmnop"
    account = {"platform": "discord", "allow": ["ann"]}
    accounts = {"work": account | {"token": token}, "home": account | {"token": "home"}}
    await rig.start(turns=QUIET, accounts=accounts)
    rig.room.limit = 4000
    await rig.ask(do("big 20001", f"say \\n{token} and {token[:20]}"))
    assert rig.room.uploads[0][2].decode().endswith("x\n••• and •••")


async def test_where_the_file_is_refused_the_answer_goes_on_in_posts(rig, monkeypatch):
    async def refuse(*_):
        raise RefusedError("no files here")

    monkeypatch.setattr(rig.room, "upload", refuse)
    await rig.start(turns=QUIET)
    rig.room.limit = 4000
    assert "".join(rig.texts(await rig.ask(do("big 20001")))) == "x" * 20001


async def test_an_answer_that_fits_one_post_needs_no_file(rig):
    await rig.start(turns=QUIET)
    assert rig.texts(await rig.ask(do("big 50000"))) == ["x" * 50000]
    assert rig.room.uploads == []


async def test_questions_and_notices_overtake_an_answer_and_stop_drops_its_rest(rig):
    await rig.start(turns=QUIET)
    rig.room.limit, rig.room.rate = 200, Rate("chat", 4, 1)
    thread = await rig.say(do("big 20000"))
    await until(lambda: rig.posts(thread))
    await rig.say(do("ask execute make"), thread, by="bob")
    await until(lambda: rig.posts(thread, "question"))
    await rig.say("!stop", thread)
    (reply,) = await until(lambda: rig.posts(thread, "notice"))
    assert reply.text == "I dropped what was still unsent of 1 answer."
    await rig.ask("!allow", thread, by="bob")
    assert [s.text for s in rig.posts(thread, "answer") if s.at > reply.at] == ["allowed"]


async def test_a_failure_stays_behind_its_own_turns_answer(rig):
    await rig.start(turns=QUIET)
    rig.room.limit = 200
    posts = rig.posts(await rig.ask(do("big 600", "error oops")))
    assert [sent.post.kind for sent in posts][:4] == ["answer"] * 3 + ["failure"]


async def test_an_urgent_post_waits_for_at_most_one_answer_in_its_chat():
    room, order = Room(), []
    room.rate = Rate("chat", 100, 1)
    pacer = Pacer(room, enabled=True)

    async def post(name):
        await pacer.take(Address("discord", "work", "C1", name), "send", name, urgent=name == "!")
        order.append(name)

    await asyncio.gather(*map(post, "abcde!"))
    assert "".join(order) == "ab!cde"
