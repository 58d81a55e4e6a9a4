"""The stand-in refuses what Slack refuses, and Slack's own SDK can talk to it."""

import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_client import AsyncWebClient

from tests.standins.slack import SlackStandIn
from tests.support.outside import needs_outside_data


@pytest.fixture
async def slack():
    async with SlackStandIn(enforce_rates=True) as standin:
        yield standin


@pytest.fixture
def bot(slack):
    return slack.add_bot("work")


@pytest.fixture
def client(bot):
    return AsyncWebClient(bot.config["bot_token"], bot.config["api_url"], retry_handlers=[])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"markdown_text": "a", "text": "a"}, "markdown_text_conflict"),
        ({"markdown_text": "a" * 12_001}, "msg_blocks_too_long"),
        ({"text": "한" * 1400}, "msg_too_long"),
        ({"text": " "}, "no_text"),
        ({"text": "a", "blocks": [{"type": "actions", "elements": []}]}, "invalid_blocks"),
        ({"text": "a", "metadata": {"event_type": "a.b"}}, "invalid_metadata_schema"),
        pytest.param({"text": "a", "thread": "1.1"}, "invalid_arguments", marks=needs_outside_data),
    ],
)
async def test_a_bad_post_is_refused_and_noted(slack, client, arguments, error):
    with pytest.raises(SlackApiError, match=error):
        await client.api_call("chat.postMessage", json={"channel": slack.channel(), **arguments})
    assert (len(slack.violations), slack.posts) == (1, [])


@pytest.mark.parametrize("content", [{"text": "<!here>"}, {"markdown_text": "`a` @channel"}])
async def test_a_mass_mention_is_noted(slack, client, content):
    await client.chat_postMessage(channel=slack.channel(), **content)
    assert slack.violations == ["a mass mention"]


async def test_metadata_is_stripped_without_the_flag(slack, client):
    chat, metadata = slack.channel(), {"event_type": "a", "event_payload": {"key": "k"}}
    await client.chat_postMessage(channel=chat, text="a", metadata=metadata)
    stripped = await client.conversations_history(channel=chat)
    whole = await client.conversations_history(channel=chat, include_all_metadata=True)
    assert stripped["messages"][0]["metadata"] == {"event_type": "a"}
    assert whole["messages"][0]["metadata"] == metadata


async def test_a_flood_is_limited_in_its_own_channel(slack, client):
    chat = slack.channel()
    with pytest.raises(SlackApiError, match="ratelimited") as raised:
        for _ in range(100):
            await client.chat_postMessage(channel=chat, text="a")
    assert raised.value.response.headers["Retry-After"] == "1"
    await client.chat_postMessage(channel=slack.channel(), text="a")


async def test_an_unacked_event_is_retried_three_times(slack, bot, client):
    attempts = []

    async def never_ack(_, request):
        attempts.append(request.retry_attempt)
        slack.changed()

    slack.socket(bot).ack_deadline, slack.socket(bot).retry_delays = 0.01, (0, 0, 0)
    socket = SocketModeClient(bot.config["app_token"], web_client=client)
    socket.socket_mode_request_listeners.append(never_ack)
    try:
        await socket.connect()
        await slack.until(lambda: slack.is_connected(bot))
        await slack.say(bot, slack.channel(), slack.user(1), "hello", mention=False)
        await slack.until(lambda: len(attempts) == 4)
    finally:
        await socket.close()
    assert (attempts, slack.socket(bot).unacked) == ([0, 1, 2, 3], {})
