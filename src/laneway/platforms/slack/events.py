"""From Slack's payloads to messages and presses. Nothing here does I/O."""

from collections.abc import Iterator

from msgspec import Struct

from laneway.domain.conversation import Attachment, Conversation, Deletion, Message, Press
from laneway.domain.text import quoted
from laneway.platforms.forwarding import forwarded
from laneway.platforms.payloads import Json, checked
from laneway.platforms.slack import mrkdwn

PLATFORM = "slack"
_SPOKEN_SUBTYPES = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
_SYSTEM_USERS = {"USLACK", "USLACKBOT"}


class Reader(Struct, frozen=True):
    """Reads payloads as one bot sees them."""

    account: str
    bot_user: str
    bot_id: str

    def event(self, event: Json) -> Message | Deletion | None:
        """A mention comes as `message` and as `app_mention`, and both give the same result."""
        if event.get("type") not in ("message", "app_mention"):
            return None
        # Only `message` says what kind of chat it is in, but `app_mention` never comes from a DM.
        chat, direct = event["channel"], event.get("channel_type") == "im"
        if event.get("subtype") == "message_deleted":
            return checked(Deletion(chat, event["deleted_ts"]))
        if event.get("subtype") != "message_changed":
            edited = event["type"] == "app_mention" and "edited" in event
            return self.message(event, chat, direct=direct, edited=edited)

        new, old = event["message"], event.get("previous_message")
        # A deleted root leaves a placeholder, for as long as it has replies.
        if new.get("subtype") == "tombstone":
            return checked(Deletion(chat, new["ts"]))
        # An unfurl, or a new reply under a root, changes the message and leaves its text.
        if not old or new.get("text") == old.get("text"):
            return None
        return self.message({**new, "ts": old["ts"]}, chat, direct=direct, edited=True)

    def message(
        self, raw: Json, chat: str, *, direct: bool, edited: bool = False
    ) -> Message | None:
        """One message, from an event or from history. None for notices and the bot's own."""
        sender = raw.get("user") or raw.get("bot_id")
        if not sender or sender in _SYSTEM_USERS or self.is_own(raw):
            return None
        if raw.get("subtype") not in _SPOKEN_SUBTYPES:
            return None

        ts, text, from_bot = raw["ts"], raw.get("text") or "", bool(raw.get("bot_id"))
        thread = _thread(raw, ts)
        mentioned = mrkdwn.mentions(text)
        if mentions_bot := self.bot_user in mentioned:
            mentioned.remove(self.bot_user)
            text = mrkdwn.without_mention(text, self.bot_user)
        elif thread and not mentioned:
            root_author = raw.get("parent_user_id") or raw.get("root", {}).get("user")
            mentions_bot = root_author == self.bot_user

        opens = None if thread or direct else ts
        pieces = [mrkdwn.readable(text), *_enclosed(raw, from_bot=from_bot)]
        message = Message(
            Conversation(PLATFORM, self.account, chat, sender, direct, thread, opens),
            id=ts,
            text="\n\n".join(filter(None, pieces)),
            sent_at=float(ts),
            sender_name=_bot_name(raw) if from_bot else "",
            mentions_bot=mentions_bot,
            mentioned=tuple(mentioned),
            from_bot=from_bot,
            edited=edited,
            edited_at=float((raw.get("edited") or {}).get("ts", 0)),
            attachments=tuple(map(attachment, raw.get("files") or ())),
        )
        return checked(message)

    def is_own(self, raw: Json) -> bool:
        return raw.get("user") == self.bot_user or raw.get("bot_id") == self.bot_id

    def press(self, payload: Json) -> Press | None:
        """The payload doesn't say whether the chat is direct, so the caller must fill that in."""
        if payload.get("type") != "block_actions":
            return None
        action, container, user = payload["actions"][0], payload["container"], payload["user"]
        if action["type"] != "button" or "value" not in action or container["type"] != "message":
            return None
        chat, thread = container["channel_id"], _thread(container, container["message_ts"])
        conversation = Conversation(PLATFORM, self.account, chat, user["id"], thread=thread)
        return checked(Press(conversation, action["value"], user.get("username", "")))


def attachment(file: Json) -> Attachment:
    """In a Slack Connect channel a file comes as a bare id, and so has no size."""
    return Attachment(
        name=file.get("name") or file["id"],
        media_type=file.get("mimetype") or "application/octet-stream",
        ref=file["id"],
        size=file.get("size"),
        voice=file.get("subtype") == "slack_audio",
    )


def _thread(raw: Json, ts: str) -> str | None:
    thread: str | None = raw.get("thread_ts")
    return None if thread == ts else thread


def _bot_name(raw: Json) -> str:
    return str(raw.get("username") or (raw.get("bot_profile") or {}).get("name", ""))


def _enclosed(raw: Json, *, from_bot: bool) -> Iterator[str]:
    """What a message shows beside its text: pasted tables, forwarded messages, a bot's cards."""
    for card in raw.get("attachments") or ():
        blocks = card.get("blocks") or ()
        tables = [_table(block["rows"]) for block in blocks if block["type"] == "table"]
        if card.get("is_share"):
            text = _card_text(card, "pretext", "title", "text")
            yield forwarded("\n\n".join(filter(None, [text, *tables])), card.get("author_name", ""))
        elif "from_url" not in card:  # A link's preview is nobody's words.
            yield from tables
            if from_bot and (text := _card_text(card, "pretext", "author_name", "title", "text")):
                yield quoted(text)


def _card_text(card: Json, *fields: str) -> str:
    text = "\n".join(filter(None, map(card.get, fields))) or card.get("fallback", "")
    return mrkdwn.readable(text)


def _table(rows: list[list[Json | None]]) -> str:
    lines = [[_cell(cell).replace("|", r"\|").replace("\n", " ") for cell in row] for row in rows]
    if lines:
        lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(element: Json | None) -> str:
    if not element:
        return ""
    if "elements" in element:
        return "".join(map(_cell, element["elements"]))
    return next((str(element[key]) for key in ("text", "value", "url") if key in element), "")
