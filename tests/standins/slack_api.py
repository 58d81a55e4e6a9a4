"""The Web API of the Slack stand-in."""

import asyncio
import math
import time
from collections import Counter

from aiohttp import web

from tests.standins import slack_rules as rules
from tests.standins.base import Posted
from tests.standins.slack_rules import SlackError, ViolationError
from tests.standins.slack_workspace import TEAM

SCOPES = {
    "agents": "chat:write",
    "chat": "chat:write",
    "conversations.open": "im:write",
    "files.info": "files:read",
    "files": "files:write",
    "reactions": "reactions:write",
    "users.conversations": "channels:read",
    "users.info": "users:read",
}
GRANTED = [
    *("app_mentions:read", "chat:write", "files:read", "files:write"),
    *("reactions:write", "users:read", "im:write"),
    *(f"{of}:{to}" for of in ("channels", "groups", "im", "mpim") for to in ("history", "read")),
]
HISTORY_SCOPES = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
KINDS = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}


class WebApi:
    page_size = 999
    """Slack may give fewer items than the `limit` asks for."""

    def __init__(self, slack):
        self.slack = slack
        self.calls = Counter()
        self.rate_limited = 0
        self.before = {}
        """For a method: a coroutine function that may delay a call, raise, or give a response."""
        self._allowances = {}
        self._paused_until = {}
        self._reactions = set()

    async def handle(self, request):
        method = request.match_info["method"]
        self.calls[method] += 1
        self.slack.changed()
        try:
            app = self._authorise(request, method)
            args = await self._arguments(request, method)
            if method in self.before and (response := await self.before[method](args)) is not None:
                return response
            if wait := self._wait_for(app, method, args.get("channel")):
                return self._rate_limit(wait)
            if method in ("chat.postMessage", "chat.update"):
                return await self._write(request, app, method, args)
            return await self._answer(app, method, args)
        except SlackError as error:
            if isinstance(error, ViolationError):
                self.slack.violations.append(f"{method}: {error.body}")
                self.slack.changed()
            return web.json_response(error.body)

    def _authorise(self, request, method):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        app = self.slack.tokens.get(token)
        if app is None:
            raise SlackError("invalid_auth" if token else "not_authed")
        if app.revoked:
            raise SlackError("token_revoked")
        if token.startswith("xapp-") != (method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")
        scope = SCOPES.get(method) or SCOPES.get(method.partition(".")[0])
        if scope in app.missing_scopes:
            raise SlackError("missing_scope", needed=scope)
        return app

    async def _arguments(self, request, method):
        if request.content_type != "application/json":
            args = {**request.query, **await request.post()}
        elif method in rules.TAKES_JSON:
            args = await request.json() if request.can_read_body else {}
        else:
            raise ViolationError("invalid_arguments", reason="this method takes no JSON")
        if self.slack.strict:
            rules.check_arguments(method, args)
        return args

    def _wait_for(self, app, method, chat):
        if self._paused_until and method in ("chat.postMessage", "chat.update"):
            left = self._paused_until.get((app.bot.name, chat), 0) - time.monotonic()
            if left > 0:
                return math.ceil(left * 1000) / 1000
        if not self.slack.enforce_rates:
            return 0
        bucket = app.bot.name, method, chat if method == "chat.postMessage" else None
        return math.ceil(self._allowances.setdefault(bucket, rules.Allowance(method)).take())

    def _rate_limit(self, seconds):
        self.rate_limited += 1
        body = {"ok": False, "error": "ratelimited"}
        return web.json_response(body, status=429, headers={"Retry-After": f"{seconds:g}"})

    async def _answer(self, app, method, args):
        handler = getattr(self, method.replace(".", "_").lower(), None) if "." in method else None
        if handler is None:
            raise ViolationError("unknown_method")
        scopes = ",".join(scope for scope in GRANTED if scope not in app.missing_scopes)
        body = {"ok": True, **await handler(app, args)}
        return web.json_response(body, headers={"x-oauth-scopes": scopes})

    async def _write(self, request, app, method, args):
        fault = self.slack.next_fault(args.get("channel"))
        match fault and fault.kind:
            case "rate_limit":
                until = time.monotonic() + fault.retry_after
                self._paused_until[app.bot.name, args["channel"]] = until
                return self._rate_limit(fault.retry_after)
            case "server_error":
                return web.Response(status=503, text="upstream connect error")
            case "bad_format" if rules.has_markdown(args):
                raise SlackError("invalid_blocks")
            case "gone":
                raise SlackError("channel_not_found")
        response = await self._answer(app, method, args)
        match fault and fault.kind:
            case "lost_reply":
                request.transport.abort()
            case "hang":
                await asyncio.Future()
        return response

    async def agents_sessions_setstatus(self, app, args):
        if not self.slack.is_agent:
            raise SlackError("feature_disabled")
        self._chat(app, args["channel_id"])
        if not args.get("thread_ts"):
            raise ViolationError("thread_ts_required")
        if args["status"] not in ("active", "processing", "suspended", "closed"):
            raise ViolationError("invalid_status")
        if len(args.get("title", "")) > 200:
            raise ViolationError("invalid_arguments", reason="the title is too long")
        new = {"title": args.get("title"), "statuses": []}
        self.slack.sessions.setdefault(args["thread_ts"], new)["statuses"].append(args["status"])
        self.slack.changed()
        return {}

    async def agents_sessions_rename(self, app, args):
        if args.keys() != {"channel_id", "thread_ts", "title"}:
            raise ViolationError("invalid_arguments")
        if args["thread_ts"] not in self.slack.sessions:
            raise SlackError("session_not_found")
        self.slack.sessions[args["thread_ts"]]["title"] = args["title"]
        self.slack.changed()
        return {}

    def _chat(self, app, chat_id):
        chat = self.slack.chats.get(chat_id)
        if chat is None or chat.only_for not in (None, app.bot.name):
            raise SlackError("channel_not_found")
        if not chat.has(app):
            raise SlackError("not_in_channel")
        return chat

    def _readable_chat(self, app, chat_id):
        chat = self._chat(app, chat_id)
        if (scope := f"{HISTORY_SCOPES[chat.kind]}:history") in app.missing_scopes:
            raise SlackError("missing_scope", needed=scope)
        return chat

    def _content(self, args):
        if rules.pings_a_crowd(args):
            self.slack.violations.append("a mass mention")
        return rules.read_content(args)

    def _page(self, items, args):
        start = int(args.get("cursor") or 0)
        end = start + min(int(args.get("limit", 100)), self.page_size)
        more = end < len(items)
        paging = {"has_more": more, "response_metadata": {"next_cursor": str(end) if more else ""}}
        return items[start:end], paging

    async def _publish(self, app, chat, thread, text, extra, **posted):
        message = {"type": "message", "user": app.bot.user_id, "bot_id": app.bot_id}
        message.update(ts=self.slack.next_ts(), text=rules.escape(text), **extra)
        chat.add(message, thread)
        ts, landed_in = message["ts"], message.get("thread_ts")
        if landed_in != thread:
            self.slack.violations.append(f"a post to {thread}, which is no thread of {chat.id}")
        app.posts[ts] = Posted(app.bot.name, ts, chat.id, landed_in, text, **posted)
        self.slack.record(app.posts[ts])
        await app.tell(chat.event(message))
        return message

    async def auth_test(self, app, args):
        return {"team_id": TEAM, "user_id": app.bot.user_id, "bot_id": app.bot_id}

    async def apps_connections_open(self, app, args):
        url = self.slack.url.replace("http", "ws", 1)
        return {"url": f"{url}/link/{app.bot.user_id}?ticket={app.socket.ticket()}"}

    async def chat_postmessage(self, app, args):
        chat = self._chat(app, args["channel"])
        text, buttons = self._content(args)
        extra = {"metadata": metadata} if (metadata := rules.read_metadata(args)) else {}
        message = await self._publish(
            app, chat, args.get("thread_ts"), text, extra, buttons=buttons
        )
        return {"channel": chat.id, "ts": message["ts"], "message": message}

    async def chat_update(self, app, args):
        chat = self._chat(app, args["channel"])
        if args["ts"] not in chat.messages:
            raise SlackError("message_not_found")
        if args["ts"] not in app.posts:
            raise SlackError("cant_update_message")
        post = app.posts[args["ts"]]
        post.text, buttons = self._content(args)
        if "blocks" in args:  # Blocks that an update leaves out may stay.
            post.buttons = buttons
        post.edits += 1
        self.slack.changed()
        ts = self.slack.next_ts()
        changes = {"text": rules.escape(post.text), "edited": {"user": app.bot_id, "ts": ts}}
        await app.tell(chat.change(chat.messages[post.id], ts, **changes))
        return {"channel": chat.id, "ts": post.id}

    async def chat_delete(self, app, args):
        chat, ts = self._chat(app, args["channel"]), args["ts"]
        if ts not in chat.messages:
            raise SlackError("message_not_found")
        if ts not in app.posts:
            raise ViolationError("cant_delete_message")
        app.posts[ts].deleted = chat.remove(ts)
        gone = {"type": "message", "subtype": "message_deleted", "hidden": True, "deleted_ts": ts}
        await app.tell(chat.event({**gone, "ts": self.slack.next_ts()}))
        return {"channel": chat.id, "ts": ts}

    async def chat_postephemeral(self, app, args):
        self._chat(app, args["channel"])
        self.slack.whispers.append(self._content(args)[0])
        self.slack.whispered_to.append((args["user"], args["channel"], args.get("thread_ts")))
        self.slack.changed()
        return {"message_ts": self.slack.next_ts()}

    async def reactions_add(self, app, args):
        chat = self._chat(app, args["channel"])
        if args["timestamp"] not in chat.messages:
            raise SlackError("message_not_found")
        reaction = app.bot.name, args["timestamp"], args["name"]
        if reaction in self._reactions:
            raise SlackError("already_reacted")
        self._reactions.add(reaction)
        self.slack.acknowledged.append(chat.id)
        self.slack.changed()
        return {}

    async def conversations_history(self, app, args):
        timeline = self._readable_chat(app, args["channel"]).timeline
        page, paging = self._page(_between(timeline, args)[::-1], args)
        return {"messages": _as_read(page, args), **paging}

    async def conversations_replies(self, app, args):
        chat = self._readable_chat(app, args["channel"])
        if args["ts"] not in chat.messages:
            raise SlackError("thread_not_found")
        page, paging = self._page(_between(chat.replies.get(args["ts"], []), args), args)
        # The root leads every page, whatever the bounds.
        return {"messages": _as_read([chat.messages[args["ts"]], *page], args), **paging}

    async def conversations_info(self, app, args):
        chat = self.slack.chats.get(args["channel"])
        # Anyone in the workspace may look at a public channel.
        if not (chat and chat.kind == "channel"):
            chat = self._chat(app, args["channel"])
        more = {"user": chat.peer} if chat.kind == "im" else {"is_member": chat.has(app)}
        more |= {"name": f"name-of-{chat.id.lower()}", "is_private": chat.kind != "channel"}
        return {"channel": {**_describe(chat), "is_archived": chat.archived, **more}}

    async def conversations_open(self, app, args):
        if args["users"] not in self.slack.names:
            raise SlackError("user_not_found")
        return {"channel": {"id": self.slack.direct(app.bot, args["users"])}}

    async def users_conversations(self, app, args):
        kinds = {KINDS[name] for name in args.get("types", "public_channel").split(",")}
        chats = [c for c in self.slack.chats.values() if c.kind in kinds and c.has(app)]
        page, paging = self._page(chats, args)
        return {"channels": [_describe(chat) for chat in page], **paging}

    async def users_info(self, app, args):
        if args["user"] not in self.slack.names:
            raise SlackError("user_not_found")
        profile = {"display_name": self.slack.names[args["user"]], "real_name": ""}
        user = {"id": args["user"], "name": args["user"].lower(), "profile": profile}
        return {"user": user | {"is_bot": args["user"] in self.slack.bot_users}}

    async def files_info(self, app, args):
        if args["file"] not in self.slack.files:
            raise SlackError("file_not_found")
        return {"file": self.slack.files[args["file"]]}

    async def files_delete(self, app, args):
        """The post that shared the file stays."""
        if self.slack.files.pop(args["file"], None) is None:
            raise SlackError("file_not_found")
        del self.slack.contents[args["file"]]
        return {}

    async def files_getuploadurlexternal(self, app, args):
        if int(args["length"]) < 1:
            raise SlackError("missing_argument")
        file = self.slack.add_file(args["filename"], "application/octet-stream", b"")
        file["size"] = int(args["length"])
        return {"upload_url": f"{self.slack.url}/upload/{file['id']}", "file_id": file["id"]}

    async def files_completeuploadexternal(self, app, args):
        chat = self._chat(app, args["channel_id"])
        for shared in rules.nested(args["files"]):
            file, content = self.slack.files[shared["id"]], self.slack.contents[shared["id"]]
            if len(content) != file["size"]:
                raise ViolationError("file_not_found", reason="the bytes were not all uploaded")
            extra = {"subtype": "file_share", "files": [file]}
            upload = file["name"], content
            message = await self._publish(app, chat, args.get("thread_ts"), "", extra, file=upload)
            readers = "public" if chat.kind == "channel" else "private"
            file["shares"] = {readers: {chat.id: [{"ts": message["ts"]}]}}
        return {"files": rules.nested(args["files"])}


def _between(messages, args):
    oldest, latest = float(args.get("oldest", 0)), float(args.get("latest", math.inf))
    if oldest < 0:
        raise ViolationError("invalid_ts_oldest")
    if rules.is_set(args.get("inclusive")):
        return [message for message in messages if oldest <= float(message["ts"]) <= latest]
    return [message for message in messages if oldest < float(message["ts"]) < latest]


def _as_read(messages, args):
    if rules.is_set(args.get("include_all_metadata")):
        return messages
    return [
        {**m, "metadata": {"event_type": m["metadata"]["event_type"]}} if "metadata" in m else m
        for m in messages
    ]


def _describe(chat):
    return {"id": chat.id, "is_im": chat.kind == "im", "is_mpim": chat.kind == "mpim"}
