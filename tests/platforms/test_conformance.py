"""What the runtime relies on, checked for every chat platform against its stand-in.

Matrix is checked against real Synapse, once in plain rooms and once in encrypted ones.

Each test also fails if the adapter breaks a rule that the stand-in enforces.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from laneway import ports
from laneway.config.platforms import parse_link
from laneway.domain.errors import (
    BadCredentialsError,
    BadFormatError,
    PlatformError,
    RateLimitedError,
    RefusedError,
    UnreachableError,
)
from laneway.domain.posts import Button, Mention
from laneway.platforms.discord.adapter import Discord
from laneway.platforms.matrix.adapter import Matrix
from laneway.platforms.slack.adapter import Slack
from laneway.platforms.telegram.adapter import Telegram
from tests.platforms.rig import rigged
from tests.standins.base import Fault
from tests.standins.discord import DiscordStandIn
from tests.standins.matrix import MatrixStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn


class Subject(NamedTuple):
    standin: Callable
    adapter: type
    has_history: bool = True
    """Without it, the platform keeps what was missed, and an unsure post may be repeated."""
    files_in_a_message: int = 2


def matrix(*, encrypted):
    return Subject(partial(MatrixStandIn, encrypted=encrypted), Matrix, files_in_a_message=1)


SUBJECTS = {
    "slack": Subject(SlackStandIn, Slack),
    "telegram": Subject(TelegramStandIn, Telegram, has_history=False),
    "discord": Subject(DiscordStandIn, Discord),
    "matrix": matrix(encrypted=False),
    "matrix-encrypted": matrix(encrypted=True),
}
with_history = pytest.mark.parametrize(
    "subject", [name for name, subject in SUBJECTS.items() if subject.has_history], indirect=True
)

AWKWARD = 'if a < b && c > d: print("한글 🙂 &amp; <b>")'
BUTTONS = (Button("Allow", "a" * 64), Button("Allow for this thread", "b:1"), Button("Deny", "c"))


@pytest.fixture(params=SUBJECTS)
def subject(request):
    subject = SUBJECTS[request.param]
    if subject.adapter is not Matrix:
        return subject
    return subject._replace(standin=partial(subject.standin, request.getfixturevalue("synapse")))


@pytest.fixture
async def standin(subject):
    async with subject.standin() as standin:
        yield standin


@pytest.fixture
async def rig(subject, standin):
    async with rigged(standin, subject.adapter) as rig:
        await rig.listen()
        yield rig


@pytest.fixture(params=["channel", "thread", "direct"])
def place(request, standin, rig):
    """Where a person writes, as options for `say`."""
    if request.param == "direct":
        return {"chat": standin.direct(rig.bot, rig.user)}
    return {"thread": standin.thread(rig.channel)} if request.param == "thread" else {}


@pytest.fixture
async def asked(rig, place):
    return await rig.hear("a question", **place)


def answer(rig, message, markdown="an answer", **fields):
    return rig.post(markdown, message.conversation.address, reply_to=message.id, **fields)


def places(posts):
    return [(post.chat, post.thread) for post in posts]


def place_of(message):
    return message.conversation.address.chat, message.conversation.address.thread


async def after_downtime(subject, rig, since, known, last):
    """The texts that a restarted gateway gets, live or by catching up."""
    await rig.listen()
    if subject.has_history:
        return [message.text for message in await rig.missed(since, known)]
    await rig.until(lambda: last in rig.inbox.texts())
    return rig.inbox.texts()


async def test_capabilities(subject, rig):
    assert isinstance(rig.adapter, ports.Acknowledges)
    assert isinstance(rig.adapter, ports.CarriesFiles)
    assert isinstance(rig.adapter, ports.Locates)
    assert isinstance(rig.adapter, ports.ReadsThreads) == subject.has_history
    assert isinstance(rig.adapter, ports.CatchesUp) == subject.has_history


async def test_a_link_back_names_its_message(subject, rig, asked):
    address = asked.conversation.address
    url = await rig.adapter.link_to(address, asked.id)
    if subject.adapter is Telegram and asked.conversation.direct:
        assert url is None
    else:
        link = parse_link(url)
        assert link.message == asked.id
        assert link.chat in (address.chat, address.thread, None)


class TestReceiving:
    async def test_a_message_says_who_wrote_what_and_where(self, standin, rig, place):
        said = await rig.say(AWKWARD, **place)
        message, *_ = await rig.until(lambda: rig.inbox.copies(said))
        origin = message.conversation
        assert (message.text, origin.sender, origin.thread) == (AWKWARD, rig.user, said.thread)
        assert origin.address == rig.address(said.chat, said.answer_thread)
        assert origin.direct == ("chat" in place)
        assert message.mentions_bot or origin.direct
        assert message.sender_name
        assert message.sent_at == pytest.approx(time.time(), abs=60)
        assert not (message.from_bot or message.edited or message.anonymous or message.mentioned)

    async def test_a_message_without_a_mention_arrives_unaddressed(self, standin, rig):
        message = await rig.hear("chatter", mention=False, thread=standin.thread(rig.channel))
        assert (message.text, message.mentions_bot) == ("chatter", False)

    async def test_another_bot_is_marked(self, standin, rig):
        assert (await rig.hear("beep", user=standin.user(2), is_bot=True)).from_bot

    async def test_a_repeat_is_the_same_message(self, standin, rig, place):
        said = await rig.say("once", **place)
        await rig.hear("a first marker", **place)
        copies = len(rig.inbox.copies(said))
        await standin.repeat(rig.bot, said)
        await rig.until(lambda: len(rig.inbox.copies(said)) > copies)
        assert len(set(rig.inbox.copies(said))) == 1

    async def test_an_edit_keeps_the_id_and_the_place(self, standin, rig, place):
        said = await rig.say("tpyo", **place)
        await standin.edit(rig.bot, said, "typo")
        await rig.until(lambda: "typo" in rig.inbox.texts())
        original, *_, edit = rig.inbox.copies(said)
        assert (original.edited, edit.edited, edit.text) == (False, True, "typo")
        assert edit.conversation == original.conversation

    async def test_a_burst_from_many_people_arrives_in_order(self, standin, rig, place):
        texts = [f"number {number}" for number in range(30)]
        for number, text in enumerate(texts):
            user = rig.user if "chat" in place else standin.user(number % 7)
            await rig.say(text, user=user, **place)
        await rig.until(lambda: len(rig.inbox.texts()) == len(texts))
        assert rig.inbox.texts() == texts

    async def test_the_bots_own_posts_never_come_back(self, rig, place, asked):
        sent = await rig.adapter.send(answer(rig, asked))
        await rig.adapter.edit(sent, answer(rig, asked, "a better answer"))
        await rig.hear("thanks", chat=asked.conversation.chat, thread=place_of(asked)[1])
        assert rig.inbox.texts() == ["a question", "thanks"]

    async def test_two_accounts_keep_apart(self, subject, standin, rig):
        async with rigged(standin, subject.adapter, "other") as other:
            await other.listen()
            for each in rig, other:
                message = await each.hear(each.bot.name, chat=standin.direct(each.bot, each.user))
                assert message.conversation.account == each.bot.name
                await each.adapter.send(answer(each, message))
            assert (rig.inbox.texts(), other.inbox.texts()) == (["work"], ["other"])
        assert [post.bot for post in standin.posts] == ["work", "other"]


class TestSending:
    async def test_an_answer_lands_at_its_address(self, standin, rig, asked):
        sent = await rig.adapter.send(answer(rig, asked, f"```\n{AWKWARD}\n```"))
        (post,) = standin.posts
        assert (post.id, (post.chat, post.thread)) == (sent, place_of(asked))
        assert 'if a < b && c > d: print("한글 🙂 ' in post.text

    async def test_a_reply_to_the_answer_has_the_same_address(self, rig, asked):
        await rig.adapter.send(answer(rig, asked))
        chat, thread = place_of(asked)
        reply = await rig.hear("go on", chat=chat, thread=thread, mention=False)
        assert reply.conversation.address == asked.conversation.address

    async def test_a_new_adapter_can_answer_without_listening(self, standin, rig, asked):
        await rig.restart()
        sent = await rig.adapter.send(answer(rig, asked))
        await rig.restart()
        await rig.adapter.edit(sent, answer(rig, asked, "a better answer"))
        await rig.adapter.send(answer(rig, asked, "and more"))
        assert places(standin.posts) == [place_of(asked)] * 2
        assert [post.text for post in standin.posts] == ["a better answer", "and more"]

    @pytest.mark.parametrize("plain", [False, True])
    async def test_a_long_answer_arrives_whole(self, standin, rig, plain):
        lines = [f"line{number}x 한글 🙂 a < b & c" for number in range(1500)]
        markdown = "\n\n".join(lines[:700]) + "\n\n```py\n" + "\n".join(lines[700:]) + "\n```"
        posts = rig.posts(rig.address(), markdown, plain=plain)
        for post in posts:
            await rig.adapter.send(post)
        assert len(standin.posts) == len(posts) > 1
        shown = "\n".join(post.text for post in standin.posts)
        assert re.findall(r"line(\d+)x", shown) == [str(number) for number in range(1500)]
        assert shown.count("한글") == shown.count("🙂") == shown.count("<") == 1500

    @pytest.mark.parametrize("plain", [False, True])
    async def test_nothing_pings_a_crowd(self, standin, rig, plain):
        pings = "@everyone @here @channel <!channel> <!here> <!subteam^S1> <@&123456789012345678>"
        pings += " @room"
        post = rig.post(f"{pings}\n\n`{pings}`\n\n```\n{pings}\n```", plain=plain)
        await rig.adapter.edit(await rig.adapter.send(post), replace(post, buttons=BUTTONS))
        assert standin.posts[0].text.count("everyone") == 3
        assert standin.violations == []

    @pytest.mark.parametrize("plain", [False, True])
    async def test_a_mention_goes_before_the_text(self, standin, rig, plain):
        who = Mention(rig.user, "<b>Ann</b> @room")
        await rig.adapter.send(rig.post("may I", buttons=BUTTONS, mention=who, plain=plain))
        *before, text = standin.posts[0].text.split("\n\n")[0].splitlines()
        assert (text, standin.violations) == ("may I", [])
        # Telegram's mention is markup, and goes with the rest of that.
        assert (plain and not before) or rig.user in before[0] or "<b>Ann</b>" in before[0]

    async def test_an_edit_replaces_text_and_buttons_and_may_be_repeated(self, standin, rig, asked):
        sent = await rig.adapter.send(answer(rig, asked, "may I", buttons=BUTTONS))
        (post,) = standin.posts
        assert post.buttons == {button.label: button.data for button in BUTTONS}
        for _ in range(2):
            await rig.adapter.edit(sent, answer(rig, asked, "allowed"))
        assert (standin.posts, post.text, post.buttons) == ([post], "allowed", {})

    async def test_acknowledging_shows_without_a_post(self, standin, rig, asked):
        await rig.adapter.acknowledge(asked.conversation.address, asked.id)
        assert (len(standin.acknowledged), standin.posts) == (1, [])

    async def test_a_burst_within_the_stated_rates_is_not_limited(self, standin, rig, asked):
        standin.enforce_rates = True
        address = asked.conversation.address
        bursts = {
            action: rig.adapter.rates(address, action)[0].burst
            for action in ("send", "edit", "acknowledge")
        }
        assert bursts["send"] >= 3
        assert min(bursts.values()) >= 1
        for _ in range(bursts["send"]):
            await rig.adapter.send(answer(rig, asked))
        assert len(standin.posts) == bursts["send"]


class TestFailing:
    @pytest.mark.parametrize(
        ("fault", "error"),
        [
            ("rate_limit", RateLimitedError),
            ("server_error", UnreachableError),
            ("bad_format", BadFormatError),
            ("gone", RefusedError),
        ],
    )
    @pytest.mark.parametrize("action", ["send", "edit"])
    async def test_a_fault_gets_its_error_and_no_hidden_retry(
        self, standin, rig, action, fault, error
    ):
        sent = await rig.adapter.send(rig.post("before"))
        standin.faults.append(Fault(fault, retry_after=30))
        after = rig.post("**after**")
        with pytest.raises(error) as raised:
            await (rig.adapter.send(after) if action == "send" else rig.adapter.edit(sent, after))
        assert [post.text for post in standin.posts] == ["before"]
        assert not leaks_a_token(rig, raised.value)
        if fault == "rate_limit":
            assert raised.value.retry_after == pytest.approx(30, abs=1)

    async def test_a_refused_format_passes_as_plain_text(self, standin, rig, asked):
        standin.faults.append(Fault("bad_format"))
        post = answer(rig, asked, "**bold** words")
        with pytest.raises(BadFormatError):
            await rig.adapter.send(post)
        await rig.adapter.send(replace(post, plain=True))
        assert [posted.text for posted in standin.posts] == ["bold words"]

    async def test_a_rate_limit_in_one_chat_leaves_another_free(self, standin, rig):
        standin.faults.append(Fault("rate_limit", rig.channel, retry_after=30))
        with pytest.raises(RateLimitedError):
            await rig.adapter.send(rig.post("held"))
        await rig.adapter.send(rig.post("free", rig.address(standin.channel())))
        assert [post.text for post in standin.posts] == ["free"]

    @pytest.mark.parametrize("fault", ["lost_reply", "hang"])
    async def test_a_post_that_arrived_unconfirmed_is_not_repeated(
        self, subject, standin, rig, asked, fault
    ):
        standin.faults.append(Fault(fault))
        post, started = answer(rig, asked), time.time()
        sending = asyncio.create_task(rig.adapter.send(post))
        first = await standin.post_with("an answer")
        if fault == "hang":
            sending.cancel()
        with pytest.raises(asyncio.CancelledError if fault == "hang" else UnreachableError):
            await sending
        assert standin.posts == [first]

        await rig.restart()
        sent = await rig.adapter.send(replace(post, unsure_since=started))
        assert sent == standin.posts[-1].id
        assert len(standin.posts) == (1 if subject.has_history else 2)

    async def test_a_post_that_never_arrived_is_sent_despite_an_earlier_twin(
        self, standin, rig, asked
    ):
        await rig.adapter.send(answer(rig, asked, "done"))
        standin.faults.append(Fault("server_error"))
        post, started = answer(rig, asked, "done"), time.time()
        with pytest.raises(UnreachableError):
            await rig.adapter.send(post)
        await rig.adapter.send(replace(post, unsure_since=started))
        assert places(standin.posts) == [place_of(asked)] * 2

    async def test_a_dead_token_is_reported_without_showing_it(self, standin, rig):
        await rig.restart()
        standin.revoke(rig.bot)
        with pytest.raises(BadCredentialsError) as listening:
            await rig.adapter.listen(rig.inbox)
        with pytest.raises(BadCredentialsError) as sending:
            await rig.adapter.send(rig.post("hello"))
        assert not leaks_a_token(rig, listening.value, sending.value)
        assert rig.inbox.connections == 0

    async def test_a_platform_that_is_down_is_unreachable(self, subject):
        async with contextlib.AsyncExitStack() as stack:
            async with subject.standin() as standin:
                rig = await stack.enter_async_context(rigged(standin, subject.adapter))
            with pytest.raises(UnreachableError) as listening:
                await rig.adapter.listen(rig.inbox)
            with pytest.raises(UnreachableError) as sending:
                await rig.adapter.send(rig.post("hello"))
        assert not leaks_a_token(rig, listening.value, sending.value)


def leaks_a_token(rig, *errors):
    tokens = [value for key, value in rig.bot.config.items() if key.endswith("token")]
    return any(token in str(error) for token in tokens for error in errors)


class TestDowntime:
    async def test_a_lost_connection_ends_listening_and_can_be_made_again(self, standin, rig):
        await rig.hear("before")
        async with asyncio.timeout(20):
            while not rig.listener.done():  # Between two long polls there is nothing to cut.
                await standin.drop_connections()
                await asyncio.wait([rig.listener], timeout=0.05)
        assert isinstance(await rig.ending(), PlatformError | None)
        await rig.listen()
        assert (await rig.hear("after")).text == "after"

    async def test_a_message_that_was_never_stored_comes_again(self, subject, rig, place):
        since = time.time() - 1
        rig.inbox.storing.clear()
        message = await rig.hear("fragile", **place)
        await rig.restart()
        known = [message.conversation.address.whole_chat, message.conversation.address]
        assert "fragile" in await after_downtime(subject, rig, since, known, "fragile")

    async def test_what_was_said_meanwhile_arrives_in_order(self, subject, rig, asked):
        await rig.adapter.send(answer(rig, asked))
        await rig.restart()
        chat, thread = place_of(asked)
        texts = ["one", "two", "three"]
        for text in texts:
            await rig.say(text, chat=chat, thread=thread)
        known = [asked.conversation.address]
        arrived = await after_downtime(subject, rig, asked.sent_at, known, "three")
        assert [text for text in arrived if text != asked.text] == texts

    @with_history
    async def test_a_message_from_history_equals_the_live_one(self, rig, asked):
        await rig.restart()
        await rig.listen()
        missed = await rig.missed(asked.sent_at - 1, [asked.conversation.address])
        assert asked in missed

    @with_history
    async def test_a_root_comes_before_its_replies_in_a_channel_never_seen(self, standin, rig):
        await rig.restart()
        since, chat = time.time() - 1, standin.channel()
        root = await rig.say("root", chat=chat)
        await rig.say("reply", chat=chat, thread=root.answer_thread)
        await rig.listen()
        assert [message.text for message in await rig.missed(since)] == ["root", "reply"]

    @with_history
    async def test_earlier_gives_the_root_and_the_latest(self, rig):
        root = await rig.say("root", mention=False)
        thread = root.answer_thread
        said = [await rig.say(f"reply {n}", thread=thread, mention=False) for n in range(6)]
        await rig.restart()
        earlier = await rig.adapter.earlier(rig.address(thread=thread), said[4].id, 2)
        assert [message.text for message in earlier] == ["root", "reply 2", "reply 3"]


class TestButtons:
    async def test_a_press_says_who_and_where_and_is_answered_in_private(self, standin, rig, asked):
        await rig.adapter.send(answer(rig, asked, "may I", buttons=BUTTONS))
        await rig.restart()
        await rig.listen()
        rig.inbox.reply_to_press = "Not yours to answer"
        presser = rig.user if asked.conversation.direct else standin.user(2)
        await standin.press(rig.bot, standin.posts[0], presser, BUTTONS[0].data)

        assert await rig.until(lambda: standin.whispers) == ["Not yours to answer"]
        (press,) = rig.inbox.presses
        assert (press.data, press.conversation.sender) == (BUTTONS[0].data, presser)
        assert press.conversation.address == asked.conversation.address
        assert press.conversation.direct == asked.conversation.direct
        assert len(standin.posts) == 1

    async def test_a_press_with_no_reply_shows_nothing(self, standin, rig):
        await rig.adapter.send(rig.post("may I", buttons=BUTTONS))
        await standin.press(rig.bot, standin.posts[0], rig.user, "c")
        await rig.until(lambda: rig.inbox.presses)
        await rig.hear("a marker")
        assert (standin.whispers, len(standin.posts)) == ([], 1)


class TestFiles:
    async def test_files_come_with_one_message_and_can_be_fetched_after_a_restart(
        self, subject, rig
    ):
        files = [("a.png", "image/png", bytes(range(256)) * 1000), ("글.txt", "text/plain", b"hi")]
        files = files[: subject.files_in_a_message]
        message = await rig.hear("look", files=files)
        assert (message.text, message.mentions_bot) == ("look", True)
        await rig.restart()
        fetched = [
            (file.name, file.media_type, b"".join([c async for c in rig.adapter.download(file)]))
            for file in message.attachments
        ]
        assert fetched == files
        assert [file.size for file in message.attachments] == [len(data) for *_, data in files]
        assert not leaks_a_token(rig, *message.attachments)

    async def test_an_upload_lands_at_its_address(self, standin, rig, asked, tmp_path):
        path = tmp_path / "on-disk"
        path.write_bytes(bytes(range(256)) * 1000)
        await rig.adapter.upload(asked.conversation.address, path, "changes.diff", "key")
        assert places(standin.posts) == [place_of(asked)]
        assert standin.posts[0].file == ("changes.diff", path.read_bytes())


async def test_an_address_is_located_as_a_message_there_would_be(rig, asked):
    await rig.restart()
    heard = asked.conversation
    sender = heard.sender if heard.direct else ""
    expected = replace(heard, sender=sender, opens=None, thread=heard.address.thread)
    assert await rig.adapter.locate(heard.address) == expected


async def test_a_channel_has_its_name(rig, standin, subject):
    chat = rig.channel
    if subject.adapter is Matrix:
        chat = standin.create_room(rig.user, preset="public_chat", name="Lobby")
        standin.as_bot(rig.bot, "POST", "join", chat)
    await rig.restart()
    names = {Slack: f"name-of-{chat.lower()}", Telegram: "A group", Discord: "general"}
    assert await rig.adapter.chat_name(chat) == names.get(subject.adapter, "Lobby")


async def test_a_chat_that_doesnt_exist_cant_be_located(rig, standin):
    with pytest.raises(RefusedError):
        await rig.adapter.locate(rig.address(standin.user(404)))


async def test_a_persons_direct_chat_is_found_and_takes_a_post(rig, standin):
    expected = standin.direct(rig.bot, rig.user)
    await rig.restart()
    chat = await rig.adapter.direct_chat(rig.user)
    await rig.adapter.send(rig.post("a report", rig.address(chat)))
    assert places(standin.posts) == [(expected, None)]
