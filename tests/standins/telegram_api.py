"""The Bot API's methods."""

import asyncio
import json
import re
import time
from contextlib import asynccontextmanager

from aiohttp import web

from tests.standins.base import Posted
from tests.standins.telegram_rules import (
    ApiError,
    ViolationError,
    check_schema,
    read_buttons,
    read_rich,
    read_text,
    too_many_requests,
)

MAX_DOWNLOAD_BYTES = 20 * 2**20
MAX_PHOTO_BYTES = 10 * 2**20
MAX_REQUEST_BYTES = 50 * 2**20
_TEXT_FIELDS = {"text", "caption", "file_id", "callback_query_id"}


class BotApi:
    def __init__(self, standin):
        self._standin = standin
        self._methods = {
            "getMe": self._get_me,
            "getChat": self._get_chat,
            "getUpdates": self._get_updates,
            "getWebhookInfo": self._get_webhook_info,
            "deleteWebhook": self._delete_webhook,
            "setMyCommands": self._set_my_commands,
            "sendMessage": self._send_message,
            "sendRichMessage": self._send_rich_message,
            "sendMessageDraft": self._send_message_draft,
            "sendPhoto": self._send_photo,
            "editMessageText": self._edit_message_text,
            "deleteMessage": self._delete_message,
            "sendDocument": self._send_document,
            "setMessageReaction": self._set_message_reaction,
            "sendChatAction": self._send_chat_action,
            "answerCallbackQuery": self._answer_callback_query,
            "getFile": self._get_file,
        }

    async def handle(self, request):
        standin, method = self._standin, request.match_info["method"]
        try:
            login = standin.logins.get(request.match_info["token"])
            if login is None:
                raise ApiError(401, "Unauthorized")
            parameters = await _parameters(request)
            if method in standin.lacks:
                raise ApiError(404, "Not Found")
            if standin.strict:
                standin.calls.append((method, parameters))
                if method not in self._methods:
                    raise ViolationError(f"the stand-in has no method {method}")
                check_schema(method, parameters)
            result = await self._methods.get(method, _agree)(login, parameters)
            return web.json_response({"ok": True, "result": result})
        except ApiError as error:
            if isinstance(error, ViolationError):
                standin.violations.append(f"{method}: {error}")
            return web.json_response(error.reply, status=error.code)
        except ConnectionAbortedError:
            if request.transport:
                request.transport.abort()
            return web.Response()
        finally:
            standin.changed()

    async def download(self, request):
        content = self._standin.files.get(request.match_info["path"])
        if request.match_info["token"] not in self._standin.logins or content is None:
            raise web.HTTPNotFound
        return web.Response(body=content)

    async def _get_me(self, login, parameters):
        return {"can_join_groups": True, "can_read_all_group_messages": False, **login.user}

    async def _get_chat(self, login, parameters):
        return self._chat(login, parameters).wire

    async def _get_updates(self, login, parameters):
        return await login.updates.poll(**parameters)

    async def _get_webhook_info(self, login, parameters):
        url = "https://hooks.example/secret-path" if login.updates.webhook else ""
        return {"url": url, "has_custom_certificate": False, "pending_update_count": 0}

    async def _delete_webhook(self, login, parameters):
        login.updates.webhook = False
        return True

    async def _set_my_commands(self, login, parameters):
        menu = {entry["command"]: entry["description"] for entry in parameters["commands"]}
        for name, description in menu.items():
            if not (re.fullmatch("[a-z0-9_]{1,32}", name) and 1 <= len(description) <= 256):
                raise ViolationError("BOT_COMMAND_INVALID")
        login.menu = menu
        return True

    async def _send_message(self, login, parameters):
        chat = self._chat(login, parameters)
        thread = _topic(chat, parameters)
        text, buttons = read_text(parameters), read_buttons(parameters)
        if reply := parameters.get("reply_parameters"):
            found = str(reply["message_id"]) in chat.messages
            if not (found or reply.get("allow_sending_without_reply")):
                raise ApiError(400, "Bad Request: message to be replied not found")
        async with self._faults(login, chat):
            return self._post(login, chat, thread, text, buttons=buttons)

    async def _send_rich_message(self, login, parameters):
        chat = self._chat(login, parameters)
        thread, (text, structure) = _topic(chat, parameters), read_rich(parameters)
        async with self._faults(login, chat):
            return self._post(login, chat, thread, text, structure=structure)

    async def _send_message_draft(self, login, parameters):
        chat = self._chat(login, parameters)
        if chat.kind != "private" or not parameters["draft_id"]:
            raise ViolationError("TEXTDRAFT_PEER_INVALID")
        self._standin.drafts.append((chat.id, parameters["draft_id"], read_text(parameters)))
        return True

    async def _send_photo(self, login, parameters):
        chat, photo = self._chat(login, parameters), parameters["photo"]
        thread = _topic(chat, parameters)
        with photo.file as file:
            content = file.read()
        if len(content) > MAX_PHOTO_BYTES:
            raise ViolationError("file is too big for a photo")
        if not chat.takes_files:
            raise ApiError(400, "Bad Request: not enough rights to send photos to the chat")
        if not content.startswith((b"\x89PNG", b"\xff\xd8\xff", b"RIFF")):
            raise ApiError(400, "Bad Request: IMAGE_PROCESS_FAILED")
        async with self._faults(login, chat):
            file = (photo.filename, content)
            message = self._post(login, chat, thread, "", file=file, is_picture=True)
            file_id = f"sent{chat.id}-{message['message_id']}"
            self._standin.files[file_id] = content
            size = {"file_id": file_id, "file_unique_id": file_id, "width": 1, "height": 1}
            message["photo"] = [size]
            return message

    async def _edit_message_text(self, login, parameters):
        chat = self._chat(login, parameters)
        post = chat.posts.get(str(parameters["message_id"]))
        if post is None or post.bot != login.bot.name:
            raise ApiError(400, "Bad Request: message to edit not found")
        content = read_text(parameters), read_buttons(parameters)
        async with self._faults(login, chat):
            if content == (post.text, post.buttons):
                raise ApiError(400, "Bad Request: message is not modified")
            post.text, post.buttons = content
            post.edits += 1
            chat.messages[post.id]["text"] = post.text
            return chat.messages[post.id]

    async def _delete_message(self, login, parameters):
        post = self._chat(login, parameters).posts.get(str(parameters["message_id"]))
        if post is None or post.bot != login.bot.name:
            raise ViolationError("message can't be deleted")
        if post.deleted:
            raise ApiError(400, "Bad Request: message to delete not found")
        post.deleted = True
        return True

    async def _send_document(self, login, parameters):
        chat, document = self._chat(login, parameters), parameters["document"]
        thread = _topic(chat, parameters)
        with document.file as file:
            content = file.read()
        if len(content) >= MAX_REQUEST_BYTES:
            raise ApiError(413, "Request Entity Too Large")
        if not chat.takes_files:
            raise ApiError(400, "Bad Request: not enough rights to send documents to the chat")
        if not content:
            raise ApiError(400, "Bad Request: file must be non-empty")
        async with self._faults(login, chat):
            message = self._post(login, chat, thread, "", file=(document.filename, content))
            file_id = f"sent{chat.id}-{message['message_id']}"
            self._standin.files[file_id] = content
            described = {"file_name": document.filename, "file_size": len(content)}
            message["document"] = {"file_id": file_id, "file_unique_id": file_id, **described}
            return message

    async def _set_message_reaction(self, login, parameters):
        chat = self._chat(login, parameters)
        if not chat.reactions:
            raise ApiError(400, "Bad Request: REACTION_INVALID")
        if str(parameters["message_id"]) not in chat.messages:
            raise ApiError(400, "Bad Request: message to react not found")
        self._standin.acknowledged.append(chat.id)
        return True

    async def _send_chat_action(self, login, parameters):
        self._standin.acknowledged.append(self._chat(login, parameters).id)
        return True

    async def _answer_callback_query(self, login, parameters):
        if parameters["callback_query_id"] not in login.open_queries:
            raise ApiError(400, "Bad Request: query is too old or query ID is invalid")
        if len(parameters.get("text", "")) > 200:
            raise ViolationError("MESSAGE_TOO_LONG")
        login.open_queries.remove(parameters["callback_query_id"])
        if parameters.get("text"):
            self._standin.whispers.append(parameters["text"])
        return True

    async def _get_file(self, login, parameters):
        file_id = parameters["file_id"]
        if file_id not in self._standin.files:
            raise ApiError(400, "Bad Request: invalid file_id")
        if len(self._standin.files[file_id]) > MAX_DOWNLOAD_BYTES:
            raise ApiError(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    def _chat(self, login, parameters):
        chat = self._standin.chat_of(login.bot, str(parameters["chat_id"]))
        if chat is None:
            raise ApiError(400, "Bad Request: chat not found")
        if chat.moved_to:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(400, description, migrate_to_chat_id=int(chat.moved_to))
        return chat

    def _post(self, login, chat, thread, text, **content):
        message = chat.add(login.user, thread, text=text)
        post = Posted(login.bot.name, str(message["message_id"]), chat.id, thread, text, **content)
        chat.posts[post.id] = post
        self._standin.record(post)
        return message

    @asynccontextmanager
    async def _faults(self, login, chat):
        if self._standin.enforce_rates:
            try:
                login.flood.count(chat.id, time.monotonic())
            except ApiError:
                self._standin.violations.append(f"chat {chat.id} went over a rate limit")
                raise
        fault = self._standin.next_fault(chat.id)
        match fault and fault.kind:
            case "rate_limit":
                raise too_many_requests(fault.retry_after)
            case "server_error":
                raise ApiError(502, "Bad Gateway")
            case "bad_format":
                raise ApiError(400, "Bad Request: can't parse entities: Unsupported start tag")
            case "gone":
                raise ApiError(403, "Forbidden: bot was kicked from the chat")
        yield
        match fault and fault.kind:
            case "lost_reply":
                raise ConnectionAbortedError
            case "hang":
                self._standin.changed()
                await asyncio.Future()


async def _agree(login, parameters):
    return True


async def _parameters(request):
    """JSON, or else a form or a query whose nested values are JSON."""
    if request.content_type == "application/json":
        return json.loads(await request.read() or "{}")
    fields = {**request.query, **await request.post()}
    return {name: _decoded(name, value) for name, value in fields.items()}


def _decoded(name, value):
    if name in _TEXT_FIELDS or not isinstance(value, str):
        return value
    return json.loads(value) if re.match(r"[-\d\[{]|true$|false$", value) else value


def _topic(chat, parameters):
    """Outside forums and private chats, Telegram ignores the field."""
    thread = parameters.get("message_thread_id")
    if thread is None or not chat.has_topics:
        return None
    if thread == 1 and chat.kind != "private":
        raise ViolationError("message thread not found")
    if str(thread) not in chat.topics:
        raise ApiError(400, "Bad Request: message thread not found")
    return str(thread)
