"""Each recorded payload, sent through the gateway, with its right translation."""

import json

import pytest

from laneway.domain.conversation import Conversation, Message, Press
from tests.platforms.discord_rig import running
from tests.standins.discord_api import Interaction
from tests.standins.discord_guild import PUBLIC_THREAD, TEXT
from tests.standins.discord_rules import FIXTURES
from tests.support.outside import needs_outside_data

pytestmark = needs_outside_data

BOT, ROLE, USER = "1457469483726668048", "1457473602180878604", "1033044521375764530"
CHAT, THREAD = "1457510428359004343", "1457536551830421524"
OTHER_CHAT, OTHER_THREAD = "1459213904352645277", "1473118766652199044"


def asked(message_id, text, sent_at, chat=CHAT):
    conversation = Conversation("discord", "main", chat, USER, opens=message_id)
    return Message(conversation, message_id, text, sent_at, "Test User", mentions_bot=True)


def in_thread(sender=USER, chat=CHAT, thread=THREAD):
    return Conversation("discord", "main", chat, sender, thread=thread)


def replied(message_id, text, sent_at):
    return Message(in_thread(), message_id, text, sent_at, "Test User")


EXPECTED = {
    "mention": asked(OTHER_THREAD, "Test", 1771289283.193, OTHER_CHAT),
    "gatewayMention": asked(THREAD, "Hey", 1767574193.676),
    "gatewayAIMention": asked("1457536647464747051", "AI What is love", 1767574216.477),
    "gatewayRoleMention": asked("1457536600000000001", "AI Still there?", 1767574200.0),
    "gatewaySubscribedMessage": replied("1457536593454825552", "Hey", 1767574203.6),
    "gatewayThreadUserHey": replied("1457536593454825552", "Hey", 1767574203.6),
    "gatewayDMRequest": replied("1457536952676126810", "DM me", 1767574289.245),
    "gatewayThreadDMRequest": replied("1457536952676126810", "DM me", 1767574289.245),
    "gatewayThreadNum1": replied("1457536782416613469", "1", 1767574248.652),
    "gatewayThreadNice": replied("1457536775990804596", "Nice", 1767574247.12),
    "gatewayBotWelcome": None,
    "gatewayThreadWelcome": None,
    "gatewayReactionAdd": None,
    "gatewayThreadCreate": None,
    "buttonClickHello": Press(in_thread(), "hello", "Test User"),
    "buttonClickMessages": Press(in_thread(), "messages", "Test User"),
    "buttonClickInfo": Press(in_thread(), "info", "Test User"),
    "buttonClickGoodbye": Press(in_thread(), "goodbye", "Test User"),
    "differentUser": Press(in_thread("9876543210987654321"), "hello", "Different Nick"),
    "channel_post_action": Press(
        in_thread(USER, OTHER_CHAT, OTHER_THREAD), "channel-post", "Test User"
    ),
    "dmButtonClick": Press(
        Conversation("discord", "main", "DM_CHANNEL_123", USER, direct=True),
        "dm-action",
        "Test User",
    ),
}


def recordings():
    files = (json.loads(path.read_text()) for path in FIXTURES.glob("chat-*.json"))
    return {
        name: entry
        for file in files
        for name, entry in file.items()
        if isinstance(entry, dict) and "type" in entry
    }


@pytest.fixture
async def rig():
    async with running(connect=False) as rig:
        rig.app.id, rig.app.role = BOT, ROLE
        for chat in (CHAT, OTHER_CHAT):
            rig.discord.guild.add_channel(TEXT, channel_id=chat)
        await rig.connect()
        yield rig


def replay(rig, name):
    entry = recordings()[name]
    if isinstance(entry["type"], str):
        rig.app.session.dispatch(entry["type"].removeprefix("GATEWAY_"), entry["data"])
        return None
    interaction = rig.discord.api.interactions["token"] = Interaction(entry["id"], is_press=True)
    rig.app.session.dispatch("INTERACTION_CREATE", {**entry, "token": "token"})
    return interaction


def test_every_recording_has_an_expected_translation():
    assert recordings().keys() == EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
async def test_recording(rig, name, caplog):
    guild, expected = rig.discord.guild, EXPECTED[name]
    guild.add_channel(PUBLIC_THREAD, channel_id=THREAD, parent=guild.channels[CHAT])
    if interaction := replay(rig, name):
        await rig.until(lambda: interaction.answer)
    elif expected:
        await rig.heard(expected)
    await rig.texts()
    assert rig.messages + rig.presses == ([expected] if expected else [])
    assert not caplog.records


async def test_a_recorded_thread_create_places_the_messages_that_follow(rig):
    replay(rig, "gatewayThreadCreate")
    replay(rig, "gatewayThreadNice")
    assert await rig.heard(EXPECTED["gatewayThreadNice"]) == EXPECTED["gatewayThreadNice"]
    assert rig.discord.api.calls["get_channel"] == 0
