"""The apps, chats and messages that the Slack stand-in holds."""

from dataclasses import dataclass, field

from tests.standins.base import Bot
from tests.standins.slack_socket import SocketMode

TEAM = "T0STANDIN"


@dataclass
class App:
    bot: Bot
    bot_id: str
    socket: SocketMode
    revoked: bool = False
    missing_scopes: set = field(default_factory=set)
    posts: dict = field(default_factory=dict)
    """The `Posted` for each ts."""

    async def tell(self, event):
        authorization = {"team_id": TEAM, "user_id": self.bot.user_id, "is_bot": True}
        await self.socket.deliver(
            {
                "type": "event_callback",
                "team_id": TEAM,
                "event": event,
                "authorizations": [authorization],
            }
        )


@dataclass
class Chat:
    id: str
    kind: str
    """`channel`, `group`, `mpim` or `im`."""
    only_for: str | None = None
    """For a direct chat, the name of its bot."""
    peer: str | None = None
    archived: bool = False
    without: set = field(default_factory=set)
    """The names of the bots that were removed from it."""
    messages: dict = field(default_factory=dict)
    timeline: list = field(default_factory=list)
    """Roots and broadcasts, oldest first."""
    replies: dict = field(default_factory=dict)

    def has(self, app):
        return self.only_for in (None, app.bot.name) and app.bot.name not in self.without

    def add(self, message, thread):
        self.messages[message["ts"]] = message
        # Slack posts to the channel itself when the thread is unknown.
        if root := self.messages.get(thread):
            replies = self.replies.setdefault(thread, [])
            replies.append(message)
            message.update(thread_ts=thread, parent_user_id=root["user"])
            root.update(thread_ts=thread, reply_count=len(replies), latest_reply=message["ts"])
        if not root or message.get("subtype") == "thread_broadcast":
            self.timeline.append(message)

    def remove(self, ts):
        """A root that still has replies stays, as a notice that it was deleted."""
        if self.replies.get(ts):
            self.messages[ts].update(subtype="tombstone", text="This message was deleted.")
            return False
        message = self.messages.pop(ts)
        for listing in (self.timeline, *self.replies.values()):
            listing[:] = [other for other in listing if other is not message]
        return True

    def event(self, message):
        return {**message, "channel": self.id, "event_ts": message["ts"], "channel_type": self.kind}

    def change(self, message, ts, **changes):
        """Change a message, and give the event that says so."""
        previous = dict(message)
        message.update(changes)
        change = {"type": "message", "subtype": "message_changed", "hidden": True, "ts": ts}
        return self.event({**change, "message": dict(message), "previous_message": previous})
