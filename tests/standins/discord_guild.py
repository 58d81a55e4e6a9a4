"""The state behind the Discord stand-in: one server, its channels and the bots in it."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

EPOCH_MS = 1_420_070_400_000

TEXT, DM, VOICE, CATEGORY, ANNOUNCEMENT = 0, 1, 2, 4, 5
PUBLIC_THREAD, PRIVATE_THREAD, FORUM = 11, 12, 15


@dataclass(eq=False)
class Channel:
    id: str
    type: int
    name: str = "general"
    parent: "Channel | None" = None
    peer: str | None = None
    opened_by: str | None = None
    archived: bool = False
    locked: bool = False
    denied: set = field(default_factory=set)
    """Of `view`, `send`, `create_threads`, `send_in_threads`, `attach`, `read_history`, `react`."""

    @property
    def is_thread(self):
        return self.type in (PUBLIC_THREAD, PRIVATE_THREAD)

    @property
    def chat(self):
        return self.parent if self.is_thread else self

    @property
    def thread_id(self):
        return self.id if self.is_thread else None


@dataclass(eq=False)
class App:
    """One bot, with the traffic that it can see."""

    name: str
    id: str
    role: str
    token: str
    revoked: bool = False
    may_read_content: bool = True
    """The portal's switch for the Message Content intent."""
    manages_threads: bool = False
    """A permission that the invitation doesn't ask for."""
    servers: int = 1
    identifies_left: int = 1000
    identified_at: float = float("-inf")
    session: object = None
    commands: list = field(default_factory=list)
    messages: dict = field(default_factory=dict)
    history: dict = field(default_factory=lambda: defaultdict(list))
    """Each channel's messages, oldest first."""
    nonces: dict = field(default_factory=dict)

    @property
    def user(self):
        return {"id": self.id, "username": self.name, "global_name": None, "bot": True}


class Guild:
    def __init__(self):
        self._last_id = 0
        self.id = self.new_id()
        self.channels = {}

    def new_id(self):
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) - EPOCH_MS) << 22)
        return str(self._last_id)

    def add_channel(self, kind, *, channel_id=None, **fields):
        channel = Channel(channel_id or self.new_id(), kind, **fields)
        self.channels[channel.id] = channel
        return channel

    def add_message(self, app, channel, author, content, **fields):
        message = {
            "id": self.new_id(),
            "type": 0,
            "channel_id": channel.id,
            "author": author,
            "content": content,
            "timestamp": now(),
            "edited_timestamp": None,
            "mentions": [],
            "mention_roles": [],
            "mention_everyone": False,
            "attachments": [],
            "embeds": [],
            "components": [],
            "flags": 0,
            **fields,
        }
        app.messages[message["id"]] = message
        app.history[channel.id].append(message)
        return message

    def channel_json(self, app, channel):
        history = app.history.get(channel.id)
        fields = {
            "id": channel.id,
            "type": channel.type,
            "last_message_id": history[-1]["id"] if history else None,
        }
        if channel.type == DM:
            fields["recipients"] = [{"id": channel.peer, "username": "someone"}]
        else:
            parent_id = channel.parent and channel.parent.id
            fields |= {"guild_id": self.id, "name": channel.name, "parent_id": parent_id}
        if channel.is_thread:
            fields["owner_id"] = channel.opened_by
            fields["thread_metadata"] = {"archived": channel.archived, "locked": channel.locked}
        return fields

    def message_event(self, message):
        """A message as the gateway sends it, which is more than history holds."""
        kind = self.channels[message["channel_id"]].type
        if kind == DM:
            return {**message, "channel_type": kind}
        member = {"nick": None, "roles": []}
        return {**message, "channel_type": kind, "guild_id": self.id, "member": member}

    def guild_json(self, app):
        channels = [channel for channel in self.channels.values() if channel.type != DM]
        return {
            "id": self.id,
            "name": "Workshop",
            "unavailable": False,
            "roles": [
                {"id": self.id, "name": "@everyone"},
                {"id": app.role, "name": app.name, "managed": True, "tags": {"bot_id": app.id}},
            ],
            "members": [{"user": app.user, "roles": [app.role]}],
            "channels": [self.channel_json(app, c) for c in channels if not c.is_thread],
            "threads": [
                self.channel_json(app, c) for c in channels if c.is_thread and not c.archived
            ],
        }


def now():
    return datetime.now(UTC).isoformat()
