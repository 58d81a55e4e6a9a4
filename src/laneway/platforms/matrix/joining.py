"""Which rooms the bot enters: on an invitation, and after an upgrade."""

import logging
import time
from contextlib import suppress
from functools import partial

from laneway.domain.conversation import Conversation
from laneway.platforms.matrix.api import ForbiddenError, Homeserver, path
from laneway.platforms.matrix.content import sent_at
from laneway.platforms.matrix.errands import Errands
from laneway.platforms.matrix.rooms import Rooms
from laneway.platforms.payloads import Json, skipping_unreadable
from laneway.ports import Inbox

log = logging.getLogger(__name__)

NOT_ALLOWED = "Only someone who is allowed to use this bot can invite it."
# After that, the bot's absence from the new room is more likely someone's choice.
_FOLLOWS_UPGRADE_FOR = 7 * 86400


class Joiner:
    """Joining is slow and rationed, so it runs beside the sync."""

    def __init__(
        self, account: str, server: Homeserver, rooms: Rooms, inbox: Inbox, errands: Errands
    ) -> None:
        self._account = account
        self._server = server
        self._rooms = rooms
        self._inbox = inbox
        self._errands = errands
        self._predecessors: dict[str, str] = {}
        """For each room that a tombstone leads to, the room that holds the tombstone."""

    def notice(self, changes: Json, bot: str, joined: set[str]) -> None:
        """Act on the rooms of one sync. Upgrades come first, since an invitation may follow one."""
        for room_id, update in changes.get("join", {}).items():
            for section in ("state", "timeline"):
                for event in update.get(section, {}).get("events", []):
                    with skipping_unreadable(f"{self._account}, an upgrade"):
                        self._notice_upgrade(room_id, event, joined)
        for room_id, update in changes.get("invite", {}).items():
            with skipping_unreadable(f"{self._account}, an invitation"):
                *_, invitation = (
                    event
                    for event in update["invite_state"]["events"]
                    if (event["type"], event["state_key"]) == ("m.room.member", bot)
                )
                direct = invitation["content"].get("is_direct") is True
                answer = partial(self._answer, room_id, invitation["sender"], direct)
                self._errands.start(f"answer an invitation to {room_id}", answer)

    def _notice_upgrade(self, old_id: str, event: Json, joined: set[str]) -> None:
        match event:
            case {
                "type": "m.room.tombstone",
                "state_key": "",
                "content": {"replacement_room": str(room_id)},
            } if room_id not in joined:
                self._predecessors[room_id] = old_id
                if sent_at(event) > time.time() - _FOLLOWS_UPGRADE_FOR:
                    follow = partial(self._follow, room_id, event["sender"])
                    self._errands.start(f"follow an upgrade to {room_id}", follow)

    async def _follow(self, room_id: str, upgrader: str) -> None:
        """A tombstone can name any room, so it counts for no more than an invitation to it."""
        if not await self._may_invite(upgrader, room_id):
            log.info("%s: didn't follow %s, a stranger, to %s", self._account, upgrader, room_id)
            return
        with suppress(ForbiddenError):  # A private room lets the bot in once it is invited.
            await self._join(room_id, upgrader)

    async def _answer(self, room_id: str, inviter: str, direct: bool) -> None:
        welcome = await self._may_invite(inviter, room_id)
        if direct:
            await self._rooms.list_as_direct(room_id, inviter)
        if welcome or direct:  # A stranger has to be able to write, to get a pairing code.
            await self._join(room_id, inviter)
        # Any invitation can claim to be for a direct chat.
        if not (welcome or (direct and (await self._rooms.look(room_id)).is_direct)):
            log.info("%s: declined an invitation from %s, a stranger", self._account, inviter)
            endpoint = path("rooms", room_id, "leave")
            await self._server.call("POST", endpoint, {"reason": NOT_ALLOWED})

    async def _may_invite(self, person: str, room_id: str) -> bool:
        """A binding may allow someone only in the room that this one replaces."""
        for chat in filter(None, (room_id, self._predecessors.get(room_id))):
            if await self._inbox.welcomes(Conversation("matrix", self._account, chat, person)):
                return True
        return False

    async def _join(self, room_id: str, member: str) -> None:
        via = member.partition(":")[2]
        await self._server.call("POST", path("join", room_id), {}, via=via, server_name=via)
