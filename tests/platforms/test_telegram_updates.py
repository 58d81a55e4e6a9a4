"""Telegram's payloads, recorded and made up, and what each is translated to."""

import json

import pytest
from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Conversation, Message, Quote
from laneway.platforms.forwarding import LABEL
from laneway.platforms.payloads import ODD_PART
from laneway.platforms.telegram.entities import Bot
from laneway.platforms.telegram.series import Gatherer, merge
from laneway.platforms.telegram.updates import Moved, Piece, Translator
from tests.standins.telegram_rules import FIXTURES, utf16_length
from tests.support.outside import needs_outside_data

BOT = Bot(8765336106, "vercelchatsdkbot")


def translate(update):
    event = Translator("tg", BOT).event(update)
    return event.message if isinstance(event, Piece) and not event.album else event


def recorded():
    basic, photo, samples = (
        json.loads((FIXTURES / f"{name}.json").read_text())
        for name in ("chat-basic", "chat-photo", "teloxide-samples")
    )
    updates = {"mention": basic["mention"], "followUp": basic["followUp"], "photo": photo}
    for name, payload in samples.items():
        kind = name.split(".")[0]
        updates[name] = payload if kind == "update" else {kind: payload}
    return updates


def direct(user, message_id, text, date, name="Test", **fields):
    conversation = Conversation("telegram", "tg", str(user), str(user), direct=True)
    return Message(conversation, str(message_id), text, date, name, **fields)


def group(chat, user, message_id, text, date, name="Test", thread=None, **fields):
    conversation = Conversation("telegram", "tg", str(chat), str(user), thread=thread)
    return Message(conversation, str(message_id), text, date, name, **fields)


def photo(size):
    return {"attachments": (Attachment("photo.jpg", "image/jpeg", "FILE_ID", size),)}


VIDEO = replace(
    direct(250918540, 198283, "", 1567927221, "Test User"),
    attachments=(Attachment("video.mp4", "video/mp4", "FILE_ID", 1381334),),
)
STORY = (Attachment.unreadable("a story"),)
EXPECTED = {
    "mention": direct(7527593, 133, "hi", 1767224888, "Test User", mentions_bot=True),
    "followUp": direct(7527593, 134, "how are you", 1767224901, "Test User"),
    "photo": direct(100000001, 17, "", 1753164384, "Test User", **photo(173215)),
    "message.de_media_forwarded": VIDEO,
    "message.de_media_group_forwarded": Piece(VIDEO, "12543417770506682"),
    "message.de_text": direct(250918540, 199785, "Лол кек 😂", 1568289890, "Test User"),
    "message.de_sticker": direct(250918540, 199787, "[sticker: 😡]", 1568290188, "Test User"),
    "message.de_image": direct(250918540, 199791, "", 1568290622, "Test User", **photo(75245)),
    "message.issue_419": group(
        *(-1001160242915, -1001160242915, 1, f"{LABEL}\n> From a:\n> text", 1640359576, "a"),
        anonymous=True,
    ),
    "message.issue_427": Moved("-599075523", "-1001555296434"),
    "message.issue_427_": Moved("-599075523", "-1001555296434"),
    "message.issue_475": None,
    "message.parse_caption_entities": direct(
        27433968, 3460, "www.example.com", 1655671349, **photo(162061)
    ),
    "message.topic_created": None,
    "message.topic_message": group(-1001847508954, 1253681278, 5, "blah", 1675229140, thread="4"),
    "message.issue_874": None,
    "message.effect_id": direct(1459074222, 139, "El Psy Kongroo", 1739038521),
    "message.show_caption_above_media": direct(
        1459074222, 140, "El Psy Kongroo", 1739041615, **photo(358)
    ),
    "callback_query.deserialize": None,  # On an inline message, which laneway never sends.
    "update.message": direct(218485655, 6557, "hello there", 1569518342),
    "update.issue_1107": group(
        -1001293752024, 6962620676, 134545, "", 1721592028, attachments=STORY
    ),
    "update.issue_1107_": group(
        *(-1001293752024, 5964236329, 134546, "/report", 1721592580),
        mentioned=("6962620676",),
        quote=Quote("", "6962620676", "Test", "134545", STORY),
    ),
    "update.de_private_chat_text_message": direct(408258968, 154, "4", 1581448857),
    "update.pinned_message_works": None,
    "update.issue_523": None,
    "update.message_reaction_updated": None,
    "update.message_reaction_updated_": None,
    "update.message_reaction_count_updated": None,
}


@needs_outside_data
@pytest.mark.parametrize("name", EXPECTED)
def test_recorded_payload(name):
    assert translate(recorded()[name]) == EXPECTED[name]


@needs_outside_data
def test_every_recorded_payload_is_covered():
    assert recorded().keys() == EXPECTED.keys()


ME = f"@{BOT.username}"
THE_BOT = {"id": BOT.id, "is_bot": True, "first_name": "Laneway"}
ALICE = {"id": 1, "is_bot": False, "first_name": "alice"}
BOB = {"id": 2, "is_bot": False, "first_name": "bob"}
FROM_BOB = {"type": "user", "sender_user": BOB}


def raw(text, *marked, sender=ALICE, **fields):
    """Each of `marked` is an entity's type, the text that it covers, and any further fields."""
    entities = [
        {
            "type": kind,
            "offset": utf16_length(text[: text.index(covered)]),
            "length": utf16_length(covered),
            **dict(*more),
        }
        for kind, covered, *more in marked
    ]
    message = {"message_id": 9, "date": 1, "chat": {"id": -5, "type": "supergroup"}}
    return message | {"from": sender, "text": text, "entities": entities} | fields


def read(*arguments, **fields):
    return translate({"message": raw(*arguments, **fields)})


@pytest.mark.parametrize(
    ("typed", "text", "mentions_bot"),
    [
        (f"/stop{ME} all", "/stop all", True),
        (f"/stop{ME.upper()}", "/stop", True),
        (f"/review{ME}", "/review", True),
        ("/status", "/status", True),
        ("/start", "/help", True),
        (f"/start{ME}", "/help", True),
        ("/roll", "/roll", False),
        ("/stop@other_bot", "/stop@other_bot", False),
    ],
)
def test_commands(typed, text, mentions_bot):
    message = read(typed, ("bot_command", typed.split()[0]))
    assert (message.text, message.mentions_bot) == (text, mentions_bot)


def test_a_command_counts_after_a_mention_but_not_after_words():
    assert read(f"{ME} /start", ("mention", ME), ("bot_command", "/start")).text == "/help"
    message = read("try /start", ("bot_command", "/start"))
    assert (message.text, message.mentions_bot) == ("try /start", False)


def test_mentions_are_found_by_utf16_offsets():
    message = read(
        f"😀😀 ask {ME} and @carol, bob",
        ("mention", ME),
        ("mention", "@carol"),
        ("text_mention", "bob", {"user": BOB}),
    )
    assert message.text == "😀😀 ask and @carol, bob"
    assert (message.mentions_bot, message.mentioned) == (True, ("carol", "2"))


def test_code_and_hidden_links_become_markdown():
    message = read(
        "see this: a_b x = 1",
        ("bold", "see this"),
        ("text_link", "this", {"url": "https://x.org"}),
        ("code", "a_b"),
        ("pre", "x = 1", {"language": "py"}),
    )
    assert message.text == "see [this](https://x.org): `a_b` \n```py\nx = 1\n```"


def test_a_reply_to_the_bot_addresses_it_and_quotes_it():
    message = read("why?", reply_to_message=raw("one\ntwo", sender=THE_BOT))
    assert message.mentions_bot
    assert (message.text, message.quote) == ("why?", Quote("one\ntwo", None))


def test_a_reply_to_a_person_names_them_and_quotes_the_chosen_passage():
    message = read("no", reply_to_message=raw("a b c", sender=BOB), quote={"text": "b"})
    assert (message.text, message.quote) == ("no", Quote("b", "2", "bob", "9"))
    assert (message.mentions_bot, message.mentioned) == (False, ("2",))


@pytest.mark.parametrize(
    "origin",
    [
        FROM_BOB,
        {"type": "hidden_user", "sender_user_name": "bob"},
        {"type": "chat", "sender_chat": {"id": -7, "title": "bob"}},
        {"type": "channel", "chat": {"id": -7, "title": "bob"}},
    ],
    ids=lambda origin: origin["type"],
)
def test_a_forwarded_message_is_labelled_and_is_no_command(origin):
    message = read("/allow\nnow", ("bot_command", "/allow"), forward_origin=origin)
    assert (message.text, message.mentions_bot) == (f"{LABEL}\n> From bob:\n> /allow\n> now", False)


def test_a_forwarded_voice_note_is_labelled_though_it_has_no_text():
    message = read("", forward_origin=FROM_BOB, voice={"file_id": "f"})
    assert (message.text, message.attachments[0].voice) == (f"{LABEL}\n> From bob:", True)


def test_a_reply_to_ones_own_forward_keeps_the_label():
    message = read("is it?", reply_to_message=raw("it is down", forward_origin=FROM_BOB))
    assert message.quote == Quote(f"{LABEL}\n> From bob:\n> it is down", "1", "alice", "9")


def test_a_passage_quoted_from_another_chat_is_not_the_senders():
    message = read("is it?", external_reply={"origin": FROM_BOB}, quote={"text": "it is down"})
    assert (message.text, message.quote) == ("is it?", Quote("it is down", "another chat", "bob"))


def test_another_bots_command_is_not_ours_even_in_a_reply_to_us():
    command = "/ban@other_bot"
    message = read(command, ("bot_command", command), reply_to_message=raw("x", sender=THE_BOT))
    assert (message.mentions_bot, message.mentioned) == (False, ("other_bot",))


def test_the_notice_of_a_topic_that_the_bot_opened_is_no_reply_to_it():
    notice = raw("", sender=THE_BOT, forum_topic_created={"name": "x"})
    message = read("hi", reply_to_message=notice, message_thread_id=4, is_topic_message=True)
    assert (message.text, message.mentions_bot, message.conversation.thread) == ("hi", False, "4")


def test_a_linked_channel_is_anonymous():
    message = read(
        "news",
        sender={"id": 777000, "is_bot": False, "first_name": "Telegram"},
        sender_chat={"id": -9, "type": "channel", "title": "News"},
    )
    assert (message.anonymous, message.conversation.sender) == (True, "-9")


def test_an_album_that_replies_quotes_once():
    reply = {"reply_to_message": raw("look", sender=BOB), "document": {"file_id": "f"}}
    album = merge([Piece(read(text, **reply), "a") for text in ("", "these", "")])
    assert (album.text, len(album.attachments)) == ("these", 3)
    assert album.quote == Quote("look", "2", "bob", "9")


def rich(*blocks):
    message = raw("", rich_message={"blocks": blocks})
    del message["text"]
    return translate({"message": message})


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def test_a_rich_message_is_markdown_and_can_mention_the_bot():
    mention = {"type": "mention", "text": ME, "username": BOT.username}
    link = {"type": "url", "text": {"type": "bold", "text": "log"}, "url": "https://x.org"}
    done = {"label": "•", "blocks": [paragraph("lint")], "has_checkbox": True, "is_checked": True}
    steps = [
        {"label": "1.", "blocks": [paragraph("build"), {"type": "list", "items": [done]}]},
        {"label": "2.", "blocks": [paragraph("read the ", link)]},
    ]
    message = rich(
        paragraph(mention, " do these"),
        {"type": "list", "items": steps},
        {"type": "table", "cells": [[{"text": "a|b"}, {}], [{"text": "1"}, {"text": "2"}]]},
        {"type": "blockquote", "blocks": [{"type": "pre", "text": "x = 1", "language": "py"}]},
        {"type": "photo", "photo": [{"file_id": "f", "width": 9}], "caption": {"text": "after"}},
        {"type": "hologram"},
    )
    assert message.mentions_bot
    assert message.text == (
        "do these\n\n1. build\n   - [x] lint\n2. read the [log](https://x.org)\n\n"
        "| a\\|b |  |\n| --- | --- |\n| 1 | 2 |\n\n> ```py\n> x = 1\n> ```\n\n"
        "[file: photo.jpg]\n\nafter"
    )
    assert [bool(file.problem) for file in message.attachments] == [False, True]


def schema():
    return json.loads((FIXTURES / "bot-api-schema.json").read_text())["types"]


def sample(types, kind, words):
    """A value of the kind, with a word of its own, noted in `words`, wherever rich text can go."""
    if kind.startswith("Array of "):
        return [sample(types, kind.removeprefix("Array of "), words)]
    if kind == "RichText":
        words.append(f"word{len(words)}.")
        return words[-1]
    if kind not in types:
        return {"String": "s", "Boolean": True}.get(kind, 1)
    if subtypes := types[kind].get("subtypes"):
        return sample(types, subtypes[0], words)
    wanted = [f for f in types[kind].get("fields", ()) if f["required"] or kind.startswith("Rich")]
    return {field["name"]: sample(types, field["types"][0], words) for field in wanted}


@needs_outside_data
def test_no_kind_of_rich_block_or_text_in_the_schema_loses_its_words():
    types = schema()
    for kind in [*types["RichBlock"]["subtypes"], *types["RichText"]["subtypes"]]:
        words = []
        node = sample(types, kind, words)
        text = rich(paragraph("."), node if "Block" in kind else paragraph(node)).text
        assert all(word in text for word in words), kind


@needs_outside_data
def test_every_kind_of_content_in_the_schema_is_read_or_named():
    types = schema()
    # A reply to another chat lists just the kinds that people can send.
    for field in types["ExternalReplyInfo"]["fields"][4:]:
        if field["name"] != "has_media_spoiler":
            message = read("", **{field["name"]: sample(types, field["types"][0], [])})
            assert message.text or message.attachments, field["name"]


def test_a_poll_shows_its_answers():
    options = [{"text": "Friday", "voter_count": 2}, {"text": "Monday", "voter_count": 0}]
    message = read("", poll={"question": "When?", "options": options})
    assert message.text == "[poll: When?]\n- Friday (votes: 2)\n- Monday"


def test_struck_and_quoted_text_is_marked_with_what_it_holds():
    marked = ("strikethrough", "drop users"), ("code", "users"), ("blockquote", "a\nb")
    assert read("drop users\na\nb", *marked).text == "~~drop `users`~~\n> a\n> b"


def test_a_reply_brings_the_files_of_its_original():
    original = raw("", sender=BOB, document={"file_id": "f", "file_name": "a.log"})
    (file,) = read("why?", reply_to_message=original).quote.attachments
    assert (file.name, file.ref) == ("a.log", "f")


def test_an_odd_part_is_named_and_costs_the_message_nothing_else():
    deep = "x"
    for _ in range(2000):
        deep = {"type": "bold", "text": deep}
    words = [{"type": "mention", "text": f"@{BOT.username}"}, "see", {"type": "button"}]
    blocks = [{"type": "list", "items": [1]}, {"type": "paragraph", "text": deep}]
    raw = {"message_id": 1, "date": 1, "from": {"id": 5}, "chat": {"id": -1, "type": "group"}}
    raw |= {"rich_message": {"blocks": [*blocks, {"type": "paragraph", "text": words}]}, "poll": {}}
    message = translate({"message": raw})
    assert (message.text, message.mentions_bot) == ("see", True)
    button = Attachment.unreadable("an element of the kind button")
    assert message.attachments == (ODD_PART, ODD_PART, button, ODD_PART)


@pytest.mark.parametrize(
    ("first", "rest"), [("```\na\n```", "```\nb\n```"), (f"{LABEL}\n> a", "b"), ("a", LABEL)]
)
def test_the_parts_of_a_cut_text_keep_their_fences_and_quotations(first, rest):
    pieces = [Piece(direct(5, 1, first, 0), length=4096), Piece(direct(5, 2, rest, 0), length=9)]
    assert merge(pieces).text == f"{first}\n{rest}"


def test_a_reply_is_not_the_rest_of_a_long_text():
    gatherer, long = Gatherer(), direct(5, 1, "a" * 3000, 0)
    reply = direct(5, 2, "and this?", 0, quote=Quote("an answer", None))
    assert gatherer.add(Piece(long, length=3000), 1, 0) == []
    assert gatherer.add(Piece(reply, length=9), 2, 0) == [long, reply]
