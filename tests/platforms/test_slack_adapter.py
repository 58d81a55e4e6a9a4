"""What is particular to Slack, against its stand-in. The rest is in the conformance suite."""

import asyncio
import logging
import re
import time
from importlib.resources import files

import pytest
from aiohttp import ClientTimeout, web
from msgspec.structs import replace
from yarl import URL

from laneway.domain.errors import (
    BadCredentialsError,
    BadFormatError,
    RateLimitedError,
    RefusedError,
    UnreachableError,
)
from laneway.domain.posts import Button
from laneway.platforms.slack import allowance, api, connection, directory
from laneway.platforms.slack.adapter import Slack
from laneway.platforms.slack.events import NO_PREVIEW
from laneway.platforms.slack.files import may_see_token
from tests.platforms.rig import rigged
from tests.standins.base import Fault, Said
from tests.standins.slack import SlackStandIn
from tests.standins.slack_rules import SlackError, methods
from tests.support.outside import needs_outside_data

DAY = 24 * 3600


@pytest.fixture
async def slack():
    async with SlackStandIn() as standin:
        yield standin


@pytest.fixture
async def idle(slack):
    async with rigged(slack, Slack) as rig:
        yield rig


@pytest.fixture
async def rig(idle):
    await idle.listen()
    return idle


@pytest.fixture
def socket(slack, idle):
    return slack.socket(idle.bot)


def refusing(error, **details):
    async def refuse(args):
        raise SlackError(error, **details)

    return refuse


def holding(user):
    """A hook that holds back the lookup of one user, and the event that lets it go."""
    release = asyncio.Event()

    async def hold(args):
        if args["user"] == user:
            await release.wait()

    return hold, release


async def download(rig, attachment):
    return b"".join([chunk async for chunk in rig.adapter.download(attachment)])


class TestReceiving:
    async def test_twins_in_either_order_give_equal_messages_and_both_are_acked(self, rig, socket):
        first, second = await rig.say("one"), await rig.say("two")
        await rig.until(lambda: socket.acked == 4)
        for said in first, second:
            (one,) = set(rig.inbox.copies(said))
            assert (one.mentions_bot, one.sender_name) == (True, "user1")

    async def test_twins_that_come_together_are_stored_once_and_then_both_acked(self, rig, socket):
        rig.inbox.storing.clear()
        await rig.hear("hello")
        await rig.adapter.send(rig.post("echo"))
        await rig.until(lambda: socket.acked == 1)
        assert (len(rig.inbox.messages), len(socket.unacked)) == (1, 2)
        rig.inbox.storing.set()
        await rig.until(lambda: not socket.unacked)

    async def test_an_event_is_acked_only_once_it_is_stored(self, slack, rig, socket):
        rig.inbox.storing.clear()
        await rig.hear("hello", mention=False)
        # Acks keep their order on the socket, so an early one would come before the echo's.
        await rig.adapter.send(rig.post("echo"))
        await rig.until(lambda: socket.acked == 1)
        ((waiting, _, _),) = socket.unacked.values()
        assert waiting["event"]["text"] == "hello"
        rig.inbox.storing.set()
        await rig.until(lambda: not socket.unacked)

    async def test_messages_are_handed_on_without_waiting_for_each_commit(self, rig):
        rig.inbox.storing.clear()
        for text in "one", "two", "three":
            await rig.hear(text)
        assert rig.inbox.texts() == ["one", "two", "three"]

    async def test_a_failure_to_store_leaves_the_event_for_slack_to_retry(self, rig, socket):
        async def full_disk(message):
            raise OSError("disk full")

        rig.inbox.receive = full_disk
        await rig.say("hello", mention=False)
        assert isinstance(await rig.ending(), OSError)

        await rig.restart()
        await rig.listen()
        await socket.retry_now()
        await rig.until(lambda: not socket.unacked)
        assert rig.inbox.texts() == ["hello"]

    async def test_an_unfurl_and_the_bots_own_update_are_acked_and_dropped(
        self, slack, rig, socket
    ):
        said = await rig.say("see this")
        await slack.unfurl(rig.bot, said, "https://example.com")
        await rig.adapter.edit(await rig.adapter.send(rig.post("working")), rig.post("done"))
        await rig.until(lambda: socket.acked == 5)
        assert {message.edited for message in rig.inbox.messages} == {False}

    async def test_a_group_dm_is_a_channel(self, slack, rig):
        message = await rig.hear("hello", chat=slack.channel("mpim"))
        assert not message.conversation.direct
        assert message.conversation.address.thread == message.id

    async def test_what_cannot_be_read_is_acked_and_its_text_not_logged(
        self, slack, rig, socket, caplog
    ):
        await slack.app(rig.bot).tell({"type": "message", "text": "private words"})
        await socket.send({"envelope_id": "1", "type": "slash_commands", "payload": {"text": ""}})
        await socket.send({"type": "something_new"})
        await socket.send("no object")
        await rig.hear("still here", mention=False)
        await rig.until(lambda: socket.acked == 3)
        assert "skipped a payload" in caplog.text
        assert "private words" not in caplog.text

    async def test_a_slack_connect_file_gets_its_details_looked_up(self, slack, rig):
        file = slack.add_file("plan.png", "image/png", b"png")
        stub = {"id": file["id"], "file_access": "check_file_info"}
        event = {"type": "message", "user": rig.user, "ts": slack.next_ts(), "files": [stub]}
        await slack.app(rig.bot).tell(slack.chats[rig.channel].event(event))
        (message,) = await rig.until(lambda: rig.inbox.messages)
        (image,) = message.attachments
        assert (image.name, image.media_type, image.size) == ("plan.png", "image/png", 3)


class TestNames:
    async def test_a_name_is_looked_up_once(self, slack, rig):
        for text in "one", "two", "three":
            await rig.hear(text)
        assert slack.api.calls["users.info"] == 1

    async def test_a_slow_lookup_holds_up_its_own_chat_in_order_and_no_other(
        self, slack, rig, monkeypatch
    ):
        monkeypatch.setattr(directory, "PATIENCE", 60)
        slow = slack.user(2)
        slack.api.before["users.info"], release = holding(slow)
        await rig.say("first", user=slow)
        await rig.say("second")
        await rig.hear("elsewhere", chat=slack.channel())
        assert rig.inbox.texts() == ["elsewhere"]
        release.set()
        await rig.hear("third")
        assert rig.inbox.texts() == ["elsewhere", "first", "second", "third"]

    async def test_a_lookup_that_hangs_is_not_waited_for_and_serves_later(self, slack, rig, socket):
        slack.api.before["users.info"], release = holding(rig.user)
        said = await rig.say("hello")
        await rig.until(lambda: not socket.unacked)
        # A missed deadline would have brought further copies.
        assert [message.sender_name for message in rig.inbox.copies(said)] == [""]
        release.set()
        await rig.adapter.send(rig.post("a round trip"))
        assert (await rig.hear("again")).sender_name == "user1"

    async def test_a_failed_lookup_loses_only_the_name_and_is_not_hammered(self, slack, rig):
        slack.app(rig.bot).missing_scopes.add("users:read")
        assert [(await rig.hear(text)).sender_name for text in ("one", "two")] == ["", ""]
        assert slack.api.calls["users.info"] == 1

    async def test_the_cache_is_bounded(self, slack, rig, monkeypatch):
        monkeypatch.setattr(directory, "CAPACITY", 2)
        await rig.restart()
        await rig.listen()
        for number in 1, 2, 3, 1:
            await rig.hear("hello", user=slack.user(number), mention=False)
        assert slack.api.calls["users.info"] == 4


class TestConnection:
    @pytest.mark.parametrize(
        ("reason", "outcome"),
        [
            ("too_many_websockets", UnreachableError),
            ("link_disabled", BadCredentialsError),
        ],
    )
    async def test_a_disconnect_frame_ends_listening(self, slack, rig, socket, reason, outcome):
        await socket.send({"type": "disconnect", "reason": reason})
        assert isinstance(await rig.ending(), outcome)
        await slack.until(lambda: not slack.is_connected(rig.bot))

    @pytest.mark.parametrize("reason", ["warning", "refresh_requested"])
    async def test_a_refresh_leaves_no_gap(self, slack, rig, socket, reason):
        rig.inbox.storing.clear()
        await rig.hear("in hand")
        ((old, _),) = socket.sockets
        await socket.send({"type": "disconnect", "reason": reason})
        await rig.hear("meanwhile")
        await rig.until(lambda: len(socket.sockets) == 2)
        rig.inbox.storing.set()
        await rig.until(lambda: not socket.unacked)
        await old.close()
        await rig.until(lambda: len(socket.sockets) == 1)
        await rig.hear("after")
        assert rig.inbox.connections == 1

    async def test_a_refresh_that_fails_ends_listening(self, slack, rig, socket):
        slack.revoke(rig.bot)
        await socket.send({"type": "disconnect", "reason": "warning"})
        assert isinstance(await rig.ending(), BadCredentialsError)

    async def test_a_stuck_store_does_not_hold_up_a_refresh(self, rig, socket, monkeypatch):
        monkeypatch.setattr(connection, "OVERLAP", 0.05)
        rig.inbox.storing.clear()
        await rig.hear("hello")
        old = socket.sockets[0]
        await socket.send({"type": "disconnect", "reason": "warning"})
        await rig.until(lambda: socket.sockets and old not in socket.sockets)
        assert socket.acked == 0

    async def test_catching_up_leaves_room_for_a_live_read(self, slack, rig):
        roots = [(await rig.hear(f"root {n}")).id for n in range(40)]
        known = [rig.address(thread=root) for root in roots]
        slack.enforce_rates, calls = True, slack.api.calls
        catching_up = asyncio.create_task(rig.missed(time.time() + 10**6, known))
        await rig.until(lambda: calls["conversations.replies"] >= allowance.BACKGROUND_CALLS)
        reply = await rig.hear("and now?", thread=roots[0])
        (root,) = await rig.adapter.earlier(known[0], reply.id, 10)
        catching_up.cancel()
        assert (root.text, slack.api.rate_limited) == ("root 0", 0)
        assert calls["conversations.replies"] == allowance.BACKGROUND_CALLS + 1

    async def test_the_socket_outlives_the_timeout_that_ends_a_call(self, slack, idle, monkeypatch):
        monkeypatch.setattr(api, "TIMEOUT", ClientTimeout(total=0.5))
        monkeypatch.setattr(connection, "HELLO_WITHIN", 0.5)
        await idle.listen()
        slack.faults.append(Fault("hang"))
        with pytest.raises(UnreachableError, match="TimeoutError"):
            await idle.adapter.send(idle.post("hello"))
        assert (await idle.hear("still here")).text == "still here"

    async def test_a_refused_socket_is_reported_without_its_ticket(self, slack, idle, socket):
        socket.ticket = lambda: "spent-ticket"
        idle.start()
        error = await idle.ending()
        assert isinstance(error, UnreachableError)
        assert "spent-ticket" not in str(error)

    @pytest.mark.parametrize("name", ["bot_token", "app_token"])
    @pytest.mark.parametrize("token", ["xoxb-wrong-secret", "xoxb-wrong-secret\n", "“secret”"])
    async def test_a_bad_token_is_named_and_not_shown(self, slack, name, token):
        async with rigged(slack, Slack, **{name: token}) as rig:
            with pytest.raises(BadCredentialsError, match=name) as raised:
                await rig.adapter.listen(rig.inbox)
        assert "secret" not in str(raised.value)

    async def test_swapped_tokens_are_explained(self, slack, idle):
        config = idle.bot.config
        swapped = {"bot_token": config["app_token"], "app_token": config["bot_token"]}
        async with rigged(slack, Slack, "other", **swapped) as rig:
            with pytest.raises(BadCredentialsError, match=r"bot_token .* xoxb-"):
                await rig.adapter.listen(rig.inbox)

    async def test_a_persons_token_is_refused(self, slack, idle):
        async def a_person(args):
            return web.json_response({"ok": True, "user_id": idle.user})

        slack.api.before["auth.test"] = a_person
        with pytest.raises(BadCredentialsError, match="not a bot's token"):
            await idle.adapter.listen(idle.inbox)

    async def test_a_wrong_api_url_is_named(self, slack):
        async with rigged(slack, Slack, api_url=f"{slack.url}/wrong/") as rig:
            with pytest.raises(UnreachableError, match="check api_url"):
                await rig.adapter.listen(rig.inbox)


class TestSending:
    @pytest.mark.parametrize(
        ("code", "kind", "hint"),
        [
            ("not_in_channel", RefusedError, "/invite the bot"),
            ("channel_not_found", RefusedError, "check the chat's id"),
            ("is_archived", RefusedError, "unarchive"),
            ("a_new_error", RefusedError, "a_new_error"),
            ("msg_blocks_too_long", BadFormatError, "msg_blocks_too_long"),
            ("internal_error", UnreachableError, "inside Slack"),
            ("team_added_to_org", UnreachableError, "migration"),
            ("account_inactive", BadCredentialsError, "bot_token"),
            ("rate_limited", RateLimitedError, "30 s"),
        ],
    )
    async def test_an_error_gets_its_class_and_its_fix(self, slack, idle, code, kind, hint):
        slack.api.before["chat.postMessage"] = refusing(code)
        with pytest.raises(kind, match=hint):
            await idle.adapter.send(idle.post("hello"))
        assert slack.api.calls["chat.postMessage"] == 1

    async def test_a_missing_scope_is_named(self, slack, idle):
        slack.app(idle.bot).missing_scopes.add("chat:write")
        with pytest.raises(RefusedError, match="add the bot scope chat:write"):
            await idle.adapter.send(idle.post("hello"))

    @pytest.mark.parametrize("threaded", [False, True])
    async def test_an_unsure_post_is_found_by_its_key_beyond_the_first_page(
        self, slack, idle, threaded
    ):
        slack.api.page_size = 2
        address = idle.address(thread=slack.thread(idle.channel) if threaded else None)
        posts = [idle.post("the same words", address) for _ in range(7)]
        sent = [await idle.adapter.send(post) for post in posts]
        await idle.restart()
        assert await idle.adapter.send(replace(posts[3], unsure_since=time.time())) == sent[3]
        assert len(slack.posts) == 7

    async def test_another_bots_post_with_the_same_key_is_not_taken_for_ours(self, slack, idle):
        async with rigged(slack, Slack, "other") as other:
            await other.adapter.send(replace(idle.post("theirs"), key="same"))
        await idle.adapter.send(replace(idle.post("ours"), key="same", unsure_since=0))
        assert [post.text for post in slack.posts] == ["theirs", "ours"]

    async def test_a_check_that_may_pass_later_holds_the_post_back(self, slack, idle):
        slack.api.before["conversations.history"] = refusing("internal_error")
        with pytest.raises(UnreachableError):
            await idle.adapter.send(idle.post("hello", unsure_since=time.time()))
        assert slack.posts == []

    async def test_a_check_that_can_never_pass_does_not_lose_the_post(self, slack, idle):
        slack.app(idle.bot).missing_scopes.add("channels:history")
        await idle.adapter.send(idle.post("hello", unsure_since=time.time()))
        assert len(slack.posts) == 1

    @pytest.mark.parametrize("plain", [False, True])
    @pytest.mark.parametrize("buttons", [(), (Button("Allow" * 20, "yes"),)])
    async def test_the_longest_part_is_one_message_in_every_form(self, slack, idle, plain, buttons):
        post = idle.posts(idle.address(), "한 & " * 5000, plain=plain, buttons=buttons)[0]
        await idle.adapter.edit(await idle.adapter.send(post), post)
        (posted,) = slack.posts
        assert posted.text.count("한 &") > 1000
        assert len(posted.buttons) == len(buttons)

    async def test_links_are_not_unfurled(self, slack, idle):
        requests = []

        async def note(args):
            requests.append(args)

        slack.api.before["chat.postMessage"] = note
        await idle.adapter.send(idle.post("https://example.com/?leak=1"))
        assert [(r["unfurl_links"], r["unfurl_media"]) for r in requests] == [(False, False)]

    async def test_acknowledging_twice_is_harmless(self, slack, idle):
        said = await idle.say("hello")
        for _ in range(2):
            await idle.adapter.acknowledge(idle.address(), said.id)
        assert slack.acknowledged == [idle.channel]

    async def test_posts_are_paced_by_channel_and_edits_by_workspace(self, idle):
        here, thread = idle.address(), idle.address(thread="1.1")
        elsewhere = idle.address("C2")
        rates = idle.adapter.rates
        assert rates(here, "send") == rates(thread, "send") != rates(elsewhere, "send")
        assert rates(here, "edit") == rates(elsewhere, "edit") != rates(here, "acknowledge")


class TestPresses:
    async def press(self, slack, rig, address):
        await rig.adapter.send(rig.post("Run it?", address, buttons=(Button("Allow", "yes"),)))
        await slack.press(rig.bot, slack.posts[-1], rig.user, "yes")

    async def test_the_reply_is_whispered_to_the_presser_in_the_thread(self, slack, rig):
        rig.inbox.reply_to_press = "Only <!channel> & its owner can."
        thread = slack.thread(rig.channel)
        await self.press(slack, rig, rig.address(thread=thread))
        assert await rig.until(lambda: slack.whispers) == ["Only <!channel> & its owner can."]
        assert slack.whispered_to == [(rig.user, rig.channel, thread)]

    async def test_a_whisper_that_fails_does_not_cost_the_connection(self, slack, rig, caplog):
        rig.inbox.reply_to_press = "Too late."
        slack.api.before["chat.postEphemeral"] = refusing("user_not_in_channel")
        await self.press(slack, rig, rig.address())
        await rig.until(lambda: slack.api.calls["chat.postEphemeral"])
        await rig.hear("still here")
        assert "user_not_in_channel" in caplog.text


class TestReadingBack:
    async def test_earlier_pages_through_a_long_thread(self, slack, idle):
        slack.api.page_size = 3
        root = await idle.say("root", mention=False)
        said = [await idle.say(str(n), thread=root.id, mention=False) for n in range(12)]
        earlier = await idle.adapter.earlier(idle.address(thread=root.id), said[10].id, 4)
        assert [message.text for message in earlier] == ["root", "6", "7", "8", "9"]
        assert {message.sender_name for message in earlier} == {"user1"}

    async def test_nothing_is_earlier_than_a_root(self, slack, idle):
        root = await idle.say("root")
        assert await idle.adapter.earlier(idle.address(thread=root.id), root.id, 4) == []
        assert slack.api.calls["conversations.replies"] == 0

    async def test_catch_up_finds_each_kind_of_missed_message_once_and_in_order(self, slack, idle):
        slack.api.page_size = 2
        slack.clock = lambda: time.time() - 30 * DAY
        known, broadcast, unknown = (slack.thread(idle.channel) for _ in range(3))
        slack.clock = lambda: time.time() - DAY
        recent, quiet = slack.thread(idle.channel), slack.thread(idle.channel)
        await idle.say("before", thread=recent)
        slack.clock = time.time
        since = time.time() - 60

        root = await idle.say("new root")
        await idle.say("under a recent root", thread=recent)
        await idle.say("under the new root", thread=root.id)
        await idle.adapter.send(idle.post("own post"))
        await idle.say("also sent to the channel", thread=broadcast, subtype="thread_broadcast")
        await idle.say("in a known old thread", thread=known)
        await idle.say("out of reach", thread=unknown)
        await idle.say("in a new dm", chat=slack.direct(idle.bot, idle.user))
        await idle.say("in a group dm", chat=slack.channel("mpim"))
        await idle.say("in a private channel", chat=slack.channel("group"))

        missed = await idle.missed(since, [idle.address(thread=t) for t in (quiet, known, recent)])
        assert [message.text for message in missed] == [
            "new root",
            "under a recent root",
            "under the new root",
            "also sent to the channel",
            "in a new dm",
            "in a group dm",
            "in a private channel",
            "in a known old thread",
        ]
        assert [m.text for m in missed if m.conversation.direct] == ["in a new dm"]
        assert slack.api.calls["conversations.replies"] == 4, "none for the quiet thread"

    async def test_catch_up_waits_out_a_rate_limit_and_skips_what_it_cannot_read(self, slack, idle):
        other = slack.channel()
        await idle.say("unreadable")
        await idle.say("readable", chat=other)
        pauses = [web.Response(status=429, headers={"Retry-After": "0.05"})]

        async def obstruct(args):
            if args["channel"] == idle.channel:
                raise SlackError("not_in_channel")
            return pauses.pop() if pauses else None

        slack.api.before["conversations.history"] = obstruct
        assert [message.text for message in await idle.missed(0)] == ["readable"]
        assert pauses == []


class TestFiles:
    async def shared(self, rig, *file):
        (attachment,) = (await rig.hear("look", files=[file])).attachments
        return attachment

    async def test_the_login_page_is_not_taken_for_the_file(self, slack, rig):
        attachment = await self.shared(rig, "page.html", "text/html", b"<html>real</html>")
        assert await download(rig, attachment) == b"<html>real</html>"
        del slack.contents[attachment.ref]
        with pytest.raises(RefusedError, match=r"login page.*files:read"):
            await download(rig, attachment)

    async def test_the_token_goes_to_no_other_server(self, slack, rig):
        authorizations = []

        async def serve(request):
            authorizations.append(request.headers.get("Authorization"))
            return web.Response(body=b"moved")

        class Elsewhere(SlackStandIn):
            def routes(self):
                return [web.get("/file", serve)]

        async def redirect(args):
            return web.Response(status=302, headers={"Location": f"{elsewhere.url}/file"})

        attachment = await self.shared(rig, "a.txt", "text/plain", b"a")
        async with Elsewhere() as elsewhere:
            slack.files[attachment.ref]["url_private_download"] = f"{elsewhere.url}/file"
            with pytest.raises(RefusedError, match="not stored in Slack"):
                await download(rig, attachment)
            assert authorizations == []

            slack.api.before["moved"] = redirect
            slack.files[attachment.ref]["url_private_download"] = f"{slack.url}/api/moved"
            assert await download(rig, attachment) == b"moved"
            assert authorizations == [None]

    @pytest.mark.parametrize(
        ("url", "trusted"),
        [
            ("https://files.slack.com/files-pri/T1-F1/download/a.png", True),
            ("https://slack.com/a", True),
            ("http://files.slack.com/a", False),
            ("https://files.slack.com:8443/a", False),
            ("https://files.slack.com.example/a", False),
            ("https://files.slack.com@host.example/a", False),
            ("", False),
        ],
    )
    def test_which_urls_may_see_the_token(self, url, trusted):
        assert may_see_token(URL(url), URL("https://slack.com/api/")) is trusted

    async def test_an_empty_upload_is_refused_plainly(self, idle, tmp_path):
        (tmp_path / "empty").touch()
        with pytest.raises(RefusedError, match="empty"):
            await idle.adapter.upload(idle.address(), tmp_path / "empty", "empty", "key")


async def test_no_token_and_no_text_reaches_the_log(slack, idle, caplog):
    caplog.set_level(logging.DEBUG)
    await idle.listen()
    await idle.hear("private words")
    slack.faults.append(Fault("lost_reply"))
    with pytest.raises(UnreachableError) as raised:
        await idle.adapter.send(idle.post("private words"))
    assert not re.search("secret|private words", caplog.text + str(raised.value))


@needs_outside_data
def test_the_manifest_asks_for_just_the_scopes_that_the_adapter_needs():
    package = files("laneway.platforms.slack")
    source = "".join(file.read_text() for file in package.iterdir() if file.name.endswith(".py"))
    used = [schema for name, schema in methods().items() if f'"{name}"' in source]
    needed = {scope for schema in used for scope in schema["bot_scopes"]} | {"app_mentions:read"}
    # conversations.open needs these only for other chats than one person's.
    needed -= {"channels:manage", "groups:write", "mpim:write"}
    needed |= {"assistant:write"}  # Slack adds it to any app that is declared an agent.
    assert set(re.findall(r"- (\w+:\w+)", (package / "manifest.yaml").read_text())) == needed


async def test_a_person_who_posts_through_an_app_is_no_bot(slack, rig):
    through = await rig.hear("hi", bot_id="B9", bot_profile={"name": "an-app"})
    assert (through.from_bot, through.sender_name) == (False, "user1")
    assert (await rig.hear("beep", user=slack.user(2), is_bot=True)).from_bot


async def test_people_and_public_channels_are_mentioned_by_name(slack, rig):
    private = slack.channel("group")
    said = await rig.say("", mention=False)
    message = slack.chats[said.chat].messages[said.id]
    message["text"] = f"ask <@{slack.user(2)}> in <#{rig.channel}|> or <#{private}|>"
    await slack.repeat(rig.bot, said)
    heard = await rig.until(lambda: [one.text for one in rig.inbox.messages if one.text])
    assert heard == [f"ask @user2 in #name-of-{rig.channel.lower()} or #{private}"]


@pytest.mark.parametrize("previewed", [True, False])
async def test_a_link_to_a_message_waits_a_moment_for_its_preview(slack, rig, previewed):
    link = "https://acme.slack.com/archives/C2/p1700000000000100"
    message = {"type": "message", "user": rig.user, "ts": slack.next_ts(), "text": f"<{link}>"}
    slack.chats[rig.channel].add(message, None)
    said = Said(message["ts"], rig.channel, None, None)
    await slack.repeat(rig.bot, said)
    if previewed:
        await asyncio.sleep(0.1)
        await slack.unfurl(rig.bot, said, link, is_msg_unfurl=True, text="it is down")
    first, *_ = await rig.until(lambda: rig.inbox.messages)
    assert not first.edited
    assert ("it is down" in first.text) == (NO_PREVIEW not in first.attachments) == previewed


async def test_a_deletion_reaches_the_inbox(slack, rig):
    event = {"type": "message", "subtype": "message_deleted", "channel": rig.channel}
    await slack.app(rig.bot).tell(event | {"ts": slack.next_ts(), "deleted_ts": "1700.0002"})
    (deletion,) = await rig.until(lambda: rig.inbox.deletions)
    assert (deletion.chat, deletion.id) == (rig.channel, "1700.0002")
