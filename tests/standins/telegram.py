"""Telegram on loopback: the Bot API, and the people who write to its bots.

Only the bot that `say` names is told of a message, as if its privacy mode were off. A message
said while the bot is away waits in its queue.
"""

import itertools
import re
import time
from dataclasses import dataclass, field

from aiohttp import web

from tests.standins.base import Bot, Said, StandIn
from tests.standins.telegram_api import BotApi
from tests.standins.telegram_queue import UpdateQueue
from tests.standins.telegram_rules import ApiError, FloodControl, utf16_length

ANONYMOUS = {"id": 1087968824, "is_bot": True, "first_name": "Group"}

_ENTITY = re.compile(r"(?<!\S)(?:@\w{3,}|/[A-Za-z0-9_]++(?:@\w++)?(?!/))")


@dataclass
class Login:
    bot: Bot
    user: dict
    updates: UpdateQueue
    menu: dict = field(default_factory=dict)
    open_queries: set = field(default_factory=set)
    """The presses that the bot has not answered."""
    flood: FloodControl = field(default_factory=FloodControl)


@dataclass
class Chat:
    id: str
    kind: str
    has_topics: bool = False
    reactions: bool = True
    takes_files: bool = True
    moved_to: str | None = None
    topics: set = field(default_factory=set)
    messages: dict = field(default_factory=dict)
    posts: dict = field(default_factory=dict)

    def __post_init__(self):
        self.wire = {"id": int(self.id), "type": self.kind}
        self.wire |= {"first_name": "Someone"} if self.kind == "private" else {"title": "A group"}
        if self.has_topics and self.kind != "private":
            self.wire["is_forum"] = True

    def add(self, sender, thread, **content):
        number = len(self.messages) + 2  # The General topic has the id 1.
        message = {"message_id": number, "from": sender, "chat": self.wire}
        if thread:
            message |= {"message_thread_id": int(thread), "is_topic_message": True}
            message["reply_to_message"] = self.messages[thread]
        message.update(content, date=int(time.time()))
        self.messages[str(number)] = message
        return message


class TelegramStandIn(StandIn):
    platform = "telegram"

    def __init__(self, **options):
        super().__init__(**options)
        self.logins = {}
        """By token, until it is revoked."""
        self.files = {}
        self.drafts = []
        """The chat, the id and the text of each."""
        self.lacks = set()
        """The methods that an older server doesn't know."""
        self.calls = []
        """The method and parameters of each request, when `strict`."""
        self._logins_by_name = {}
        self._chats = {}
        self._albums = {}
        self._numbers = itertools.count(1)

    def routes(self):
        api = BotApi(self)
        return [
            web.route("*", "/bot{token}/{method}", api.handle),
            web.get("/file/bot{token}/files/{path}", api.download),
        ]

    def add_bot(self, name):
        number = 7_000_000_000 + next(self._numbers)
        token = f"{number}:{'secret-token-':q<35}"
        bot = Bot(name, str(number), {"platform": "telegram", "token": token, "api_url": self.url})
        username = re.sub(r"\W", "_", f"{name}_bot")
        user = {"id": number, "is_bot": True, "first_name": name, "username": username}
        login = Login(bot, user, UpdateQueue(self.changed, self.strict))
        self.logins[token] = self._logins_by_name[name] = login
        return bot

    def login(self, bot):
        return self._logins_by_name[bot.name]

    def updates(self, bot):
        return self.login(bot).updates

    def is_connected(self, bot):
        return self.updates(bot).connected

    def user(self, number):
        return str(100_000 + number)

    def channel(self):
        return self.group("supergroup", has_topics=True)

    def group(self, kind="group", **settings):
        """A chat without topics: a `group`, or a `supergroup`."""
        chat = str(-next(self._numbers) - (10**12 if kind == "supergroup" else 10**6))
        self._chats[chat] = Chat(chat, kind, **settings)
        return chat

    def direct(self, bot, user):
        """It has the user's id with every bot, but each bot has its own."""
        if (bot.name, user) not in self._chats:
            self._chats[bot.name, user] = Chat(user, "private", has_topics=True)
        return user

    def chat_of(self, bot, chat):
        return self._chats.get(chat) or self._chats.get((bot.name, chat))

    def thread(self, chat, *, bot=None):
        """With `bot`, that bot opens the topic, which may then be in its direct chat."""
        room = self.chat_of(bot, chat) if bot else self._chats[chat]
        opener = self.login(bot).user if bot else _person(self.user(0))
        notice = room.add(opener, None, forum_topic_created={"name": "A topic", "icon_color": 0})
        notice |= {"message_thread_id": notice["message_id"], "is_topic_message": True}
        room.topics.add(str(notice["message_id"]))
        return str(notice["message_id"])

    async def say(
        self, bot, chat, user, text, *, thread=None, mention=True, files=(), is_bot=False, **fields
    ):
        """Several files make an album. `fields` go into each message as they are.

        Two are special: `reply_to` takes a message's id, and `anonymous=True` hides the sender.
        """
        room = self.chat_of(bot, chat)
        sender = _person(user, is_bot)
        if fields.pop("anonymous", False):
            sender, fields["sender_chat"] = ANONYMOUS, room.wire
        if reply_to := fields.pop("reply_to", None):
            fields["reply_to_message"] = room.messages[reply_to]
            if room.kind == "supergroup" and not thread:
                fields["message_thread_id"] = int(reply_to)
        if mention and room.kind != "private":
            text = self._addressed(bot, text)
        if len(files) > 1:
            fields["media_group_id"] = str(next(self._numbers))

        contents = [self._file(*file) for file in files] or [{}]
        contents[0] |= _written(text, caption=bool(files))
        items = [room.add(sender, thread, **content, **fields) for content in contents]
        said = Said(str(items[0]["message_id"]), chat, thread, thread)
        if len(items) > 1:
            self._albums[bot.name, chat, said.id] = items
        await self.repeat(bot, said)
        return said

    async def repeat(self, bot, said):
        album = self._albums.get((bot.name, said.chat, said.id))
        for message in album or [self.chat_of(bot, said.chat).messages[said.id]]:
            self.updates(bot).put("message", message)

    async def edit(self, bot, said, text):
        old = self.chat_of(bot, said.chat).messages[said.id]
        if f"@{self.login(bot).user['username']}" in old.get("text", old.get("caption", "")):
            text = self._addressed(bot, text)
        new = old | _written(text, caption="text" not in old) | {"edit_date": int(time.time())}
        self.updates(bot).put("edited_message", new)

    async def press(self, bot, post, user, data):
        query = {"id": str(next(self._numbers)), "from": _person(user), "chat_instance": "1"}
        query |= {"message": self.chat_of(bot, post.chat).messages[post.id], "data": data}
        self.login(bot).open_queries.add(query["id"])
        self.updates(bot).put("callback_query", query)

    def upgrade(self, bot, group):
        """Turn a group into a supergroup, and give its new id."""
        old, new = self._chats[group], self._chats[self.group("supergroup")]
        old.moved_to = new.id
        put = self.updates(bot).put
        put("message", old.add(_person(self.user(0)), None, migrate_to_chat_id=int(new.id)))
        arrival = {"migrate_from_chat_id": int(old.id), "sender_chat": new.wire}
        put("message", new.add(ANONYMOUS, None, **arrival))
        return new.id

    async def drop_connections(self):
        for login in self._logins_by_name.values():
            login.updates.connected = False
            login.updates.interrupt(ConnectionAbortedError())
        self.changed()

    def revoke(self, bot):
        del self.logins[bot.config["token"]]
        self.updates(bot).connected = False
        self.updates(bot).interrupt(ApiError(401, "Unauthorized"))

    def _addressed(self, bot, text):
        return f"@{self.login(bot).user['username']} {text}".rstrip()

    def _file(self, name, media_type, content):
        file_id = f"file{next(self._numbers)}"
        self.files[file_id] = content
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(content)}
        if media_type == "audio/ogg":
            return {"voice": file | {"duration": 1, "mime_type": media_type}}
        return {"document": file | {"file_name": name, "mime_type": media_type}}


def _person(user, is_bot=False):
    return {"id": int(user), "is_bot": is_bot, "first_name": f"user{int(user) % 100_000}"}


def _written(text, *, caption):
    """The text, with the entities that Telegram finds in it."""
    entities = [
        {
            "type": "mention" if match[0][0] == "@" else "bot_command",
            "offset": utf16_length(text[: match.start()]),
            "length": utf16_length(match[0]),
        }
        for match in _ENTITY.finditer(text)
    ]
    names = ("caption", "caption_entities") if caption else ("text", "entities")
    return {name: value for name, value in zip(names, (text, entities), strict=True) if value}
