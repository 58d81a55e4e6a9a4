"""The console's chat. The gateway holds each thread open as a terminal, for its browsers."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from laneway.domain.conversation import TERMINAL_ACCOUNT, TERMINAL_PLATFORM, Address
from laneway.platforms.local.client import Client, GatewayGoneError, Thread, Visitor
from laneway.platforms.local.folder import Folder
from laneway.platforms.local.wire import Link, Posted
from laneway.store.database import Database
from laneway.store.talk.terminal_threads import Exchange, exchanges

CHAT = Address(TERMINAL_PLATFORM, TERMINAL_ACCOUNT, "main")
OPERATOR = "operator"
_EARLIER_TURNS = 50
_MOST_MESSAGES = 200
# Long enough to outlast a page's reload, and short enough not to keep a terminal out.
LINGER_SECONDS = 15

Kind = Literal["request", "answer", "notice", "failure"]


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


class OpenThread:
    """It stays open for as long as it is busy or anyone follows it."""

    def __init__(self, client: Client, thread: Thread, earlier: list[Exchange]) -> None:
        self._client = client
        self._thread = thread
        self._messages: deque[ChatMessage] = deque(maxlen=_MOST_MESSAGES)
        self._count = 0
        self._followers: set[asyncio.Event] = set()
        self._last_change = time.monotonic()
        self._over = False
        for exchange in earlier:
            self._add("request", exchange.text, exchange.speaker)
            if exchange.answer:
                self._add("answer", exchange.answer)

    def say(self, text: str, agent: str | None) -> int:
        """Give the number of the last message before this one."""
        self._client.visitor = replace(self._client.visitor, agent=agent)
        self._client.say(self._thread, text)
        self._add("request", text, self._client.visitor.sender)
        self._note_change()
        return self._count - 1

    def since(self, number: int) -> ChatUpdate:
        thread = self._thread
        messages = [message for message in self._messages if message.number > number]
        address = str(replace(CHAT, thread=thread.name))
        return ChatUpdate(thread.name, address, messages, [*thread.progress.values()], thread.busy)

    async def follow(self) -> AsyncGenerator[ChatUpdate]:
        """All that the thread holds, and then each change."""
        self._followers.add(changed := asyncio.Event())
        try:
            seen = 0
            while not self._over:
                changed.clear()
                update, seen = self.since(seen), self._count
                yield update
                await changed.wait()
        finally:
            self._followers.discard(changed)
            self._last_change = time.monotonic()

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
            await self._client.listen(self._show, whole=True)

    async def _relay(self) -> None:
        while True:
            await self._client.change()
            self._note_change()

    async def _show(self, _: Thread, post: Posted) -> None:
        # An open question is among the approvals. It comes here once it has its verdict.
        if post.kind not in ("question", "progress"):
            self._add(post.kind, post.text)

    def _add(self, kind: Kind, text: str, speaker: str | None = None) -> None:
        self._count += 1
        self._messages.append(ChatMessage(self._count, kind, text, speaker))

    def _note_change(self) -> None:
        self._last_change = time.monotonic()
        for follower in self._followers:
            follower.set()


class OpenThreads:
    def __init__(self, db: Database, state_dir: Path) -> None:
        self._db = db
        self._state_dir = state_dir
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
        address = replace(CHAT, thread=name)
        earlier = await self._db.read(exchanges, address, _EARLIER_TURNS) if name else []
        folder = Folder(self._state_dir)
        if (connection := folder.connect()) is None:
            raise GatewayGoneError("The gateway takes no terminals just now.")
        with ExitStack() as held:
            link = held.enter_context(closing(await Link.over(connection)))
            client = Client(link, folder, held, Visitor(OPERATOR, CHAT.chat))
            thread = client.open(name)
            self._threads[thread.name] = OpenThread(client, thread, earlier)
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
