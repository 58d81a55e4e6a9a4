"""Telegram's updates as laneway's values. Nothing here does I/O."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Conversation, Message, Press, Quote
from laneway.platforms.forwarding import forwarded
from laneway.platforms.payloads import Json, checked
from laneway.platforms.telegram import entities
from laneway.platforms.telegram.entities import Bot

PLATFORM = "telegram"
SUBSCRIBED = ("message", "edited_message", "callback_query")

# The name and media type of each kind of file, where Telegram gives none. An animation also
# comes as a document.
_FILES = {
    "photo": ("photo.jpg", "image/jpeg"),
    "document": ("file", "application/octet-stream"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
}
# People send these too. Any other message without text or a file is a service notice.
_UNREADABLE = (
    *("checklist", "contact", "dice", "game", "live_photo"),
    *("paid_media", "poll", "rich_message", "story"),
)


class Moved(Struct, frozen=True):
    old_chat: str
    new_chat: str


class Pressed(Struct, frozen=True):
    query_id: str
    press: Press


class AlbumItem(Struct, frozen=True):
    album: str
    message: Message


Event = Message | AlbumItem | Pressed | Moved


class Translator(Struct, frozen=True):
    account: str
    bot: Bot

    def event(self, update: Json) -> Event | None:
        match update:
            case {"message": {"migrate_to_chat_id": int(new), "chat": {"id": int(old)}}}:
                return Moved(str(old), str(new))
            case {"message": {"migrate_from_chat_id": int(old), "chat": {"id": int(new)}}}:
                return Moved(str(old), str(new))
            case {"message": raw}:
                message, album = self._message(raw), raw.get("media_group_id")
                return AlbumItem(album, message) if message and album else message
            case {"edited_message": raw}:
                return self._message(raw, edited=True)
            case {"callback_query": {"id": query_id, "from": user, "message": raw, "data": data}}:
                press = Press(self._conversation(raw, user), data, _name(user))
                return Pressed(query_id, checked(press))
        return None

    def _message(self, raw: Json, *, edited: bool = False) -> Message | None:
        attachments = _attachments(raw)
        text = _text(raw)
        # With `sender_chat`, `from` is a placeholder that all such senders share.
        sender = raw.get("sender_chat") or raw["from"]
        if not (text or attachments) or sender["id"] == self.bot.id:
            return None

        reading = entities.read(
            text, raw.get("entities") or raw.get("caption_entities", ()), self.bot
        )
        if origin := raw.get("forward_origin"):
            # The sender didn't write this, so it is no command and addresses nobody.
            reading = entities.Reading(forwarded(reading.text, _origin_name(origin)))
        quote = None
        if original := _replied_to(raw):
            author = original.get("sender_chat") or original["from"]
            if author["id"] == self.bot.id:
                reading.mentions_bot |= not reading.for_another_bot
            elif author["id"] != sender["id"]:
                reading.mentioned.append(str(author["id"]))
            quote = self._quote(raw, original, author)
        elif "external_reply" in raw and "quote" in raw:
            name = _origin_name(raw["external_reply"]["origin"])
            quote = Quote(raw["quote"]["text"], "another chat", name)

        message = Message(
            conversation=self._conversation(raw, sender),
            id=str(raw["message_id"]),
            text=reading.text,
            sent_at=raw["date"],
            sender_name=_name(sender),
            mentions_bot=reading.mentions_bot,
            mentioned=tuple(dict.fromkeys(reading.mentioned)),
            from_bot=sender.get("is_bot", False),
            anonymous="sender_chat" in raw,
            edited=edited,
            edited_at=raw.get("edit_date", 0),
            attachments=attachments,
            quote=quote,
        )
        return checked(message)

    def _quote(self, raw: Json, original: Json, author: Json) -> Quote:
        """The passage that the sender picked, or else the whole message."""
        files = " ".join(f"[{file.name}]" for file in _attachments(original))
        words = raw.get("quote", {}).get("text") or _text(original) or files
        if origin := original.get("forward_origin"):
            words = forwarded(words, _origin_name(origin))
        if author["id"] == self.bot.id:
            return Quote(words, None)
        return Quote(words, str(author["id"]), _name(author), str(original["message_id"]))

    def _conversation(self, raw: Json, sender: Json) -> Conversation:
        return Conversation(
            platform=PLATFORM,
            account=self.account,
            chat=str(raw["chat"]["id"]),
            sender=str(sender["id"]),
            direct=raw["chat"]["type"] == "private",
            # Outside a topic, `message_thread_id` only names the start of a chain of replies.
            thread=str(raw["message_thread_id"]) if raw.get("is_topic_message") else None,
        )


def merge_album(items: Sequence[Message]) -> Message:
    """One message with the id of the first item."""
    captions = dict.fromkeys(item.text for item in items if item.text)
    return replace(
        items[0],
        text="\n\n".join(captions),
        mentions_bot=any(item.mentions_bot for item in items),
        mentioned=tuple(dict.fromkeys(name for item in items for name in item.mentioned)),
        attachments=tuple(file for item in items for file in item.attachments),
    )


def _text(raw: Json) -> str:
    match raw:
        case {"text": str(text)} | {"caption": str(text)}:
            return text
        case {"sticker": sticker}:
            return str(sticker.get("emoji", "[a sticker]"))
        case {"location": {"latitude": latitude, "longitude": longitude}}:
            return f"[a location: {latitude}, {longitude}]"
    kind = next((kind for kind in _UNREADABLE if kind in raw), None)
    return f"[a {kind.replace('_', ' ')}, which can't be shown here]" if kind else ""


def _attachments(raw: Json) -> tuple[Attachment, ...]:
    for kind, (name, media_type) in _FILES.items():
        if kind in raw:
            file = max(raw[kind], key=lambda size: size["width"]) if kind == "photo" else raw[kind]
            attachment = Attachment(
                name=file.get("file_name", name),
                media_type=file.get("mime_type", media_type),
                ref=file["file_id"],
                size=file.get("file_size"),
                voice=kind == "voice",
            )
            return (attachment,)
    return ()


def _replied_to(raw: Json) -> Json | None:
    """Every plain message in a topic comes as a reply to the notice that opened the topic."""
    original: Json | None = raw.get("reply_to_message")
    return original if original and "forum_topic_created" not in original else None


def _origin_name(origin: Json) -> str:
    """Who first wrote a message: a person, a chat, or someone who shows only a name."""
    author = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat")
    return _name(author) if author else origin.get("sender_user_name", "")


def _name(sender: Json) -> str:
    parts = sender.get("title"), sender.get("first_name"), sender.get("last_name")
    return " ".join(filter(None, parts))
