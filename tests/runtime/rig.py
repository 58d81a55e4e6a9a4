"""The real runtime, store and ACP client, with scripted agent processes and a chat in memory.

The adapters have their own suite, and `tests/e2e` puts the two halves together.
"""

import asyncio
import itertools
import time
from collections import deque
from contextlib import AsyncExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from laneway.app import running
from laneway.config.schema import Config
from laneway.domain.conversation import Conversation, Message, Press
from laneway.domain.errors import RefusedError, UnreachableError
from laneway.domain.posts import Part, Post, Rate
from laneway.web.door import published_url
from tests.support import sandboxes, scripted_agent


async def until(condition, timeout=15):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
    return result


@dataclass
class Sent:
    id: str
    post: Post
    at: float
    versions: list

    @property
    def text(self):
        return self.versions[-1]


class Room:
    """A platform with threads, history and files. `faults` are raised by the next sends."""

    def __init__(self):
        self.sent, self.acknowledged, self.said, self.uploads = [], [], [], []
        self.attempts, self.faults = [], deque()
        self.files, self.limit, self.rate = {}, 100_000, Rate("chat", 1000, 1000)
        self.inbox, self.lost_chats, self.caught_up = None, {}, False
        self.closed = set()
        """The chats that keep the bot out."""

    async def listen(self, inbox):
        self.inbox = inbox
        inbox.connected()
        try:
            await asyncio.Future()
        finally:
            self.inbox = None

    def split(self, markdown):
        cuts = range(0, len(markdown), self.limit)
        return [Part(text := markdown[at : at + self.limit], text) for at in cuts]

    def rates(self, address, action):
        return [replace(self.rate, bucket=address.chat)] if action != "acknowledge" else []

    async def send(self, post):
        self.attempts.append(post)
        self._require_open(post.address)
        if post.unsure_since and (old := [s for s in self.sent if s.post.key == post.key]):
            return old[0].id
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, Exception):
            raise fault
        self.sent.append(Sent(f"p{len(self.sent)}", post, time.monotonic(), [post.part.rich]))
        if fault == "lost reply":
            raise UnreachableError("timed out")
        if fault == "hang":
            await asyncio.Future()
        return self.sent[-1].id

    async def edit(self, message_id, post):
        (sent,) = (sent for sent in self.sent if sent.id == message_id)
        sent.versions.append(post.part.rich)
        sent.post = replace(sent.post, buttons=post.buttons)

    async def acknowledge(self, address, message_id):
        self.acknowledged.append(message_id)

    async def earlier(self, address, before, limit):
        thread = [m for m in self.said if m.conversation.address == address]
        return list(itertools.takewhile(lambda message: message.id != before, thread))[-limit:]

    async def missed(self, since, known):
        for message in list(self.said):
            if message.sent_at >= since:
                yield message
        self.caught_up = True

    async def locate(self, address):
        if address.chat in self.lost_chats:
            raise self.lost_chats[address.chat]
        return Conversation.at(address, address.chat.partition("dm-")[2] or None)

    async def direct_chat(self, person):
        return f"dm-{person}"

    async def download(self, attachment):
        yield self.files[attachment.ref]

    async def upload(self, address, path, name, key):
        self._require_open(address)
        self.uploads.append((address, name, path.read_bytes()))

    def _require_open(self, address):
        if address.chat in self.closed:
            raise RefusedError("the bot was removed", shut_out=True)

    async def close(self):
        pass


class Rig:
    def __init__(self, folder, database_url):
        self.folder, self._url = folder, database_url
        self.rooms = {"work": Room(), "home": Room()}
        self.room = self.rooms["work"]
        self.gateway = None
        self._ids = itertools.count(1)

    def skip(self, seconds):
        """Move the gateway's clock ahead."""
        before = self.db.clock
        self.db.clock = lambda: before() + seconds

    def agent(self, *flags, **settings):
        files = ("--state", self.folder / "agent", "--log", self.folder / "agent.log")
        command = scripted_agent.command(*map(str, files), *flags)
        table = {"command": command, "write": [str(self.folder)], "sandbox": sandboxes.KIND}
        return {**table, "lanes_per_process": 50, **settings}

    async def start(self, **settings):
        access = {"platform": "discord", "allow": ["ann", "bob"], "admins": ["root"]}
        self._settings = {
            "state_dir": self.folder / "state",
            "database": self._url,
            "server": {"listen": "127.0.0.1:0"},
            "agents": {"coder": self.agent()},
            "accounts": {name: {**access, "token": name} for name in self.rooms},
            **settings,
        }
        config = Config.model_validate(self._settings)
        self._stack = stack = AsyncExitStack()
        self.gateway = await stack.enter_async_context(running(config, self.rooms, spare=False))
        self.db, self.url = self.gateway.db, published_url(config.state_dir)
        await until(lambda: all(room.inbox for room in self.rooms.values()))

    async def stop(self, *, crash=False):
        if crash:
            await self.gateway.tasks.close()
        await self._stack.aclose()
        self.gateway = None

    async def restart(self, *, crash=False, **settings):
        await self.stop(crash=crash)
        await self.start(**self._settings | settings)

    async def say(self, text, to=None, *, by="ann", chat="C1", account="work", heard=True, **more):
        """Write at the top level, or with `to` in an earlier message's thread or direct chat."""
        id_ = f"m{next(self._ids)}"
        if to:
            where = replace(to.conversation, sender=by, opens=None, thread=address(to).thread)
        elif chat == "dm":
            where = Conversation("discord", account, f"dm-{by}", by, direct=True)
        else:
            where = Conversation("discord", account, chat, by, opens=id_)
        if "thread" in more:
            where = replace(where, thread=more.pop("thread"), opens=None)
        message = Message(where, id_, text, time.time(), **{"mentions_bot": True, **more})
        room = self.rooms[where.account]
        room.said.append(message)
        if heard:
            await room.inbox.receive(message)
        return message

    async def ask(self, text, to=None, **more):
        """Say something, and wait for all that comes of it."""
        message = await self.say(text, to, **more)
        await self.settle(message)
        return message

    async def reply_to(self, text, to=None, **more):
        return self.texts(await self.ask(text, to, **more))[-1]

    async def hold(self, name, to=None, **more):
        """Start a turn that runs until `release(name)`, and then says its name."""
        message = await self.say(f"do: wait {self.folder / name} ; say {name}", to, **more)
        await until(lambda: self.prompts(message.text))
        return message

    def release(self, name):
        (self.folder / name).touch()

    async def settle(self, *messages):
        async with asyncio.timeout(20):
            for message in messages:
                await self.gateway.tasks.settled(address(message))

    async def press(self, sent, label, by="ann"):
        at = sent.post.address
        data = next(button.data for button in sent.post.buttons if button.label == label)
        where = Conversation(at.platform, at.account, at.chat, by, thread=at.thread)
        return await self.rooms[at.account].inbox.press(Press(where, data))

    def posts(self, message, *kinds):
        kinds = kinds or ("answer", "notice", "failure", "question")
        sent = self.rooms[message.conversation.account].sent
        return [s for s in sent if s.post.address == address(message) and s.post.kind in kinds]

    def texts(self, message, *kinds):
        return [sent.text for sent in self.posts(message, *kinds)]

    def requests(self, method):
        log = scripted_agent.requests(self.folder / "agent.log")
        return [request for request in log if request["method"] == method]

    def prompts(self, ending=""):
        return [r["text"] for r in self.requests("session/prompt") if r["text"].endswith(ending)]

    async def prompt_for(self, text, to=None, **more):
        await self.ask(text, to, **more)
        return self.prompts(text)[-1]


def address(message):
    return message.conversation.address
