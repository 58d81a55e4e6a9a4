"""What Slack's events leave out: the bot's ids, names, some files' details, and kinds of chat."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from cachetools import LRUCache, TTLCache
from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Message
from laneway.domain.errors import PlatformError
from laneway.platforms.payloads import Json, skipping_unreadable
from laneway.platforms.slack import events
from laneway.platforms.slack.api import Api
from laneway.platforms.slack.failures import failure

log = logging.getLogger(__name__)

T = TypeVar("T")

CAPACITY = 5000
PATIENCE = 0.75
"""How long a lookup may hold a message up. Slack wants it stored and acked within 3 s."""
KEEP_FOUND = 3600
KEEP_FAILED = 60
PATIENCE_FOR_ACCESS = 2
"""The same, where the answer decides whether the sender is a person."""
_BARE_ID = re.compile(r"(?<![\w/])(?:@[UW]|#[CG])[A-Z0-9]{8,}\b")
_MOST_NAMED = 20


class _User(NamedTuple):
    name: str
    is_person: bool


async def identify_bot(api: Api) -> Json:
    me = await api.call("auth.test", {})
    if "bot_id" not in me:
        # With a person's token the gateway would speak as them, and ignore what they say.
        raise failure("auth.test", "not a bot's token", token="bot_token")
    return me


class Directory:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._users = _Lookups(self._fetch_user)
        self._channels = _Lookups(self._fetch_channel)
        self._files = _Lookups(self._fetch_file)
        self._direct: LRUCache[str, bool] = LRUCache(CAPACITY)
        # Slack allows 50 lookups a minute, which a burst of webhooks would use up.
        self._chats: TTLCache[str, Json] = TTLCache(CAPACITY, ttl=60)

    async def complete(self, message: Message) -> Message:
        """Add what can be found out in time. With all of it at hand, this never suspends."""
        conversation = message.conversation
        self._direct[conversation.chat] = conversation.direct
        # An app's message has an id that starts with B only if no user stands behind it.
        if not conversation.sender.startswith("B"):
            patience = PATIENCE_FOR_ACCESS if message.from_bot else PATIENCE
            user = await self._users.get(conversation.sender, patience)
            # People post through apps too, and their messages then look like the app's.
            if user and (user.is_person or not message.from_bot):
                message = replace(message, sender_name=user.name, from_bot=False)
        if ids := list(dict.fromkeys(_BARE_ID.findall(message.text)))[:_MOST_NAMED]:
            names = dict(zip(ids, await asyncio.gather(*map(self._name_of, ids)), strict=True))
            text = _BARE_ID.sub(lambda found: names.get(found[0]) or found[0], message.text)
            message = replace(message, text=text)
        if any(file.size is None for file in message.attachments):
            files = await asyncio.gather(*map(self._described, message.attachments))
            message = replace(message, attachments=tuple(files))
        return message

    async def is_direct(self, chat: str) -> bool:
        if (direct := self._direct.get(chat)) is None:
            answer = await self._api.query("conversations.info", channel=chat)
            direct = self._direct[chat] = bool(answer["channel"].get("is_im"))
        return direct

    async def peer_in(self, chat: str) -> str | None:
        """The other person, if the chat is a direct one. Refused where the bot can't post."""
        if (info := self._chats.get(chat)) is None:
            info = (await self._api.query("conversations.info", channel=chat))["channel"]
            if info.get("is_archived") or not (info.get("is_im") or info.get("is_member", True)):
                error = "is_archived" if info.get("is_archived") else "not_in_channel"
                raise failure("conversations.info", error, token="bot_token")
            self._chats[chat] = info
        return str(info["user"]) if info.get("is_im") else None

    async def close(self) -> None:
        for lookups in (self._users, self._channels, self._files):
            await lookups.close()

    async def _described(self, file: Attachment) -> Attachment:
        found = await self._files.get(file.ref) if file.size is None else None
        return replace(found, author=file.author) if found else file

    async def _name_of(self, mention: str) -> str | None:
        if mention.startswith("#"):
            return await self._channels.get(mention[1:])
        user = await self._users.get(mention[1:])
        return f"@{user.name}" if user and user.name else None

    async def _fetch_user(self, user_id: str) -> _User:
        user = (await self._api.query("users.info", user=user_id))["user"]
        profile = user.get("profile", {})
        name = profile.get("display_name") or profile.get("real_name") or user.get("name", "")
        return _User(str(name), is_person=user.get("is_bot") is False)

    async def _fetch_channel(self, chat: str) -> str:
        """Slack shows a private channel's name to its members alone."""
        info = (await self._api.query("conversations.info", channel=chat))["channel"]
        return f"#{info['name'] if info.get('is_private') is False else chat}"

    async def _fetch_file(self, file_id: str) -> Attachment:
        return events.attachment((await self._api.query("files.info", file=file_id))["file"])


class _Lookups(Generic[T]):
    """A cache whose callers share one call, and go on without the answer if it is slow."""

    def __init__(self, fetch: Callable[[str], Awaitable[T]]) -> None:
        self._fetch = fetch
        self._entries: LRUCache[str, tuple[asyncio.Task[T | None], float]] = LRUCache(CAPACITY)
        self._running: set[asyncio.Task[T | None]] = set()

    async def get(self, key: str, patience: float | None = None) -> T | None:
        now = time.monotonic()
        task, started = self._entries.get(key, (None, now))
        if task is None or now - started > (KEEP_FOUND if _answer(task) else KEEP_FAILED):
            task, started = asyncio.create_task(self._try(key)), now
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            self._entries[key] = task, started
        if not task.done() and (left := started + (patience or PATIENCE) - now) > 0:
            await asyncio.wait([task], timeout=left)
        return _answer(task)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _try(self, key: str) -> T | None:
        try:
            with skipping_unreadable(f"the lookup of {key}"):
                return await self._fetch(key)
        except PlatformError as error:
            log.warning("could not look up %s: %s", key, error)
        return None


def _answer(task: asyncio.Task[T | None]) -> T | None:
    return task.result() if task.done() and not task.cancelled() else None
