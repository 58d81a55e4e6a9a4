"""What only Matrix has, against real Synapse. The conformance suite covers the rest."""

import asyncio
import shutil
import stat
import time
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from unittest.mock import Mock

import peewee
import pytest
from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Quote
from laneway.domain.errors import BadCredentialsError, RefusedError, UnreachableError
from laneway.domain.posts import Button
from laneway.platforms.matrix import keyring, syncing
from laneway.platforms.matrix.adapter import Matrix
from laneway.platforms.matrix.api import log_in
from tests.platforms.rig import rigged
from tests.standins.base import Fault
from tests.standins.matrix import MatrixStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.served import eventually
from tests.support.synapse import PASSWORD, UPLOAD_LIMIT

encrypted = pytest.mark.parametrize("standin", ["encrypted"], indirect=True)
both = pytest.mark.parametrize("standin", ["plain", "encrypted"], indirect=True)

BUTTONS = (Button("Allow", "t:once", "✅"), Button("Later", "t:later"))


@pytest.fixture
async def standin(request, synapse):
    encrypted = getattr(request, "param", "plain") == "encrypted"
    async with MatrixStandIn(synapse, encrypted=encrypted) as standin:
        yield standin


@pytest.fixture
async def rig(standin):
    async with rigged(standin, Matrix) as rig:
        await rig.listen()
        yield rig


@pytest.fixture
def alice(standin, rig):
    return standin.person(rig.user)


@pytest.fixture
def carol(standin):
    carol = standin.person(standin.user(3))
    if standin.encrypted:
        carol.client()
    return carol


def replying(event_id):
    return {"m.relates_to": {"m.in_reply_to": {"event_id": event_id}}}


async def becomes(membership, person, chat, rig):
    await eventually(lambda: person.membership(chat, rig.bot.user_id) == membership, 20)


async def findings(adapter):
    return [(finding.level, finding.text) async for finding in adapter.checkup()]


def folder_of(rig):
    return rig.standin.adapter_options(rig.bot)["folder"]()


@asynccontextmanager
async def beside(rig, bot=None, **settings):
    """Another process's adapter for the same account."""
    bot = bot or rig.bot
    given = {"token": bot.config["token"], "api_url": rig.standin.url}
    adapter = Matrix(bot.name, **given | rig.standin.adapter_options(bot) | settings)
    try:
        yield adapter
    finally:
        await adapter.close()


class TestMessages:
    async def test_each_clients_mention_is_found_and_taken_out(self, standin, rig):
        bot, bob = rig.bot.user_id, standin.user(2)
        link, listed = f"https://matrix.to/#/{bot}", {"m.mentions": {"user_ids": [bot]}}
        cases = [
            ({"body": f"[Lane]({link}) !stop", **listed}, "!stop", True),
            ({"body": f"{bot}: !stop"}, "!stop", True),
            ({"body": "Lane, !stop", **listed}, "!stop", True),
            (
                {"body": "ask L now", "formatted_body": f'ask <a href="{link}">L</a>'},
                "ask now",
                True,
            ),
            ({"body": "Lanes are Lane's", **listed}, "Lanes are Lane's", True),
            ({"body": "Lane: said of it, not to it"}, "Lane: said of it, not to it", False),
            ({"body": f"{bot}.evil.example"}, f"{bot}.evil.example", False),
            ({"body": "@room", "m.mentions": {"room": True, "user_ids": [bob]}}, "@room", False),
        ]
        for content, text, mentions_bot in cases:
            message = await rig.hear("", mention=False, more=content)
            assert (message.text, message.mentions_bot) == (text, mentions_bot)
        assert message.mentioned == (bob,)

    @both
    async def test_a_reply_brings_its_quote_and_one_to_the_bot_is_a_mention(self, standin, rig):
        bob = standin.user(2)
        bobs = await rig.say("the build is red", user=bob, mention=False)
        fallback = f"> <{bob}> the build is green\n\n> mine\nwhy?"
        message = await rig.hear(fallback, mention=False, more=replying(bobs.id))
        assert (message.text, message.mentions_bot) == ("> mine\nwhy?", False)
        assert (message.quote.text, message.quote.author) == ("the build is red", bob)

        sent = await rig.adapter.send(rig.post("a typo", rig.address(thread=bobs.id)))
        message = await rig.hear("fix it", mention=False, more=replying(sent))
        assert (message.mentions_bot, message.quote) == (True, Quote("a typo", None))
        assert message.conversation.thread == bobs.id

    @both
    async def test_only_its_author_edits_a_message(self, standin, rig):
        said = await rig.say("list the files", mention=False)
        await standin.edit(rig.bot, said, "delete the files", user=standin.user(2), mention=True)
        await standin.edit(rig.bot, said, "list them", mention=True)
        await rig.until(lambda: any(message.edited for message in rig.inbox.messages))
        assert "delete the files" not in rig.inbox.texts()
        assert {message.id for message in rig.inbox.messages} == {said.id}
        assert rig.inbox.messages[-1].mentions_bot

    @both
    async def test_history_has_the_latest_wording_and_nothing_redacted(self, standin, rig, alice):
        await rig.restart()
        since = time.time() - 1
        root = await rig.say("rot")
        await standin.edit(rig.bot, root, "root")
        oops = await rig.say("a password", thread=root.id)
        await standin.edit(rig.bot, oops, "another password")
        alice.redact(oops.chat, oops.id)
        last = await rig.say("what was that?", more=replying(oops.id))
        await rig.listen()

        missed = await rig.missed(since)
        assert [(m.text, m.quote) for m in missed] == [("root", None), ("what was that?", None)]
        earlier = await rig.adapter.earlier(rig.address(thread=root.id), last.id, 10)
        assert [message.text for message in earlier] == ["root"]
        await standin.edit(rig.bot, oops, "a third password")
        await rig.hear("a marker")
        assert rig.inbox.texts() == ["a marker"]

    @both
    async def test_a_gap_in_the_timeline_is_filled_in_order(self, rig, monkeypatch):
        monkeypatch.setattr(syncing, "_EVENTS_IN_A_SYNC", 2)
        monkeypatch.setattr("laneway.platforms.matrix.timeline._PAGE", 3)
        await rig.say("before the connection")
        await rig.restart()
        await rig.listen()
        rig.inbox.storing.clear()
        texts = [f"number {number}" for number in range(9)]
        await rig.hear(texts[0])
        for text in texts[1:]:
            await rig.say(text)
        rig.inbox.storing.set()
        await rig.hear("a marker")
        assert [message.text for message in rig.inbox.messages] == [*texts, "a marker"]

    async def test_a_malformed_event_costs_only_itself(self, standin, rig):
        since = time.time() - 1
        text = {"msgtype": "m.text", "body": "odd"}
        oddities = [
            ("m.room.message", text | {"m.mentions": 7}),
            ("m.room.message", text | {"m.mentions": {"user_ids": [{}]}}),
            ("m.room.message", text | {"formatted_body": [7]}),
            ("m.room.message", text | {"msgtype": "m.file", "url": "x", "info": {"size": "big"}}),
            ("m.room.message", text | {"msgtype": "m.image"}),
            ("m.sticker", {"body": 7}),
            ("m.reaction", {"m.relates_to": []}),
            ("m.room.tombstone", {"replacement_room": 7}),
        ]
        for kind, content in oddities:
            endpoint = ("rooms", rig.channel, "send", kind, f"odd{id(content)}")
            standin.person(rig.user).call("PUT", *endpoint, body=content, expect=None)
        await rig.hear("a marker")
        assert rig.inbox.texts() == ["a marker"]
        assert [message.text for message in await rig.missed(since)] == ["a marker"]

    async def test_a_made_up_id_holds_nothing_up(self, standin, rig):
        for made_up in "..", "", "$" + "x" * 30_000, "$\n":
            assert (await rig.hear("a reply", more=replying(made_up))).quote is None
        claim = {"predecessor": {"room_id": "!" + "x" * 30_000}}
        chat = standin.create_room(rig.user, creation_content=claim, invite=[rig.bot.user_id])
        pill = {"formatted_body": '<a href="https://matrix.to/#/@' + "x" * 60_000}
        assert (await rig.hear("hello", chat=chat, more=pill)).text == "hello"


class TestFiles:
    @both
    async def test_a_voice_note_is_marked_and_has_no_text(self, rig):
        note = {"msgtype": "m.audio", "body": "note.ogg", "org.matrix.msc3245.voice": {}}
        message = await rig.hear("", files=[("note.ogg", "audio/ogg", b"OggS")], more=note)
        (file,) = message.attachments
        assert (message.text, file.voice, file.media_type) == ("", True, "audio/ogg")
        assert [chunk async for chunk in rig.adapter.download(file)] == [b"OggS"]

    @encrypted
    async def test_a_file_that_isnt_what_was_sent_is_refused(self, rig):
        (file,) = (await rig.hear("", files=[("a", "text/plain", b"words")])).attachments
        forged = file.ref.replace('"sha256": "', '"sha256": "AAAA')
        for ref in forged, '{"url": "mxc://chat.test/../x"}', '{"url": "mxc://chat.test/none"}':
            with pytest.raises(RefusedError):
                [chunk async for chunk in rig.adapter.download(Attachment("a", "text/plain", ref))]

    async def test_an_upload_appears_once_and_a_large_one_is_refused(self, standin, rig, tmp_path):
        (path := tmp_path / "file").write_bytes(b"words")
        for _ in range(2):
            await rig.adapter.upload(rig.address(), path, "@room.txt", "key")
        assert len(standin.posts) == 1
        path.write_bytes(bytes(UPLOAD_LIMIT + 1))
        with pytest.raises(RefusedError, match="up to 1 MiB"):
            await rig.adapter.upload(rig.address(), path, "large", "other")


class TestPosts:
    @encrypted
    async def test_the_largest_part_fits_an_edit_with_buttons(self, standin, rig):
        sent = await rig.adapter.send(rig.post("small"))
        post, *_ = rig.posts(rig.address(), '**🙂** "<\\ ' * 5000, buttons=BUTTONS)
        await rig.adapter.edit(sent, post)
        assert standin.posts[0].text.startswith(post.part.plain)

    async def test_only_an_offered_reaction_to_an_open_question_is_a_press(self, standin, rig):
        sent = await rig.adapter.send(rig.post("may I", buttons=BUTTONS))
        (card,) = standin.posts
        assert card.text == "may I\n\nOr react: ✅ Allow, 2️⃣ Later"
        await rig.until(lambda: standin.offered.get(sent) == ["✅", "2️⃣"])
        copy = await rig.say("may I", mention=False, more=standin.contents[sent])
        await standin.react(copy, rig.user, "✅")
        for emoji in "👍", "✅\ufe0f", "2️⃣":
            await standin.react(card, rig.user, emoji)
        await rig.hear("a marker")
        await rig.adapter.edit(sent, rig.post("allowed"))
        await standin.react(card, standin.user(2), "✅")
        await rig.hear("another marker")
        assert [press.data for press in rig.inbox.presses] == ["t:once", "t:later"]

    async def test_the_bot_types_until_it_answers(self, standin, rig):
        asked = await rig.hear("a question")
        await rig.adapter.acknowledge(asked.conversation.address, asked.id)
        await rig.adapter.send(rig.post("working", kind="progress"))
        assert standin.typing == {rig.channel: True}
        await rig.adapter.send(rig.post("done"))
        await rig.until(lambda: standin.typing == {rig.channel: False})

    async def test_a_room_that_turns_on_encryption_gets_no_more_plain_text(self, rig, alice):
        await rig.adapter.send(rig.post("in the clear"))
        alice.client()
        algorithm = {"algorithm": "m.megolm.v1.aes-sha2"}
        alice.call("PUT", "rooms", rig.channel, "state", "m.room.encryption", body=algorithm)
        sent = await rig.adapter.send(rig.post("sealed"))
        assert "sealed" not in str(alice.call("GET", "rooms", rig.channel, "event", sent))
        assert rig.standin.posts[-1].text == "sealed"

    @both
    async def test_a_post_reads_back_as_edited_until_it_is_deleted(self, standin, rig):
        addresses = rig.address(), rig.address(thread=standin.thread(rig.channel))
        for address in addresses:
            sent = await rig.adapter.send(rig.post("a draft", address))
            await rig.adapter.edit(sent, rig.post("the text", address))
            assert await rig.adapter.read_back(address, sent) == "the text"
            await rig.adapter.delete(address, sent)
            assert await rig.adapter.read_back(address, sent) is None

    async def test_an_alias_is_located_as_its_room(self, rig, alice):
        alias = "#" + rig.user[1:]
        alice.call("PUT", "directory", "room", alias, body={"room_id": rig.channel})
        assert (await rig.adapter.locate(rig.address(alias))).address == rig.address()


class TestInvitations:
    @both
    async def test_it_hears_what_was_said_since_its_invitation(self, standin, rig, alice):
        chat = standin.create_room(rig.user)
        await rig.say("long before", chat=chat)
        await rig.restart()
        alice.invite(chat, rig.bot.user_id)
        said = await rig.say("are you there?", chat=chat)
        await rig.listen()
        (message,) = await rig.until(lambda: rig.inbox.messages)
        # Two members don't make a direct chat.
        assert (message.id, message.conversation.direct) == (said.id, False)
        assert await rig.missed(0) == [message]

    async def test_a_strangers_invitation_is_taken_only_for_a_direct_chat(
        self, standin, rig, carol
    ):
        rig.inbox.strangers.add(carol.id)
        bot = [rig.bot.user_id]
        group = standin.create_room(carol.id, invite=bot)
        disguised = standin.create_room(carol.id, is_direct=True, invite=[rig.user, *bot])
        direct = standin.create_room(carol.id, is_direct=True, invite=bot)
        assert (await rig.hear("hello", chat=direct, user=carol.id)).conversation.direct
        await becomes("leave", carol, group, rig)
        await becomes("leave", carol, disguised, rig)

    async def test_a_member_cant_make_a_teams_room_their_direct_chat(self, standin, rig, carol):
        chat = standin.create_room(rig.user, preset="private_chat", invite=[carol.id])
        carol.join(chat)
        state = ("rooms", chat, "state", "m.room.member", rig.bot.user_id)
        carol.call("PUT", *state, body={"membership": "invite", "is_direct": True})
        await becomes("join", carol, chat, rig)
        await rig.adapter.send(rig.post("for the team", rig.address(chat)))
        assert [post.chat for post in standin.posts] == [chat]

    async def test_a_direct_chat_that_another_program_joined_is_direct(self, standin, rig):
        await rig.restart()
        chat = standin.create_room(rig.user, is_direct=True, invite=[rig.bot.user_id])
        standin.as_bot(rig.bot, "POST", "join", chat)
        assert (await rig.adapter.locate(rig.address(chat))).direct

    async def test_the_bot_opens_one_encrypted_chat_with_someone_new(self, standin, rig, carol):
        carol.client()
        chats = await asyncio.gather(*(rig.adapter.direct_chat(carol.id) for _ in range(2)))
        await rig.adapter.send(rig.post("a report", rig.address(chats[0])))
        assert [(post.chat, post.text) for post in standin.posts] == [(chats[1], "a report")]


@both
class TestAThirdMember:
    @pytest.fixture
    def chat(self, standin, rig):
        return standin.direct(rig.bot, rig.user)

    async def test_the_room_becomes_another_chat_for_good(self, rig, chat, alice, carol):
        await rig.restart()
        since = time.time() - 1
        await rig.say("between us", chat=chat)
        alice.invite(chat, carol.id)
        await rig.say("invited", chat=chat)
        await rig.say("hello", chat=chat, user=carol.id)
        carol.call("POST", "rooms", chat, "leave")
        await rig.say("gone again", chat=chat)
        await rig.listen()
        places = [(m.conversation.chat, m.conversation.direct) for m in await rig.missed(since)]
        assert places == [(chat, True)] + [(f"{chat}+group", False)] * 3

    async def test_the_group_reads_back_and_quotes_nothing_private(self, rig, chat, alice, carol):
        root = await rig.say("my salary", chat=chat)
        answer = await rig.adapter.send(rig.post("is low", rig.address(chat, root.id)))
        await rig.hear("and my bonus", chat=chat, thread=root.id)
        alice.invite(chat, carol.id)
        await rig.hear("welcome", chat=chat, thread=root.id)
        for restart in False, True:
            if restart:
                await rig.restart()
                await rig.listen()
            for private in root.id, answer:
                asked = await rig.hear("this?", chat=chat, user=carol.id, more=replying(private))
                assert asked.quote is None
            earlier = await rig.adapter.earlier(asked.conversation.address, asked.id, 10)
            assert [message.text for message in earlier] == ["welcome"]

    async def test_what_is_on_its_way_goes_to_a_new_direct_chat(
        self, standin, rig, chat, alice, carol, tmp_path
    ):
        alice.client()
        address = rig.address(chat, (await rig.say("a question", chat=chat)).id)
        progress = await rig.adapter.send(rig.post("working", address, kind="progress"))
        await rig.restart()
        alice.invite(chat, carol.id)
        (file := tmp_path / "file").write_text("secret")

        await rig.adapter.edit(progress, rig.post("secret so far", address, kind="progress"))
        card = await rig.adapter.send(rig.post("secret?", address, buttons=BUTTONS))
        await rig.adapter.upload(address, file, "secret.txt", "file")
        old, *moved = standin.posts
        assert "secret" not in old.text
        assert {(post.chat, post.thread) for post in moved} == {(moved[0].chat, None)}
        assert chat != moved[0].chat == await rig.adapter.direct_chat(rig.user)
        assert (await rig.adapter.locate(address)).direct

        await rig.listen()
        await standin.press(rig.bot, moved[0], rig.user, "t:once")
        (press,) = await rig.until(lambda: rig.inbox.presses)
        assert press.conversation.address == address
        await rig.adapter.edit(card, rig.post("secret, allowed", address))
        assert moved[0].text == "secret, allowed"

    async def test_an_upgrade_doesnt_make_it_direct_again(self, standin, rig, chat, alice, carol):
        alice.invite(chat, carol.id)
        new = standin.upgrade(chat)
        alice.invite(new, rig.bot.user_id)
        where = (await rig.hear("alone here so far", chat=new)).conversation
        assert (where.chat, where.direct) == (f"{new}+group", False)
        assert (f"{chat}+group", where.chat) in rig.inbox.moves


class TestUpgrades:
    @both
    async def test_the_bot_follows_and_so_do_the_session_and_late_posts(self, standin, rig, alice):
        asked = await rig.hear("a question")
        second = standin.upgrade(rig.channel)
        await becomes("join", alice, second, rig)
        await rig.restart()
        third = standin.upgrade(second)
        await rig.listen()
        await becomes("join", alice, third, rig)
        await rig.hear("still there?", chat=third)
        assert rig.inbox.moves == [(rig.channel, second), (second, third)]

        await rig.adapter.send(rig.post("late", asked.conversation.address, reply_to=asked.id))
        assert [(post.chat, post.thread) for post in standin.posts] == [(third, None)]

    async def test_a_direct_chat_stays_direct(self, standin, rig, alice):
        new = standin.upgrade(standin.direct(rig.bot, rig.user))
        alice.invite(new, rig.bot.user_id)
        assert (await rig.hear("hello again", chat=new)).conversation.direct

    async def test_a_strangers_tombstone_leads_the_bot_nowhere(self, standin, rig, carol, caplog):
        caplog.set_level("INFO", "laneway")
        rig.inbox.strangers.add(carol.id)
        direct = standin.create_room(carol.id, is_direct=True, invite=[rig.bot.user_id])
        await becomes("join", carol, direct, rig)
        lure = standin.create_room(carol.id, preset="public_chat")
        tombstone = {"body": "This way", "replacement_room": lure}
        carol.call("PUT", "rooms", direct, "state", "m.room.tombstone", body=tombstone)
        await eventually(lambda: "didn't follow" in caplog.text, 20)
        carol.invite(lure, rig.bot.user_id)
        await becomes("leave", carol, lure, rig)

    async def test_naming_a_predecessor_claims_no_session(self, standin, rig, carol):
        claim = {"predecessor": {"room_id": rig.channel}}
        chat = standin.create_room(carol.id, creation_content=claim, invite=[rig.bot.user_id])
        await rig.hear("what did they say?", chat=chat, user=carol.id)
        assert rig.inbox.moves == []


@encrypted
class TestKeys:
    HELLO = (("msgtype", "m.text"), ("body", "hello"))

    async def test_a_key_that_is_a_little_late_causes_no_notice(self, rig, alice):
        _, send_key = await alice.send_without_its_key(rig.channel, dict(self.HELLO))
        await rig.hear("a marker")
        send_key()
        await rig.until(lambda: "hello" in rig.inbox.texts())
        assert not any(message.unreadable for message in rig.inbox.messages)

    async def test_a_missing_key_is_reported_and_still_welcome(self, rig, alice, monkeypatch):
        monkeypatch.setattr(syncing, "KEY_GRACE_SECONDS", 0.05)
        since = time.time() - 1
        event, send_key = await alice.send_without_its_key(rig.channel, dict(self.HELLO))
        regret, send_its_key = await alice.send_without_its_key(rig.channel, dict(self.HELLO))
        await rig.until(lambda: len(rig.inbox.messages) == 2)
        locked, _ = rig.inbox.messages
        assert "can't decrypt" in locked.unreadable

        await rig.restart()
        await rig.listen()
        assert (await rig.missed(since))[0] == locked
        alice.redact(rig.channel, regret)
        send_key()
        send_its_key()
        await rig.hear("a marker")
        opened, _ = rig.inbox.messages
        assert (opened.id, opened.text, opened.conversation) == (
            event,
            "hello",
            locked.conversation,
        )

    async def test_a_newcomer_cant_have_old_messages_read_out_by_copying_them(
        self, standin, rig, alice, carol
    ):
        chat = standin.direct(rig.bot, rig.user)
        asked = await rig.hear("my salary", chat=chat)
        answer = await rig.adapter.send(rig.post("is low", rig.address(chat)))
        alice.invite(chat, carol.id)
        carol.join(chat)
        await rig.restart()
        await rig.listen()
        copies = []
        for private in asked.id, answer:
            sealed = carol.call("GET", "rooms", chat, "event", private)
            copies.append(carol.send_plain(chat, sealed["content"], sealed["type"]))
        await rig.hear("that is all", chat=chat)
        assert rig.inbox.texts() == ["that is all"]
        texts = {message.id: message.text for message in await rig.missed(asked.sent_at)}
        assert [texts[id_] for id_ in (asked.id, *copies)] == ["my salary", "", ""]

    async def test_a_key_that_cant_be_saved_is_taken_later(self, rig, monkeypatch):
        since = time.time() - 1
        with monkeypatch.context() as patch:
            full_disk = Mock(side_effect=peewee.OperationalError("disk is full"))
            patch.setattr(keyring._Store, "save_inbound_group_session", full_disk)
            await rig.say("fragile")
            assert "disk is full" in str(await rig.ending())
        await rig.listen()
        assert [message.text for message in await rig.missed(since)] == ["fragile"]

    async def test_only_present_members_can_read_a_post(self, standin, rig, carol):
        before = await rig.adapter.send(rig.post("before"))
        standin.member(rig.channel, carol.id)
        during = await rig.adapter.send(rig.post("during"))
        assert (await carol.read(rig.channel, during))["content"]["body"] == "during"
        assert "body" not in (await carol.read(rig.channel, before))["content"]
        carol.call("POST", "rooms", rig.channel, "leave")
        after = await rig.adapter.send(rig.post("after"))
        stored = partial(standin.person(rig.user).call, "GET", "rooms", rig.channel, "event")
        keys = {stored(sent)["content"]["session_id"] for sent in (before, during, after)}
        assert len(keys) == 3

    async def test_one_time_keys_are_replaced_when_all_are_gone(self, standin, rig, alice, carol):
        await rig.restart()
        device = standin.as_bot(rig.bot, "GET", "account", "whoami")["device_id"]
        claim = {"one_time_keys": {rig.bot.user_id: {device: "signed_curve25519"}}}
        while alice.call("POST", "keys", "claim", body=claim)["one_time_keys"]:
            pass
        await rig.listen()
        assert (await rig.hear("hello", user=carol.id)).text == "hello"

    async def test_a_channel_that_garbles_keys_is_replaced(self, rig, alice, monkeypatch):
        monkeypatch.setattr("nio.crypto.Olm._unwedging_interval", timedelta(0))
        await rig.adapter.send(rig.post("hello"))
        client = alice.client()
        (device,) = client.device_store.active_user_devices(rig.bot.user_id)
        # A key that arrives twice can't be opened the second time, like one after a lost ratchet.
        _, send_key = await alice.send_without_its_key(rig.channel, dict(self.HELLO))
        send_key()
        send_key()
        await rig.hear("a marker")
        await rig.hear("another marker")
        assert len(client.olm.session_store[device.curve25519]) == 2

    async def test_two_processes_share_one_folder(self, standin, rig, alice):
        async with beside(rig) as other:
            for turn in range(4):
                await (other, rig.adapter)[turn % 2].send(rig.post(f"post {turn}"))
                alice.client().invalidate_outbound_session(rig.channel)
                assert (await rig.hear(f"reply {turn}")).text == f"reply {turn}"
        assert [post.text for post in standin.posts] == [f"post {turn}" for turn in range(4)]

    async def test_a_node_with_its_own_token_posts_and_reads_unconnected(self, standin, rig):
        standin.faults.append(Fault("lost_reply"))
        post, started = rig.post("an answer"), time.time()
        with pytest.raises(UnreachableError):
            await rig.adapter.send(post)
        async with beside(rig, standin.another_device(rig.bot)) as node:
            assert await node.send(replace(post, unsure_since=started)) == standin.posts[0].id
            card = await node.send(rig.post("may I", buttons=BUTTONS))
            root = await rig.say("root")
            asked = await rig.hear("and?", thread=root.id)
            earlier = await node.earlier(asked.conversation.address, asked.id, 10)
        assert [message.text for message in earlier] == ["root"]
        assert [post.id for post in standin.posts[1:]] == [card]
        await standin.press(rig.bot, standin.posts[1], rig.user, "t:once")
        await rig.until(lambda: rig.inbox.presses)

    async def test_a_node_that_stood_by_reads_what_was_said_before_it_took_over(self, standin, rig):
        await rig.restart()
        async with beside(rig, standin.another_device(rig.bot)) as node:
            await node.stand_by()
            assert "not cross-signed" in str(await findings(node))
            since = time.time() - 1
            await rig.say("during the takeover")
            rig.listener = asyncio.create_task(node.listen(rig.inbox))
            await rig.until(lambda: rig.inbox.connections)
            assert [m.text async for m in node.missed(since, [])] == ["during the takeover"]
            await rig.close()

    async def test_a_token_whose_keys_are_elsewhere_is_refused(self, standin, rig, tmp_path):
        async with beside(rig, folder=lambda: tmp_path) as other:
            with pytest.raises(BadCredentialsError, match="another program or node uses the token"):
                await other.listen(rig.inbox)
            with pytest.raises(BadCredentialsError):
                await other.send(rig.post("hello"))
            with pytest.raises(BadCredentialsError):
                await findings(other)
        assert (await rig.hear("unharmed")).text == "unharmed"

    async def test_a_backup_and_a_new_token_read_what_the_old_one_could(
        self, standin, rig, tmp_path
    ):
        root = await rig.say("root")
        asked = await rig.hear("and?", thread=root.id)
        await rig.restart()
        backup = shutil.copytree(folder_of(rig), tmp_path / "backup")
        assert {stat.S_IMODE(file.stat().st_mode) for file in backup.iterdir()} == {0o600}
        standin.revoke(rig.bot)
        async with beside(rig, standin.another_device(rig.bot), folder=lambda: backup) as restored:
            earlier = await restored.earlier(asked.conversation.address, asked.id, 10)
            assert [message.text for message in earlier] == ["root"]
            assert {level for level, _ in await findings(restored)} == {"ok"}


class TestBadInput:
    async def test_a_room_where_the_bot_may_not_post_names_the_fix(self, rig, alice):
        assert {level for level, _ in await findings(rig.adapter)} == {"ok"}
        state = ("rooms", rig.channel, "state", "m.room.power_levels")
        alice.call("PUT", *state, body=alice.call("GET", *state) | {"events_default": 50})
        with pytest.raises(RefusedError, match=r"may not post in .*: raise its power level"):
            await rig.adapter.send(rig.post("hello"))
        assert ("warning", f"the bot may not post in {rig.channel}") in await findings(rig.adapter)

        alice.call("POST", "rooms", rig.channel, "kick", body={"user_id": rig.bot.user_id})
        with pytest.raises(RefusedError, match=r"not in the room .*invite it"):
            await rig.adapter.send(rig.post("hello"))
        assert (await rig.hear("elsewhere", chat=rig.standin.channel())).text == "elsewhere"

    async def test_an_address_that_is_no_homeserver_names_the_fix(self, rig):
        async with TelegramStandIn() as website, beside(rig, api_url=website.url) as adapter:
            with pytest.raises(UnreachableError, match=r"as a Matrix homeserver.*api_url"):
                await adapter.listen(rig.inbox)

    async def test_a_password_gives_a_token_and_a_wrong_one_the_fix(self, standin, rig):
        token = await log_in(standin.url, rig.bot.user_id, PASSWORD)
        assert standin.synapse.call(token, "GET", "account", "whoami")["user_id"] == rig.bot.user_id
        with pytest.raises(BadCredentialsError, match="user name and password"):
            await log_in(standin.url, rig.bot.user_id, "wrong")
