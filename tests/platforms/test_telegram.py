"""The Telegram adapter against the stand-in."""

import asyncio
import traceback

import pytest
from msgspec.structs import replace

from laneway.domain.commands import COMMANDS
from laneway.domain.conversation import Address, Attachment
from laneway.domain.errors import (
    BadCredentialsError,
    BadFormatError,
    RateLimitedError,
    RefusedError,
    StoreError,
    UnreachableError,
)
from laneway.domain.posts import Button, Part, Post
from laneway.platforms.telegram.adapter import Telegram
from tests.standins.base import Fault
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_rules import FloodControl

ALICE, BOB = "100001", "100002"
PICTURES = [(f"{n}.png", "image/png", b"png") for n in range(3)]


class Rig:
    """One bot, its adapter, and the inbox that records what the adapter hands over."""

    def __init__(self, telegram):
        self.telegram = telegram
        self.bot = telegram.add_bot("tg")
        self.queue = telegram.updates(self.bot)
        self.adapter = Telegram("tg", token=self.bot.config["token"], api_url=telegram.url)
        self.dm = telegram.direct(self.bot, ALICE)
        self.events = []
        self.connections = 0
        self.storing = asyncio.Event()
        self.storing.set()
        self.store_fails = False
        self.listener = None

    async def receive(self, message):
        self._note(message)
        await self.storing.wait()
        if self.store_fails:
            raise StoreError("the disk is full")

    async def press(self, press):
        self._note(press)
        return "Not yours. " * 30 if press.conversation.sender == BOB else None

    async def chat_moved(self, old_chat, new_chat):
        self._note((old_chat, new_chat))

    def connected(self):
        self.connections += 1
        self.telegram.changed()

    def _note(self, event):
        self.events.append(event)
        self.telegram.changed()

    async def listen(self):
        await self.stop()
        before = self.connections
        self.listener = asyncio.create_task(self.adapter.listen(self))
        await self.telegram.until(lambda: self.connections > before)

    async def stop(self):
        if self.listener:
            self.listener.cancel()
            await asyncio.gather(self.listener, return_exceptions=True)

    async def say(self, chat, text, user=ALICE, **options):
        return await self.telegram.say(self.bot, chat, user, text, **options)

    async def got(self, count):
        await self.telegram.until(lambda: len(self.events) >= count)
        return self.events

    async def confirmed(self):
        await self.telegram.until(lambda: not self.queue.pending)
        return self.events

    def album_item(self, user, album, number):
        chat = {"id": int(user), "type": "private"}
        item = {"message_id": number, "date": 1, "chat": chat, "from": {"id": int(user)}}
        self.queue.put("message", item | {"media_group_id": album, "document": {"file_id": "f"}})

    def post(self, chat, text="hi", thread=None, **fields):
        (part,) = self.adapter.split(text)
        return Post(Address("telegram", "tg", chat, thread), part, "key", **fields)

    def last_call(self, method):
        return [parameters for name, parameters in self.telegram.calls if name == method][-1]


@pytest.fixture
async def rig():
    async with TelegramStandIn() as telegram:
        rig = Rig(telegram)
        yield rig
        await rig.stop()
        await rig.adapter.close()
        assert telegram.violations == []


async def test_the_command_menu_is_registered(rig):
    await rig.listen()
    assert await rig.telegram.until(lambda: rig.telegram.login(rig.bot).menu) == COMMANDS


async def test_the_backlog_arrives_in_order(rig):
    for number in range(250):
        await rig.say(rig.dm, f"m{number}")
    await rig.listen()
    assert [message.text for message in await rig.confirmed()] == [f"m{n}" for n in range(250)]


async def test_a_batch_overlaps_and_is_confirmed_only_once_stored(rig):
    rig.storing.clear()
    for text in "abc":
        await rig.say(rig.dm, text)
    await rig.listen()
    await rig.got(3)
    await rig.telegram.until(lambda: rig.telegram.login(rig.bot).menu)
    assert (len(rig.queue.pending), rig.queue.polls) == (3, 1)
    rig.storing.set()
    assert len(await rig.confirmed()) == 3


async def test_what_could_not_be_stored_comes_again(rig):
    rig.store_fails = True
    await rig.listen()
    await rig.say(rig.dm, "keep me")
    with pytest.raises(StoreError):
        await rig.listener
    rig.store_fails = False
    await rig.listen()
    first, again = await rig.confirmed()
    assert first == again


async def test_update_ids_may_start_anew(rig, monkeypatch):
    monkeypatch.setattr("laneway.platforms.telegram.polling.POLL_SECONDS", 1)
    await rig.listen()
    await rig.say(rig.dm, "before")
    await rig.telegram.until(lambda: rig.events and rig.queue.polls >= 4)
    rig.queue.next_id = 5
    await rig.say(rig.dm, "after a quiet week")
    assert (await rig.got(2))[1].text == "after a quiet week"


async def test_an_unreadable_update_holds_up_nothing(rig, caplog):
    rig.queue.put("message", {"text": "private words"})
    await rig.say(rig.dm, "next")
    await rig.listen()
    assert [message.text for message in await rig.confirmed()] == ["next"]
    assert "update 1000: skipped a payload" in caplog.text
    assert "private words" not in caplog.text


async def test_topics_are_threads_and_reply_chains_are_not(rig):
    forum, plain = rig.telegram.channel(), rig.telegram.group("supergroup")
    topic, own_topic = rig.telegram.thread(forum), rig.telegram.thread(rig.dm, bot=rig.bot)
    await rig.say(forum, "in a topic", thread=topic)
    await rig.say(forum, "in General")
    await rig.say(rig.dm, "in a private topic", thread=own_topic)
    root = await rig.say(plain, "root", user=BOB)
    await rig.say(plain, "reply", reply_to=root.id)
    await rig.listen()
    addresses = [message.conversation.address for message in await rig.confirmed()]
    places = [(forum, topic), (forum, None), (rig.dm, own_topic), (plain, None), (plain, None)]
    assert [(address.chat, address.thread) for address in addresses] == places

    for chat, thread in places:
        await rig.adapter.send(rig.post(chat, thread=thread))
    assert [(post.chat, post.thread) for post in rig.telegram.posts] == places


async def test_general_is_sent_to_without_its_id(rig):
    await rig.adapter.send(rig.post(rig.telegram.channel(), thread="1"))
    assert "message_thread_id" not in rig.last_call("sendMessage")


async def test_edits_anonymous_admins_and_bots_are_marked(rig):
    chat = rig.telegram.group()
    said = await rig.say(chat, "tpyo")
    await rig.telegram.edit(rig.bot, said, "typo")
    await rig.say(chat, "admin", anonymous=True)
    await rig.say(chat, "beep", is_bot=True)
    await rig.listen()
    first, edit, admin, bot = await rig.confirmed()
    assert edit == replace(first, text="typo", edited=True, edited_at=edit.edited_at)
    assert (admin.anonymous, admin.from_bot, bot.from_bot) == (True, False, True)


async def test_an_album_is_one_message_and_other_chats_pass_it(rig):
    await rig.listen()
    said = await rig.say(rig.telegram.group(), "compare", files=PICTURES)
    await rig.say(rig.dm, "meanwhile")
    (other,) = await rig.got(1)
    assert (other.text, len(rig.queue.pending)) == ("meanwhile", 4)
    _, album = await rig.confirmed()
    assert (album.id, album.text, album.mentions_bot) == (said.id, "compare", True)
    assert [file.name for file in album.attachments] == ["0.png", "1.png", "2.png"]
    assert rig.queue.polls < 10


async def test_an_album_may_span_polls_and_a_restart(rig):
    await rig.listen()
    rig.album_item(ALICE, "a", 1)
    await rig.telegram.until(lambda: rig.queue.polls >= 3)
    await rig.listen()
    await rig.telegram.until(lambda: rig.queue.polls >= 5)
    rig.album_item(ALICE, "a", 2)
    (album,) = await rig.confirmed()
    assert (album.id, len(album.attachments)) == ("1", 2)


async def test_the_senders_next_message_ends_an_album_and_follows_it(rig):
    await rig.say(rig.dm, "first", files=PICTURES)
    await rig.say(rig.dm, "second", files=PICTURES)
    await rig.say(rig.dm, "third")
    await rig.listen()
    assert [message.text for message in await rig.confirmed()] == ["first", "second", "third"]
    assert rig.queue.polls == 2


async def test_a_text_that_the_client_cut_is_one_message_and_short_ones_pass_it(rig):
    log = "".join(f"line {number}\n" for number in range(900)) + "FATAL"
    await rig.listen()
    first = await rig.say(rig.dm, log[:4096])
    await rig.say(rig.telegram.direct(rig.bot, BOB), "meanwhile", BOB)
    await asyncio.sleep(1.2)
    assert [message.text for message in rig.events] == ["meanwhile"]
    head, _, tail = log[4096:].rpartition("\n")
    parts = [await rig.say(rig.dm, head), await rig.say(rig.dm, tail)]
    _, whole = await rig.confirmed()
    assert (whole.id, whole.text, whole.parts) == (first.id, log, tuple(p.id for p in parts))

    await rig.telegram.edit(rig.bot, parts[1], "FINE")
    *_, edit = await rig.got(3)
    assert (edit.id, edit.edited, edit.text) == (first.id, True, log.replace("FATAL", "FINE"))


async def test_a_command_or_a_later_message_is_no_part_of_a_long_text(rig):
    await rig.say(rig.dm, "a" * 4096)
    await rig.say(rig.dm, "!stop")
    await rig.say(rig.dm, "b" * 4096)
    rig.queue.pending[-1]["message"]["date"] -= 60
    await rig.say(rig.dm, "c")
    await rig.listen()
    assert [message.text[0] for message in await rig.confirmed()] == ["a", "!", "b", "c"]


async def test_interleaved_albums_are_never_confirmed_in_part(rig):
    rig.album_item(ALICE, "a", 1)
    rig.album_item(BOB, "b", 1)
    for number in range(2, 11):
        rig.album_item(ALICE, "a", number)
    await rig.listen()
    await rig.telegram.until(lambda: rig.queue.polls >= 2)
    await rig.listen()
    stored, again, bobs = await rig.confirmed()
    assert (stored, len(bobs.attachments)) == (again, 1)


@pytest.mark.parametrize("before", [0, 99])
async def test_an_album_in_a_long_backlog_stays_whole(rig, before):
    chat = rig.telegram.group()
    for number in range(150):
        if number == before:
            await rig.say(rig.dm, "album", files=PICTURES)
        await rig.say(chat, "text")
    await rig.listen()
    sizes = [len(message.attachments) for message in await rig.confirmed()]
    assert sorted(sizes) == [0] * 150 + [3]


async def test_an_upgrade_is_recorded_between_the_messages_around_it(rig):
    old = rig.telegram.group()
    await rig.say(old, "before")
    new = rig.telegram.upgrade(rig.bot, old)
    await rig.say(new, "after")
    await rig.listen()
    before, *moves, after = await rig.confirmed()
    assert (before.text, set(moves), after.text) == ("before", {(old, new)}, "after")


async def test_sends_follow_an_upgrade_and_edits_find_the_right_message(rig, tmp_path):
    old = rig.telegram.group()
    earlier = await rig.adapter.send(rig.post(old))
    new = rig.telegram.upgrade(rig.bot, old)
    later = await rig.adapter.send(rig.post(old, reply_to=earlier))
    assert "reply_parameters" not in rig.last_call("sendMessage")
    await rig.adapter.edit(later, rig.post(old, "edited"))
    with pytest.raises(RefusedError):
        await rig.adapter.edit(earlier, rig.post(old, "wrong"))
    (tmp_path / "f").write_text("x")
    await rig.adapter.upload(rig.post(old).address, tmp_path / "f", "f", "key")
    posts = [(post.chat, post.text) for post in rig.telegram.posts]
    assert posts == [(old, "hi"), (new, "edited"), (new, "")]


async def test_an_answer_in_a_group_replies_even_if_the_question_is_gone(rig):
    await rig.adapter.send(rig.post(rig.telegram.group(), reply_to="77"))
    assert rig.last_call("sendMessage")["reply_parameters"]["message_id"] == 77


async def test_plain_text_is_not_parsed(rig):
    await rig.adapter.send(rig.post(rig.dm, "**a** <b> &amp;amp;", plain=True))
    assert rig.telegram.posts[0].text == "a <b> &amp;"


async def test_buttons(rig):
    forum = rig.telegram.channel()
    topic = rig.telegram.thread(forum)
    question = rig.post(forum, "Run?", topic, buttons=(Button("Allow", "y"), Button("Deny", "n")))
    message_id = await rig.adapter.send(question)
    (post,) = rig.telegram.posts
    assert post.buttons == {"Allow": "y", "Deny": "n"}

    await rig.listen()
    for user in BOB, ALICE:
        await rig.telegram.press(rig.bot, post, user, "y")
    await rig.telegram.until(lambda: not rig.telegram.login(rig.bot).open_queries)
    presses = [(p.conversation.sender, p.conversation.address, p.data) for p in rig.events]
    assert presses == [(BOB, question.address, "y"), (ALICE, question.address, "y")]
    assert [len(text) for text in rig.telegram.whispers] == [200]

    for _ in range(2):
        await rig.adapter.edit(message_id, rig.post(forum, "Allowed", topic))
    assert (post.text, post.buttons, post.edits) == ("Allowed", {}, 1)


@pytest.mark.parametrize(("reactions", "method"), [(True, "Reaction"), (False, "Action")])
async def test_a_message_is_acknowledged_by_reaction_or_else_by_typing(rig, reactions, method):
    chat = rig.telegram.group(reactions=reactions)
    said = await rig.say(chat, "hi")
    await rig.adapter.acknowledge(rig.post(chat).address, said.id)
    assert rig.telegram.acknowledged == [chat]
    assert rig.telegram.calls[-1][0].endswith(method)


async def download(rig, attachment):
    return b"".join([chunk async for chunk in rig.adapter.download(attachment)])


async def test_a_voice_note_is_marked_and_can_be_fetched(rig):
    await rig.say(rig.dm, "", files=[("note", "audio/ogg", b"ogg" * 100_000)])
    await rig.listen()
    (file,) = (await rig.got(1))[0].attachments
    assert (file.voice, file.size) == (True, 300_000)
    assert await download(rig, file) == b"ogg" * 100_000


async def test_file_limits_are_named(rig, tmp_path):
    rig.telegram.files["big"] = bytes(20 * 2**20 + 1)
    with pytest.raises(RefusedError, match="20 MB"):
        await download(rig, Attachment("big", "video/mp4", "big"))
    with (tmp_path / "big").open("wb") as file:
        file.truncate(50 * 2**20 + 1)
    with pytest.raises(RefusedError, match="50 MB"):
        await rig.adapter.upload(rig.post(rig.dm).address, tmp_path / "big", "big", "key")


@pytest.mark.parametrize(("content", "cause"), [(b"", "non-empty"), (b"full", "50 MB")])
async def test_a_refused_file_is_not_blamed_on_markup(rig, tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr("tests.standins.telegram_api.MAX_REQUEST_BYTES", 4)
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(RefusedError, match=cause):
        await rig.adapter.upload(rig.post(rig.dm).address, tmp_path / "f", "f", "key")


async def test_an_upload_keeps_its_topic_and_name(rig, tmp_path):
    forum = rig.telegram.channel()
    address = rig.post(forum, thread=rig.telegram.thread(forum)).address
    (tmp_path / "f").write_bytes(b"\0\1")
    await rig.adapter.upload(address, tmp_path / "f", '보고서 "1"\r\n.pdf', "key")
    (post,) = rig.telegram.posts
    assert (post.thread, post.file) == (address.thread, ('보고서 "1".pdf', b"\0\1"))


def assert_no_secret(error, rig):
    told = "".join(traceback.format_exception(error))
    assert "secret-token" not in told
    assert rig.telegram.url.removeprefix("http://") not in told


@pytest.mark.parametrize(
    ("fault", "error", "posts"),
    [
        ("rate_limit", RateLimitedError, 0),
        ("server_error", UnreachableError, 0),
        ("lost_reply", UnreachableError, 1),
        ("bad_format", BadFormatError, 0),
        ("gone", RefusedError, 0),
    ],
)
async def test_a_failed_send_is_classified_and_not_repeated(rig, fault, error, posts):
    rig.telegram.faults.append(Fault(fault))
    with pytest.raises(error) as caught:
        await rig.adapter.send(rig.post(rig.dm))
    assert len(rig.telegram.posts) == posts
    assert_no_secret(caught.value, rig)


async def test_a_rate_limit_reports_the_full_wait_for_edits_too(rig):
    message_id = await rig.adapter.send(rig.post(rig.dm))
    rig.telegram.faults.append(Fault("rate_limit", retry_after=30))
    with pytest.raises(RateLimitedError) as caught:
        await rig.adapter.edit(message_id, rig.post(rig.dm, "new"))
    assert caught.value.retry_after == 30
    address = rig.post(rig.dm).address
    assert rig.adapter.rates(address, "edit") == rig.adapter.rates(address, "send")


async def test_a_refused_format_does_not_quote_the_message(rig):
    with pytest.raises(BadFormatError) as caught:
        await rig.adapter.send(replace(rig.post(rig.dm), part=Part("<password>", "")))
    assert "password" in rig.telegram.violations.pop()
    assert "password" not in str(caught.value)


async def test_a_topic_that_is_no_number_is_refused(rig):
    with pytest.raises(RefusedError, match="'news'"):
        await rig.adapter.send(rig.post(rig.dm, thread="news"))


@pytest.mark.parametrize(("chat", "which"), [("5", 0), ("5", 1)])
async def test_each_rate_used_to_the_full_stays_within_telegrams(rig, chat, which):
    rate, flood = rig.adapter.rates(rig.post(chat).address, "send")[which], FloodControl()
    assert rate.burst >= 3
    for call in range(200):
        at = max(0, call + 1 - rate.burst) / rate.per_second
        flood.count(str(call) if which else chat, at)


async def test_a_revoked_token_says_how_to_get_another(rig):
    await rig.listen()
    rig.telegram.revoke(rig.bot)
    with pytest.raises(BadCredentialsError, match="BotFather") as caught:
        await rig.listener
    assert_no_secret(caught.value, rig)


async def test_a_webhook_is_reported_and_left_alone(rig):
    rig.queue.webhook = True
    with pytest.raises(BadCredentialsError, match="deleteWebhook"):
        await rig.adapter.listen(rig)
    assert (rig.connections, rig.queue.webhook) == (0, True)


async def test_a_second_poller_is_reported(rig):
    await rig.listen()
    await rig.telegram.until(lambda: rig.queue.polls == 2)
    await rig.queue.poll()
    with pytest.raises(UnreachableError, match="Another program"):
        await rig.listener


async def test_a_lost_connection_ends_listening(rig):
    await rig.listen()
    await rig.telegram.until(lambda: rig.queue.polls == 2)
    await rig.telegram.drop_connections()
    with pytest.raises(UnreachableError) as caught:
        await rig.listener
    assert_no_secret(caught.value, rig)


async def test_a_server_that_is_not_the_bot_api_is_unreachable(rig):
    adapter = Telegram("tg", token="1:secret-token", api_url=f"{rig.telegram.url}/elsewhere")
    with pytest.raises(UnreachableError, match="HTTP 404") as caught:
        await adapter.send(rig.post(rig.dm))
    await adapter.close()
    assert_no_secret(caught.value, rig)
