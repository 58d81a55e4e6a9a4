"""The gateway's side: every connected terminal, as one account."""

import asyncio
import itertools
import logging
import secrets
import socket
import time
from collections.abc import Coroutine, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain.conversation import (
    TERMINAL_ACCOUNT,
    TERMINAL_PLATFORM,
    Address,
    Conversation,
    Message,
)
from laneway.domain.errors import LanewayError, RateLimitedError, UnreachableError
from laneway.domain.keys import SessionKey
from laneway.domain.posts import Action, Part, Post, Rate
from laneway.platforms.local.wire import Link, Open, Posted, Received, Say, Settled, Shown
from laneway.ports import Inbox

log = logging.getLogger(__name__)


class _Terminal(Struct, eq=False):
    link: Link
    receipts: dict[int, asyncio.Future[bool]] = field(default_factory=dict)
    """For each post on its way: whether the terminal showed it."""
    requests: set[asyncio.Task[None]] = field(default_factory=set)


class Terminals:
    """Serves those who connect to `listener`, and those who come through `pair`."""

    def __init__(self, listener: socket.socket | None = None) -> None:
        self._listener = listener
        self._arrivals: asyncio.Queue[socket.socket] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()
        self._attached: dict[Address, _Terminal] = {}
        self._awaited: dict[Address, asyncio.Event] = {}
        # An open question is put again to each terminal that opens its thread.
        self._questions: dict[Address, list[Posted]] = {}
        self._serials = itertools.count(1)

    def pair(self) -> socket.socket:
        """A connection for a terminal in this same process."""
        ours, theirs = socket.socketpair()
        self._arrivals.put_nowait(ours)
        return theirs

    async def listen(self, inbox: Inbox) -> None:
        inbox.connected()
        while True:
            _start(self._tasks, self._serve(await self._accept(), inbox))

    def split(self, markdown: str) -> Sequence[Part]:
        return [Part(markdown, markdown)]

    def rates(self, address: Address, action: Action) -> Sequence[Rate]:
        return ()

    async def send(self, post: Post) -> str:
        await self.edit(post.key, post)
        return post.key

    async def edit(self, message_id: str, post: Post) -> None:
        address, terminal = post.address, self._attached.get(post.address)
        asks = tuple(button.data.partition(":")[2] for button in post.buttons)
        posted = Posted(address.thread or "", message_id, post.kind, post.part.rich, asks)
        if post.kind == "progress":
            if terminal and not terminal.link.backed_up:
                terminal.link.send(posted)
        elif post.kind == "question":
            self._questions.setdefault(address, []).append(posted)
            if terminal:
                terminal.link.send(posted)
        else:
            self._close_question(address, message_id)
            await self._deliver(address, posted)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        while not self._arrivals.empty():
            self._arrivals.get_nowait().close()

    async def _accept(self) -> socket.socket:
        if self._listener is None:
            return await self._arrivals.get()
        try:
            connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
        except OSError as error:
            raise UnreachableError(f"can't accept a terminal: {error.strerror}") from error
        return connection

    def _close_question(self, address: Address, message_id: str) -> None:
        if others := [post for post in self._questions.pop(address, ()) if post.id != message_id]:
            self._questions[address] = others

    async def _deliver(self, address: Address, posted: Posted) -> None:
        """Return only once a terminal has shown the post, however long none is there."""
        while True:
            if terminal := self._attached.get(address):
                serial = next(self._serials)
                terminal.receipts[serial] = asyncio.get_running_loop().create_future()
                terminal.link.send(replace(posted, serial=serial))
                try:
                    if await terminal.receipts[serial]:
                        return
                finally:
                    del terminal.receipts[serial]
            else:
                await self._awaited.setdefault(address, asyncio.Event()).wait()
                # Days may have passed, so the runtime must look whether the post is still wanted.
                raise RateLimitedError(0)

    async def _serve(self, connection: socket.socket, inbox: Inbox) -> None:
        terminal = _Terminal(await Link.over(connection))
        try:
            async for frame in terminal.link.frames():
                match frame:
                    case Open():
                        address = _address(frame)
                        self._attach(terminal, address)
                        # What was left in the thread comes before anything said in it now.
                        await inbox.adopt(address)
                        _start(terminal.requests, _settle(terminal.link, inbox, address))
                    case Say():
                        await _receive(terminal.link, inbox, frame)
                        _start(terminal.requests, _settle(terminal.link, inbox, _address(frame)))
                    case Shown() if receipt := terminal.receipts.get(frame.serial):
                        _resolve(receipt, True)
        except LanewayError as error:
            log.error("a terminal was disconnected: %s", error)
        finally:
            self._detach(terminal)

    def _attach(self, terminal: _Terminal, address: Address) -> None:
        self._attached[address] = terminal
        for question in self._questions.get(address, ()):
            terminal.link.send(question)
        if attached := self._awaited.pop(address, None):
            attached.set()

    def _detach(self, terminal: _Terminal) -> None:
        terminal.link.close()
        self._attached = {at: other for at, other in self._attached.items() if other != terminal}
        for request in terminal.requests:
            request.cancel()
        for receipt in terminal.receipts.values():
            _resolve(receipt, False)


async def _receive(link: Link, inbox: Inbox, say: Say) -> None:
    conversation = Conversation(
        TERMINAL_PLATFORM,
        TERMINAL_ACCOUNT,
        say.chat,
        say.sender,
        thread=None if say.opens else say.thread,
        opens=say.thread if say.opens else None,
    )
    message = Message(
        conversation,
        id=secrets.token_hex(12),
        text=say.text,
        sent_at=time.time(),
        sender_name=say.sender,
        mentions_bot=True,
        agent=say.agent,
        session=SessionKey(say.session) if say.session else None,
    )
    try:
        await inbox.receive(message)
    except LanewayError as error:
        link.send(Posted(say.thread, message.id, "failure", f"Not sent: {error}"))
    link.send(Received(say.thread))


async def _settle(link: Link, inbox: Inbox, address: Address) -> None:
    await inbox.settled(address)
    link.send(Settled(address.thread or ""))


def _address(frame: Open | Say) -> Address:
    return Address(TERMINAL_PLATFORM, TERMINAL_ACCOUNT, frame.chat, frame.thread)


def _resolve(receipt: asyncio.Future[bool], shown: bool) -> None:
    if not receipt.done():
        receipt.set_result(shown)


def _start(tasks: set[asyncio.Task[None]], work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
