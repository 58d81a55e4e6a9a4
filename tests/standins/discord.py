"""Discord on loopback: one server with its REST API, its gateway and its file host."""

from aiohttp import web

from tests.standins.base import Bot, Said, StandIn
from tests.standins.discord_api import Api, Interaction
from tests.standins.discord_gateway import Gateway
from tests.standins.discord_guild import (
    DM,
    PRIVATE_THREAD,
    PUBLIC_THREAD,
    TEXT,
    VOICE,
    App,
    Guild,
    now,
)


class DiscordStandIn(StandIn):
    platform = "discord"

    def __init__(self, **options):
        super().__init__(**options)
        self.guild = Guild()
        self.api = Api(self)
        self.gateway = Gateway(self)
        self.apps = {}
        self.tokens = {}
        self._directs = {}
        self._files = {}
        self._signature = 0

    def routes(self):
        return [
            *self.api.routes(),
            web.get("/gateway", self.gateway.serve),
            web.get("/attachments/{id}", self._serve_file),
        ]

    def add_bot(self, name):
        user_id, role = self.guild.new_id(), self.guild.new_id()
        app = App(name, user_id, role, token=f"discord-token.{user_id}")
        self.apps[name] = self.tokens[app.token] = app
        config = {"platform": "discord", "token": app.token, "api_url": f"{self.url}/api/v10"}
        return Bot(name, user_id, config)

    def link(self, bot):
        """The bot's live connection, or None."""
        session = self.apps[bot.name].session
        return session and session.link

    def is_connected(self, bot):
        return self.link(bot) is not None

    def user(self, number):
        return str(10**17 + number)

    def channel(self, kind=TEXT, *, category=None):
        channel = self.guild.add_channel(kind, parent=self.guild.channels.get(category))
        for app in self.apps.values():
            self.gateway.dispatch(app, "CHANNEL_CREATE", self.guild.channel_json(app, channel))
        return channel.id

    def direct(self, bot, user):
        if (bot.name, user) not in self._directs:
            self._directs[bot.name, user] = self.guild.add_channel(DM, peer=user).id
        return self._directs[bot.name, user]

    def thread(self, chat, *, private=False):
        kind = PRIVATE_THREAD if private else PUBLIC_THREAD
        return self.guild.add_channel(kind, parent=self.guild.channels[chat]).id

    def deny(self, chat, *permissions):
        self.guild.channels[chat].denied.update(permissions)

    def open_thread(self, app, parent, root_id, name="A thread", opened_by=None):
        thread = self.guild.add_channel(
            PUBLIC_THREAD, channel_id=root_id, parent=parent, name=name, opened_by=opened_by
        )
        self.gateway.dispatch(app, "THREAD_CREATE", self.guild.channel_json(app, thread))
        if root := app.messages.get(root_id):
            self.gateway.dispatch_message(app, "MESSAGE_UPDATE", root)
            starter = self.guild.add_message(app, thread, root["author"], "", type=21)
            self.gateway.dispatch_message(app, "MESSAGE_CREATE", starter)
        return thread

    def reopen(self, app, channel):
        if channel.archived:
            channel.archived = False
            self.gateway.dispatch(app, "THREAD_UPDATE", self.guild.channel_json(app, channel))

    async def say(
        self, bot, chat, user, text, *, thread=None, mention=True, files=(), is_bot=False, **fields
    ):
        """Further `fields` go into the message as they are."""
        app, channel = self.apps[bot.name], self.guild.channels[chat]
        if thread:
            channel = self.guild.channels.get(thread) or self.open_thread(app, channel, thread)
            self.reopen(app, channel)
        if mention and channel.type != DM:
            text = f"<@{app.id}> {text}"
            fields["mentions"] = [app.user, *fields.get("mentions", ())]
        if files:
            fields["attachments"] = [self.add_file(*file) for file in files]
        message = self.guild.add_message(app, channel, _person(user, is_bot), text, **fields)
        self.gateway.dispatch_message(app, "MESSAGE_CREATE", message)
        opens = None if channel.type in (DM, VOICE) else message["id"]
        return Said(message["id"], chat, thread, thread or opens)

    async def start_post(self, bot, forum, user, text):
        """A person starts a forum post: a thread that has the id of its first message."""
        app = self.apps[bot.name]
        thread = self.open_thread(app, self.guild.channels[forum], self.guild.new_id())
        return await self.say(bot, forum, user, text, thread=thread.id, id=thread.id)

    async def repeat(self, bot, said):
        app = self.apps[bot.name]
        self.gateway.dispatch_message(app, "MESSAGE_CREATE", app.messages[said.id])

    async def edit(self, bot, said, text):
        app = self.apps[bot.name]
        message = app.messages[said.id]
        mention = f"<@{app.id}> " if app.user in message["mentions"] else ""
        message.update(content=mention + text, edited_timestamp=now())
        self.gateway.dispatch_message(app, "MESSAGE_UPDATE", message)

    def delete_unseen(self, bot, said):
        """While the bot is away, so with no event."""
        app = self.apps[bot.name]
        message = app.messages.pop(said.id)
        app.history[message["channel_id"]].remove(message)

    async def preview_link(self, bot, said):
        app = self.apps[bot.name]
        app.messages[said.id]["embeds"] = [{"type": "link", "title": "A page"}]
        self.gateway.dispatch_message(app, "MESSAGE_UPDATE", app.messages[said.id])

    async def press(self, bot, post, user, data):
        data = {"component_type": 2, "custom_id": data}
        return self._interact(bot, post.thread or post.chat, user, 3, data, message={"id": post.id})

    async def command(self, bot, chat, user, name, text=None, *, thread=None):
        """A person uses one of the slash commands that the bot has registered."""
        (command,) = (c for c in self.apps[bot.name].commands if c["name"] == name)
        data = {"id": self.guild.new_id(), "type": 1, "name": name}
        if text is not None:
            data["options"] = [{"type": 3, "name": command["options"][0]["name"], "value": text}]
        return self._interact(bot, thread or chat, user, 2, data)

    def _interact(self, bot, channel_id, user, kind, data, **fields):
        app, channel = self.apps[bot.name], self.guild.channels[channel_id]
        interaction = Interaction(self.guild.new_id(), is_press=kind == 3)
        token = f"interaction-token.{interaction.id}"
        self.api.interactions[token] = interaction
        if channel.type == DM:
            fields["user"] = _person(user)
        else:
            fields |= {"guild_id": self.guild.id, "member": {"user": _person(user), "nick": None}}
        event = {
            "id": interaction.id,
            "application_id": app.id,
            "type": kind,
            "token": token,
            "channel_id": channel.id,
            "channel": self.guild.channel_json(app, channel),
            "data": data,
            **fields,
        }
        self.gateway.dispatch(app, "INTERACTION_CREATE", event, intent=0)
        return interaction

    async def drop_connections(self):
        for app in self.apps.values():
            app.session = None
        for link in list(self.gateway.links):
            link.cut()
        self.changed()

    def revoke(self, bot):
        app = self.apps[bot.name]
        if link := self.link(bot):
            link.close(4004)
        app.revoked, app.session = True, None

    def expire_links(self):
        """Make every attachment URL given out so far invalid."""
        self._signature += 1

    def with_fresh_links(self, message):
        files = [{**file, "url": self._link_to(file["id"])} for file in message["attachments"]]
        return {**message, "attachments": files}

    def _link_to(self, file_id):
        return f"{self.url}/attachments/{file_id}?hm={self._signature}&"

    def add_file(self, name, media_type, data):
        file_id = self.guild.new_id()
        self._files[file_id] = data
        return {
            "id": file_id,
            "filename": name,
            "content_type": media_type,
            "size": len(data),
            "url": self._link_to(file_id),
        }

    async def _serve_file(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token was sent to the file host")
        if request.query.get("hm") != str(self._signature):
            raise web.HTTPNotFound(text="This content is no longer available.")
        return web.Response(body=self._files[request.match_info["id"]])


def _person(user, is_bot=False):
    person = {"id": user, "username": f"user{user[-4:]}", "global_name": None}
    return {**person, "bot": True} if is_bot else person
