"""The console's chat. The gateway holds each thread open as a terminal, for its browsers."""

import asyncio
import dataclasses
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from laneway.domain.conversation import TERMINAL_ACCOUNT, TERMINAL_PLATFORM, Address
from laneway.domain.errors import StoreError
from laneway.platforms.local.client import Client, GatewayGoneError, Thread, Visitor
from laneway.platforms.local.folder import Folder
from laneway.platforms.local.wire import Link, Posted
from laneway.runtime.gateway import Gateway
from laneway.store.talk import terminal_threads
from laneway.store.talk.record import Kind, Said
from laneway.store.talk.terminal_threads import Bookmark
from laneway.store.transaction import Tx

CHAT = Address(TERMINAL_PLATFORM, TERMINAL_ACCOUNT, "main")
OPERATOR = "operator"
_EARLIER_TURNS = 50
# Long enough to outlast a page's reload, and short enough not to keep a terminal out.
LINGER_SECONDS = 15


@dataclass(frozen=True, slots=True)
class ChatMessage:
    number: int
    kind: Kind
    text: str
    speaker: str | None


@dataclass(frozen=True, slots=True)
class ChatUpdate:
    """The thread's new messages, and how each of its open turns is getting on."""

    thread: str
    address: str
    messages: list[ChatMessage]
    progress: list[str]
    busy: bool


class _Stamp(NamedTuple):
    """Taken before a read, or a thread could seem idle with its last answer missing."""

    news: int
    busy: bool


def masked(gateway: Gateway, messages: list[Said]) -> list[Said]:
    """As they were posted, which is without the config's secrets."""
    mask = gateway.registry.mask().markdown
    return [
        dataclasses.replace(
            said,
            text=said.text if said.kind == "request" else mask(said.text),
            narration=said.narration and mask(said.narration),
            withheld=said.withheld and mask(said.withheld),
        )
        for said in messages
    ]


class OpenThread:
    """It stays open for as long as it is busy or anyone follows it.

    Its messages are those of the stored record. A post only tells it to read that again.
    """

    def __init__(self, gateway: Gateway, client: Client, thread: Thread) -> None:
        self._gateway = gateway
        self._client = client
        self._thread = thread
        self._address = replace(CHAT, thread=thread.name)
        self._numbers: dict[str, int] = {}
        self._followers: set[asyncio.Event] = set()
        self._last_change = time.monotonic()
        self._news = 0
        """Counts what may have added to the record."""
        self._last_read: _Stamp | None = None
        self._bookmark: Bookmark | None = None
        """As of the last read."""
        self._reading = asyncio.Lock()
        self._saying = asyncio.Lock()
        self._unsent: str | None = None
        self._over = False

    async def say(self, text: str, agent: str | None, *, wait: bool) -> ChatUpdate:
        """The messages from this one on, once it is stored or, with `wait`, all is answered."""
        async with self._saying:
            # What came earlier gets the earlier numbers.
            if self._last_read != self._stamp:
                await self._read(self._bookmark)
            bookmark, before, self._unsent = self._bookmark, len(self._numbers), None
            self._client.visitor = replace(self._client.visitor, agent=agent)
            self._client.say(self._thread, text)
            await self._until(lambda: not self._thread.unreceived)
            if self._unsent:
                raise StoreError(self._unsent)
        self._news += 1
        self._note_change()
        if wait:
            await self._until(lambda: not self._thread.busy)
        stamp = self._stamp
        return self._update(await self._read(bookmark), before, stamp)

    async def follow(self) -> AsyncGenerator[ChatUpdate]:
        """The thread's last turns, and then each change."""
        seen, stamp = 0, None
        with self._following() as changed:
            while not self._over:
                changed.clear()
                former, stamp = stamp, self._stamp
                if stamp == former:
                    update = self._update([], seen, stamp)
                else:
                    update = self._update(await self._read(None), seen, stamp)
                    seen = len(self._numbers)
                yield update
                await changed.wait()

    @property
    def _stamp(self) -> _Stamp:
        return _Stamp(self._news, self._thread.busy)

    @contextmanager
    def _following(self) -> Iterator[asyncio.Event]:
        self._followers.add(changed := asyncio.Event())
        try:
            yield changed
        finally:
            self._followers.discard(changed)
            self._last_change = time.monotonic()

    async def _until(self, condition: Callable[[], bool]) -> None:
        with self._following() as changed:
            while not (condition() or self._over):
                await changed.wait()
                changed.clear()

    def _update(self, messages: list[ChatMessage], seen: int, stamp: _Stamp) -> ChatUpdate:
        new = [message for message in messages if message.number > seen]
        progress = [*self._thread.progress.values()]
        return ChatUpdate(self._thread.name, str(self._address), new, progress, stamp.busy)

    async def _read(self, bookmark: Bookmark | None) -> list[ChatMessage]:
        """What follows the bookmark, or with none the last turns. No text is kept here."""

        def read(tx: Tx) -> tuple[Bookmark | None, list[Said]]:
            # First, so that whatever the read misses comes after it.
            next_bookmark = terminal_threads.bookmark(tx, self._address)
            if bookmark:
                said = terminal_threads.after(tx, self._address, bookmark)
            else:
                said = terminal_threads.page(tx, self._address, None, _EARLIER_TURNS).messages
            return next_bookmark, masked(self._gateway, said)

        async with self._reading:
            db, stamp = self._gateway.db, self._stamp
            self._bookmark, said = await (db.glance(read) if bookmark else db.read(read))
            self._last_read = stamp
            return [*map(self._numbered, said)]

    def _numbered(self, said: Said) -> ChatMessage:
        number = self._numbers.setdefault(said.key, len(self._numbers) + 1)
        return ChatMessage(number, said.kind, said.text, said.speaker)

    async def run(self) -> None:
        """Return once the thread has been left alone for a while, or the gateway has gone."""
        listening, relaying = map(asyncio.create_task, (self._listen(), self._relay()))
        try:
            while not listening.done() and (seconds := self._seconds_left()) > 0:
                await asyncio.wait([listening], timeout=seconds)
        finally:
            listening.cancel()
            relaying.cancel()
            self._over = True
            self._note_change()

    def _seconds_left(self) -> float:
        in_use = self._thread.busy or self._followers
        return LINGER_SECONDS - (0 if in_use else time.monotonic() - self._last_change)

    async def _listen(self) -> None:
        with suppress(GatewayGoneError):
            await self._client.listen(self._show)

    async def _relay(self) -> None:
        while True:
            await self._client.change()
            self._note_change()

    async def _show(self, _: Thread, post: Posted) -> None:
        self._news += 1
        # What comes from the outbox has a serial. This failure is of the admission itself.
        if post.kind == "failure" and not post.serial:
            self._unsent = post.text

    def _note_change(self) -> None:
        self._last_change = time.monotonic()
        for follower in self._followers:
            follower.set()


class OpenThreads:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._threads: dict[str, OpenThread] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._opening = asyncio.Lock()

    async def open(self, name: str | None) -> OpenThread:
        """Continue a thread, or without a name, begin one. All its followers share the result."""
        async with self._opening:
            return self._threads.get(name or "") or await self._connect(name)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _connect(self, name: str | None) -> OpenThread:
        folder = Folder(self._gateway.config.state_dir)
        if (connection := folder.connect()) is None:
            raise GatewayGoneError("The gateway takes no terminals just now.")
        with ExitStack() as held:
            link = held.enter_context(closing(await Link.over(connection)))
            client = Client(link, folder, held, Visitor(OPERATOR, CHAT.chat))
            thread = client.open(name)
            self._threads[thread.name] = OpenThread(self._gateway, client, thread)
            task = asyncio.create_task(self._hold(thread.name, held.pop_all()))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return self._threads[thread.name]

    async def _hold(self, name: str, held: ExitStack) -> None:
        with held:
            try:
                await self._threads[name].run()
            finally:
                del self._threads[name]
