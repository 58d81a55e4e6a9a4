"""Real Synapse behind a proxy, so that it can be driven like a stand-in.

The proxy adds the faults, and notes each event that Synapse accepts from a bot. What a post says
is then read from Synapse by a person in that room, with their own keys.
"""

import asyncio
import html
import json
import re
import secrets
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from tests.standins.base import Bot, Posted, Said, StandIn
from tests.standins.matrix_people import Person
from tests.support.synapse import SERVER_NAME

_REFUSALS = {
    "server_error": (502, None),
    "bad_format": (413, "M_TOO_LARGE"),
    "gone": (403, "M_FORBIDDEN"),
    "rate_limit": (429, "M_LIMIT_EXCEEDED"),
}


@dataclass
class _Room:
    owner: Person
    encrypted: bool
    members: set
    direct: bool = False


class MatrixStandIn(StandIn):
    platform = "matrix"

    def __init__(self, synapse, *, encrypted=False, **options):
        super().__init__(**options)
        self.synapse, self.encrypted = synapse, encrypted
        self.rooms = {}
        self.contents = {}
        """The content of each message and edit from a bot, by its id, as a person read it."""
        self.offered = {}
        """The bots' own reactions, by the id of the event that they are on."""
        self.typing = {}
        self.rate_limited = 0
        self._suffix = secrets.token_hex(4)
        self._bots, self._people, self._said = {}, {}, {}
        self._replays = {}
        self._syncing = Counter()
        self._open_requests = set()
        self._noting = asyncio.Lock()

    async def __aenter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="laneway-matrix-")
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await super().__aexit__(*exc_info)
        await self._session.close()
        for person in self._people.values():
            await person.close()
        self._folder.cleanup()

    def routes(self):
        return [
            web.put("/_matrix/client/v3/rooms/{room}/send/{kind}/{transaction}", self._send),
            web.put("/_matrix/client/v3/rooms/{room}/redact/{event}/{transaction}", self._redact),
            web.put("/_matrix/client/v3/rooms/{room}/typing/{user}", self._type),
            web.get("/_matrix/client/v3/sync", self._sync),
            web.route("*", "/{rest:.*}", self._forward),
        ]

    def add_bot(self, name):
        login = self.synapse.register(f"{name}-{self._suffix}")
        bot = self._as_bot(name, login)
        self.as_bot(bot, "PUT", "profile", bot.user_id, "displayname", body={"displayname": "Lane"})
        for chat, room in self.rooms.items():
            if not room.direct:
                self.as_bot(bot, "POST", "join", chat)
        return bot

    def another_device(self, bot):
        return self._as_bot(bot.name, self.synapse.log_in(bot.user_id))

    def adapter_options(self, bot):
        folder = Path(self._folder.name, bot.config["token"][-12:])
        folder.mkdir(exist_ok=True)
        return {"folder": lambda: folder}

    def as_bot(self, bot, *call, **options):
        return self.synapse.call(bot.config["token"], *call, **options)

    def is_connected(self, bot):
        return self._syncing[bot.config["token"]] > 0

    def user(self, number):
        """Registered when they first act."""
        return f"@person{number}-{self._suffix}:{SERVER_NAME}"

    def person(self, user):
        if user not in self._people:
            login = self.synapse.register(user[1:].partition(":")[0])
            self._people[user] = Person(self.synapse, login)
        return self._people[user]

    def create_room(self, user, **options):
        """A room that no bot is in yet."""
        owner = self.person(user)
        chat = owner.create_room(encrypted=self.encrypted, **options)
        self.rooms[chat] = _Room(owner, self.encrypted, {user}, options.get("is_direct", False))
        return chat

    def upgrade(self, chat):
        old = self.rooms[chat]
        upgraded = old.owner.call("POST", "rooms", chat, "upgrade", body={"new_version": "12"})
        new = upgraded["replacement_room"]
        self.rooms[new] = _Room(old.owner, old.encrypted, {old.owner.id}, old.direct)
        return new

    def channel(self):
        chat = self.create_room(self.user(1), preset="public_chat")
        for bot in self._bots.values():
            self.as_bot(bot, "POST", "join", chat)
        return chat

    def direct(self, bot, user):
        listing = ("user", bot.user_id, "account_data", "m.direct")
        chats = self.as_bot(bot, "GET", *listing, expect=None)
        if user not in chats:
            chat = self.create_room(user, is_direct=True, invite=[bot.user_id])
            chats = ({} if "errcode" in chats else chats) | {user: [chat]}
            self.as_bot(bot, "PUT", *listing, body=chats)
            self.as_bot(bot, "POST", "join", chat)
        return chats[user][0]

    def thread(self, chat):
        """Any event can be a root, and one of an unknown type is no message to the bot."""
        return self.rooms[chat].owner.send_plain(chat, {"topic": "work"}, "test.topic")

    def member(self, chat, user):
        person, room = self.person(user), self.rooms[chat]
        if room.encrypted:
            person.client()
        if user not in room.members:
            room.members.add(user)
            person.join(chat)
        return person

    async def write(self, chat, user, content):
        """Send any content, and give its event's id."""
        person = self.member(chat, user)
        if self.rooms[chat].encrypted:
            return await person.send_encrypted(chat, content)
        return person.send_plain(chat, content)

    async def say(
        self, bot, chat, user, text, *, thread=None, mention=True, files=(), is_bot=False, more=()
    ):
        room = self.rooms[chat]
        mention = mention and not room.direct
        content = _text(bot, text, mention) | ({"msgtype": "m.notice"} if is_bot else {})
        if thread:
            reply = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread, **reply}
        if files:
            ((name, media_type, data),) = files
            content |= await self.person(user).upload(media_type, data, encrypted=room.encrypted)
            info = {"mimetype": media_type, "size": len(data)}
            content |= {"msgtype": "m.file", "filename": name, "info": info}
        event = await self.write(chat, user, content | dict(more))
        self._said[event] = (user, mention)
        return Said(event, chat, thread, thread or (None if room.direct else event))

    async def repeat(self, bot, said):
        event = self.rooms[said.chat].owner.call("GET", "rooms", said.chat, "event", said.id)
        self._replays[bot.config["token"]].put_nowait(event)

    async def edit(self, bot, said, text, *, user=None, mention=None):
        author, mentioned = self._said[said.id]
        new = _text(bot, text, mentioned if mention is None else mention)
        relation = {"rel_type": "m.replace", "event_id": said.id}
        content = {"msgtype": "m.text", "body": f"* {new['body']}", "m.new_content": new}
        await self.write(said.chat, user or author, content | {"m.relates_to": relation})

    async def press(self, bot, post, user, data):
        """Tap the reaction that the card names for that button."""
        choices = self.contents[post.id]["laneway.card"]["choices"]
        await self.react(post, user, next(emoji for emoji in choices if choices[emoji] == data))

    async def react(self, post, user, emoji):
        relation = {"rel_type": "m.annotation", "event_id": post.id, "key": emoji}
        endpoint = ("rooms", post.chat, "send", "m.reaction", secrets.token_hex(8))
        person = self.member(post.chat, user)
        # Synapse refuses a second tap on the same reaction.
        person.call("PUT", *endpoint, body={"m.relates_to": relation}, expect=None)

    async def drop_connections(self):
        for transport in list(self._open_requests):
            transport.abort()

    def revoke(self, bot):
        self.as_bot(bot, "POST", "logout")

    def _as_bot(self, name, login):
        token = login["access_token"]
        config = {"platform": "matrix", "api_url": self.url, "token": token}
        self._bots[token] = Bot(name, login["user_id"], config)
        self._replays[token] = asyncio.Queue()
        return self._bots[token]

    async def _forward(self, request):
        headers = {
            k: request.headers[k] for k in ("Authorization", "Content-Type") if k in request.headers
        }
        url = URL(self.synapse.url + request.raw_path, encoded=True)
        try:
            options = {"data": await request.read(), "headers": headers}
            async with self._session.request(request.method, url, **options) as reply:
                self.rate_limited += reply.status == 429
                body = await reply.read()
        except (aiohttp.ClientError, ConnectionError):  # The bot or the test has ended.
            return web.Response(status=502)
        return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    async def _sync(self, request):
        token, transport = _token(request), request.transport
        if transport is None or request.query.get("timeout", "0") == "0":
            return await self._forward(request)
        self._open_requests.add(transport)
        self._syncing[token] += 1
        self.changed()
        replay = asyncio.create_task(self._replays[token].get())
        answer = asyncio.create_task(self._forward(request))
        try:
            await asyncio.wait([replay, answer], return_when=asyncio.FIRST_COMPLETED)
            if not replay.done():
                return answer.result()
            event = replay.result()
            if transport.is_closing():  # The bot has gone, and its next sync should have this.
                self._replays[token].put_nowait(event)
            rooms = {"join": {event["room_id"]: {"timeline": {"events": [event]}}}}
            return web.json_response({"next_batch": request.query["since"], "rooms": rooms})
        finally:
            replay.cancel()
            answer.cancel()
            self._syncing[token] -= 1
            self._open_requests.discard(transport)

    async def _type(self, request):
        response = await self._forward(request)
        if response.status == 200:
            self.typing[request.match_info["room"]] = (await request.json())["typing"]
            self.changed()
        return response

    async def _redact(self, request):
        response = await self._forward(request)
        for post in self.posts:
            post.deleted |= response.status == 200 and post.id == request.match_info["event"]
        return response

    async def _send(self, request):
        chat, kind = request.match_info["room"], request.match_info["kind"]
        fault = self.next_fault(chat) if kind != "m.reaction" else None
        if fault and fault.kind in _REFUSALS:
            status, code = _REFUSALS[fault.kind]
            body = {
                "errcode": code,
                "error": fault.kind,
                "retry_after_ms": 1000 * fault.retry_after,
            }
            return web.json_response(body, status=status)
        response = await self._forward(request)
        if response.status == 200:
            async with self._noting:
                await self._note(self._bots[_token(request)], chat, json.loads(response.body))
        if fault and fault.kind == "hang":
            await asyncio.Future()
        if fault and request.transport:
            # Cut off before its first byte, a PUT is repeated by aiohttp itself, and to no harm.
            request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n")
            request.transport.close()
        return response

    async def _note(self, bot, chat, sent):
        event_id = sent["event_id"]
        if event_id in self.contents:  # Synapse knew the transaction id.
            return
        room = self._room(bot, chat)
        event = await room.owner.read(chat, event_id)
        content = self.contents[event_id] = event["content"]
        relation = content.get("m.relates_to", {})
        if event["type"] == "m.reaction":
            self.offered.setdefault(relation["event_id"], []).append(relation["key"])
            self.acknowledged += [chat] * (relation["key"] == "👀")
        elif event["type"] != "m.room.message":
            self.violations.append(f"{room.owner.id} can't read {event_id}")
        elif relation.get("rel_type") == "m.replace":
            (post,) = (post for post in self.posts if post.id == relation["event_id"])
            new = content["m.new_content"]
            post.text, post.buttons, post.edits = new["body"], _buttons(new), post.edits + 1
        elif content["laneway.key"].startswith("press-"):
            self.whispers.append(content["body"].partition(": ")[2])
        else:
            post = Posted(bot.name, event_id, chat, relation.get("event_id"), content["body"])
            post.buttons = _buttons(content)
            if "filename" in content:
                post.file = (content["filename"], await room.owner.download(content))
            self.record(post)
        if event["type"] == "m.room.message":
            self._judge(room, event_id, chat, content)
        self.changed()

    def _room(self, bot, chat):
        """A room that the bot has opened is read by the person whom it invited."""
        if chat not in self.rooms:
            members = self.as_bot(bot, "GET", "rooms", chat, "members")["chunk"]
            (user,) = {event["state_key"] for event in members} - {bot.user_id}
            self.person(user).join(chat)
            self.rooms[chat] = _Room(self.person(user), True, {user}, direct=True)
        return self.rooms[chat]

    def _judge(self, room, event_id, chat, content):
        for shown in content, content.get("m.new_content", content):
            if set(shown.get("m.mentions", ["room"])) - {"user_ids"} or "@room" in shown["body"]:
                self.violations.append(f"{event_id} could ping the room")
        if room.encrypted:
            stored = room.owner.call("GET", "rooms", chat, "event", event_id)
            if stored["type"] != "m.room.encrypted" or "url" in content:
                self.violations.append(f"{event_id} is in the clear in an encrypted room")


def _token(request):
    return request.headers["Authorization"].removeprefix("Bearer ")


def _text(bot, text, mention):
    """As Element writes it."""
    if not mention:
        return {"msgtype": "m.text", "body": text, "m.mentions": {}}
    pill = f'<a href="https://matrix.to/#/{bot.user_id}">Lane</a>'
    return {
        "msgtype": "m.text",
        "body": f"Lane: {text}",
        "format": "org.matrix.custom.html",
        "formatted_body": f"{pill}: {html.escape(text)}",
        "m.mentions": {"user_ids": [bot.user_id]},
    }


def _buttons(content):
    """Each label in the card's last line, with the data of the reaction before it."""
    if "laneway.card" not in content:
        return {}
    legend = content["body"].rpartition("Or react: ")[2].replace("\ufe0f", "")
    choices = content["laneway.card"]["choices"]
    # A label may hold a comma too.
    entries = re.split(f", (?={'|'.join(map(re.escape, choices))})", legend)
    pairs = (entry.split(" ", 1) for entry in entries)
    return {label: choices[emoji] for emoji, label in pairs}
