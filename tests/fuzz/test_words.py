"""What people type or press: references, commands, button data and file names."""

import random
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from laneway.config.platforms import parse_link
from laneway.domain.commands import COMMANDS, parse_command
from laneway.domain.conversation import Address, Conversation, Press
from laneway.domain.links import parse_turn_id
from laneway.domain.routing import route
from laneway.domain.text import safe_name
from tests.runtime.rig import until

PIECES = [
    *"/\\.:%!-#<>|?*` \n\0\u202e²٣한😀",
    *["..", "%3A", "%ff", "%00", "1", "9" * 30, "all", "thread", "default", "once", "new", "chat"],
    *["https://t.me/c/1/2", "https://x.slack.com/archives/C1/p1", "discord.com/channels/1/2/3"],
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)
thorough = settings(max_examples=200)


def jumble(dice):
    return "".join(dice.choices([*PIECES, "\ud800"], k=dice.randint(0, 4)))


@thorough
@given(st.lists(texts, min_size=2, max_size=5).map(":".join))
def test_an_address_is_refused_or_survives_being_written_down(text):
    with suppress(ValueError):
        address = Address.parse(text)
        assert Address.parse(str(address)) == address


@thorough
@given(texts)
def test_a_reference_is_read_or_left_alone(text):
    link, turn_id = parse_link(text), parse_turn_id(text)
    assert link is None or link.message
    assert turn_id is None or 0 <= turn_id < 2**63


@thorough
@given(st.sampled_from("/!"), st.sampled_from([*COMMANDS, "usr"]), texts)
def test_only_a_whole_known_word_is_a_command(sign, name, rest):
    command = parse_command(f"{sign}{name} {rest}")
    assert (command and (command.name, command.argument)) == (
        (name, rest.strip()) if name in COMMANDS else None
    )
    assert parse_command(f"{sign}{name}/{rest}") is None


@thorough
@given(texts, st.integers(1, 40))
def test_a_file_name_is_one_harmless_file(text, times):
    name = safe_name(text * times)
    assert name[0] not in ".-"
    assert len(name.encode()) <= 255
    assert all(character.isalnum() or character in "._-" for character in name)


async def test_ids_that_look_like_parts_of_keys_never_share_a_session_or_a_lane(rig):
    await rig.start(sessions={"threads": "separate"})
    rules = rig.gateway.config.rules
    ids = ["1", "2", "new", "chat", "thread", "direct", "1:thread:2", "1:new:2", "1%3Athread%3A2"]
    sessions, lanes = {}, {}
    for direct, one, thread in [
        (d, i, t) for d in (False, True) for i in ids for t in (None, *ids)
    ]:
        found = route(rules, Conversation("discord", "work", one, one, direct, thread), {})
        assert lanes.setdefault(found.lane("coder"), (direct, one, thread)) == (direct, one, thread)
        for chapter in (1, 2):
            readers = (direct, one, None if direct else thread, chapter)
            assert (
                sessions.setdefault(found.in_chapter(chapter).session("coder"), readers) == readers
            )


async def test_every_command_gets_one_reply_whatever_follows_it(rig):
    await rig.start()
    dice, root = random.Random(0), await rig.ask("hello")
    sent = [
        await rig.say(f"!{name} {jumble(dice)}", dice.choice([root, None]), by="root")
        for name in COMMANDS
        for _ in range(12)
    ]
    await rig.settle(*sent)
    replies = [post.post.reply_to for post in rig.room.sent]
    assert [message.text for message in sent if replies.count(message.id) != 1] == []


async def test_only_a_real_button_answers_a_request(rig):
    await rig.start()
    dice, message = random.Random(0), await rig.say("do: ask execute make")
    (card,) = await until(lambda: rig.posts(message, "question"))
    real = [button.data for button in card.post.buttons]
    for _ in range(300):
        data, cut = dice.choice(real), dice.randrange(22)
        data = data[:cut] + jumble(dice) + data[cut + dice.randint(0, 2) :]
        if data not in real:
            assert await rig.room.inbox.press(Press(message.conversation, data))
    assert await rig.press(card, "Deny") is None
    await rig.settle(message)
    assert rig.texts(message, "answer") == ["refused"]
