"""One Discord bot as a `Platform`.

It speaks to Discord through aiohttp, because discord.py 2.7 repeats a post after a 5xx, sleeps
through any 429 under 30 s, and has one base URL for the whole process. It also took 0.23 s to
import, and 0.63 ms of CPU for a turn that opens a thread, against 0.23 ms here.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

from laneway.domain.conversation import Address, Attachment, Conversation, Message
from laneway.domain.errors import RefusedError
from laneway.domain.findings import Finding
from laneway.domain.posts import Action, Part, Post, Rate, Uploaded
from laneway.platforms.discord import checkup, files, locating, markup
from laneway.platforms.discord.api import Api, Code, DiscordRefusedError
from laneway.platforms.discord.directory import Directory
from laneway.platforms.discord.events import Events
from laneway.platforms.discord.gateway import Gateway
from laneway.platforms.discord.history import History
from laneway.platforms.discord.posting import Posting, channel_of
from laneway.platforms.discord.threads import Threads
from laneway.platforms.discord.translate import FORUMS
from laneway.ports import Inbox

# With their bursts, these two stay within Discord's 50 calls in any one second.
_ALL_CALLS = Rate("calls", per_second=30, burst=10)
_NEW_THREADS = Rate("new threads", per_second=5, burst=5)
_SEEN = quote("👀")


class Discord:
    def __init__(self, account: str, *, token: str, api_url: str | None) -> None:
        self._api = Api(token, api_url)
        self._gateway = Gateway(account, self._api)
        self._directory = Directory(account, self._api)
        self._history = History(self._api, self._directory)
        self._threads = Threads(self._api, self._directory)
        self._posting = Posting(self._api, self._directory, self._threads, self._history)
        self._events = Events(account, self._api, self._directory, self._threads)

    async def listen(self, inbox: Inbox) -> None:
        try:
            await self._gateway.run(partial(self._events.dispatch, inbox))
        except asyncio.CancelledError:
            await self._events.stop()
            raise
        finally:
            self._events.disconnected()

    def split(self, markdown: str) -> Sequence[Part]:
        return markup.split(markdown)

    def rates(self, address: Address, action: Action) -> Sequence[Rate]:
        opening = address.thread is not None and not self._threads.is_open(address.thread)
        if action == "acknowledge":
            channel = address.chat if opening else channel_of(address)
            return Rate(f"react:{channel}", per_second=3, burst=1), _ALL_CALLS
        # Discord's headers have the last word. This pace lets progress leave room for answers.
        own = Rate(f"{action}:{channel_of(address)}", per_second=1, burst=4)
        if opening and action == "send":
            return own, _ALL_CALLS, _NEW_THREADS
        return own, _ALL_CALLS

    async def send(self, post: Post) -> str:
        return await self._posting.send(post)

    async def edit(self, message_id: str, post: Post) -> None:
        await self._posting.edit(message_id, post)

    async def acknowledge(self, address: Address, message_id: str) -> None:
        try:
            await self.react(address, message_id)
        except RefusedError:
            # The bot may not react here, or this is a slash command, which left no message.
            channel, _ = await self._find(address, message_id)
            await self._api.call("POST", f"/channels/{channel}/typing")

    async def react(self, address: Address, message_id: str) -> None:
        channel, message = await self._find(address, message_id)
        await self._api.call("PUT", f"/channels/{channel}/messages/{message}/reactions/{_SEEN}/@me")

    async def delete(self, address: Address, message_id: str) -> None:
        channel, message = await self._find(address, message_id)
        await self._api.call("DELETE", f"/channels/{channel}/messages/{message}")
        if self._threads.is_open(message):
            await self._threads.remove(message)

    async def read_back(self, address: Address, message_id: str) -> str | None:
        channel, message = await self._find(address, message_id)
        if channel != channel_of(address):
            raise RefusedError(
                "the answer went beside the post, because the bot can't use a thread here",
                "give it Create Public Threads and Send Messages in Threads in that channel",
            )
        return await self._history.text_of(channel, message)

    async def earlier(self, address: Address, before: str, limit: int) -> Sequence[Message]:
        return await self._history.earlier(address, before, limit)

    async def missed(self, since: float, known: Sequence[Address]) -> AsyncIterator[Message]:
        async for message in self._history.missed(since, known):
            self._threads.remember(message)
            yield message

    async def is_deleted(self, address: Address, message_id: str) -> bool:
        return await self._history.is_deleted(address, message_id)

    async def locate(self, address: Address) -> Conversation:
        return await locating.locate(self._api, self._directory, address)

    async def chat_name(self, chat: str) -> str | None:
        return (await self._directory.channel(chat)).name

    async def direct_chat(self, person: str) -> str:
        opened = await self._api.call("POST", "/users/@me/channels", json={"recipient_id": person})
        return self._directory.add(opened).id

    def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        return files.download(self._api, attachment)

    async def upload(self, address: Address, path: Path, name: str, key: str) -> Uploaded:
        upload = partial(files.upload, self._api, path, name, key)
        try:
            return await self._threads.deliver(address, upload)
        except DiscordRefusedError as error:
            # Files need a permission of their own, so posts may well pass.
            if error.code == Code.MISSING_PERMISSIONS:
                raise RefusedError(
                    error.fault, "give the bot Attach Files in that channel"
                ) from None
            raise

    def checkup(self) -> AsyncIterator[Finding]:
        return checkup.check(self._api)

    async def link_to(self, address: Address, message_id: str | None) -> str | None:
        # A thread has the id of its first message, which is itself in the channel.
        is_inside = address.thread and message_id != address.thread
        server = (await self._api.call("GET", f"/channels/{address.chat}")).get("guild_id", "@me")
        within = (address.thread, message_id) if is_inside else (address.chat, message_id)
        return "/".join(filter(None, ("https://discord.com/channels", server, *within)))

    async def close(self) -> None:
        await self._events.stop()
        await self._api.close()

    async def _find(self, address: Address, message_id: str) -> tuple[str, str]:
        """The channel that holds a message, and its id there."""
        elsewhere, _, message = message_id.rpartition("/")
        channel = elsewhere or channel_of(address)
        # A thread's first message lies in the channel, except in a forum.
        if channel == message and (await self._directory.channel(address.chat)).kind not in FORUMS:
            channel = address.chat
        return channel, message
