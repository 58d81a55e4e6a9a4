"""Telegram's updates as laneway's values. Nothing here does I/O."""

import time

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Conversation, Message, Press, Quote
from laneway.platforms.forwarding import forwarded
from laneway.platforms.markdown import writing
from laneway.platforms.payloads import MISREADINGS, ODD_PART, Json, checked
from laneway.platforms.telegram import entities, media, rich
from laneway.platforms.telegram.entities import Bot, Reading

PLATFORM = "telegram"
SUBSCRIBED = ("message", "edited_message", "callback_query", "stopped_message_generation")
# Most messages have no other fields, and are spared the search for twenty kinds of content.
_OF_PLAIN_TEXT = {
    *("message_id", "date", "chat", "from", "text", "entities"),
    *("reply_to_message", "message_thread_id", "is_topic_message"),
}


class Moved(Struct, frozen=True):
    old_chat: str
    new_chat: str


class Pressed(Struct, frozen=True):
    query_id: str
    press: Press


class Piece(Struct, frozen=True):
    """A message, which may turn out to be part of an album or of a longer text."""

    message: Message
    album: str | None = None
    length: int = 0
    """That of its plain text as it was sent, in the units that clients cut by."""


Event = Piece | Pressed | Moved


class Translator(Struct, frozen=True):
    account: str
    bot: Bot

    def event(self, update: Json) -> Event | None:
        match update:
            case {"message": {"migrate_to_chat_id": int(new), "chat": {"id": int(old)}}}:
                return Moved(str(old), str(new))
            case {"message": {"migrate_from_chat_id": int(old), "chat": {"id": int(new)}}}:
                return Moved(str(old), str(new))
            case {"message": raw} | {"edited_message": raw}:
                message = self._message(raw, edited="edited_message" in update)
                length = len(raw.get("text", "").encode("utf-16-le", "surrogatepass")) // 2
                return Piece(message, raw.get("media_group_id"), length) if message else None
            case {"callback_query": {"id": query_id, "from": user, "message": raw, "data": data}}:
                press = Press(self._conversation(raw, user), data, _name(user))
                return Pressed(query_id, checked(press))
            case {"stopped_message_generation": {"chat": {"type": "private"} as user} as raw}:
                # A draft's stop button. The event names nobody, but the chat has the person's id.
                raw = raw | {"is_topic_message": "message_thread_id" in raw}
                where, id_ = self._conversation(raw, user), f"stop{update['update_id']}"
                command = Message(where, id_, "!stop", time.time(), sender_name=_name(user))
                return Piece(checked(command))
        return None

    def _message(self, raw: Json, *, edited: bool) -> Message | None:
        reading, attachments = self._read(raw)
        # With `sender_chat`, `from` is a placeholder that all such senders share.
        sender = raw.get("sender_chat") or raw["from"]
        if not (reading.text or reading.mentions_bot or attachments) or sender["id"] == self.bot.id:
            return None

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
        elif "external_reply" in raw:
            attachments.append(Attachment.unreadable("the message from another chat"))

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
            attachments=tuple(attachments),
            quote=quote,
        )
        return checked(message)

    def _read(self, raw: Json) -> tuple[Reading, list[Attachment]]:
        if raw.keys() <= _OF_PLAIN_TEXT:
            return entities.read(raw.get("text", ""), raw.get("entities") or (), self.bot), []
        files = media.files_in(raw)
        if "rich_message" in raw:
            reading, embedded = rich.read(raw["rich_message"], self.bot)
            files += embedded
        else:
            marked = raw.get("entities") or raw.get("caption_entities", ())
            reading = entities.read(raw.get("text") or raw.get("caption", ""), marked, self.bot)
        try:
            extras = [media.described(raw), media.linked_buttons(raw)]
            reading.text = writing.lines([reading.text, *extras])
        except MISREADINGS:
            files.append(ODD_PART)
        if origin := raw.get("forward_origin"):
            # The sender didn't write this, so it is no command and addresses nobody.
            reading = Reading(forwarded(reading.text, _origin_name(origin)))
        return reading, files

    def _quote(self, raw: Json, original: Json, author: Json) -> Quote:
        """The passage that the sender picked, or else the whole message."""
        reading, files = self._read(original)
        words = raw.get("quote", {}).get("text")
        if words and (origin := original.get("forward_origin")):
            words = forwarded(words, _origin_name(origin))
        quote = Quote(words or reading.text, None, attachments=tuple(files))
        if author["id"] == self.bot.id:
            return quote
        return replace(
            quote,
            author=str(author["id"]),
            author_name=_name(author),
            id=str(original["message_id"]),
            from_bot="sender_chat" in original or bool(author.get("is_bot")),
        )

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
