"""Discord's payloads as laneway's values. Nothing here does I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from laneway.domain.conversation import Attachment, Conversation, Message, Press, Quote
from laneway.platforms.discord import cards
from laneway.platforms.forwarding import forwarded, with_previews
from laneway.platforms.markdown import writing
from laneway.platforms.payloads import MISREADINGS, ODD_PART, Json, salvaged

PLATFORM = "discord"

_EPOCH = 1_420_070_400
_VOICE_MESSAGE = 1 << 13
# A message, a reply, and a bot's answers to its two kinds of command. The rest are notices.
_WRITTEN = frozenset({0, 19, 20, 23})
_UNREADABLE = {"activity": "an invitation to an activity", "shared_client_theme": "a theme"}
_CODE_OR_TAG = re.compile(
    r"```.*?```|`[^`]+`|<(?P<sign>@[!&]?|#)(?P<id>\d+)>(?P<gap> ?)|<a?(?P<emoji>:\w+:)\d+>"
    r"|<t:(?P<time>\d{1,11})(?::\w)?>|<(?P<command>/[\w -]{1,100}):\d+>",
    re.DOTALL,
)


class Kind(IntEnum):
    TEXT = 0
    DM = 1
    CATEGORY = 4
    ANNOUNCEMENT = 5
    ANNOUNCEMENT_THREAD = 10
    PUBLIC_THREAD = 11
    PRIVATE_THREAD = 12
    FORUM = 15
    MEDIA = 16


THREADS = frozenset({Kind.ANNOUNCEMENT_THREAD, Kind.PUBLIC_THREAD, Kind.PRIVATE_THREAD})
FORUMS = frozenset({Kind.FORUM, Kind.MEDIA})


@dataclass(slots=True)
class Channel:
    """A channel of any kind: also a thread, a category or a direct chat."""

    id: str
    kind: int
    parent: str | None = None
    """A thread's channel, or a channel's category."""
    name: str = ""
    last_message: str | None = None
    peer: str | None = None
    """The other person in a direct chat, where the payload names them."""
    owner: str | None = None
    """Who opened a thread."""


class Location(Struct, frozen=True):
    chat: Channel
    thread: Channel | None = None


class FileRef(NamedTuple):
    """An attachment's URL, and where to get a new one when it has expired."""

    channel: str
    message: str
    id: str
    url: str


@dataclass(slots=True)
class Translator:
    """Reads payloads as one bot sees them."""

    account: str
    channels: Mapping[str, Channel]
    bot: str = ""
    roles: dict[str, Json] = field(default_factory=dict)

    def is_from_others(self, data: Json) -> bool:
        """False for the bot's own posts, and for Discord's notices."""
        return data.get("type") in _WRITTEN and data["author"]["id"] != self.bot

    def message(self, data: Json, location: Location, *, edited: bool = False) -> Message:
        read = partial(self._read, location=location, edited=edited)
        return salvaged(
            read, data, "embeds", "components", "poll", "sticker_items", "message_snapshots"
        )

    def _read(self, data: Json, location: Location, *, edited: bool) -> Message:
        author = data["author"]
        threadable = location.thread is None and location.chat.kind in (
            Kind.TEXT,
            Kind.ANNOUNCEMENT,
        )
        addressed = [user["id"] for user in data["mentions"]] + data["mention_roles"]
        if replied_to := data.get("referenced_message"):
            addressed.append(replied_to["author"]["id"])
        if data.get("mention_everyone"):
            addressed.append("everyone")
        others = (who for who in addressed if who != author["id"] and not self._is_us(who))
        edited_at = data.get("edited_timestamp")
        return Message(
            self.conversation(location, author["id"], opens=data["id"] if threadable else None),
            id=data["id"],
            text=self._text(data),
            sent_at=datetime.fromisoformat(data["timestamp"]).timestamp(),
            sender_name=_name(author, data.get("member")),
            mentions_bot=any(map(self._is_us, addressed)),
            mentioned=tuple(dict.fromkeys(others)),
            from_bot=cards.is_from_bot(data),
            edited=edited,
            edited_at=datetime.fromisoformat(edited_at).timestamp() if edited_at else 0,
            attachments=attachments(data),
            quote=self._quote(replied_to) if replied_to else None,
        )

    def command(self, interaction: Json, location: Location) -> Message:
        """A slash command. No message in the channel has its id, so no thread can open on it."""
        user, data = _user(interaction), interaction["data"]
        arguments = (str(option["value"]) for option in data.get("options", ()))
        return Message(
            self.conversation(location, user["id"]),
            id=interaction["id"],
            text=" ".join([f"/{data['name']}", *arguments]),
            sent_at=time_of(interaction["id"]),
            sender_name=_name(user, interaction.get("member")),
            mentions_bot=True,
        )

    def press(self, interaction: Json, location: Location) -> Press:
        user = _user(interaction)
        name = _name(user, interaction.get("member"))
        return Press(
            self.conversation(location, user["id"]), interaction["data"]["custom_id"], name
        )

    def conversation(
        self, location: Location, sender: str, opens: str | None = None
    ) -> Conversation:
        chat, thread = location.chat, location.thread
        return Conversation(
            PLATFORM,
            self.account,
            chat.id,
            sender,
            direct=chat.kind == Kind.DM,
            thread=thread.id if thread else None,
            opens=opens,
            private=thread is not None and thread.kind == Kind.PRIVATE_THREAD,
            category=chat.parent,
        )

    def _is_us(self, who: str) -> bool:
        """The bot, or the role that Discord made for it. Not a role that it shares with people."""
        role = self.roles.get(who)
        owner = (role.get("tags") or {}).get("bot_id") if role else who
        return owner == self.bot

    def _text(self, data: Json) -> str:
        forwards = (forwarded(self._body(message)) for message in _snapshots(data))
        return writing.paragraphs([self._body(data), *forwards])

    def _quote(self, original: Json) -> Quote:
        author = original["author"]
        try:
            text, files = self._text(original), attachments(original)
        except MISREADINGS:
            text, files = original.get("content") or "", (ODD_PART,)
        if author["id"] == self.bot:
            return Quote(text, None, attachments=files)
        name = _name(author, None)
        return Quote(text, author["id"], name, original["id"], files, cards.is_from_bot(original))

    def _body(self, data: Json) -> str:
        text = writing.paragraphs([data.get("content"), *cards.shown(data)])
        text = _CODE_OR_TAG.sub(lambda match: self._readable(match, data), text).strip()
        return with_previews(text, cards.previews(data))

    def _readable(self, match: re.Match[str], data: Json) -> str:
        who = match["id"]
        if match["time"]:
            return f"{datetime.fromtimestamp(int(match['time']), UTC):%Y-%m-%d %H:%M:%S} UTC"
        if who is None:
            return match["emoji"] or match["command"] or match[0]
        if self._is_us(who):
            return ""
        if match["sign"] == "#":
            # A private thread's name is for its members alone.
            found = self.channels.get(who)
            name = found.name if found and found.kind != Kind.PRIVATE_THREAD else who
        elif match["sign"] == "@&":
            name = self.roles[who]["name"] if who in self.roles else who
        else:
            users = (user for user in data.get("mentions", ()) if user["id"] == who)
            name = next((_name(user, user.get("member")) for user in users), who)
        return f"{match['sign'][0]}{name}{match['gap']}"


def channel(data: Json) -> Channel:
    name = data.get("name") or ""
    peer = next((user["id"] for user in data.get("recipients", ())), None)
    parent, last = data.get("parent_id"), data.get("last_message_id")
    return Channel(data["id"], data["type"], parent, name, last, peer, data.get("owner_id"))


def attachments(data: Json) -> tuple[Attachment, ...]:
    files = {
        file["id"]: Attachment(
            name=file["filename"],
            media_type=(file.get("content_type") or "application/octet-stream").partition(";")[0],
            ref=" ".join(FileRef(data["channel_id"], data["id"], file["id"], file["url"])),
            size=file.get("size"),
            voice=bool(message.get("flags", 0) & _VOICE_MESSAGE),
        )
        for message in (data, *_snapshots(data))
        for file in (*cards.uploads(message), *message.get("attachments", ()))
    }
    others = (Attachment.unreadable(what) for key, what in _UNREADABLE.items() if data.get(key))
    return (*files.values(), *others)


def file_ref(attachment: Attachment) -> FileRef:
    return FileRef(*attachment.ref.split(" ", 3))


def time_of(snowflake: str) -> float:
    return (int(snowflake) >> 22) / 1000 + _EPOCH


def last_id_before(moment: float) -> int:
    """Ids are ordered by time, so everything from this moment on has a larger one."""
    return max(0, (int((moment - _EPOCH) * 1000) << 22) - 1)


def _snapshots(data: Json) -> list[Json]:
    """The messages that this one forwards. Discord leaves out who wrote them."""
    return [snapshot["message"] for snapshot in data.get("message_snapshots") or ()]


def _user(interaction: Json) -> Json:
    user: Json = interaction.get("member", interaction)["user"]
    return user


def _name(user: Json, member: Json | None) -> str:
    return str((member or {}).get("nick") or user.get("global_name") or user["username"])
