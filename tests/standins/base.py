"""What every platform stand-in offers, so that one suite and one benchmark drive them all.

The chat platforms can't be reached from tests. A stand-in is a loopback server that speaks the
platform's protocol to the real client code, and refuses what the platform would refuse.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Bot:
    """One login. A stand-in serves any number, and each sees only its own traffic."""

    name: str
    user_id: str
    config: dict
    """Its `[accounts.NAME]` table: platform, tokens and api_url."""


@dataclass
class Said:
    """A person's message."""

    id: str
    chat: str
    thread: str | None
    answer_thread: str | None
    """The thread in which an answer belongs: its own, the one that it opens, or None."""


@dataclass
class Posted:
    """A bot's message, kept up to date as it is edited."""

    bot: str
    id: str
    chat: str
    thread: str | None
    text: str
    """What a reader sees, with the platform's escapes undone. Markdown markers may remain."""
    buttons: dict = field(default_factory=dict)
    """Label to data."""
    file: tuple | None = None
    """Name and bytes, for an upload."""
    is_picture: bool = False
    silent: bool = False
    """It came with no notification."""
    structure: list = field(default_factory=list)
    """The tags of a Telegram rich message, in order."""
    edits: int = 0
    deleted: bool = False
    at: float = field(default_factory=time.monotonic)


@dataclass
class Fault:
    """What goes wrong with one send or edit.

    `rate_limit`: 429 for `retry_after` seconds. `server_error`: 5xx, and nothing happens.
    `lost_reply`: it takes effect, and then the connection drops. `bad_format`: the markup is
    refused. `gone`: the chat no longer exists. `hang`: it takes effect, and no reply ever comes.
    """

    kind: str
    chat: str | None = None
    retry_after: float = 1


class StandIn(ABC):
    platform: str

    def __init__(self, *, strict=True, enforce_rates=False):
        """`strict` checks each request against the platform's schema, where that is at hand."""
        self.strict = strict
        self.enforce_rates = enforce_rates
        self.posts = []
        self.violations = []
        """Each request that broke a rule of the platform, such as a mass mention."""
        self.acknowledged = []
        """The chat of each reaction or typing sign."""
        self.whispers = []
        """Each text shown to one person alone, in answer to a press."""
        self.faults = deque()
        self.on_post = None
        self._changed = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exc_info):
        await self.drop_connections()
        await self._runner.cleanup()

    def record(self, post):
        self.posts.append(post)
        if self.on_post:
            self.on_post(post)
        self.changed()

    def changed(self):
        """Wake `until`. Call it after anything that a test may wait for."""
        self._changed.set()

    def next_fault(self, chat):
        fault = next((fault for fault in self.faults if fault.chat in (None, chat)), None)
        if fault:
            self.faults.remove(fault)
        return fault

    async def until(self, condition, timeout=20):
        try:
            async with asyncio.timeout(timeout):
                while not (result := condition()):
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            seen = [(post.chat, post.thread, post.text[:200]) for post in self.posts[-20:]]
            raise AssertionError(f"still waiting after {timeout} s; last posts: {seen}") from None
        return result

    async def post_with(self, text, timeout=20):
        """The first post that holds this text."""
        return await self.until(
            lambda: next((p for p in self.posts if text in p.text), None), timeout
        )

    def adapter_options(self, bot):
        """What the bot's adapter is given besides its config."""
        return {}

    @abstractmethod
    def routes(self): ...

    @abstractmethod
    def add_bot(self, name):
        """A new `Bot`, which is in every chat."""

    @abstractmethod
    def is_connected(self, bot): ...

    @abstractmethod
    def user(self, number):
        """A valid user id for this platform; the same for the same number."""

    @abstractmethod
    def channel(self):
        """The id of a new channel, of a kind that has threads."""

    @abstractmethod
    def direct(self, bot, user):
        """The id of the chat between these two."""

    @abstractmethod
    def thread(self, chat):
        """The id of a new thread in a channel, which no bot has been told about."""

    @abstractmethod
    async def say(
        self, bot, chat, user, text, *, thread=None, mention=True, files=(), is_bot=False
    ):
        """A person writes, and `bot` is told as the platform would tell it. Gives a `Said`.

        While the bot is away, the message is kept or lost by the platform's own rules.
        `mention` has no effect in a direct chat. Each file is (name, media type, bytes).
        """

    @abstractmethod
    async def repeat(self, bot, said):
        """Deliver an earlier message again."""

    @abstractmethod
    async def edit(self, bot, said, text): ...

    @abstractmethod
    async def press(self, bot, post, user, data): ...

    @abstractmethod
    async def drop_connections(self):
        """Cut every bot's connection, so that it can't be resumed."""

    @abstractmethod
    def revoke(self, bot):
        """Make the bot's tokens invalid."""
