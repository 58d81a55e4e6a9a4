"""Spoiled copies of real payloads go through each real adapter, and on into the runtime."""

import asyncio
import copy
import itertools

import pytest
from msgspec.structs import replace

from laneway.domain.posts import Button, Part, Post
from laneway.platforms.discord.adapter import Discord
from laneway.platforms.slack.adapter import Slack
from laneway.platforms.telegram.adapter import Telegram
from tests.fuzz.mutations import spoiled
from tests.platforms.rig import Rig
from tests.standins.discord import DiscordStandIn
from tests.standins.discord_gateway import Session
from tests.standins.slack import SlackStandIn
from tests.standins.slack_socket import SocketMode
from tests.standins.telegram import TelegramStandIn
from tests.standins.telegram_queue import UpdateQueue

# The method through which a stand-in tells the bot of anything. Its last argument is the payload.
PLATFORMS = {
    "slack": (SlackStandIn, Slack, SocketMode, "send"),
    "telegram": (TelegramStandIn, Telegram, UpdateQueue, "put"),
    "discord": (DiscordStandIn, Discord, Session, "dispatch"),
}


def inside_envelope(frame):
    return ({**frame, "payload": odd} for odd in spoiled(frame["payload"]))


async def converse(wired):
    standin, bot, chat, user = wired.standin, wired.bot, wired.channel, wired.user
    files = [("a.txt", "text/plain", b"a")]
    said = await standin.say(bot, chat, user, "look", thread=standin.thread(chat), files=files)
    await standin.edit(bot, said, "look again")
    await wired.until(lambda: len(wired.inbox.messages) >= 2)
    address = wired.inbox.messages[0].conversation.address
    await wired.adapter.send(Post(address, Part("?", "?"), "k", buttons=(Button("Yes", "yes"),)))
    await standin.press(bot, standin.posts[-1], user, "yes")
    await wired.until(lambda: wired.inbox.presses)


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_no_payload_costs_the_connection_or_upsets_the_runtime(platform, rig, monkeypatch):
    standin_class, adapter_class, owner, method = PLATFORMS[platform]
    tell, told = getattr(owner, method), []

    def overhear(*args, **more):
        told.append((args[:-1], copy.deepcopy(args[-1]), more))
        return tell(*args, **more)

    async with standin_class(strict=False) as standin:
        wired = Rig(standin, adapter_class, "work")
        await wired.listen()
        try:
            with monkeypatch.context() as patch:
                patch.setattr(owner, method, overhear)
                await converse(wired)
            for args, payload, more in told:
                for odd in inside_envelope(payload) if platform == "slack" else spoiled(payload):
                    if asyncio.iscoroutine(telling := tell(*args, odd, **more)):
                        await telling
            await standin.say(wired.bot, standin.channel(), wired.user, "still there?")
            await wired.until(lambda: "still there?" in wired.inbox.texts())
            assert wired.inbox.connections == 1
        finally:
            wired.listener.cancel()
            await asyncio.wait([wired.listener])
            await wired.adapter.close()

    everyone = {"platform": "discord", "token": "work", "allow": ["*"]}
    await rig.start(accounts={"work": everyone, "home": {**everyone, "token": "home"}})
    rig.gateway.lifecycle.queue.set_paused(True)
    messages, ids = set(wired.inbox.messages), map(str, itertools.count())
    assert len(messages) > 10
    for item in (*messages, *set(wired.inbox.presses)):
        item = replace(item, conversation=replace(item.conversation, platform="discord"))
        if hasattr(item, "data"):
            assert await rig.room.inbox.press(item)
        else:
            await rig.room.inbox.receive(replace(item, id=next(ids), edited=False))
