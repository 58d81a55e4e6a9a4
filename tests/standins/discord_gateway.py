"""The Discord stand-in's gateway: sessions, heartbeats, intents and resuming."""

import asyncio
import json
import time
from collections import deque
from contextlib import suppress

from aiohttp import WSMsgType, web

GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1, 1 << 9, 1 << 12, 1 << 15


class Session:
    """It outlives its connection, and keeps recent events for a resume."""

    def __init__(self, session_id, intents):
        self.id = session_id
        self.intents = intents
        self.sequence = 0
        self.recent = deque(maxlen=5000)
        self.link = None

    def dispatch(self, name, data):
        self.sequence += 1
        frame = json.dumps({"op": 0, "t": name, "s": self.sequence, "d": data})
        self.recent.append(frame)
        if self.link:
            self.link.outgoing.put_nowait(frame)


class Link:
    """One WebSocket. Frames leave in the order in which they were queued."""

    def __init__(self, socket, transport):
        self.socket = socket
        self.transport = transport
        self.outgoing = asyncio.Queue()
        self.app = None
        self.session = None
        self.last_beat = time.monotonic()
        self.deaf = False
        """Heartbeats go unanswered, as on a connection that has died quietly."""

    def send(self, op, data=None):
        self.outgoing.put_nowait(json.dumps({"op": op, "t": None, "s": None, "d": data}))

    def detach(self):
        if self.session and self.session.link is self:
            self.session.link = None

    def close(self, code):
        self.detach()
        self.outgoing.put_nowait(code)

    def cut(self):
        self.detach()
        self.transport.abort()

    async def write(self):
        with suppress(ConnectionError):
            while isinstance(frame := await self.outgoing.get(), str):
                await self.socket.send_str(frame)
            await self.socket.close(code=frame)


class Gateway:
    def __init__(self, discord):
        self.discord = discord
        self.links = set()
        self.heartbeat_interval = 41.25
        self.heartbeats = self.identifies = self.resumes = 0
        self.turns_away = 0
        """This many connections get Reconnect in place of Hello."""
        self.outage = False
        """The server is unavailable, so no GUILD_CREATE follows READY."""

    @property
    def url(self):
        return self.discord.url.replace("http", "ws", 1) + "/gateway"

    def dispatch(self, app, name, data, intent=GUILDS):
        if app.session and app.session.intents & intent == intent:
            app.session.dispatch(name, data)

    def dispatch_message(self, app, name, message):
        if app.session is None:
            return
        event = self.discord.guild.message_event(message)
        if "guild_id" not in event:
            self.dispatch(app, name, event, DIRECT_MESSAGES)
            return
        if not app.session.intents & MESSAGE_CONTENT and app.user not in (
            event["author"],
            *event["mentions"],
        ):
            event |= {"content": "", "attachments": [], "embeds": []}
        self.dispatch(app, name, event, GUILD_MESSAGES)

    async def serve(self, request):
        socket = web.WebSocketResponse(compress=False, timeout=1)
        await socket.prepare(request)
        link = Link(socket, request.transport)
        self.links.add(link)
        chores = [asyncio.create_task(link.write()), asyncio.create_task(self._watch(link))]
        if self.turns_away:
            self.turns_away -= 1
            link.send(7)
        elif (request.query.get("v"), request.query.get("encoding")) == ("10", "json"):
            link.send(10, {"heartbeat_interval": self.heartbeat_interval * 1000})
        else:
            self._refuse(link, 4012, "the gateway URL names no version or encoding")
        try:
            while (frame := await socket.receive()).type is WSMsgType.TEXT:
                self._handle(link, json.loads(frame.data))
                self.discord.changed()
            ended = frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001)
            if ended and link.app and link.app.session is link.session:
                link.app.session = None
        finally:
            link.detach()
            self.links.discard(link)
            self.discord.changed()
            chores[1].cancel()
            link.close(1000)
            await chores[0]
        return socket

    async def _watch(self, link):
        while (left := link.last_beat + self.heartbeat_interval * 3 - time.monotonic()) > 0:
            await asyncio.sleep(left)
        link.close(4009)

    def _handle(self, link, frame):
        match frame["op"]:
            case 1:
                self.heartbeats += 1
                link.last_beat = time.monotonic()
                if not link.deaf:
                    link.send(11)
            case 2 | 6 if link.session:
                self._refuse(link, 4005, "logged in twice on one connection")
            case 2 | 6:
                app = self.discord.tokens.get(frame["d"]["token"])
                if app is None or app.revoked:
                    link.close(4004)
                elif frame["op"] == 2:
                    self._identify(link, app, frame["d"])
                else:
                    self._resume(link, app, frame["d"])
            case op:
                self._refuse(link, 4001, f"unknown opcode {op}")

    def _identify(self, link, app, data):
        self.identifies += 1
        app.identifies_left -= 1
        if app.identifies_left <= 0:
            app.revoked = True
            self._refuse(link, 4004, "used up the day's identifies, so the token was reset")
        elif not {"os", "browser", "device"} <= data.get("properties", {}).keys():
            self._refuse(link, 4002, "identified without properties")
        elif data["intents"] & MESSAGE_CONTENT and not app.may_read_content:
            link.close(4014)
        elif self.discord.enforce_rates and time.monotonic() < app.identified_at + 5:
            link.send(9, False)
        else:
            app.identified_at = time.monotonic()
            self._start_session(link, app, data["intents"])

    def _start_session(self, link, app, intents):
        guild = self.discord.guild
        app.session = Session(f"session-{guild.new_id()}", intents)
        self._attach(link, app)
        ready = {
            "v": 10,
            "user": app.user,
            "application": {"id": app.id, "flags": 0},
            "guilds": [{"id": guild.id, "unavailable": True}],
            "session_id": app.session.id,
            "resume_gateway_url": self.url,
        }
        app.session.dispatch("READY", ready)
        if not self.outage:
            self.dispatch(app, "GUILD_CREATE", guild.guild_json(app))

    def _resume(self, link, app, data):
        session = app.session
        if session is None or session.id != data["session_id"]:
            link.send(9, False)
        elif (gap := session.sequence - data["seq"]) < 0:
            self._refuse(link, 4007, "resumed from a sequence number that was never sent")
        elif gap > len(session.recent):
            link.send(9, False)
        else:
            self.resumes += 1
            self._attach(link, app)
            for frame in list(session.recent)[len(session.recent) - gap :]:
                link.outgoing.put_nowait(frame)
            session.dispatch("RESUMED", {})

    def _attach(self, link, app):
        link.app, link.session, app.session.link = app, app.session, link

    def _refuse(self, link, code, why):
        self.discord.violations.append(f"gateway: {why}")
        link.close(code)
