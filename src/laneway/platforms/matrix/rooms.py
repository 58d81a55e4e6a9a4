"""What a room is: who can read it, whether it is a direct chat, and what it has turned into.

All of it is read from the homeserver, so every node and every restart comes to the same view.

A direct chat that gains a third member becomes another chat, whose id is the room's with `GROUP`
added. The room's own id goes on meaning the chat between the two. So nothing that the runtime has
stored under that id, be it an answer, a schedule or a turn to retry, belongs to the group.
"""

import asyncio
import math
from collections.abc import Mapping
from contextlib import suppress

from cachetools import TTLCache
from msgspec import Struct

from laneway.domain.errors import RefusedError
from laneway.platforms.matrix.api import ForbiddenError, Homeserver, NotFoundError, path
from laneway.platforms.payloads import Json

GROUP = "+group"
MEGOLM = "m.megolm.v1.aes-sha2"
PRESENT = ("join", "invite")

# A room is read afresh for each use, since its members decide who gets a post. Only a crowd's
# state is too large for that.
_CROWD = 200
_CROWD_KEPT_SECONDS = 10
# A sync can show a room that the bot has made before it is listed, so the room itself says so.
_PEER = "laneway.peer"

State = Mapping[tuple[str, str], Json]
Chain = tuple[str, ...]
"""The rooms passed on the way back through upgrades, which could otherwise go in a circle."""


class Origin(Struct, frozen=True):
    """How a room began, which never changes."""

    peer: str | None
    """The other person, if it began as a direct chat."""
    predecessor: str | None = None
    """The room that it replaced in an upgrade."""
    had_grown: bool = False
    """Its predecessor was a direct chat that had become a group."""


class Room(Struct, frozen=True):
    id: str
    bot: str
    state: State
    origin: Origin
    direct_until: float
    """When a third member came. Infinite in a direct chat, and 0 if it never was one."""

    @property
    def is_direct(self) -> bool:
        return self.direct_until == math.inf

    @property
    def group_chat(self) -> str:
        return self.id + GROUP if self.origin.peer else self.id

    @property
    def encrypted(self) -> bool:
        return ("m.room.encryption", "") in self.state

    @property
    def successor(self) -> str | None:
        return _text(self.setting("m.room.tombstone").get("replacement_room"))

    @property
    def readers(self) -> list[str]:
        """Those who may read what is posted now."""
        visibility = self.setting("m.room.history_visibility").get("history_visibility")
        may_read = ("join",) if visibility == "joined" else PRESENT
        return [user for user in _members(self.state) if self.membership(user) in may_read]

    def setting(self, kind: str, key: str = "") -> Json:
        return _content(self.state, kind, key)

    def membership(self, user: str) -> str | None:
        return self.setting("m.room.member", user).get("membership")

    def name_of(self, user: str) -> str:
        return _text(self.setting("m.room.member", user).get("displayname")) or user

    def has_outgrown(self, chat: str) -> bool:
        """Whether that chat is the direct one that this room no longer is."""
        return bool(self.origin.peer) and not self.is_direct and not chat.endswith(GROUP)

    def was_direct(self, sender: str, sent_at: float) -> bool:
        # The time is by the sender's own server, so it alone must not let a newcomer in.
        return sent_at < self.direct_until and sender in (self.origin.peer, self.bot)


def room_of(chat: str) -> str:
    return chat.removesuffix(GROUP)


class Rooms:
    def __init__(self, server: Homeserver) -> None:
        self._server = server
        self._crowds = TTLCache[str, Room](maxsize=20, ttl=_CROWD_KEPT_SECONDS)
        self._origins: dict[str, Origin] = {}
        self._grown_at: dict[str, float] = {}
        self._listing = asyncio.Lock()
        self._opening = asyncio.Lock()

    async def look(self, room_id: str) -> Room:
        """A room that the bot is in, as it is now."""
        if room := self._crowds.get(room_id):
            return room
        bot, state = (await self._server.whoami()).user, await self._state(room_id)
        if _content(state, "m.room.member", bot).get("membership") != "join":
            raise _not_in(room_id)
        origin = await self._origin(room_id, bot, state)
        if origin.peer is None or origin.had_grown:
            direct_until = 0.0
        elif set(_members(state)) <= {bot, origin.peer}:
            direct_until = math.inf
        else:  # A member who leaves stays in the state, so a group never turns direct again.
            direct_until = await self._when_grown(room_id, state, {bot, origin.peer})
        room = Room(room_id, bot, state, origin, direct_until)
        if len(state) > _CROWD:
            self._crowds[room_id] = room
        return room

    async def destination(self, chat: str) -> Room:
        """The room that a post to this chat goes to now."""
        room, passed = await self.look(room_of(chat)), {room_of(chat)}
        while room.successor and room.successor not in passed:
            passed.add(room.successor)
            with suppress(ForbiddenError):
                successor = await self.look(room.successor)
                if successor.origin.predecessor == room.id:
                    room = successor
        if room.origin.peer and room.has_outgrown(chat):
            return await self.direct_with(room.origin.peer)
        return room

    async def direct_with(self, person: str) -> Room:
        """The bot's latest direct chat with someone, or else a new one that invites them."""
        async with self._opening:
            for room_id in reversed((await self._direct_chats()).get(person, [])):
                with suppress(ForbiddenError):
                    room = await self.look(room_id)
                    if room.is_direct and room.membership(person) in PRESENT and not room.successor:
                        return room
            request = {
                "preset": "trusted_private_chat",
                "is_direct": True,
                "invite": [person],
                "creation_content": {_PEER: person},
                "initial_state": [{"type": "m.room.encryption", "content": {"algorithm": MEGOLM}}],
            }
            room_id = (await self._server.call("POST", path("createRoom"), request))["room_id"]
            await self.list_as_direct(room_id, person)
            return await self.look(room_id)

    async def list_as_direct(self, room_id: str, person: str) -> None:
        """Only the invitation says that a room is a direct chat, and joining replaces it."""
        async with self._listing:
            chats = await self._direct_chats()
            if room_id not in chats.setdefault(person, []):
                chats[person].append(room_id)
                await self._server.call("PUT", await self._list_path(), chats)

    def moves(self, room_id: str) -> list[tuple[str, str]]:
        """The old and the new chat id of each upgrade that led to a room, oldest first."""
        origin = self._origins[room_id]
        if origin.predecessor is None:
            return []
        suffixes = ("", GROUP) if origin.peer else ("",)
        latest = [(origin.predecessor + suffix, room_id + suffix) for suffix in suffixes]
        return self.moves(origin.predecessor) + latest

    async def joined(self) -> list[str]:
        return list((await self._server.read(path("joined_rooms")))["joined_rooms"])

    async def resolve(self, chat: str) -> str:
        """The chat's id, where it may have been given as an alias."""
        if not chat.startswith("#"):
            return chat
        room_id = (await self._server.read(path("directory", "room", chat)))["room_id"]
        return (await self.look(room_id)).group_chat

    async def _state(self, room_id: str) -> State:
        try:
            events = await self._server.read(path("rooms", room_id, "state"))
        except RefusedError:
            raise _not_in(room_id) from None
        return {(event["type"], event["state_key"]): event for event in events}

    async def _origin(self, room_id: str, bot: str, state: State, later: Chain = ()) -> Origin:
        if room_id not in self._origins:
            inherited = await self._inherited(room_id, bot, state, (*later, room_id))
            self._origins[room_id] = inherited or Origin(await self._peer(room_id, bot, state))
        return self._origins[room_id]

    async def _inherited(self, room_id: str, bot: str, state: State, chain: Chain) -> Origin | None:
        """Anyone can name a predecessor, and so claim its session. The old room has to agree."""
        match _content(state, "m.room.create"):
            case {"predecessor": {"room_id": str(old_id)}} if old_id not in chain:
                with suppress(ForbiddenError):
                    old = await self._state(old_id)
                    if _content(old, "m.room.tombstone").get("replacement_room") == room_id:
                        origin = await self._origin(old_id, bot, old, chain)
                        grown = origin.had_grown or not set(_members(old)) <= {bot, origin.peer}
                        return Origin(origin.peer, old_id, grown)
        return None

    async def _peer(self, room_id: str, bot: str, state: State) -> str | None:
        """Two members don't make a direct chat: a team's room begins with two as well.

        One of the two must have made the room. Or any member could call a team's room their
        direct chat, and be sent what is meant for the team.
        """
        creation = state["m.room.create", ""]
        creator = str(creation["sender"])
        if creator == bot:
            return _text(creation["content"].get(_PEER))
        if room_id in (await self._direct_chats()).get(creator, []):
            return creator
        # Another program may have accepted the invitation, and not listed the room.
        for event in await self._first_changes(room_id):
            invites_bot = (event["sender"], event.get("state_key")) == (creator, bot)
            if invites_bot and event["content"].get("is_direct") is True:
                await self.list_as_direct(room_id, creator)
                return creator
        return None

    async def _when_grown(self, room_id: str, state: State, pair: set[str]) -> float:
        """The state holds only each member's latest change, so their first is in the timeline."""
        if room_id not in self._grown_at:
            latest = (state["m.room.member", user] for user in _members(state))
            changes = [*await self._first_changes(room_id), *latest]
            others = (event for event in changes if event.get("state_key", "") not in {"", *pair})
            self._grown_at[room_id] = min(event["origin_server_ts"] for event in others) / 1000
        return self._grown_at[room_id]

    async def _first_changes(self, room_id: str) -> list[Json]:
        """The first invitations, joins and leavings that the bot can see."""
        endpoint, only = path("rooms", room_id, "messages"), {"types": ["m.room.member"]}
        return list((await self._server.read(endpoint, dir="f", limit=100, filter=only))["chunk"])

    async def _direct_chats(self) -> dict[str, list[str]]:
        try:
            return dict(await self._server.read(await self._list_path()))
        except NotFoundError:
            return {}

    async def _list_path(self) -> str:
        return path("user", (await self._server.whoami()).user, "account_data", "m.direct")


def _not_in(room_id: str) -> ForbiddenError:
    fix = "have someone who is allowed invite it"
    return ForbiddenError(f"the bot is not in the room {room_id}", fix, shut_out=True)


def _members(state: State) -> list[str]:
    return [user for kind, user in state if kind == "m.room.member"]


def _content(state: State, kind: str, key: str = "") -> Json:
    return dict(state.get((kind, key), {}).get("content", {}))


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
