"""The Discord stand-in's REST API."""

import asyncio
import json
import math
import re
import time
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote

from aiohttp import web

from tests.standins import discord_rules as rules
from tests.standins.base import Posted
from tests.standins.discord_guild import ANNOUNCEMENT, CATEGORY, FORUM, TEXT, App, now
from tests.standins.discord_rules import Allowance, DiscordError, TooFastError, ViolationError

CHANNEL = "/channels/{channel_id}"
MESSAGE = CHANNEL + "/messages/{message_id}"
WEBHOOK = "/webhooks/{application_id}/{interaction_token}"
EPHEMERAL = 64


@dataclass
class Call:
    request: web.Request
    app: App | None
    body: object
    file: tuple | None

    def __getitem__(self, name):
        return self.request.match_info[name]


@dataclass
class Interaction:
    id: str
    is_press: bool
    raised_at: float = field(default_factory=time.monotonic)
    answer: int | None = None
    """The type of the callback that answered it."""
    shown: list = field(default_factory=list)


class Api:
    def __init__(self, discord):
        self.discord = discord
        self.guild = discord.guild
        self.calls = Counter()
        """By the name of the handler."""
        self.before = {}
        """For a handler's name: a coroutine function that may delay a call, or raise."""
        self.nonce_window = 120
        self.upload_limit = 10 * 2**20
        self.interactions = {}
        self._posted = {}
        self._paused_until = {}
        self._overall = defaultdict(partial(Allowance, 50, 1))
        self.per_route = defaultdict(partial(Allowance, 5, 5))
        self.rate_limited = 0
        self.no_threads_until = 0
        """Until then, the opening of threads gets a 429 that no header has foretold."""

    def routes(self):
        table = [
            ("POST", CHANNEL + "/messages", self.create_message),
            ("POST", MESSAGE + "/threads", self.create_thread),
            ("PATCH", MESSAGE, self.edit_message),
            ("DELETE", MESSAGE, self.delete_message),
            ("PUT", MESSAGE + "/reactions/{emoji_name}/@me", self.react),
            ("POST", CHANNEL + "/typing", self.show_typing),
            ("GET", MESSAGE, self.get_message),
            ("GET", CHANNEL + "/messages", self.list_messages),
            ("GET", CHANNEL, self.get_channel),
            ("PATCH", CHANNEL, self.edit_channel),
            ("DELETE", CHANNEL, self.delete_channel),
            ("GET", "/gateway/bot", self.get_gateway),
            ("GET", "/users/@me", self.get_me),
            ("GET", "/applications/@me", self.get_application),
            ("POST", "/users/@me/channels", self.open_direct),
            ("PUT", "/applications/{application_id}/commands", self.set_commands),
            ("POST", "/interactions/{interaction_id}/{interaction_token}/callback", self.callback),
            ("POST", WEBHOOK, self.follow_up),
            ("PATCH", WEBHOOK + "/messages/@original", self.edit_original),
        ]
        return [
            web.route(method, f"/api/v10{path}", partial(self._serve, path, handler))
            for method, path, handler in table
        ]

    async def _serve(self, path, handler, request):
        name = handler.__name__
        self.calls[name] += 1
        headers = {}
        try:
            app = None if "{interaction_token}" in path else self._authorise(request)
            call = Call(request, app, *await _read(request))
            if name in self.before:
                await self.before[name](call)
            if app and self.discord.enforce_rates:
                self._overall[app].spend(everywhere=True)
                if name in ("create_message", "edit_message"):
                    allowance = self.per_route[app, name, call["channel_id"]]
                    allowance.spend()
                    headers = allowance.headers(name)
            if self.discord.strict:
                rules.check_schema(request.method, path, call.body)
            if name in ("create_message", "edit_message"):
                return web.json_response(await self._despite_faults(handler, call), headers=headers)
            result = handler(call)
            return web.Response(status=204) if result is None else web.json_response(result)
        except DiscordError as error:
            return self._refusal(name, error)
        finally:
            self.discord.changed()

    def _refusal(self, name, error):
        headers = {}
        if isinstance(error, ViolationError):
            self.discord.violations.append(f"{name}: {error}")
        elif isinstance(error, TooFastError):
            self.rate_limited += 1
            headers["Retry-After"] = str(math.ceil(error.body["retry_after"]))
        return web.json_response(error.body, status=error.status, headers=headers)

    def _authorise(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        app = self.discord.tokens.get(token)
        if scheme != "Bot" or app is None or app.revoked:
            raise DiscordError(401, 0, "401: Unauthorized")
        if not re.match(r"DiscordBot \(https://\S+, \d\S*\)", request.headers["User-Agent"]):
            raise ViolationError("the User-Agent isn't DiscordBot (URL, VERSION)", 403, 40333)
        return app

    async def _despite_faults(self, handler, call):
        channel = self._channel(call)
        if (wait := self._paused_until.get((call.app, channel), 0) - time.monotonic()) > 0:
            raise TooFastError(wait)
        fault = self.discord.next_fault(channel.chat.id)
        match fault and fault.kind:
            case "rate_limit":
                self._paused_until[call.app, channel] = time.monotonic() + fault.retry_after
                raise TooFastError(fault.retry_after)
            case "server_error":
                raise web.HTTPBadGateway
            case "bad_format":
                raise DiscordError(400, 50035, "Invalid Form Body")
            case "gone":
                raise DiscordError(404, 10003, "Unknown Channel")
        result = handler(call)
        self.discord.changed()
        match fault and fault.kind:
            case "lost_reply":
                call.request.transport.abort()
            case "hang":
                await asyncio.Future()
        return result

    def _channel(self, call, needs=None):
        channel = self.guild.channels.get(call["channel_id"])
        if channel is None:
            raise DiscordError(404, 10003, "Unknown Channel")
        if "view" in channel.denied or "view" in channel.chat.denied:
            raise DiscordError(403, 50001, "Missing Access")
        if needs in channel.chat.denied:
            raise DiscordError(403, 50013, "Missing Permissions")
        return channel

    def _message(self, call):
        message = call.app.messages.get(call["message_id"])
        if message is None or message["channel_id"] != call["channel_id"]:
            raise DiscordError(404, 10008, "Unknown Message")
        return message

    def create_message(self, call):
        app, body, channel = call.app, call.body, self._channel(call)
        rules.check_message(body, has_file=call.file is not None)
        self._check_post(call, channel)
        nonce = body.get("nonce")
        earlier, sent_at = app.nonces.get(nonce, (None, -math.inf))
        if body.get("enforce_nonce") and time.monotonic() < sent_at + self.nonce_window:
            return earlier

        self.discord.reopen(app, channel)
        content = body.get("content", "").strip()
        message = self.guild.add_message(app, channel, app.user, content)
        if call.file:
            name, data = call.file
            message["attachments"] = [self.discord.add_file(name, "text/plain", data)]
        if "message_reference" in body:
            message["message_reference"] = body["message_reference"]
        if nonce is not None:
            app.nonces[nonce] = message, time.monotonic()
        self.discord.gateway.dispatch_message(app, "MESSAGE_CREATE", message)
        text, buttons = rules.as_read(content), rules.buttons_of(body)
        post = self._posted[message["id"]] = Posted(
            app.name, message["id"], channel.chat.id, channel.thread_id, text, buttons, call.file
        )
        post.silent = bool(body.get("flags", 0) & 1 << 12)
        self.discord.record(post)
        return message

    def _check_post(self, call, channel):
        if channel.type in (FORUM, CATEGORY):
            raise DiscordError(400, 50008, "Cannot send messages in a non-text channel")
        if channel.locked:
            raise DiscordError(403, 160005, "Thread is locked")
        if channel.is_thread and "send_in_threads" in channel.chat.denied:
            raise DiscordError(403, 50001, "Missing Access")
        needed = {"attach"} if call.file else set()
        if channel.chat.denied & (needed if channel.is_thread else {"send", *needed}):
            raise DiscordError(403, 50013, "Missing Permissions")
        if call.file and len(call.file[1]) > self.upload_limit:
            raise DiscordError(413, 40005, "Request entity too large")
        if reference := call.body.get("message_reference"):
            if "read_history" in channel.chat.denied:
                raise DiscordError(403, 160002, "Cannot reply without permission to read history")
            target = call.app.messages.get(reference["message_id"], {})
            if target.get("channel_id") != channel.id and reference.get("fail_if_not_exists", True):
                raise DiscordError(400, 50035, "Invalid Form Body")

    def edit_message(self, call):
        message, body = self._message(call), call.body
        rules.check_message({"content": message["content"], **body})
        if message["author"]["id"] != call.app.id:
            raise ViolationError("Cannot edit a message authored by another user", 403, 50005)
        _check_active(self._channel(call))
        message["content"] = body.get("content", message["content"]).strip()
        message["edited_timestamp"] = now()
        post = self._posted[message["id"]]
        post.text = rules.as_read(message["content"])
        post.edits += 1
        if "components" in body:
            post.buttons = rules.buttons_of(body)
        self.discord.gateway.dispatch_message(call.app, "MESSAGE_UPDATE", message)
        return message

    def delete_message(self, call):
        """A thread that was opened on the message stays."""
        channel, message = self._channel(call), self._message(call)
        if message["author"]["id"] != call.app.id:
            raise ViolationError("Missing Permissions", 403, 50013)
        del call.app.messages[message["id"]]
        call.app.history[channel.id].remove(message)
        self._posted[message["id"]].deleted = True

    def delete_channel(self, call):
        channel = self._channel(call)
        if not channel.is_thread:
            raise ViolationError("an attempt to delete a whole channel", 403, 50013)
        if not call.app.manages_threads:
            raise DiscordError(403, 50013, "Missing Permissions")
        return self.guild.channel_json(call.app, self.guild.channels.pop(channel.id))

    def create_thread(self, call):
        parent = self._channel(call, "create_threads")
        if (wait := self.no_threads_until - time.monotonic()) > 0:
            raise TooFastError(wait)
        if not 1 <= len(call.body["name"].strip()) <= 100:
            raise ViolationError("a thread's name has 1 to 100 characters")
        if parent.type not in (TEXT, ANNOUNCEMENT):
            raise DiscordError(400, 50024, "Cannot execute action on this channel type")
        root = self._message(call)
        if root["id"] in self.guild.channels:
            raise DiscordError(400, 160004, "A thread has already been created for this message")
        name = call.body["name"]
        thread = self.discord.open_thread(call.app, parent, root["id"], name, call.app.id)
        return self.guild.channel_json(call.app, thread)

    def react(self, call):
        channel = self._channel(call, "react")
        self._message(call)
        _check_active(channel)
        self.discord.acknowledged.append(channel.chat.id)

    def show_typing(self, call):
        self.discord.acknowledged.append(self._channel(call).chat.id)

    def get_message(self, call):
        self._channel(call, "read_history")
        return self.discord.with_fresh_links(self._message(call))

    def list_messages(self, call):
        channel, query = self._channel(call), call.request.query
        limit = int(query.get("limit", 50))
        bounds = [query[name] for name in ("before", "after") if name in query]
        if not 1 <= limit <= 100 or len(bounds) > 1 or not all(map(str.isdigit, bounds)):
            raise ViolationError(f"bad paging: {dict(query)}")
        if "read_history" in channel.chat.denied:
            return []
        history = call.app.history[channel.id]
        if "after" in query:
            start = bisect_right(history, int(query["after"]), key=_number)
            return history[start : start + limit][::-1]
        end = bisect_left(history, int(query.get("before", 2**64)), key=_number)
        return history[max(0, end - limit) : end][::-1]

    def get_channel(self, call):
        return self.guild.channel_json(call.app, self._channel(call))

    def edit_channel(self, call):
        channel = self._channel(call)
        if call.body == {"archived": True} and channel.opened_by == call.app.id:
            channel.archived = True
        elif "name" in call.body and channel.opened_by == call.app.id:
            channel.archived = call.body.get("archived", channel.archived)
            _check_active(channel)
            channel.name = call.body["name"]
            self.discord.changed()
        elif call.body == {"archived": False} and not channel.locked:
            self.discord.reopen(call.app, channel)
        else:
            raise DiscordError(403, 50013, "Missing Permissions")
        return self.get_channel(call)

    def get_gateway(self, call):
        limit = {"total": 1000, "remaining": call.app.identifies_left, "reset_after": 3_600_000}
        return {"url": self.discord.gateway.url, "shards": 1, "session_start_limit": limit}

    def get_me(self, call):
        return call.app.user

    def get_application(self, call):
        flags = 1 << 19 if call.app.may_read_content else 0
        return {"id": call.app.id, "flags": flags, "approximate_guild_count": call.app.servers}

    def open_direct(self, call):
        chat = self.discord.direct(call.app, call.body["recipient_id"])
        return self.guild.channel_json(call.app, self.guild.channels[chat])

    def set_commands(self, call):
        if call["application_id"] != call.app.id:
            raise ViolationError("another application's commands", 403, 50001)
        rules.check_commands(call.body)
        call.app.commands = call.body
        return call.body

    def callback(self, call):
        interaction, kind = self.interactions.get(call["interaction_token"]), call.body["type"]
        if interaction is None or interaction.id != call["interaction_id"]:
            raise DiscordError(404, 10062, "Unknown interaction")
        if interaction.answer:
            raise ViolationError("Interaction has already been acknowledged.", code=40060)
        if time.monotonic() > interaction.raised_at + 3:
            raise ViolationError("Unknown interaction: answered after 3 s", 404, 10062)
        if kind not in ((4, 5, 6, 7) if interaction.is_press else (4, 5)):
            raise ViolationError(f"callback type {kind} doesn't fit this interaction")
        interaction.answer = kind
        if kind == 4:
            self._show(interaction, call.body["data"])

    def follow_up(self, call):
        self._show(self._answered(call), call.body)
        return {"id": self.guild.new_id()}

    def edit_original(self, call):
        interaction = self._answered(call)
        if interaction.answer != 5:
            raise ViolationError("this would overwrite a message that everyone sees")
        self._show(interaction, {**call.body, "flags": EPHEMERAL})
        return {"id": self.guild.new_id()}

    def _answered(self, call):
        interaction = self.interactions.get(call["interaction_token"])
        if interaction is None or interaction.answer is None:
            raise ViolationError("Unknown Webhook", 404, 10015)
        return interaction

    def _show(self, interaction, body):
        rules.check_message(body)
        if not body.get("flags", 0) & EPHEMERAL:
            raise ViolationError("an interaction's answer is shown to everyone")
        interaction.shown.append(rules.as_read(body["content"]))
        if interaction.is_press:
            self.discord.whispers.append(interaction.shown[-1])


async def _read(request):
    """The JSON body, and the name and bytes of the uploaded file."""
    if not request.body_exists:
        return None, None
    if request.content_type == "application/json":
        return json.loads(await request.read()), None
    if request.content_type != "multipart/form-data":
        raise ViolationError(f"a body of type {request.content_type}")
    parts = {
        part.name: (part.filename, bytes(await part.read()))
        async for part in await request.multipart()
    }
    body = json.loads(parts["payload_json"][1])
    name, data = parts["files[0]"]
    if name is None:
        raise ViolationError("files[0] has no filename")
    declared = body.get("attachments", [{}])[0].get("filename", unquote(name))
    if "".join(filter(str.isprintable, declared)) != name:
        raise ViolationError("files[0] and its attachment have different names")
    return body, (declared, data)


def _check_active(channel):
    if channel.archived:
        raise DiscordError(400, 50083, "Thread is archived")


def _number(message):
    return int(message["id"])
