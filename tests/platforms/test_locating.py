"""What is particular to each platform in reaching an address."""

import pytest

from laneway.domain.errors import RefusedError
from laneway.platforms.discord.adapter import Discord
from laneway.platforms.slack.adapter import Slack
from laneway.platforms.telegram.adapter import Telegram
from tests.platforms.rig import rigged
from tests.standins.discord import DiscordStandIn
from tests.standins.discord_guild import CATEGORY, FORUM
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn


@pytest.fixture
async def discord():
    async with DiscordStandIn() as standin, rigged(standin, Discord) as rig:
        yield rig


@pytest.fixture
async def slack():
    async with SlackStandIn() as standin, rigged(standin, Slack) as rig:
        yield rig


async def test_discord_tells_a_private_thread_and_its_category(discord):
    standin = discord.standin
    category = standin.channel(CATEGORY)
    chat = standin.channel(category=category)
    found = await discord.adapter.locate(discord.address(chat, standin.thread(chat, private=True)))
    assert (found.private, found.category) == (True, category)


async def test_discord_refuses_an_address_that_would_be_routed_as_another(discord):
    standin, chat = discord.standin, discord.channel
    private = standin.thread(chat, private=True)
    cases = {
        (private, None): f"write it as {chat}:{private}",
        (standin.channel(), private): "not a thread of",
        (chat, standin.user(404)): "Unknown Message",
        (standin.channel(FORUM), None): "Name one of those",
        ("../users/@me", None): "numbers",
    }
    for where, cause in cases.items():
        with pytest.raises(RefusedError, match=cause):
            await discord.adapter.locate(discord.address(*where))


async def test_discord_notices_that_a_known_channel_is_gone(discord):
    await discord.adapter.locate(discord.address())
    del discord.standin.guild.channels[discord.channel]
    with pytest.raises(RefusedError, match="Unknown Channel"):
        await discord.adapter.locate(discord.address())


async def test_slack_refuses_a_channel_in_which_the_bot_cant_post(slack):
    left, archived = (slack.standin.chats[slack.standin.channel()] for _ in range(2))
    left.without.add(slack.bot.name)
    archived.archived = True
    for chat, fix in ((left, "/invite"), (archived, "unarchive")):
        with pytest.raises(RefusedError, match=fix):
            await slack.adapter.locate(slack.address(chat.id))
    left.without.clear()
    assert (await slack.adapter.locate(slack.address(left.id))).chat == left.id


async def test_slack_is_asked_once_for_a_burst(slack):
    for thread in (None, "1700.1", "1700.2"):
        await slack.adapter.locate(slack.address(thread=thread))
    assert slack.standin.api.calls["conversations.info"] == 1


async def test_a_telegram_group_keeps_its_address_when_it_is_upgraded():
    async with TelegramStandIn() as standin, rigged(standin, Telegram) as rig:
        address = rig.address(standin.group())
        standin.upgrade(rig.bot, address.chat)
        assert (await rig.adapter.locate(address)).address == address
