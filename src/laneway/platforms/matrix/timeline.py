"""Reading a room's events from the homeserver, which serves a redacted one without its content."""

from collections.abc import AsyncIterator

from laneway.domain.errors import RefusedError
from laneway.platforms.matrix.api import Homeserver, path
from laneway.platforms.matrix.content import SPOKEN, sent_at
from laneway.platforms.matrix.rooms import PRESENT, Room
from laneway.platforms.payloads import Json

OF_INTEREST = [
    *SPOKEN,
    "m.room.encrypted",
    "m.reaction",
    "m.room.member",
    "m.room.redaction",
    "m.room.tombstone",
]
_PAGE = 100


class Timeline:
    def __init__(self, server: Homeserver) -> None:
        self._server = server

    async def event(self, room_id: str, event_id: str) -> Json | None:
        try:
            return dict(await self._server.read(path("rooms", room_id, "event", event_id)))
        except RefusedError:
            return None

    async def since(
        self, room: Room, since: float, *, after: str | None = None, until: str | None = None
    ) -> list[Json]:
        """What happened since then, oldest first. `after` and `until` are positions of a sync.

        It starts no earlier than the bot's invitation: what was said before wasn't said to it.
        """
        events = []
        async for event in self._backwards(room.id, since, {"types": OF_INTEREST}, until, after):
            if is_arrival(event, room.bot):
                break
            events.append(event)
        return events[::-1]

    def own_posts(self, room: Room, since: float) -> AsyncIterator[Json]:
        """The latest first."""
        return self._backwards(room.id, since, {"senders": [room.bot]}, None, None)

    async def thread(self, room_id: str, root: str) -> AsyncIterator[Json]:
        """The replies, latest first."""
        endpoint = path("rooms", room_id, "relations", root, "m.thread", version="v1")
        query: Json = {"limit": _PAGE}
        while True:
            page = await self._server.read(endpoint, **query)
            for event in page["chunk"]:
                yield event
            if not page.get("next_batch"):
                return
            query["from"] = page["next_batch"]

    async def _backwards(
        self, room_id: str, since: float, only: Json, start: str | None, stop: str | None
    ) -> AsyncIterator[Json]:
        query = {"dir": "b", "limit": _PAGE, "filter": only, "from": start, "to": stop}
        while True:
            page = await self._server.read(path("rooms", room_id, "messages"), **query)
            # Each server stamps its own events, so one old time among newer ones is not the end.
            recent = [event for event in page["chunk"] if sent_at(event) >= since]
            for event in recent:
                yield event
            if not page.get("end") or (page["chunk"] and not recent):
                return
            query["from"] = page["end"]


def is_arrival(event: Json, bot: str) -> bool:
    """Whether this invited the bot, or is its joining without an invitation."""
    if event["type"] != "m.room.member" or event.get("state_key") != bot:
        return False
    before = event.get("unsigned", {}).get("prev_content", {}).get("membership")
    return event["content"].get("membership") in PRESENT and before not in PRESENT
