"""Slack's payloads, recorded and made up, and what each one means."""

import json

import pytest
from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Conversation, Deletion, Message, Press
from laneway.platforms.forwarding import LABEL, PREVIEW
from laneway.platforms.payloads import ODD_PART
from laneway.platforms.slack.events import NO_PREVIEW, Reader
from tests.standins.slack_rules import FIXTURES
from tests.support.outside import needs_outside_data

READER = Reader("work", "UBOT", "BBOT")
USER, CHANNEL = "U00FAKEUSER1", "C00FAKECHAN1"


def said(ts, text, *, chat=CHANNEL, sender=USER, thread=None, direct=False, **fields):
    opens = None if thread or direct else ts
    conversation = Conversation("slack", "work", chat, sender, direct, thread, opens)
    return Message(conversation, ts, text, float(ts), **fields)


def asked(ts, text, **fields):
    return said(ts, text, mentions_bot=True, **fields)


def ignored(*keys):
    return dict.fromkeys(keys)


THANKS = "Hi there! Thanks for sharing the info!"
ASSISTANT = {"sender": "W222", "thread": "1726133698.626339"}
IN_ASSISTANT = said(
    "1726133700.887259", "When Slack was released?", chat="D111", direct=True, **ASSISTANT
)
DIRECT = {"chat": "D0ACX51K95H", "sender": "U0ADXQT6CRW", "direct": True}
AGENT_VIEW = {"chat": "D00FAKEDM001", "direct": True}
BARE_MENTION = asked("1610241741.000200", "", chat="C111", sender="U222")
HI_HERE = asked("1610241741.000200", "Hi here!", chat="C111", sender="U222")
PROMPT_THREAD = "1775407823.782829"

# For each file: the bot's user id, and the translation of every payload in it.
RECORDED = {
    "bolt-assistant": (
        "U222",
        ignored(0, 1, 5, 7)
        | dict.fromkeys((2, 3, 4), IN_ASSISTANT)
        | {6: said("1726133700.887259", "When Slack was released?", chat="C111", **ASSISTANT)},
    ),
    "bolt-message-bot": (
        "UBOT",
        {
            0: said("1610261659.001400", THANKS, chat="C111", sender="W111"),
            1: said(
                "1610261539.000900",
                THANKS,
                chat="C111",
                sender="UB111",
                from_bot=True,
                sender_name="other-app",
            ),
            2: said(
                "1610262363.001600",
                THANKS,
                chat="C111",
                sender="B888",
                from_bot=True,
                sender_name="classic-bot",
            ),
        },
    ),
    "bolt-message-changed": (
        "UBOT",
        {
            0: said(
                "1665102338.901939",
                "updated message",
                chat="C111",
                sender="U111",
                edited=True,
                edited_at=1665102362,
            )
        },
    ),
    "bolt-message-deleted": ("UBOT", {0: Deletion("C111", "1665368619.804829")}),
    "bolt-message-file-share": (
        "U222",
        {
            0: said(
                "1652227646.593159",
                "Hi there!",
                chat="C111",
                sender="U111",
                attachments=(Attachment("file.png", "image/png", "F111", 92582),),
            )
        },
    ),
    "bolt-message-thread-broadcast": (
        "W111",
        {
            0: said(
                "1633670813.007500",
                "Hi there!",
                chat="C111",
                sender="U111",
                thread="1633663824.000500",
            )
        },
    ),
    "bolt-shared-channels": (
        "W111",
        {0: asked("1595926230.009600", "Hi there!", chat="C111", sender="W222")}
        | ignored(*range(1, 9)),
    ),
    "chat-actions-reactions": (
        "U00FAKEBOT01",
        {"mention": asked("1767326125.870439", "Test")}
        | ignored("action", "reaction", "staticSelectAction", "radioButtonsAction"),
    ),
    "chat-basic": (
        "U00FAKEBOT01",
        {
            "mention": asked("1767224888.280449", "Hey"),
            "followUp": said("1767224901.701849", "Hi", thread="1767224888.280449"),
        },
    ),
    "chat-channel-mention": (
        "U00FAKEBOT01",
        {
            "mention": asked(
                "1773327463.619929", "Can you see the name of this channel: #C00FAKECHAN2?"
            )
        },
    ),
    "chat-channel": (
        "U00FAKEBOT01",
        {"mention": asked("1771287144.743569", "Hey")} | ignored("channel_post_action"),
    ),
    "chat-dm-direct": (
        "U0ADXR1N57A",
        {
            "directDM": said("1771442483.260129", "hello hello", **DIRECT),
            "followUp": said("1771442498.377609", "cool!!", **DIRECT),
        },
    ),
    "chat-dm": (
        "U00FAKEBOT01",
        {
            "mention": asked("1767376988.871629", "Hey"),
            "dmRequest": said("1767376993.596659", "DM me", thread="1767376988.871629"),
            "dmMessage": said("1767377001.319859", "Hey!", chat="D0A5319PS02", direct=True),
        },
    ),
    "chat-event-log": (
        "U00FAKEBOT01",
        dict.fromkeys((0, 1), asked("1766458026.240809", "1"))
        | ignored(2, 4, 5, 6, 7, 9, 10)
        | {
            3: said("1766458031.859009", "2", thread="1766458026.240809"),
            8: said("1771460600.222190", "summarize this", **AGENT_VIEW),
            11: said(
                "1786120899.208429",
                "Which devices support remote firmware upgrades?\n\n"
                "| Manufacturer | Identifier Listed | Units |\n"
                "| --- | --- | --- |\n"
                "| Samsung | QB55C | 3 |",
            ),
        },
    ),
    "chat-member-joined-channel": (
        "U00FAKEBOT01",
        {"mention": asked("1772518347.953719", "test")} | ignored("memberJoinedChannel"),
    ),
    "chat-multi-workspace-team1": (
        "U0A9G5N5URZ",
        {
            "mention": asked(
                "1770676954.663639", "testing", chat="C0A9D9RTBMF", sender="U0A8WUV28QM"
            )
        },
    ),
    "chat-multi-workspace-team2": (
        "U0B2H7P8VTX",
        {
            "mention": asked(
                "1770677100.789012", "hello from team 2", chat="C0B5FGHJKLM", sender="U0B1JRWK4YP"
            )
        },
    ),
    "chat-native-table": (
        "U00FAKEBOT01",
        {"mention": asked("1772914709.229499", "Hey")} | ignored("action"),
    ),
    "chat-slash-commands": (
        "U00FAKEBOT03",
        ignored(
            "slashCommand", "slashCommandWithArgs", "viewSubmission", "slashCommandModalContext"
        ),
    ),
    "chat-streaming": (
        "U00FAKEBOT01",
        {
            "aiMention": asked("1767406613.568609", "AI What is love?"),
            "followUp": said("1767406631.679539", "Who are you?", thread="1767406613.568609"),
            "aiMentionWithFile": asked(
                "1770241970.822989",
                "[AI] I don't really understand this explanation.",
                chat="C00FAKECHAN3",
                sender="U00FAKEUSER2",
                attachments=(Attachment("image.png", "image/png", "F0AD236ATJN", 214244),),
            ),
            "promptMessage": said(
                "1775407827.773439",
                "Which option should I use?\nSelect an option to continue:\n[button: Option A]",
                chat="C08REALCHAN1",
                sender="U08REALBOT1",
                thread=PROMPT_THREAD,
                from_bot=True,
            ),
            "buttonAction": Press(
                Conversation("slack", "work", "C08REALCHAN1", "U08REALUSER1", thread=PROMPT_THREAD),
                "option-a",
                "testuser",
            ),
            "threadFollowUp": said(
                "1775407883.655979",
                "ping?",
                chat="C08REALCHAN1",
                sender="U08REALUSER1",
                thread=PROMPT_THREAD,
            ),
        },
    ),
    "sdk-socket-frames": (
        "U111",
        ignored(0, 1, 2, 4, 6, 8) | {3: BARE_MENTION, 5: HI_HERE, 7: BARE_MENTION, 9: HI_HERE},
    ),
}


@needs_outside_data
def test_every_recording_has_an_expected_translation():
    assert {path.stem for path in FIXTURES.glob("*.json")} - {"methods"} == set(RECORDED)


@needs_outside_data
@pytest.mark.parametrize("name", RECORDED)
def test_recorded_payloads(name):
    bot_user, expected = RECORDED[name]
    reader = replace(READER, bot_user=bot_user)
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    entries = enumerate(recorded) if isinstance(recorded, list) else recorded.items()
    payloads = {key: each.get("payload", each) for key, each in entries if isinstance(each, dict)}

    translated = {
        key: reader.event(payload.get("event", payload)) or reader.press(payload)
        for key, payload in payloads.items()
    }
    assert translated == expected


def event(text="hello", **fields):
    base = {"type": "message", "channel": "C1", "channel_type": "channel", "user": "U1"}
    return {**base, "ts": "1700.0002", "text": text, **fields}


def change(new, old):
    return event(subtype="message_changed", ts="1800.0001", message=new, previous_message=old)


@pytest.mark.parametrize(
    ("wire", "typed"),
    [
        ("<@UBOT> !stop", "!stop"),
        ("<@UBOT>: !stop", "!stop"),
        ("<@UBOT|laneway> hello", "hello"),
        ("ask <@UBOT> about it, <@UBOT>!", "ask about it,!"),
        ("<@UBOT> ```\n  indented\n```", "```\n  indented\n```"),
        ("<@UBOT2> hello", "@UBOT2 hello"),
        ("a &lt;b&gt; &amp;&amp; &amp;lt; &copy;", "a <b> && &lt; &copy;"),
        ("&lt;@UBOT&gt;", "<@UBOT>"),
        ("<#C2|general> <#C3|> <#C4>", "#general #C3 #C4"),
        ("<!here> <!channel|channel> <!subteam^S1|@ops> <!subteam^S2>", "@here @channel @ops @S2"),
        ("<!date^1392734382^{date}|February 18th>", "February 18th"),
        ("<https://example.com/?a=1&amp;b=2>", "https://example.com/?a=1&b=2"),
        ("<https://example.com/a|the page>", "[the page](https://example.com/a)"),
        ("run <http://setup.py|setup.py>", "run setup.py"),
        ("<mailto:git@example.com|git@example.com>:a/b.git", "git@example.com:a/b.git"),
    ],
)
def test_text_reads_as_it_was_typed(wire, typed):
    assert READER.event(event(wire)).text == typed


def test_mentions_come_from_the_text():
    message = READER.event(event("<@U2> <@UBOT> <!here> <@U2|bo> <!subteam^S1> <!date^1^{date}|x>"))
    assert (message.mentions_bot, message.mentioned) == (True, ("U2", "here", "S1"))
    assert not READER.event(event("&lt;@UBOT&gt; <@UBOT2>")).mentions_bot


def test_a_thread_id_stays_the_string_that_slack_gave():
    conversation = READER.event(event(thread_ts="1700.000100")).conversation
    assert (conversation.address.thread, conversation.opens) == ("1700.000100", None)


def test_a_root_with_replies_is_still_top_level():
    assert READER.event(event(thread_ts="1700.0002")) == READER.event(event())


def test_the_kind_of_chat_is_not_read_from_its_id():
    assert READER.event(event(channel="C1", channel_type="im")).conversation.direct
    group = READER.event(event(channel="D1", channel_type="mpim")).conversation
    assert (group.direct, group.opens) == (False, "1700.0002")


@pytest.mark.parametrize("root", [{"parent_user_id": "UBOT"}, {"root": {"user": "UBOT"}}])
def test_a_reply_under_the_bots_post_addresses_it_unless_it_names_someone_else(root):
    assert READER.event(event("why?", thread_ts="1700.0001", **root)).mentions_bot
    assert not READER.event(event("<@U2> look", thread_ts="1700.0001", **root)).mentions_bot


def test_both_events_of_an_edit_give_the_same_message_with_the_original_id():
    old, new = event("<@UBOT> tpyo"), event("<@UBOT> typo", edited={"ts": "1800.0000"})
    expected = asked("1700.0002", "typo", chat="C1", sender="U1", edited=True, edited_at=1800)
    assert READER.event(change(new, old)) == expected
    assert READER.event({**new, "type": "app_mention"}) == expected


def test_a_message_edited_before_it_was_read_from_history_counts_as_new():
    assert not READER.message(event(edited={"ts": "1800.0000"}), "C1", direct=False).edited


@pytest.mark.parametrize(
    "payload",
    [
        change(event(attachments=[{"from_url": "https://example.com"}]), event()),
        change(event(edited={}, reply_count=2), event(edited={})),
        change(event("new", user="UBOT"), event("old", user="UBOT")),
        event(user=None, subtype="bot_message", bot_id="BBOT"),
        event(user="USLACKBOT"),
        event("<@UBOT> has joined the channel", subtype="channel_join"),
    ],
    ids=["unfurl", "new reply", "own update", "own post", "slackbot", "join"],
)
def test_what_nobody_said_is_dropped(payload):
    assert READER.event(payload) is None


def test_a_deleted_root_is_gone_though_it_leaves_a_placeholder():
    placeholder = event("This message was deleted.", subtype="tombstone", user="USLACKBOT")
    assert READER.event(change(placeholder, event())) == Deletion("C1", "1700.0002")


def test_a_slack_connect_guest_is_known_by_their_own_id():
    foreign = event("<@UBOT> hi", user="U9", team="T2", user_team="T2", source_team="T2")
    assert READER.event(foreign) == asked("1700.0002", "hi", chat="C1", sender="U9")


def test_a_voice_clip_is_told_from_an_audio_file():
    song = {"id": "F1", "name": "a.mp4", "mimetype": "audio/mp4", "size": 9}
    message = READER.event(event("", files=[song, {**song, "subtype": "slack_audio"}]))
    assert [file.voice for file in message.attachments] == [False, True]


def test_a_forwarded_message_is_labelled_and_addresses_nobody():
    forwarded = {"is_share": True, "author_name": "alice", "text": "<@UBOT> one\ntwo"}
    preview = {"from_url": "https://example.com", "text": "A page"}
    message = READER.event(event("see this", attachments=[forwarded, preview]))
    assert (
        message.text
        == f"see this\n\n{LABEL}\n> From alice:\n> @UBOT one\n> two\n\n{PREVIEW}\n> A page"
    )
    assert not message.mentions_bot


def test_a_table_that_is_forwarded_or_previewed_is_not_the_senders():
    table = {"type": "table", "rows": [[{"text": "a"}]]}
    preview = {"from_url": "https://example.com", "blocks": [table]}
    message = READER.event(event("", attachments=[preview, {**preview, "is_share": True}]))
    assert message.text == f"{LABEL}\n> | a |\n> | --- |\n\n{PREVIEW}\n> | a |\n> | --- |"


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def test_an_alert_is_read_from_its_blocks_fields_and_attachments():
    runbook = {"type": "button", "text": mrkdwn("Runbook"), "url": "https://x.org/r"}
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "p99 > 2 s"}},
        {"type": "section", "fields": [mrkdwn("*Host* db-1"), mrkdwn("<!subteam^S1|@ops>")]},
        {"type": "actions", "elements": [runbook]},
        {"type": "image", "alt_text": "graph", "image_url": "https://x.org/g.png"},
    ]
    card = {
        "title": "Disk full",
        "title_link": "https://x.org/1",
        "fields": [{"title": "Free", "value": "0 B"}],
        "blocks": [{"type": "context", "elements": [mrkdwn("since"), mrkdwn("03:00")]}],
        "footer": "Monitor",
        "fallback": "unused",
    }
    alert = READER.event(event("New alert", bot_id="B2", blocks=blocks, attachments=[card]))
    assert alert.text == (
        "New alert\n\np99 > 2 s\n*Host* db-1\n@ops\n[button: Runbook](https://x.org/r)\n"
        "[image: graph](https://x.org/g.png)\n\n"
        "> [Disk full](https://x.org/1)\n> since 03:00\n> Free: 0 B\n> Monitor"
    )
    assert alert.mentioned == ("S1",)


def test_rich_text_from_an_app_keeps_its_lists_code_and_mentions():
    def section(*elements, kind="section"):
        parts = [{"type": "text", "text": e} if isinstance(e, str) else e for e in elements]
        return {"type": f"rich_text_{kind}", "elements": parts}

    elements = [
        section({"type": "user", "user_id": "UBOT"}, " fix <@U2>\n"),
        section(section("one"), section("two"), kind="list") | {"style": "ordered"},
        section("a < b", kind="preformatted"),
    ]
    blocks = [{"type": "rich_text", "elements": elements}]
    message = READER.event(event("fix one", bot_id="B2", blocks=blocks))
    assert message.text == "fix <@U2>\n1. one\n2. two\n```\na < b\n```"
    assert (message.mentions_bot, message.mentioned) == (True, ())


def test_an_alert_that_changes_only_its_blocks_is_edited():
    old, new = (
        event("Alert", bot_id="B2", blocks=[{"type": "section", "text": mrkdwn(state)}])
        for state in ("firing", "resolved")
    )
    assert READER.event(change(new, old)).text == "Alert\n\nresolved"


LINK = "https://acme.slack.com/archives/C2/p1700000000000100"
LINKED = {"is_msg_unfurl": True, "from_url": LINK, "author_name": "bob", "text": "<@UBOT> down"}


def test_a_linked_message_is_quoted_as_far_as_its_preview_shows():
    def linking(text, **card):
        return READER.event(event(f"{text} <{LINK}>", attachments=[LINKED | card]))

    message = linking("see", files=[{"id": "F1", "name": "a.png"}])
    assert message.text == f"see {LINK}\n\n{PREVIEW}\n> From bob:\n> @UBOT down"
    assert (message.mentions_bot, [file.ref for file in message.attachments]) == (False, ["F1"])
    hidden = linking("see", private_channel_prompt=True, files=[{"id": "F1"}])
    assert (hidden.text, hidden.attachments) == (f"see {LINK}", (NO_PREVIEW,))
    assert linking("!forget").text == f"!forget {LINK}"


@pytest.mark.parametrize("marks", [{}, {"is_share": True}])
def test_a_private_channels_message_is_quoted_only_to_those_who_can_read_it(marks):
    def is_quoted(text=f"<{LINK}>", source="C2", **fields):
        card = LINKED | marks | {"private_channel_prompt": True, "channel_id": source}
        return "down" in READER.event(event(text, attachments=[card], **fields)).text

    assert not is_quoted()
    assert is_quoted(source=event("")["channel"])
    assert is_quoted(channel_type="im")
    assert is_quoted("with no link, a forward") == bool(marks)


def test_a_linked_message_brings_no_private_preview_of_its_own():
    inner = [{"text": "secret", "private_channel_prompt": True}, {"text": "graph"}]
    message = READER.event(event(f"<{LINK}>", attachments=[LINKED | {"attachments": inner}]))
    assert ("graph" in message.text, "secret" in message.text) == (True, False)


def test_a_linked_file_keeps_its_author_and_a_forwarded_one_is_the_senders():
    def author(text, **card):
        card = LINKED | {"files": [{"id": "F1"}]} | card
        return READER.event(event(text, attachments=[card])).attachments[0].author

    assert author(f"<{LINK}>", author_id="UEVE", is_share=True) == "UEVE"
    assert author(f"<{LINK}>") == ""
    assert author(f"<{LINK}>", author_id="UBOT") is None
    assert author("", author_id="UEVE", is_share=True) is None


def nested(depth):
    block = {"type": "section"}
    for _ in range(depth):
        block = {"type": "container", "blocks": [block]}
    return block


@pytest.mark.parametrize(
    "odd",
    [
        {"blocks": [{"type": "table", "rows": 3}]},
        {"blocks": [nested(2000)]},
        {"attachments": [{"fields": ["a"]}]},
        {"attachments": [None]},
    ],
)
def test_an_odd_part_is_named_and_costs_the_message_nothing_else(odd):
    old, new = event("<@UBOT> one", **odd), event("<@UBOT> two", **odd)
    message = READER.event(old)
    assert (message.text, message.mentions_bot, message.attachments) == ("one", True, (ODD_PART,))
    assert READER.event(change(new, old)).text == "two"


def test_an_apps_card_cannot_have_a_file_fetched():
    card = LINKED | {"files": [{"id": "F1"}]}
    assert READER.event(event("see", bot_id="B2", attachments=[card])).attachments == ()


def test_a_bots_card_is_its_text():
    alert = event("", bot_id="B2", attachments=[{"title": "Build failed", "text": "a &lt; b"}])
    assert READER.event(alert).text == "> Build failed\n> a < b"
