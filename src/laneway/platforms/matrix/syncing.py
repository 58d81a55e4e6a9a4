"""One connection's worth of `/sync`, and catching up on what came before it.

No position is stored. A connection starts at the present, and the runtime asks for what it missed
by time, which works on whichever node takes over.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

from cachetools import TTLCache

from laneway.domain.conversation import Message, Press
from laneway.platforms.matrix import markup
from laneway.platforms.matrix.api import POLL_SECONDS, ForbiddenError, Homeserver, path
from laneway.platforms.matrix.content import related
from laneway.platforms.matrix.encryption import NOTHING, Encryption, unique
from laneway.platforms.matrix.errands import Errands
from laneway.platforms.matrix.joining import Joiner
from laneway.platforms.matrix.posting import Poster, text_content, thread_relation
from laneway.platforms.matrix.reading import Reader
from laneway.platforms.matrix.rooms import Room, Rooms
from laneway.platforms.matrix.timeline import OF_INTEREST, Timeline, is_arrival
from laneway.platforms.payloads import Json
from laneway.ports import Inbox

# A key travels apart from its message, and between servers it can take a moment longer.
KEY_GRACE_SECONDS = 5.0
# Any later, and its sender has written again or moved on.
_KEY_AWAITED_SECONDS = 600
_MOST_AWAITED = 1000
_LONGEST_GAP = 7 * 86400
_EVENTS_IN_A_SYNC = 50


@dataclass(slots=True)
class _Locked:
    """An event whose key has not come."""

    room_id: str
    event: Json
    give_notice_at: float | None


class Connection:
    def __init__(
        self,
        account: str,
        server: Homeserver,
        rooms: Rooms,
        timeline: Timeline,
        encryption: Encryption,
        reader: Reader,
        poster: Poster,
        inbox: Inbox,
    ) -> None:
        self._server = server
        self._rooms = rooms
        self._timeline = timeline
        self._encryption = encryption
        self._reader = reader
        self._poster = poster
        self._inbox = inbox
        self._errands = Errands(account)
        self._joiner = Joiner(account, server, rooms, inbox, self._errands)
        self._joined: set[str] = set()
        self._moves_told: set[str] = set()
        self._locked = TTLCache[str, _Locked](maxsize=_MOST_AWAITED, ttl=_KEY_AWAITED_SECONDS)

    async def run(self) -> None:
        bot = (await self._encryption.open()).login.user
        try:
            # Keys come a hundred at a time, and catching up needs them all.
            await self._encryption.fetch_keys()
            batch = await self._sync(None, _filter(events=1), wait=0)
            self._joined = set(batch.get("rooms", {}).get("join", {}))
            self._joiner.notice(batch.get("rooms", {}), bot, self._joined)
            await self._encryption.take_in(batch)
            self._inbox.connected()
            wanted = _filter(events=_EVENTS_IN_A_SYNC)
            while True:
                since = batch["next_batch"]
                batch = await self._sync(since, wanted, wait=self._patience())
                await self._take(batch, since, bot)
        finally:
            await self._errands.cancel()

    async def missed(self, since: float) -> AsyncIterator[Message]:
        for room_id in await self._rooms.joined():
            with suppress(ForbiddenError):
                room = await self._enter(room_id)
                for event in await self._timeline.since(room, since):
                    await self._tell_deletions(room, event)
                    if message := await self._reader.message(room, event):
                        if message.unreadable:
                            self._locked[message.id] = _Locked(room_id, event, None)
                        yield message

    async def _sync(self, since: str | None, wanted: Json, *, wait: float) -> Json:
        query = {"since": since, "filter": wanted, "timeout": round(1000 * wait)}
        return dict(await self._server.read(path("sync"), **query))

    def _patience(self) -> float:
        due = [locked.give_notice_at for locked in self._locked.values() if locked.give_notice_at]
        return max(0, min(due) - time.monotonic()) if due else POLL_SECONDS

    async def _take(self, batch: Json, since: str, bot: str) -> None:
        got_keys, changes = await self._encryption.take_in(batch), batch.get("rooms", {})
        await self._look_at_locked(got_keys)
        for room_id, update in changes.get("join", {}).items():
            with suppress(ForbiddenError):  # The bot has been put out of the room meanwhile.
                await self._take_room(room_id, update.get("timeline", {}), since, batch, bot)
        self._joined.update(changes.get("join", {}))
        self._joined.difference_update(changes.get("leave", {}))
        self._joiner.notice(changes, bot, self._joined)

    async def _take_room(self, room_id: str, news: Json, since: str, batch: Json, bot: str) -> None:
        events = news.get("events", [])
        # A room that the bot has just joined comes with some of its past: too much, or too little.
        is_new = room_id not in self._joined or any(is_arrival(event, bot) for event in events)
        has_gap = is_new or news.get("limited")
        if not has_gap and all(event.get("sender") == bot for event in events):
            return
        room = await self._enter(room_id)
        if has_gap:
            positions = {"after": None if is_new else since, "until": batch["next_batch"]}
            events = await self._timeline.since(room, time.time() - _LONGEST_GAP, **positions)
        await self._hand_over(room, events)

    async def _enter(self, room_id: str) -> Room:
        """The room, once the runtime knows whose session it carries on."""
        room = await self._rooms.look(room_id)
        if room_id not in self._moves_told:
            for old_chat, new_chat in self._rooms.moves(room_id):
                await self._inbox.chat_moved(old_chat, new_chat)
            self._moves_told.add(room_id)
        return room

    async def _hand_over(self, room: Room, events: Iterable[Json]) -> None:
        """Runs of messages overlap, so that they share a commit. A press keeps its place."""
        messages: list[Message] = []
        for event in events:
            await self._tell_deletions(room, event)
            heard = await self._reader.hear(room, event)
            if isinstance(heard, Press):
                await asyncio.gather(*map(self._inbox.receive, messages))
                messages = []
                await self._press(room, event, heard)
            elif heard and heard.unreadable:
                due = time.monotonic() + KEY_GRACE_SECONDS
                self._locked.setdefault(heard.id, _Locked(room.id, event, due))
            elif heard:
                messages.append(heard)
        await asyncio.gather(*map(self._inbox.receive, messages))

    async def _tell_deletions(self, room: Room, event: Json) -> None:
        for deletion in await self._reader.deletions(room, event):
            await self._inbox.deleted(deletion)

    async def _look_at_locked(self, got_keys: bool) -> None:
        for event_id, locked in list(self._locked.items()):
            is_due = locked.give_notice_at is not None and locked.give_notice_at <= time.monotonic()
            if not (got_keys or is_due):
                continue
            if await self._encryption.decrypt(locked.room_id, locked.event):
                self._locked.pop(event_id, None)
                await self._read_again(locked.room_id, event_id)
            elif is_due:
                locked.give_notice_at = None
                await self._read_again(locked.room_id, event_id)

    async def _read_again(self, room_id: str, event_id: str) -> None:
        """From the homeserver, since it may have been redacted or edited while it waited."""
        with suppress(ForbiddenError):
            room = await self._rooms.look(room_id)
            event = await self._timeline.event(room_id, event_id)
            if event and (message := await self._reader.message(room, event)):
                await self._inbox.receive(message)

    async def _press(self, room: Room, reaction: Json, press: Press) -> None:
        """Matrix can't show a text to one person alone, so it is posted, once for each card."""
        if text := await self._inbox.press(press):
            about = [related(reaction, "m.annotation"), press.conversation.sender, text]
            key = f"press-{sha256(repr(about).encode()).hexdigest()[:16]}"
            content = text_content(markup.literal(f"{press.sender_name}: {text}"), "m.notice")
            content |= thread_relation(room, press.conversation.address)
            self._errands.start("answer a reaction", partial(self._poster.put, room, key, content))


def _filter(*, events: int) -> Json:
    room = {
        "timeline": {"types": OF_INTEREST, "limit": events},
        "state": {"types": ["m.room.tombstone"], "lazy_load_members": True},
        "ephemeral": NOTHING,
        "account_data": NOTHING,
    }
    return unique({"room": room, "presence": NOTHING, "account_data": NOTHING})
