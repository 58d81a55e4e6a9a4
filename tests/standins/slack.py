"""A Slack workspace on loopback: the Web API, Socket Mode and file storage.

Only the bot that `say` names is told of a message, but any bot in the chat can read it in the
history. A message said while the bot is away is retried on Slack's schedule, so a test sees it
through catch-up, or calls `socket(bot).retry_now()`.
"""

import itertools
import time

from aiohttp import web

from tests.standins.base import Bot, Said, StandIn
from tests.standins.slack_api import WebApi
from tests.standins.slack_rules import escape
from tests.standins.slack_socket import SocketMode
from tests.standins.slack_workspace import TEAM, App, Chat

LOGIN_PAGE = "<!DOCTYPE html><html><title>Slack</title><body>Sign in</body></html>"


class SlackStandIn(StandIn):
    platform = "slack"

    def __init__(self, **options):
        super().__init__(**options)
        self.api = WebApi(self)
        self.apps = {}
        self.tokens = {}
        self.chats = {}
        self.names = {}
        self.bot_users = set()
        self.files = {}
        self.contents = {}
        self.is_agent = False
        """Whether its apps are declared as agents, which one made from an older manifest isn't."""
        self.sessions = {}
        """For each thread: its title, and each status that it has had."""
        self.whispered_to = []
        """The user, chat and thread of each whisper."""
        self.clock = time.time
        self._last_ts = 0
        self._numbers = itertools.count(1)
        self._mention_first = itertools.cycle((False, True))

    async def __aexit__(self, *exc_info):
        await super().__aexit__(*exc_info)
        for app in self.apps.values():
            app.socket.stop_retries()

    def routes(self):
        return [
            web.route("*", "/api/{method}", self.api.handle),
            web.get("/link/{bot}", self._link),
            web.get("/files-pri/{file}", self._download),
            web.post("/upload/{file}", self._upload),
        ]

    def add_bot(self, name):
        number = next(self._numbers)
        tokens = {"bot_token": f"xoxb-{number}-secret", "app_token": f"xapp-{number}-secret"}
        config = {"platform": "slack", **tokens, "api_url": f"{self.url}/api/"}
        bot = Bot(name, f"U0BOT{number:04}", config)
        app = self.apps[bot.user_id] = App(bot, f"B0BOT{number:04}", SocketMode(self.changed))
        self.tokens |= dict.fromkeys(tokens.values(), app)
        return bot

    def app(self, bot):
        return self.apps[bot.user_id]

    def socket(self, bot):
        return self.app(bot).socket

    def is_connected(self, bot):
        return bool(self.socket(bot).sockets)

    def user(self, number):
        user = f"U{number:08}"
        self.names.setdefault(user, f"user{number}")
        return user

    def channel(self, kind="channel"):
        chat = Chat(f"C{next(self._numbers):08}", kind)
        self.chats[chat.id] = chat
        return chat.id

    def direct(self, bot, user):
        chat_id = f"D{bot.user_id[1:]}{user[1:]}"
        if chat_id not in self.chats:
            self.chats[chat_id] = Chat(chat_id, "im", only_for=bot.name, peer=user)
        return chat_id

    def thread(self, chat):
        root = {"type": "message", "user": self.user(0), "ts": self.next_ts(), "text": "A topic"}
        self.chats[chat].add(root, None)
        return root["ts"]

    def next_ts(self):
        self._last_ts = max(self._last_ts + 1, int(self.clock() * 1e6))
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    def add_file(self, name, media_type, content):
        file_id = f"F{next(self._numbers):08}"
        self.contents[file_id] = content
        file = {"id": file_id, "name": name, "mimetype": media_type, "size": len(content)}
        file["url_private_download"] = f"{self.url}/files-pri/{file_id}"
        if media_type.startswith("audio/"):
            file["subtype"] = "slack_audio"
        self.files[file_id] = file
        return file

    async def say(
        self, bot, chat, user, text, *, thread=None, mention=True, files=(), is_bot=False, **fields
    ):
        """`fields` go into the message as they are, such as `subtype="thread_broadcast"`."""
        room, ts = self.chats[chat], self.next_ts()
        prefix = f"<@{bot.user_id}> " if mention and room.kind != "im" else ""
        message = {"type": "message", "user": user, "ts": ts, "team": TEAM}
        message["text"] = prefix + escape(text)
        if files:
            message.update(subtype="file_share", files=[self.add_file(*file) for file in files])
        if is_bot:
            self.bot_users.add(user)
            message.update(bot_id=f"B{user[1:]}", bot_profile={"name": "another-bot"})
        room.add(message | fields, thread)
        said = Said(ts, chat, thread, thread or (None if room.kind == "im" else ts))
        await self.repeat(bot, said)
        return said

    async def repeat(self, bot, said):
        room = self.chats[said.chat]
        message = room.messages[said.id]
        await self._tell(bot, room, room.event(message), message)

    async def edit(self, bot, said, text):
        room, ts = self.chats[said.chat], self.next_ts()
        message, mention = room.messages[said.id], f"<@{bot.user_id}> "
        text = (mention if message["text"].startswith(mention) else "") + escape(text)
        event = room.change(message, ts, text=text, edited={"user": message["user"], "ts": ts})
        await self._tell(bot, room, event, message)

    def delete_unseen(self, bot, said):
        """While the bot is away, so with no event."""
        self.chats[said.chat].remove(said.id)

    async def unfurl(self, bot, said, url, **fields):
        room = self.chats[said.chat]
        preview = [{"from_url": url, "title": "A page", "text": "What the page says"} | fields]
        event = room.change(room.messages[said.id], self.next_ts(), attachments=preview)
        await self.app(bot).tell(event)

    async def press(self, bot, post, user, data):
        container = {"type": "message", "message_ts": post.id, "channel_id": post.chat}
        if thread := self.chats[post.chat].messages[post.id].get("thread_ts"):
            container["thread_ts"] = thread
        await self.socket(bot).interact(
            {
                "type": "block_actions",
                "user": {"id": user, "username": self.names.get(user, ""), "team_id": TEAM},
                "container": container,
                "channel": {"id": post.chat},
                "actions": [{"type": "button", "action_id": data, "value": data}],
            }
        )

    async def drop_connections(self):
        for app in self.apps.values():
            app.socket.drop()
        self.changed()

    def revoke(self, bot):
        self.app(bot).revoked = True

    async def _tell(self, bot, room, event, message):
        """A mention comes twice, in either order. With a file, the second copy is missing."""
        events = [event]
        if room.kind != "im" and "files" not in message and f"<@{bot.user_id}>" in message["text"]:
            twin = {**message, "type": "app_mention", "channel": room.id, "event_ts": event["ts"]}
            if "edited" not in event.get("message", ()):
                twin.pop("edited", None)
            events.insert(0 if next(self._mention_first) else 1, twin)
        for each in events:
            await self.app(bot).tell(each)

    async def _link(self, request):
        return await self.apps[request.match_info["bot"]].socket.serve(request)

    async def _download(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        app, file_id = self.tokens.get(token), request.match_info["file"]
        if app is None or app.revoked or file_id not in self.contents:
            return web.Response(text=LOGIN_PAGE, content_type="text/html")
        headers = {"Content-Type": self.files[file_id]["mimetype"]}
        headers["Content-Disposition"] = "attachment"
        return web.Response(body=self.contents[file_id], headers=headers)

    async def _upload(self, request):
        self.contents[request.match_info["file"]] = content = await request.read()
        return web.Response(text=f"OK - {len(content)}")
