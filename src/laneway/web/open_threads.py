"""The console's chat. The gateway holds each thread open as a terminal, for its browsers."""

import asyncio
import dataclasses
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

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
# A follower that falls further behind than this misses the oldest.
_MOST_KEPT = 200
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

    Its messages are those of the stored record. A post only tells it to read on.
    """

    def __init__(self, gateway: Gateway, client: Client, thread: Thread) -> None:
        self._gateway = gateway
        self._client = client
        self._thread = thread
        self._address = replace(CHAT, thread=thread.name)
        self._numbers: dict[str, int] = {}
        self._latest: deque[ChatMessage] = deque(maxlen=_MOST_KEPT)
        self._bookmark: Bookmark | None = None
        self._followers: set[asyncio.Event] = set()
        self._last_change = time.monotonic()
        self._reading = asyncio.Lock()
        self._is_stale = True
        self._busy = True
        self._unsent: str | None = None
        self._over = False

    async def say(self, text: str, agent: str | None, *, wait: bool) -> ChatUpdate:
        """The messages from this one on, once it is stored or, with `wait`, all is answered."""
        await self._catch_up()
        before, self._unsent = len(self._numbers), None
        self._client.visitor = replace(self._client.visitor, agent=agent)
        self._client.say(self._thread, text)
        await self._until(lambda: not self._thread.unreceived)
        if self._unsent:
            raise StoreError(self._unsent)
        self._is_stale = True
        self._note_change()
        if wait:
            await self._until(lambda: not self._thread.busy)
        await self._catch_up()
        return self._since(before)

    async def follow(self) -> AsyncGenerator[ChatUpdate]:
        """The thread's last turns, and then each change."""
        with self._following() as changed:
            # Read afresh, since a message that is kept here may have been erased.
            async with self._reading:
                busy = self._thread.busy
                messages, self._busy = await self._read(None), busy
            update = self._update(messages)
            while not self._over:
                seen = len(self._numbers)
                yield update
                await changed.wait()
                changed.clear()
                await self._catch_up()
                update = self._since(seen)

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

    def _since(self, number: int) -> ChatUpdate:
        return self._update([message for message in self._latest if message.number > number])

    def _update(self, messages: list[ChatMessage]) -> ChatUpdate:
        progress = [*self._thread.progress.values()]
        return ChatUpdate(self._thread.name, str(self._address), messages, progress, self._busy)

    async def _catch_up(self) -> None:
        async with self._reading:
            # Noted before the read, or a thread could seem idle with its last answer missing.
            busy = self._thread.busy
            if self._is_stale or (self._busy and not busy):
                await self._read(self._bookmark)
            self._busy = busy

    async def _read(self, bookmark: Bookmark | None) -> list[ChatMessage]:
        """What follows the bookmark, or with none the last turns."""

        def read(tx: Tx) -> tuple[Bookmark, list[Said]]:
            if bookmark:
                now, said = terminal_threads.after(tx, self._address, bookmark)
            else:
                now = terminal_threads.bookmark(tx, self._address)
                said = terminal_threads.page(tx, self._address, None, _EARLIER_TURNS).messages
            return now, masked(self._gateway, said)

        db, self._is_stale = self._gateway.db, False
        try:
            # Reading on is so brief that a thread of its own would cost more than the query.
            self._bookmark, said = await (db.read_in_order if bookmark else db.read)(read)
        except BaseException:
            self._is_stale = True
            raise
        return [*map(self._numbered, said)]

    def _numbered(self, said: Said) -> ChatMessage:
        is_new = said.key not in self._numbers
        number = self._numbers.setdefault(said.key, len(self._numbers) + 1)
        message = ChatMessage(number, said.kind, said.text, said.speaker)
        if is_new:
            self._latest.append(message)
        return message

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
        self._is_stale = True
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
