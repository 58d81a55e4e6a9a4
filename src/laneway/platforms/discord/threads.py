"""Getting a post to its address, where that is a thread that may not exist yet."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from cachetools import LRUCache

from laneway.domain.conversation import Address, Message
from laneway.domain.errors import RateLimitedError, RefusedError
from laneway.domain.text import one_line
from laneway.platforms.discord.api import Api, Code, DiscordRefusedError
from laneway.platforms.discord.directory import REMEMBERED, Directory

T = TypeVar("T")

DEFAULT_NAME = "Conversation"

# Discord can limit the opening of threads for minutes. Past this, the channel is the better place.
_LONGEST_WAIT = 5
_FORBIDDEN = (Code.MISSING_ACCESS, Code.MISSING_PERMISSIONS)


class Threads:
    def __init__(self, api: Api, directory: Directory) -> None:
        self._api = api
        self._directory = directory
        self._names: LRUCache[str, str] = LRUCache(REMEMBERED)
        """For recent top-level messages: the name of the thread that an answer would open."""
        self._found: LRUCache[str, bool] = LRUCache(REMEMBERED)
        """Threads that turned out to exist, though the directory doesn't list them."""

    def remember(self, message: Message) -> None:
        if thread := message.conversation.opens:
            self._names[thread] = one_line(message.text) or DEFAULT_NAME

    def forget(self, message_id: str) -> None:
        self._names.pop(message_id, None)

    def bears_our_name(self, thread: str) -> bool:
        """Whether the bot opened it, and nobody is known to have renamed it since."""
        found = self._directory.get(thread)
        if found is None or found.owner != self._directory.translator.bot:
            return False
        return self._names.get(thread, found.name) == found.name

    async def rename(self, thread: str) -> None:
        """After its first message as that is now, so that words which were taken back are gone."""
        name = self._names.get(thread, DEFAULT_NAME)
        if (await self._directory.channel(thread)).name != name:
            # An archived thread takes no change unless it is reopened too.
            body = {"name": name, "archived": False}
            self._directory.add(await self._api.call("PATCH", f"/channels/{thread}", json=body))

    def is_open(self, thread: str) -> bool:
        return self._directory.get(thread) is not None or thread in self._found

    async def deliver(self, address: Address, post_in: Callable[[str], Awaitable[T]]) -> T:
        """Post in the address's thread, opened if need be, or else beside its first message."""
        thread = address.thread
        if thread is None:
            return await post_in(address.chat)
        exists = self.is_open(thread) or await self._open(address.chat, thread)
        try:
            result = await post_in(thread)
        except DiscordRefusedError as error:
            barred = error.code in _FORBIDDEN or (error.code == Code.UNKNOWN_CHANNEL and not exists)
            if barred and await self._starts_in(address.chat, thread):
                return await post_in(address.chat)
            raise
        if not self.is_open(thread):
            self._found[thread] = True
        return result

    async def remove(self, thread: str) -> None:
        """A bot may archive a thread that it opened. To delete one takes a further permission."""
        try:
            await self._api.call("DELETE", f"/channels/{thread}")
        except DiscordRefusedError as error:
            if error.code not in _FORBIDDEN:
                raise
            await self._api.call("PATCH", f"/channels/{thread}", json={"archived": True})
            raise RefusedError(
                "an empty thread stays, archived, because the bot lacks Manage Threads",
                "delete it by hand. Nothing else needs that permission",
            ) from None

    async def _open(self, chat: str, thread: str) -> bool:
        """Whether the thread is sure to exist now. After a refusal it still may."""
        body = {"name": self._names.get(thread, DEFAULT_NAME)}
        path = f"/channels/{chat}/messages/{thread}/threads"
        try:
            self._directory.add(await self._api.call("POST", path, json=body))
        except DiscordRefusedError as error:
            if error.code == Code.UNKNOWN_MESSAGE:
                self.forget(thread)
            return error.code == Code.THREAD_EXISTS
        except RateLimitedError as error:
            if error.retry_after <= _LONGEST_WAIT:
                raise
            return False
        return True

    async def _starts_in(self, chat: str, thread: str) -> bool:
        """A thread that starts at a message in the channel has the channel's readers.

        A private thread has no such message, so its posts never spill into the channel.
        """
        if thread not in self._names:
            try:
                await self._api.call("GET", f"/channels/{chat}/messages/{thread}")
            except RefusedError:
                return False
        return True
