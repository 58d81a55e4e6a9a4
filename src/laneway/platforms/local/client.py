"""The terminal's side: its open threads, and what is going on in each."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NoReturn

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain.commands import parse_command
from laneway.domain.conversation import LONGEST_MESSAGE
from laneway.domain.errors import LanewayError
from laneway.domain.questions import APPROVE, SKIP
from laneway.platforms.local.folder import Folder
from laneway.platforms.local.wire import Link, Open, Posted, Received, Say, Settled, Shown

ANSWERS = ("allow", "deny", "answer")
# People read and retype a thread's name, so no two of these look alike.
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


class GatewayGoneError(LanewayError):
    pass


class Visitor(Struct, frozen=True):
    """Who is at the terminal, and whom they want to talk to."""

    sender: str
    chat: str
    agent: str | None = None
    session: str | None = None


@dataclass(slots=True)
class Thread:
    name: str
    started: bool
    """False until the message that opens it."""
    unreceived: int = 0
    """How many of our messages the gateway has not yet stored or refused."""
    unsettled: int = 0
    progress: dict[str, str] = field(default_factory=dict)
    """The text of each progress post, oldest turn first."""
    questions: dict[str, Posted] = field(default_factory=dict)
    """Each post that waits for an answer."""
    answered: int = 0
    """How many of those have an answer on its way."""

    @property
    def busy(self) -> bool:
        return self.unsettled > 0

    @property
    def asking(self) -> bool:
        return len(self.questions) > self.answered

    @property
    def asks_permission(self) -> bool:
        """Of the oldest open question, as opposed to a plan or a choice."""
        oldest = next(iter(self.questions.values()))
        return not {APPROVE.id, SKIP.id} & {*oldest.asks}

    def settle(self) -> None:
        self.unsettled -= 1
        if not self.busy:
            self.progress, self.questions, self.answered = {}, {}, 0

    def take(self, post: Posted) -> str:
        """Note a post, and give as much of its text as is news."""
        if post.asks:
            self.questions[post.id] = post
        elif post.id in self.questions:
            shown = self.questions.pop(post.id).text.splitlines()
            self.answered = max(0, self.answered - 1)
            return "\n".join(line for line in post.text.splitlines() if line not in shown)
        elif post.kind == "failure":
            self.answered = 0
        return post.text


class Client:
    """It works the same whether the gateway is another process or this one."""

    def __init__(self, link: Link, folder: Folder, locks: ExitStack, visitor: Visitor) -> None:
        """Its threads stay locked until `locks` is closed."""
        self.visitor = visitor
        self.threads: dict[str, Thread] = {}
        self._link = link
        self._folder = folder
        self._locks = locks
        self._changed = asyncio.Event()

    def open(self, name: str | None = None) -> Thread:
        """Continue a thread, or without a name, begin one."""
        if name in self.threads:
            return self.threads[name]
        thread = Thread(name or "".join(secrets.choice(_LETTERS) for _ in range(8)), bool(name))
        self._locks.enter_context(self._folder.holding(self.visitor.chat, thread.name))
        self.threads[thread.name] = thread
        self._request(thread, Open(self.visitor.chat, thread.name))
        return thread

    def say(self, thread: Thread, text: str, *, top_level: bool = False) -> None:
        """A command acts on the thread alone, unless it is said at the chat's `top_level`."""
        if len(text) > LONGEST_MESSAGE:
            raise LanewayError(
                f"A message holds at most {LONGEST_MESSAGE:,} characters. "
                "Put the text in a file, and tell the agent its path."
            )
        command = parse_command(text)
        if thread.asking and (not command or command.name in ANSWERS):
            thread.answered += 1
        opens = not thread.started and (top_level or not command)
        thread.started |= opens
        thread.unreceived += 1
        who = self.visitor
        self._request(
            thread, Say(who.chat, thread.name, who.sender, text, opens, who.agent, who.session)
        )

    @property
    def busy(self) -> list[Thread]:
        return [thread for thread in self.threads.values() if thread.busy]

    async def stop_all(self) -> None:
        for thread in self.busy:
            self.say(thread, "/stop")
        await self.until(lambda: not self.busy)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.change()

    async def change(self) -> None:
        """Wait for the next news from the gateway."""
        await self._changed.wait()

    async def listen(self, show: Callable[[Thread, Posted], Awaitable[None]]) -> NoReturn:
        """Follow the threads, and `show` each post that isn't progress.

        A screen can't be edited, so it gets only the new lines of an edit.
        """
        async for frame in self._link.frames():
            match frame:
                case Received():
                    self.threads[frame.thread].unreceived -= 1
                case Settled():
                    self.threads[frame.thread].settle()
                case Posted(kind="progress"):
                    self.threads[frame.thread].progress[frame.id] = frame.text
                case Posted():
                    thread = self.threads[frame.thread]
                    news = thread.take(frame)
                    await show(thread, replace(frame, text=news))
                    self._link.send(Shown(frame.serial))
            self._changed.set()
            self._changed = asyncio.Event()
        raise GatewayGoneError("The gateway went away.")

    def _request(self, thread: Thread, frame: Open | Say) -> None:
        thread.unsettled += 1
        self._link.send(frame)
