"""Reading back: a thread's past, what was missed, and whether a post went out."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from decimal import Decimal

from laneway.domain.conversation import Address, Message
from laneway.domain.errors import RefusedError
from laneway.domain.posts import Post
from laneway.platforms.payloads import Json, skipping_unreadable
from laneway.platforms.slack import content
from laneway.platforms.slack.allowance import Allowance
from laneway.platforms.slack.directory import Directory
from laneway.platforms.slack.events import Reader

log = logging.getLogger(__name__)

Query = Callable[..., Awaitable[Json]]

PAGE = 999
CLOCK_SKEW = 300
"""How far this machine's clock may be ahead of Slack's, in seconds."""
RECENT_ROOTS = 3 * 24 * 3600
"""Slack can't list a channel's new replies, so catch-up looks at the roots of this long before."""


class History:
    def __init__(self, allowance: Allowance, directory: Directory, reader: Reader) -> None:
        self._allowance = allowance
        self._directory = directory
        self._reader = reader

    async def find(self, post: Post, since: float) -> str | None:
        """The ts of this post, if an attempt since that time took effect."""
        chat, thread, mark = post.address.chat, post.address.thread, content.metadata(post)
        bounds = {"oldest": _ts(since - CLOCK_SKEW), "include_all_metadata": "true"}
        try:
            async for raw in _messages(self._allowance.live, chat, thread, **bounds):
                if raw.get("metadata") == mark and self._reader.is_own(raw):
                    return str(raw["ts"])
        except RefusedError as error:
            # No check will ever pass here, and a repeat beats a loss.
            log.warning("could not check for an earlier post in %s: %s", post.address, error)
        return None

    async def text_of(self, address: Address, ts: str) -> str | None:
        raw = await _one(self._allowance.live, address.chat, address.thread, ts)
        return str(raw["text"]) if raw else None

    async def is_deleted(self, address: Address, ts: str) -> bool:
        thread = None if address.thread == ts else address.thread
        try:
            raw = await _one(self._allowance.background, address.chat, thread, ts)
        except RefusedError:
            return False
        # A root that has replies leaves a placeholder.
        return raw is None or raw.get("subtype") == "tombstone"

    async def earlier(self, address: Address, before: str, limit: int) -> list[Message]:
        if address.thread in (None, before):
            return []
        chat, direct = address.chat, await self._directory.is_direct(address.chat)
        root: list[Message] = []
        latest: deque[Message] = deque(maxlen=limit)
        async for raw in _messages(self._allowance.live, chat, address.thread, latest=before):
            if message := self._message(raw, chat, direct):
                if message.id == address.thread:
                    root = [message]
                else:
                    latest.append(message)
        return await asyncio.gather(*map(self._directory.complete, [*root, *latest]))

    async def missed(self, since: float, known: Sequence[Address]) -> AsyncIterator[Message]:
        chats = await self._chats(known)
        seen: set[tuple[str, str]] = set()
        for chat, direct in chats.items():
            timeline = await self._read(chat, None, since - RECENT_ROOTS)
            # A reply that was also sent to the channel shows its thread, however old that is.
            active = dict.fromkeys(
                raw["thread_ts"]
                for raw in timeline
                if "thread_ts" in raw and float(raw.get("latest_reply") or raw["ts"]) > since
            )
            seen.update((chat, ts) for ts in (*active, *(raw["ts"] for raw in timeline)))
            for thread in active:
                timeline += await self._read(chat, thread, since)
            for message in self._said_since(since, timeline, chat, direct):
                yield await self._directory.complete(message)

        # Each older thread takes a call that seldom finds anything, so these come last.
        for at in known:
            if at.thread and at.chat in chats and (at.chat, at.thread) not in seen:
                replies = await self._read(at.chat, at.thread, since)
                for message in self._said_since(since, replies, at.chat, chats[at.chat]):
                    yield await self._directory.complete(message)

    async def _chats(self, known: Sequence[Address]) -> dict[str, bool]:
        """Whether each of the bot's chats is direct, with the known ones first."""
        listing = _pages(
            self._allowance.background,
            "users.conversations",
            "channels",
            types="public_channel,private_channel,mpim,im",
            exclude_archived="true",
        )
        try:
            chats = {chat["id"]: bool(chat.get("is_im")) async for chat in listing}
        except RefusedError as error:
            log.warning("%s can't catch up: %s", self._reader.account, error)
            return {}
        return {at.chat: chats[at.chat] for at in known if at.chat in chats} | chats

    async def _read(self, chat: str, thread: str | None, since: float) -> list[Json]:
        messages = _messages(self._allowance.background, chat, thread, oldest=_ts(since))
        try:
            return [raw async for raw in messages]
        except RefusedError as error:
            log.warning("%s can't catch up in %s: %s", self._reader.account, chat, error)
            return []

    def _said_since(
        self, since: float, raws: Iterable[Json], chat: str, direct: bool
    ) -> Iterable[Message]:
        new = {Decimal(raw["ts"]): raw for raw in raws if float(raw["ts"]) > since}
        messages = (self._message(new[ts], chat, direct) for ts in sorted(new))
        return filter(None, messages)

    def _message(self, raw: Json, chat: str, direct: bool) -> Message | None:
        with skipping_unreadable(self._reader.account):
            return self._reader.message(raw, chat, direct=direct)
        return None


async def _one(query: Query, chat: str, thread: str | None, ts: str) -> Json | None:
    async for raw in _messages(query, chat, thread, oldest=ts, latest=ts, inclusive="true"):
        if raw["ts"] == ts:
            return raw
    return None


def _messages(query: Query, chat: str, thread: str | None, **bounds: str) -> AsyncIterator[Json]:
    """A channel newest first, or a thread oldest first with its root on every page."""
    if thread is None:
        return _pages(query, "conversations.history", "messages", channel=chat, **bounds)
    return _pages(query, "conversations.replies", "messages", channel=chat, ts=thread, **bounds)


async def _pages(query: Query, method: str, field: str, /, **arguments: str) -> AsyncIterator[Json]:
    while True:
        answer = await query(method, limit=PAGE, **arguments)
        for item in answer[field]:
            yield item
        arguments["cursor"] = answer.get("response_metadata", {}).get("next_cursor")
        if not arguments["cursor"]:
            return


def _ts(seconds: float) -> str:
    return f"{max(seconds, 0):.6f}"
