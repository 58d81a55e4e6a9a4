"""One adapter, wired to its platform's stand-in and to an inbox that records."""

import asyncio
import itertools
from contextlib import asynccontextmanager

from laneway.domain.conversation import Address
from laneway.domain.posts import Post
from laneway.platforms.matrix.rooms import GROUP


class RecordingInbox:
    def __init__(self, changed):
        self.messages = []
        """In the order in which the calls started, repeats included."""
        self.presses = []
        self.deletions = []
        self.moves = []
        self.strangers = set()
        self.connections = 0
        self.reply_to_press = None
        self.storing = asyncio.Event()
        """While this is clear, `receive` doesn't return."""
        self.storing.set()
        self._changed = changed

    async def receive(self, message):
        self.messages.append(message)
        self._changed()
        await self.storing.wait()

    async def deleted(self, deletion):
        self.deletions.append(deletion)
        self._changed()

    async def press(self, press):
        self.presses.append(press)
        self._changed()
        return self.reply_to_press

    async def welcomes(self, conversation):
        return conversation.sender not in self.strangers

    async def chat_moved(self, old_chat, new_chat):
        self.moves.append((old_chat, new_chat))
        self._changed()

    def connected(self):
        self.connections += 1
        self._changed()

    def copies(self, said):
        here = (m for m in self.messages if m.conversation.chat.removesuffix(GROUP) == said.chat)
        return [message for message in here if message.id == said.id]

    def texts(self):
        return list(dict.fromkeys(message.text for message in self.messages))


class Rig:
    def __init__(self, standin, adapter_class, account, **settings):
        self.standin = standin
        self.bot = standin.add_bot(account)
        self.channel = standin.channel()
        self.user = standin.user(1)
        self.inbox = RecordingInbox(standin.changed)
        self.listener = None
        self._adapter_class = adapter_class
        self._settings = {**self.bot.config, **standin.adapter_options(self.bot), **settings}
        del self._settings["platform"]
        self._keys = itertools.count()
        self.adapter = adapter_class(account, **self._settings)

    def start(self):
        self.listener = asyncio.create_task(self.adapter.listen(self.inbox))
        self.listener.add_done_callback(lambda _: self.standin.changed())

    async def listen(self):
        before = self.inbox.connections
        self.start()
        await self.until(lambda: self.inbox.connections > before)
        await self.until(lambda: self.standin.is_connected(self.bot))

    async def until(self, condition):
        """Wait for the condition, but fail at once if the adapter stops listening first."""
        await self.standin.until(lambda: condition() or (self.listener and self.listener.done()))
        if not (result := condition()):
            raise AssertionError("listen ended") from self.listener.exception()
        return result

    async def ending(self):
        """What `listen` raised, or None if it returned."""
        await self.standin.until(self.listener.done)
        listener, self.listener = self.listener, None
        return listener.exception()

    async def close(self):
        if self.listener:
            self.listener.cancel()
            await asyncio.gather(self.listener, return_exceptions=True)
            self.listener = None
        await self.adapter.close()

    async def restart(self):
        """Leave a new adapter that knows nothing and isn't listening, as after a crash."""
        await self.close()
        await self.standin.drop_connections()
        self.inbox = RecordingInbox(self.standin.changed)
        self.adapter = self._adapter_class(self.bot.name, **self._settings)

    async def say(self, text, *, chat=None, user=None, **options):
        chat, user = chat or self.channel, user or self.user
        return await self.standin.say(self.bot, chat, user, text, **options)

    async def hear(self, text, **options):
        """Say something, and give the message that the inbox gets."""
        said = await self.say(text, **options)
        return (await self.until(lambda: self.inbox.copies(said)))[0]

    def address(self, chat=None, thread=None):
        return Address(self.standin.platform, self.bot.name, chat or self.channel, thread)

    def posts(self, address, markdown, **fields):
        return [
            Post(address, part, f"key-{next(self._keys)}", **fields)
            for part in self.adapter.split(markdown)
        ]

    def post(self, markdown, address=None, **fields):
        (post,) = self.posts(address or self.address(), markdown, **fields)
        return post

    async def missed(self, since, known=()):
        return [message async for message in self.adapter.missed(since, known)]


@asynccontextmanager
async def rigged(standin, adapter_class, account="work", **settings):
    rig = Rig(standin, adapter_class, account, **settings)
    try:
        yield rig
    finally:
        await rig.close()
    assert standin.violations == []
