"""One Telegram bot."""

import html
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import aiohttp
from msgspec.structs import replace

from laneway.domain.conversation import Address, Attachment, Conversation
from laneway.domain.errors import BadFormatError, RefusedError
from laneway.domain.findings import Finding
from laneway.domain.posts import Action, Limit, Part, Post, Quota, Rate, Uploaded
from laneway.platforms.connecting import add_file
from laneway.platforms.payloads import Json
from laneway.platforms.telegram import checkup, markup
from laneway.platforms.telegram.api import (
    UPLOAD_TOO_LARGE,
    BotApi,
    ChatMovedError,
    NotModifiedError,
)
from laneway.platforms.telegram.markup import MAX_CHARACTERS
from laneway.platforms.telegram.polling import Poller
from laneway.ports import Inbox

GENERAL_TOPIC = "1"
MAX_UPLOAD_BYTES = 50 * 2**20
MAX_PHOTO_BYTES = 10 * 2**20
_PICTURES = (".png", ".jpg", ".jpeg", ".webp")
SEEN = [{"type": "emoji", "emoji": "👀"}]

# A burst and the steady rate together stay within 30 a second.
_WHOLE_BOT = Rate("bot", per_second=24, burst=5)
_IN_A_GROUP = 20
# A second is added, because calls don't all take equally long to arrive.
_MINUTE = 61


class Telegram:
    def __init__(
        self, account: str, *, token: str, api_url: str | None, rich_messages: bool = True
    ) -> None:
        self._account = account
        self._api = BotApi(token, api_url)
        self._rich_messages = rich_messages

    async def listen(self, inbox: Inbox) -> None:
        await Poller(self._account, self._api, inbox).run()

    def split(self, markdown: str) -> Sequence[Part]:
        return markup.split(markdown)

    def rates(self, address: Address, action: Action) -> Sequence[Limit]:
        if action == "acknowledge":
            return (_WHOLE_BOT,)
        in_chat = Rate(f"chat:{address.chat}", per_second=1, burst=3)
        if _is_group(address):
            return in_chat, Quota(f"group:{address.chat}", _IN_A_GROUP, _MINUTE), _WHOLE_BOT
        return in_chat, _WHOLE_BOT

    async def send(self, post: Post) -> str:
        """Telegram can't tell whether an unsure attempt arrived. A repeat beats a loss."""
        try:
            return await self._send(post)
        except ChatMovedError as moved:
            # Message ids don't carry over, so this one's id has to name its chat.
            address = replace(post.address, chat=moved.new_chat)
            message_id = await self._send(replace(post, address=address, reply_to=None))
            return f"{moved.new_chat}/{message_id}"

    async def edit(self, message_id: str, post: Post) -> None:
        target = _message(post.address, message_id)
        with suppress(NotModifiedError):
            await self._api.call("editMessageText", target | _content(post))

    def has_drafts(self, address: Address) -> bool:
        return not _is_group(address)

    async def draft(self, post: Post) -> None:
        text = {"text": post.part.rich, "parse_mode": "HTML"}
        # It must be a number other than 0.
        draft = {"chat_id": int(post.address.chat), "draft_id": crc32(post.key.encode()) // 2 | 1}
        parameters = _destination(post.address) | text | draft | {"can_stop": True}
        await self._api.call("sendMessageDraft", parameters)

    async def acknowledge(self, address: Address, message_id: str) -> None:
        try:
            await self.react(address, message_id)
        except RefusedError:  # A group can switch reactions off.
            await self._api.call("sendChatAction", {**_destination(address), "action": "typing"})

    async def react(self, address: Address, message_id: str) -> None:
        target = _message(address, message_id)
        await self._api.call("setMessageReaction", {**target, "reaction": SEEN})

    async def delete(self, address: Address, message_id: str) -> None:
        await self._api.call("deleteMessage", _message(address, message_id))

    async def locate(self, address: Address) -> Conversation:
        # A group that became a supergroup keeps its session, and posts follow it.
        with suppress(ChatMovedError):
            await self._api.call("getChat", {"chat_id": address.chat})
        return Conversation.at(address, None if _is_group(address) else address.chat)

    async def chat_name(self, chat: str) -> str | None:
        return str((await self._api.call("getChat", {"chat_id": chat})).get("title", ""))

    async def direct_chat(self, person: str) -> str:
        """It has the person's id, and exists only once they have written to the bot."""
        return str((await self._api.call("getChat", {"chat_id": person}))["id"])

    async def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        file = await self._api.call("getFile", {"file_id": attachment.ref})
        async for chunk in self._api.download(file.get("file_path", "")):
            yield chunk

    async def upload(self, address: Address, path: Path, name: str, key: str) -> Uploaded:
        if path.stat().st_size > MAX_UPLOAD_BYTES:
            raise RefusedError(UPLOAD_TOO_LARGE)
        try:
            return await self._upload(address, path, name)
        except ChatMovedError as moved:
            return await self._upload(replace(address, chat=moved.new_chat), path, name)

    def checkup(self) -> AsyncIterator[Finding]:
        return checkup.check(self._api)

    async def link_to(self, address: Address, message_id: str | None) -> str | None:
        """Only a supergroup's messages have links."""
        number = address.chat.removeprefix("-100")
        has_link = number != address.chat and message_id
        return f"https://t.me/c/{number}/{message_id}" if has_link else None

    async def close(self) -> None:
        await self._api.close()

    async def _send(self, post: Post) -> str:
        parameters = _destination(post.address)
        if post.reply_to and _is_group(post.address):
            reply = {"message_id": _number(post.reply_to), "allow_sending_without_reply": True}
            parameters["reply_parameters"] = reply
        if post.kind == "progress":
            parameters["disable_notification"] = True
        asks = post.buttons or post.mention
        if (
            self._rich_messages
            and post.part.structured
            and post.kind == "answer"
            and not (post.plain or asks)
        ):
            # Without the detection, no name in the text pings anyone.
            rich = {"rich_message": {"html": post.part.structured, "skip_entity_detection": True}}
            with suppress(RefusedError, BadFormatError):
                return str(
                    (await self._api.call("sendRichMessage", parameters | rich))["message_id"]
                )
        return str((await self._api.call("sendMessage", parameters | _content(post)))["message_id"])

    async def _upload(self, address: Address, path: Path, name: str) -> Uploaded:
        if name.lower().endswith(_PICTURES) and path.stat().st_size <= MAX_PHOTO_BYTES:
            # It may be too long or too wide for a photo, or no picture at all.
            with suppress(RefusedError, BadFormatError):
                return await self._upload_as("photo", address, path, name)
        return await self._upload_as("document", address, path, name)

    async def _upload_as(self, kind: str, address: Address, path: Path, name: str) -> Uploaded:
        fields = {key: str(value) for key, value in _destination(address).items()}
        form = aiohttp.FormData(fields, quote_fields=False)
        with path.open("rb") as file:
            add_file(form, kind, file, name)
            sent = await self._api.upload(f"send{kind.title()}", form)
        # There is no document if Telegram took the file for a video or a sticker.
        file_id = (sent.get("photo") or [sent.get("document", {})])[-1].get("file_id", "")
        attachment = Attachment(name, "application/octet-stream", file_id)
        return Uploaded(f"{address.chat}/{sent['message_id']}", attachment)


def _is_group(address: Address) -> bool:
    return not address.chat.isdecimal()


def _destination(address: Address) -> Json:
    if address.thread is None or (address.thread == GENERAL_TOPIC and _is_group(address)):
        return {"chat_id": address.chat}
    return {"chat_id": address.chat, "message_thread_id": _number(address.thread)}


def _message(address: Address, message_id: str) -> Json:
    chat, _, number = message_id.rpartition("/")
    return {"chat_id": chat or address.chat, "message_id": _number(number)}


def _content(post: Post) -> Json:
    # For a preview, Telegram would fetch any URL that an agent was talked into writing.
    content: Json = {"text": post.part.plain, "link_preview_options": {"is_disabled": True}}
    if not post.plain:
        content |= {"text": post.part.rich, "parse_mode": "HTML"}
        # A link works for everyone, while only some people have a handle.
        if (who := post.mention) and len(post.part.plain) + len(who.name) < MAX_CHARACTERS:
            name = html.escape(who.name.replace("@", "") or who.id)
            content["text"] = (
                f'<a href="tg://user?id={html.escape(who.id)}">{name}</a>\n{post.part.rich}'
            )
    if post.buttons:
        rows = [[{"text": button.label, "callback_data": button.data}] for button in post.buttons]
        content["reply_markup"] = {"inline_keyboard": rows}
    return content


def _number(text: str) -> int:
    if not text.isdecimal():
        raise RefusedError(f"Telegram's topics and messages have numbers, not names like {text!r}.")
    return int(text)
