"""The console's chat. The gateway holds each thread open as a terminal, for its browsers."""

import asyncio
import dataclasses
import time
from collections.abc import AsyncGenerator
from contextlib import ExitStack, closing, suppress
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
        self._messages: dict[str, ChatMessage] = {}
        self._count = 0
        self._latest_turn: int | None = None
        self._followers: set[asyncio.Event] = set()
        self._last_change = time.monotonic()
        self._reading = asyncio.Lock()
        self._is_stale = True
        self._busy = True
        self._unsent: str | None = None
        self._over = False

    async def say(self, text: str, agent: str | None) -> int:
        """Return once it is stored, with the number of the last message before it."""
        await self._catch_up()
        before, admitted, self._unsent = self._count, self._admitted, None
        self._client.visitor = replace(self._client.visitor, agent=agent)
        self._client.say(self._thread, text)
        async with self._gateway.changes.subscribe() as changed:
            self._followers.add(changed)
            try:
                while not self._over and self._admitted == admitted:
                    await changed.wait()
                    changed.clear()
                    self._is_stale = True
                    await self._catch_up()
                    if self._unsent:
                        raise StoreError(self._unsent)
                    if not self._busy:
                        break
            finally:
                self._followers.discard(changed)
        self._note_change()
        return before

    def since(self, number: int) -> ChatUpdate:
        messages = [message for message in self._messages.values() if message.number > number]
        progress = [*self._thread.progress.values()]
        return ChatUpdate(self._thread.name, str(self._address), messages, progress, self._busy)

    async def follow(self) -> AsyncGenerator[ChatUpdate]:
        """All that the thread holds, and then each change."""
        self._followers.add(changed := asyncio.Event())
        try:
            seen = 0
            while not self._over:
                changed.clear()
                await self._catch_up()
                update, seen = self.since(seen), self._count
                yield update
                await changed.wait()
        finally:
            self._followers.discard(changed)
            self._last_change = time.monotonic()

    @property
    def _admitted(self) -> tuple[int | None, str | None]:
        """It changes with each admission. A turn that joins another leaves no request behind."""
        requests = (key for key, one in reversed(self._messages.items()) if one.kind == "request")
        return self._latest_turn, next(requests, None)

    async def _catch_up(self) -> None:
        async with self._reading:
            # Noted before the read, or a thread could seem idle with its last answer missing.
            busy = self._thread.busy
            if self._is_stale or (self._busy and not busy):
                self._is_stale = False
                try:
                    self._latest_turn, said = await self._gateway.db.read(self._read)
                except BaseException:
                    self._is_stale = True
                    raise
                self._messages = {one.key: self._numbered(one) for one in said}
            self._busy = busy

    def _read(self, tx: Tx) -> tuple[int | None, list[Said]]:
        latest = terminal_threads.latest_turn(tx, self._address)
        page = terminal_threads.page(tx, self._address, None, _EARLIER_TURNS)
        return latest, masked(self._gateway, page.messages)

    def _numbered(self, said: Said) -> ChatMessage:
        if known := self._messages.get(said.key):
            return known
        self._count += 1
        return ChatMessage(self._count, said.kind, said.text, said.speaker)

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
