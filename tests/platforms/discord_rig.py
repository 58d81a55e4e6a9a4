"""The Discord adapter wired to its stand-in, with an inbox that records what it is given."""

import asyncio
import itertools
from contextlib import asynccontextmanager, suppress

from laneway.domain.conversation import Address
from laneway.domain.errors import PlatformError
from laneway.domain.posts import Part, Post
from laneway.platforms.discord.adapter import Discord
from tests.standins.discord import DiscordStandIn

_keys = itertools.count()


class Rig:
    def __init__(self, discord, name="main"):
        self.discord = discord
        self.bot = discord.add_bot(name)
        self.app = discord.apps[name]
        self.alice = discord.user(1)
        self.chat = discord.channel()
        self.adapter = self._new_adapter()
        self.listening = None
        self.messages = []
        self.presses = []
        self.deletions = []
        self.connections = 0
        self.whisper = None
        self.before_storing = None

    async def receive(self, message):
        if self.before_storing:
            await self.before_storing()
        self.messages.append(message)
        self.discord.changed()

    async def deleted(self, deletion):
        self.deletions.append(deletion)
        self.discord.changed()

    async def press(self, press):
        if self.before_storing:
            await self.before_storing()
        self.presses.append(press)
        self.discord.changed()
        return self.whisper

    def connected(self):
        self.connections += 1
        self.discord.changed()

    async def connect(self):
        before = self.connections
        self.listening = asyncio.create_task(self.adapter.listen(self))
        await self.until(lambda: self.connections > before)

    async def stop(self):
        if self.listening:
            self.listening.cancel()
            with suppress(asyncio.CancelledError, PlatformError):
                await self.listening
        await self.adapter.close()

    async def restart(self):
        """A new process, which remembers nothing and hasn't connected yet."""
        await self.stop()
        self.adapter = self._new_adapter()

    async def until(self, condition):
        return await self.discord.until(condition, timeout=10)

    async def say(self, text, chat=None, **options):
        return await self.discord.say(self.bot, chat or self.chat, self.alice, text, **options)

    async def heard(self, said):
        return await self.until(lambda: next((m for m in self.messages if m.id == said.id), None))

    async def hear(self, text, chat=None, **options):
        return await self.heard(await self.say(text, chat, **options))

    async def texts(self):
        """The text of each message so far, once all earlier events have been handled."""
        self.messages.remove(await self.hear("the last word"))
        return [message.text for message in self.messages]

    def address(self, chat=None, thread=None):
        return Address("discord", self.bot.name, chat or self.chat, thread)

    def _new_adapter(self):
        config = self.bot.config
        return Discord(self.bot.name, token=config["token"], api_url=config["api_url"])


def post(address, text, **fields):
    return Post(address, Part(text, f"plain {text}"), f"key-{next(_keys)}", **fields)


def answer(message, text, **fields):
    return post(message.conversation.address, text, reply_to=message.id, **fields)


@asynccontextmanager
async def running(*, connect=True, **options):
    """Fails if the adapter broke any of Discord's rules."""
    async with DiscordStandIn(**options) as discord:
        rig = Rig(discord)
        try:
            if connect:
                await rig.connect()
            yield rig
        finally:
            await rig.stop()
        assert discord.violations == []
