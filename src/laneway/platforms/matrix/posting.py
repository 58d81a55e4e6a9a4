"""The bot's own events: each appears once, and only before those it was meant for."""

from functools import partial

from laneway.domain.conversation import Address
from laneway.domain.errors import BadFormatError
from laneway.domain.posts import Part, Post
from laneway.platforms.matrix import markup
from laneway.platforms.matrix.api import ForbiddenError, Homeserver, TooLargeError, path
from laneway.platforms.matrix.content import CARD, POST_KEY, bare_emoji
from laneway.platforms.matrix.encryption import ENCRYPTED, Encryption
from laneway.platforms.matrix.errands import Errands
from laneway.platforms.matrix.rooms import Room, Rooms, room_of
from laneway.platforms.matrix.timeline import Timeline
from laneway.platforms.payloads import Json

SEEN = "👀"
WITHHELD = "This goes on in our direct chat, now that others can read here."

# A reaction may be any text, so the count goes on where the emoji end.
_NUMBERS = [*(f"{digit}\ufe0f\u20e3" for digit in range(1, 10)), *map(str, range(10, 100))]
_CLOCKS_DIFFER_BY = 300
_TYPING_MS = 30_000
_EDIT_PREVIEW_CHARS = 200


class Poster:
    def __init__(
        self,
        server: Homeserver,
        rooms: Rooms,
        timeline: Timeline,
        encryption: Encryption,
        errands: Errands,
    ) -> None:
        self._server = server
        self._rooms = rooms
        self._timeline = timeline
        self._encryption = encryption
        self._errands = errands
        self._typing_in: set[str] = set()

    async def send(self, post: Post) -> str:
        room = await self._rooms.destination(post.address.chat)
        event_id = await self._find(room, post) if post.unsure_since else None
        if event_id is None:
            content = _content(room, post) | thread_relation(room, post.address, post.reply_to)
            event_id = await self.put(room, post.key, content)
        if post.buttons:
            self._errands.start("offer reactions", partial(self._offer, room.id, event_id, post))
        if post.kind != "progress" and room.id in self._typing_in:
            self._errands.start("stop typing", partial(self._show_typing, room.id, False))
        return message_id(room, post.address, event_id)

    async def edit(self, message_id: str, post: Post) -> None:
        room_id, event_id = room_and_event(post.address, message_id)
        room = await self._rooms.look(room_id)
        key, content = f"edit-{post.key}", _content(room, post)
        if room.has_outgrown(post.address.chat):
            key, content = f"withheld-{event_id}", text_content(Part("", WITHHELD), "m.notice")
        # Only clients that can't edit show the outer body, and a full copy would double the size.
        preview = text_content(Part("", f"* {content['body'][:_EDIT_PREVIEW_CHARS]}"), "m.notice")
        relation = {"rel_type": "m.replace", "event_id": event_id}
        await self.put(room, key, preview | {"m.new_content": content, "m.relates_to": relation})

    async def acknowledge(self, address: Address, message_id: str) -> None:
        await self._show_typing(room_of(address.chat), True)
        await self.react(address, message_id)

    async def react(self, address: Address, message_id: str) -> None:
        await self._react(*room_and_event(address, message_id), SEEN)

    async def delete(self, address: Address, message_id: str) -> None:
        room_id, event_id = room_and_event(address, message_id)
        endpoint = path("rooms", room_id, "redact", event_id, f"redact-{event_id}")
        await self._server.call("PUT", endpoint, {})

    async def put(self, room: Room, key: str, content: Json) -> str:
        """Send one message. The key is its transaction id, by which the server drops a repeat."""
        kind, content = "m.room.message", content | {POST_KEY: key}
        if room.encrypted:
            sealed = await self._encryption.encrypt(room, kind, content)
            kind, content = ENCRYPTED, sealed | {POST_KEY: key}
        endpoint = path("rooms", room.id, "send", kind, key)
        try:
            sent = await self._server.call("PUT", endpoint, content)
        except TooLargeError as error:
            raise BadFormatError(str(error)) from None
        except ForbiddenError:
            raise _may_not_post(room) from None
        return str(sent["event_id"])

    async def _find(self, room: Room, post: Post) -> str | None:
        """A transaction id holds only for a day or so, and not for another node's device."""
        since = (post.unsure_since or 0) - _CLOCKS_DIFFER_BY
        async for event in self._timeline.own_posts(room, since):
            if event["content"].get(POST_KEY) == post.key:
                return str(event["event_id"])
        return None

    async def _offer(self, room_id: str, event_id: str, post: Post) -> None:
        """With the bot's own reactions under a question, an answer takes one tap."""
        for emoji in _emoji_of(post):
            await self._react(room_id, event_id, emoji)

    async def _react(self, room_id: str, event_id: str, emoji: str) -> None:
        """Clients don't encrypt reactions either: the homeserver has to count them."""
        relation = {"rel_type": "m.annotation", "event_id": event_id, "key": emoji}
        transaction = f"{event_id}-{emoji.encode().hex()}"
        endpoint = path("rooms", room_id, "send", "m.reaction", transaction)
        await self._server.call("PUT", endpoint, {"m.relates_to": relation})

    async def _show_typing(self, room_id: str, typing: bool) -> None:
        (self._typing_in.add if typing else self._typing_in.discard)(room_id)
        bot = (await self._server.whoami()).user
        notice = {"typing": typing, "timeout": _TYPING_MS}
        await self._server.call("PUT", path("rooms", room_id, "typing", bot), notice)


def _may_not_post(room: Room) -> ForbiddenError:
    if room.successor:
        return ForbiddenError(f"the room {room.id} was upgraded", "invite the bot to the new one")
    fix = "raise its power level in the room's settings"
    return ForbiddenError(f"the bot may not post in {room.id}", fix, shut_out=True)


def text_content(part: Part, msgtype: str) -> Json:
    # With `m.mentions` present and empty, nothing in the text pings anyone.
    content: Json = {"msgtype": msgtype, "body": part.plain, "m.mentions": {}}
    if part.rich and part.rich != part.plain:
        content |= {"format": "org.matrix.custom.html", "formatted_body": part.rich}
    return content


def thread_relation(room: Room, address: Address, reply_to: str | None = None) -> Json:
    """Threads don't follow a chat into another room."""
    if address.thread is None or room.id != room_of(address.chat):
        return {}
    relation = {"rel_type": "m.thread", "event_id": address.thread, "is_falling_back": True}
    return {"m.relates_to": relation | {"m.in_reply_to": {"event_id": reply_to or address.thread}}}


def message_id(room: Room, address: Address, event_id: str) -> str:
    """The id names its room where that is not the address's own. No Matrix id holds a space."""
    return event_id if room.id == room_of(address.chat) else f"{room.id} {event_id}"


def room_and_event(address: Address, message_id: str) -> tuple[str, str]:
    room_id, _, event_id = message_id.rpartition(" ")
    return room_id or room_of(address.chat), event_id


def _content(room: Room, post: Post) -> Json:
    part = Part("" if post.plain else post.part.rich, post.part.plain)
    extra: Json = {}
    if post.buttons:
        choices = dict(zip(_emoji_of(post), post.buttons, strict=True))
        labels = ", ".join(f"{emoji} {button.label}" for emoji, button in choices.items())
        legend = markup.literal(f"Or react: {labels}")
        part = Part(part.rich and part.rich + legend.rich, f"{part.plain}\n\n{legend.plain}")
        data = {bare_emoji(emoji): button.data for emoji, button in choices.items()}
        where = {"chat": post.address.chat, "thread": post.address.thread, "direct": room.is_direct}
        extra = {CARD: where | {"choices": data}}
    if who := post.mention:
        pill = markup.pill(who)
        part = Part(part.rich and pill.rich + part.rich, f"{pill.plain}\n{part.plain}")
        extra["m.mentions"] = {"user_ids": [who.id]}
    # A notice makes no sound on people's phones.
    return text_content(part, "m.notice" if post.kind == "progress" else "m.text") | extra


def _emoji_of(post: Post) -> list[str]:
    return [button.emoji or _NUMBERS[number] for number, button in enumerate(post.buttons)]
