"""A conversation with the real gateway process, on each platform."""

import re
from pathlib import Path

from tests.e2e.rig import PROGRESS, answer_place, answers, place
from tests.standins.base import Fault
from tests.support.served import eventually


async def test_each_answer_comes_once_where_it_was_asked(office):
    standin = office.standin
    async with office.open():
        thread = standin.thread(office.channel)
        await office.exchange("at the top")
        first = await office.exchange("in a thread", thread=thread)
        await standin.repeat(office.bot, first)
        await office.exchange("with no mention", thread=thread, mention=False)
        await office.exchange("in private", chat=standin.direct(office.bot, office.alice))

    assert len(answers(standin, "echo: ")) == len(office.prompts()) == 4
    top, in_thread, follow_up, private = office.prompts()
    assert top["session"] != in_thread["session"] == follow_up["session"]
    assert "at the top" in in_thread["text"]
    assert "at the top" not in private["text"]


async def test_a_long_answer_arrives_whole_and_in_order(office):
    async with office.open(progress="quiet"):
        said = await office.say("do: chunks 4000 ; say END")
        await office.answer("END")

    posts = office.standin.posts
    assert len(posts) > 1
    assert {place(post) for post in posts} == {answer_place(said)}
    assert " ".join(post.text for post in posts).split() == [*map(str, range(4000)), "END"]


async def test_a_slow_turn_shows_its_progress_in_one_message(office):
    standin = office.standin
    async with office.open():
        said = await office.say(f"do: plan read,write ; say halfway ; wait {office.gate} ; say !")
        preview = await standin.post_with("halfway")
        assert PROGRESS in preview.text and "write" in preview.text
        await standin.until(lambda: standin.acknowledged)
        office.gate.touch()
        final = await office.answer("halfway!")
        await standin.until(lambda: "Done" in preview.text)

    assert standin.posts == [preview, final]
    assert place(preview) == place(final) == answer_place(said)


async def test_only_the_owner_can_approve_by_button(office):
    standin = office.standin
    async with office.open(progress="quiet"):
        said = await office.say("do: ask execute make clean")
        card = await standin.post_with("make clean")
        assert place(card) == answer_place(said)

        await standin.press(office.bot, card, office.bob, card.buttons["Deny"])
        await standin.until(lambda: standin.whispers)
        await standin.press(office.bot, card, office.alice, card.buttons["Allow"])
        assert (await office.answer("allowed")).text == "allowed"
        await standin.until(lambda: not card.buttons)
        assert "Allowed by" in card.text


async def test_a_file_reaches_the_agent_under_a_safe_name(office):
    async with office.open():
        await office.say("see this", files=[("../notes.txt", "text/plain", "한글 notes".encode())])
        await office.answer("echo: ")

    (prompt,) = office.prompts()
    path = Path(re.search(r"/\S+notes\.txt", str(prompt["prompt"]))[0])
    assert path.resolve().is_relative_to(office.served.state.resolve())
    assert path.parent.name == "files" or path.parent.parent.name == "files"
    assert path.read_text() == "한글 notes"


async def test_a_bad_token_is_a_plain_message_and_stops_no_other_account(office):
    broken = office.standin.add_bot("broken")
    office.standin.revoke(broken)
    office.config["accounts"] = {"broken": broken.config, "work": office.account}
    async with office.open():
        await office.served.logged("ERROR account broken: ")
        await office.exchange("still here")

    (error,) = (line for line in office.served.log.splitlines() if "ERROR" in line)
    assert "token" in error


async def test_a_rate_limit_in_one_chat_delays_no_other(office):
    standin, other = office.standin, office.standin.channel()
    thread = standin.thread(other)
    async with office.open(progress="quiet"):
        await office.exchange("warm", chat=other, thread=thread)
        standin.faults.append(Fault("rate_limit", office.channel, retry_after=3))
        await office.say("held")
        await eventually(lambda: not standin.faults)
        await office.exchange("free", chat=other, thread=thread)
        await office.answer("echo: held")

    assert [post.text for post in standin.posts] == ["echo: warm", "echo: free", "echo: held"]
