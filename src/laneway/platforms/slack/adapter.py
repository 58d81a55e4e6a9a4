"""One Slack app, as a platform."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from laneway.domain.conversation import Address, Attachment, Conversation, Message
from laneway.domain.findings import Finding
from laneway.domain.posts import Action, Part, Post, Rate, Status, Uploaded
from laneway.platforms.slack import checkup, content, files, markup
from laneway.platforms.slack.allowance import Allowance
from laneway.platforms.slack.api import Api
from laneway.platforms.slack.connection import Connection
from laneway.platforms.slack.directory import Directory, identify_bot
from laneway.platforms.slack.events import Reader
from laneway.platforms.slack.history import History
from laneway.platforms.slack.sessions import Sessions
from laneway.ports import Inbox

# Slack counts these for the whole workspace, and posts for each channel.
_WORKSPACE_RATES = {
    "edit": Rate("chat.update", per_second=50 / 60, burst=5),
    "acknowledge": Rate("reactions.add", per_second=50 / 60, burst=5),
    "status": Rate("agents.sessions.setStatus", per_second=50 / 60, burst=5),
}


class Slack:
    def __init__(
        self,
        account: str,
        *,
        bot_token: str,
        app_token: str,
        api_url: str | None = None,
        pace: bool = True,
    ) -> None:
        self._account = account
        self._api = Api(bot_token=bot_token, app_token=app_token, url=api_url)
        self._directory = Directory(self._api)
        self._allowance = Allowance(self._api, pace=pace)
        self._sessions = Sessions(self._api)
        self._reader: Reader | None = None

    async def listen(self, inbox: Inbox) -> None:
        # Both calls end before either's failure is raised, so the bot token's always comes first.
        reader, url = await asyncio.gather(
            self._identify(), self._api.socket_url(), return_exceptions=True
        )
        if isinstance(reader, BaseException):
            raise reader
        if isinstance(url, BaseException):
            raise url
        await Connection(self._api, self._directory, reader, self._sessions, inbox).run(url)

    def split(self, markdown: str) -> Sequence[Part]:
        return markup.split(markdown)

    def rates(self, address: Address, action: Action) -> Sequence[Rate]:
        if action == "send":
            return (Rate(f"chat.postMessage:{address.chat}", per_second=1, burst=3),)
        return (_WORKSPACE_RATES[action],)

    async def send(self, post: Post) -> str:
        if post.unsure_since is not None:
            history = await self._history()
            if ts := await history.find(post, post.unsure_since):
                return ts
        return str((await self._api.call("chat.postMessage", content.new_message(post)))["ts"])

    async def edit(self, message_id: str, post: Post) -> None:
        await self._api.call("chat.update", content.update(message_id, post))

    def has_status(self, address: Address) -> bool:
        return self._sessions.exist_at(address)

    async def set_status(self, address: Address, status: Status, title: str) -> None:
        await self._sessions.set_status(address, status, title)

    async def acknowledge(self, address: Address, message_id: str) -> None:
        await self.react(address, message_id)

    async def react(self, address: Address, message_id: str) -> None:
        reaction = {"channel": address.chat, "timestamp": message_id, "name": "eyes"}
        await self._api.call("reactions.add", reaction)

    async def delete(self, address: Address, message_id: str) -> None:
        # An upload gives no ts, so its id is the file's.
        is_file = message_id.startswith("F")
        posts = await files.delete(self._api, address, message_id) if is_file else [message_id]
        for ts in posts:
            await self._api.call("chat.delete", {"channel": address.chat, "ts": ts})

    async def read_back(self, address: Address, message_id: str) -> str | None:
        history = await self._history()
        return await history.text_of(address, message_id)

    async def earlier(self, address: Address, before: str, limit: int) -> Sequence[Message]:
        history = await self._history()
        return await history.earlier(address, before, limit)

    async def missed(self, since: float, known: Sequence[Address]) -> AsyncIterator[Message]:
        history = await self._history()
        async for message in history.missed(since, known):
            yield message

    async def is_deleted(self, address: Address, message_id: str) -> bool:
        history = await self._history()
        return await history.is_deleted(address, message_id)

    async def locate(self, address: Address) -> Conversation:
        return Conversation.at(address, await self._directory.peer_in(address.chat))

    async def chat_name(self, chat: str) -> str | None:
        answer = await self._api.query("conversations.info", channel=chat)
        return str(answer["channel"].get("name", ""))

    async def direct_chat(self, person: str) -> str:
        opened = await self._api.call("conversations.open", {"users": person})
        return str(opened["channel"]["id"])

    def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        return files.download(self._api, attachment)

    async def upload(self, address: Address, path: Path, name: str, key: str) -> Uploaded:
        return await files.upload(self._api, address, path, name)

    def checkup(self) -> AsyncIterator[Finding]:
        return checkup.check(self._api)

    async def link_to(self, address: Address, message_id: str | None) -> str | None:
        chat, message = f"https://slack.com/archives/{address.chat}", message_id or address.thread
        thread = f"?thread_ts={address.thread}" if address.thread else ""
        return f"{chat}/p{message.replace('.', '')}{thread}" if message else chat

    async def close(self) -> None:
        await self._directory.close()
        await self._api.close()

    async def _history(self) -> History:
        return History(self._allowance, self._directory, self._reader or await self._identify())

    async def _identify(self) -> Reader:
        me = await identify_bot(self._api)
        self._reader = Reader(self._account, me["user_id"], me["bot_id"])
        return self._reader
