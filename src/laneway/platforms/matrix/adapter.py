"""One Matrix account, logged in as one device."""

from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from laneway.domain.conversation import Address, Attachment, Conversation, Message
from laneway.domain.errors import UnreachableError
from laneway.domain.findings import Finding
from laneway.domain.posts import Action, Part, Post, Rate, Uploaded
from laneway.platforms.matrix import checkup, content, files, ids, markup, posting
from laneway.platforms.matrix.api import Homeserver
from laneway.platforms.matrix.encryption import Encryption
from laneway.platforms.matrix.errands import Errands
from laneway.platforms.matrix.posting import Poster
from laneway.platforms.matrix.reading import Reader, in_group
from laneway.platforms.matrix.rooms import Room, Rooms, room_of
from laneway.platforms.matrix.syncing import Connection
from laneway.platforms.matrix.timeline import Timeline
from laneway.ports import Inbox

# Synapse's default for all of a user's events together is 0.2 a second, after a burst of 10.
# Three of those are left for the reactions under a question.
_EVENTS = Rate("events", per_second=0.2, burst=7)


class Matrix:
    def __init__(
        self, account: str, *, token: str, api_url: str, folder: Callable[[], Path]
    ) -> None:
        """`folder` gives the place for the device's keys, when they are first needed."""
        self._account = account
        self._server = server = Homeserver(api_url, token)
        self._rooms = Rooms(server)
        self._timeline = Timeline(server)
        self._encryption = Encryption(server, folder)
        self._errands = Errands(account)
        self._reader = Reader(account, self._timeline, self._encryption)
        self._poster = Poster(server, self._rooms, self._timeline, self._encryption, self._errands)
        self._connection: Connection | None = None

    async def listen(self, inbox: Inbox) -> None:
        parts = (self._rooms, self._timeline, self._encryption, self._reader, self._poster)
        self._connection = Connection(self._account, self._server, *parts, inbox)
        try:
            await self._connection.run()
        finally:
            self._connection = None

    async def stand_by(self) -> None:
        """People encrypt only for devices that have published keys, and that top them up."""
        await self._encryption.fetch_keys()

    async def missed(self, since: float, known: Sequence[Address]) -> AsyncIterator[Message]:
        """The homeserver lists all of the bot's rooms, and a room's timeline holds its threads."""
        if self._connection is None:
            raise UnreachableError("The homeserver is not connected")
        async for message in self._connection.missed(since):
            yield message

    async def earlier(self, address: Address, before: str, limit: int) -> Sequence[Message]:
        room = await self._to_read(room_of(address.chat))
        return await self._reader.earlier(room, address, before, limit)

    async def read_back(self, address: Address, message_id: str) -> str | None:
        room_id, event_id = posting.room_and_event(address, message_id)
        room, event = await self._to_read(room_id), None
        if address.thread and posting.thread_relation(room, address):
            replies = self._timeline.thread(room_id, address.thread)
            event = await anext((e async for e in replies if e["event_id"] == event_id), None)
        else:
            event = await self._timeline.event(room_id, event_id)
        said = event and not content.is_redacted(event) and await self._reader.current(room, event)
        return content.text_of(said["content"]) if said else None

    def split(self, markdown: str) -> Sequence[Part]:
        return markup.split(markdown)

    def rates(self, address: Address, action: Action) -> Sequence[Rate]:
        return (_EVENTS,)

    async def send(self, post: Post) -> str:
        return await self._poster.send(post)

    async def edit(self, message_id: str, post: Post) -> None:
        await self._poster.edit(message_id, post)

    async def acknowledge(self, address: Address, message_id: str) -> None:
        await self._poster.acknowledge(address, message_id)

    async def react(self, address: Address, message_id: str) -> None:
        await self._poster.react(address, message_id)

    async def delete(self, address: Address, message_id: str) -> None:
        await self._poster.delete(address, message_id)

    async def locate(self, address: Address) -> Conversation:
        chat = await self._rooms.resolve(address.chat)
        room = await self._rooms.look(room_of(chat))
        if room.origin.peer and chat == room.id:
            return Conversation.at(address, room.origin.peer)
        return in_group(self._account, room, "", address.thread)

    async def chat_name(self, chat: str) -> str | None:
        room = await self._rooms.look(room_of(await self._rooms.resolve(chat)))
        return str(room.setting("m.room.name").get("name", ""))

    async def direct_chat(self, person: str) -> str:
        return (await self._rooms.direct_with(person)).id

    def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        return files.download(self._server, attachment)

    async def upload(self, address: Address, path: Path, name: str, key: str) -> Uploaded:
        room = await self._rooms.destination(address.chat)
        file = await files.upload(self._server, path, name, encrypted=room.encrypted)
        # Someone may have come in during a long upload.
        room = await self._rooms.destination(address.chat)
        event_id = await self._poster.put(room, key, file | posting.thread_relation(room, address))
        (attachment,) = content.attachments_of(file)
        return Uploaded(posting.message_id(room, address, event_id), attachment)

    def checkup(self) -> AsyncIterator[Finding]:
        return checkup.check(self._server, self._rooms, self._encryption)

    async def link_to(self, address: Address, message_id: str | None) -> str | None:
        return ids.link_to(*posting.room_and_event(address, message_id or address.thread or ""))

    async def close(self) -> None:
        await self._errands.cancel()
        await self._server.close()
        self._encryption.close()

    async def _to_read(self, room_id: str) -> Room:
        room = await self._rooms.look(room_id)
        if room.encrypted and self._connection is None:
            await self._encryption.fetch_keys()
        return room
