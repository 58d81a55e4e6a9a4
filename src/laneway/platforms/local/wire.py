"""What a terminal and a gateway say to each other: one JSON object a line."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self, get_args

from msgspec import Struct
from msgspec.structs import asdict

from laneway.domain.posts import PostKind

# Only the owner can connect, and an answer travels whole, so this is just a backstop.
_MAX_LINE_BYTES = 1 << 30


class Open(Struct, frozen=True):
    """The terminal holds this thread's lock, and shows its posts from now on."""

    chat: str
    thread: str


class Say(Struct, frozen=True):
    chat: str
    thread: str
    sender: str
    text: str
    opens: bool = False
    agent: str | None = None
    session: str | None = None


class Shown(Struct, frozen=True):
    """The post is on the screen, so the gateway may forget it."""

    serial: int


class Posted(Struct, frozen=True):
    """A post, or a new text for the earlier one with this id."""

    thread: str
    id: str
    kind: PostKind
    text: str
    asks: tuple[str, ...] = ()
    """If it waits for an answer: the ids of its buttons' options."""
    serial: int = 0


class Received(Struct, frozen=True):
    """One for each `Say`, once it is stored or a failure has been posted for it."""

    thread: str


class Settled(Struct, frozen=True):
    """One for each `Open` and `Say`, once nothing more is to come in its thread."""

    thread: str


Frame = Open | Say | Shown | Posted | Received | Settled
_FRAMES = {frame.__name__: frame for frame in get_args(Frame)}


class Link:
    """One end of a connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, connected: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=connected, limit=_MAX_LINE_BYTES))

    def send(self, frame: Frame) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps([type(frame).__name__, asdict(frame)]).encode() + b"\n")

    @property
    def backed_up(self) -> bool:
        """The other end has stopped reading, as a suspended terminal does."""
        return not self._writer.is_closing() and self._writer.transport.get_write_buffer_size() > 0

    async def frames(self) -> AsyncIterator[Frame]:
        """Ends when the other end goes away, or says what this version doesn't understand."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            while line := await self._reader.readline():
                name, fields = json.loads(line)
                yield _FRAMES[name](**fields)

    def close(self) -> None:
        self._writer.close()
