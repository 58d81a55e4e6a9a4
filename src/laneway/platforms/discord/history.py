"""Reading what was said before: a thread's earlier messages, and what the gateway missed."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial

from laneway.domain.conversation import Address, Message
from laneway.domain.errors import RefusedError, UnreachableError
from laneway.platforms.discord.api import Api, Code, DiscordRefusedError
from laneway.platforms.discord.directory import Directory
from laneway.platforms.discord.translate import FORUMS, THREADS, Channel, Location, last_id_before
from laneway.platforms.payloads import Json, skipping_unreadable
from laneway.platforms.retrying import with_retries

PAGE = 100
# In a thread that is mostly the bot's own posts, the search for people's messages ends here.
EXTRA_PAGES = 5
RETRIES = 3


class History:
    def __init__(self, api: Api, directory: Directory) -> None:
        self._api = api
        self._directory = directory
        self._translator = directory.translator

    async def earlier(self, address: Address, before: str, limit: int) -> list[Message]:
        if address.thread is None or address.thread == before:
            return []
        await self._directory.bot()
        location = await self._directory.location(address.thread)
        latest = await self._latest(address.thread, before, limit)
        messages = [message for data in latest if (message := self._message(data, location))]
        first = await self._first(location, address.thread)
        if first is None or int(first.id) >= int(before):
            return messages
        return [first, *(message for message in messages if message.id != first.id)]

    async def text_of(self, channel: str, message: str) -> str | None:
        """Without the permission to read history, Discord gives an empty page and no error."""
        page = await self._page(channel, after=str(int(message) - 1))
        return next((str(data["content"]) for data in page if data["id"] == message), None)

    async def is_deleted(self, address: Address, message: str) -> bool:
        channel = address.thread or address.chat
        try:
            # A thread has the id of its first message, which only a forum keeps inside it.
            if channel == message:
                chat = await with_retries(partial(self._directory.location, address.chat), RETRIES)
                channel = channel if chat.chat.kind in FORUMS else address.chat
            path = f"/channels/{channel}/messages/{message}"
            await with_retries(partial(self._api.call, "GET", path), RETRIES)
        except DiscordRefusedError as error:
            return error.code == Code.UNKNOWN_MESSAGE
        return False

    async def missed(self, since: float, known: Sequence[Address]) -> AsyncIterator[Message]:
        """If Discord keeps failing in one channel, the others are read before that is raised."""
        await with_retries(self._directory.bot, RETRIES)
        trouble = None
        for channel_id in self._worth_reading(known):
            try:
                async for message in self._missed_in(channel_id, since):
                    yield message
            except RefusedError:
                continue
            except UnreachableError as error:
                trouble = error
        if trouble:
            raise trouble

    async def since(
        self, channel: str, moment: float, *, retry: bool = False
    ) -> AsyncIterator[Json]:
        """A channel's messages from that moment on, oldest first."""
        after = str(last_id_before(moment))
        while True:
            read = partial(self._page, channel, after=after)
            page = await (with_retries(read, RETRIES) if retry else read())
            for data in page:
                yield data
            if len(page) < PAGE:
                return
            after = page[-1]["id"]

    def _worth_reading(self, known: Sequence[Address]) -> list[str]:
        """Channels come before threads, so that a root comes before its replies."""
        listed = list(self._directory.channels.values())
        chats = [address.chat for address in known]
        chats += [channel.id for channel in listed if channel.kind not in THREADS]
        threads = [address.thread for address in known if address.thread]
        threads += [channel.id for channel in listed if channel.kind in THREADS]
        return list(dict.fromkeys(chats + threads))

    async def _missed_in(self, channel_id: str, since: float) -> AsyncIterator[Message]:
        channel = self._directory.get(channel_id) if self._directory.live else None
        if channel is None:
            channel = await with_retries(partial(self._directory.fetch, channel_id), RETRIES)
        if not _has_news(channel, since):
            return
        location = await with_retries(partial(self._directory.location, channel_id), RETRIES)
        async for data in self.since(channel_id, since, retry=True):
            if message := self._message(data, location):
                yield message

    def _message(self, data: Json, location: Location) -> Message | None:
        with skipping_unreadable(self._translator.account):
            if self._translator.is_from_others(data):
                return self._translator.message(data, location)
        return None

    async def _latest(self, thread: str, before: str, limit: int) -> list[Json]:
        found: list[Json] = []
        for _ in range(limit // PAGE + EXTRA_PAGES):
            page = await self._page(thread, before=before)
            found[:0] = filter(self._translator.is_from_others, page)
            if len(found) >= limit or len(page) < PAGE:
                break
            before = page[0]["id"]
        return found[max(0, len(found) - limit) :]

    async def _first(self, location: Location, thread: str) -> Message | None:
        """The message in the channel at which the thread starts, or else its own first one."""
        candidates: list[Json] = []
        if location.chat.kind not in FORUMS:
            with suppress(RefusedError):
                path = f"/channels/{location.chat.id}/messages/{thread}"
                candidates, location = [await self._api.call("GET", path)], Location(location.chat)
        candidates = candidates or await self._page(thread, after="0")
        first = next(filter(self._translator.is_from_others, candidates), None)
        return self._message(first, location) if first else None

    async def _page(self, channel: str, **bound: str) -> list[Json]:
        """Oldest first."""
        query = {"limit": PAGE, **bound}
        page = await self._api.call("GET", f"/channels/{channel}/messages", params=query)
        return sorted(page, key=lambda data: int(data["id"]))


def _has_news(channel: Channel, since: float) -> bool:
    # A forum's last message is its last post, which is read as a thread.
    return channel.kind not in FORUMS and int(channel.last_message or 0) > last_id_before(since)
