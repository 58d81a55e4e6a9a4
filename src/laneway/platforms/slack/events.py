"""From Slack's payloads to messages and presses. Nothing here does I/O."""

import re
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain.commands import parse_command
from laneway.domain.conversation import Attachment, Conversation, Deletion, Message, Press
from laneway.domain.text import quoted
from laneway.platforms.forwarding import forwarded, with_previews
from laneway.platforms.markdown import writing
from laneway.platforms.payloads import MISREADINGS, Json, checked, salvaged
from laneway.platforms.slack import blocks, mrkdwn

PLATFORM = "slack"
_SPOKEN_SUBTYPES = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
_SYSTEM_USERS = {"USLACK", "USLACKBOT"}
_PERMALINK = re.compile(r"https://(?:[\w-]+\.)*slack\.com/archives/(\w+/p\d+)")
NO_PREVIEW = Attachment.unreadable("a linked message", "it has no preview here. Try forwarding it")


class Stop(Struct, frozen=True):
    """A press on a session's stop button. Its event doesn't say whether the chat is direct."""

    command: Message


class Reader(Struct, frozen=True):
    """Reads payloads as one bot sees them."""

    account: str
    bot_user: str
    bot_id: str

    def event(self, event: Json) -> Message | Deletion | Stop | None:
        """A mention comes as `message` and as `app_mention`, and both give the same result."""
        if event.get("type") == "agent_session_stopped":
            chat, thread, ts = event["channel"], event["thread_ts"], event["event_ts"]
            where = Conversation(PLATFORM, self.account, chat, event["user"], thread=thread)
            return Stop(checked(Message(where, ts, "!stop", float(ts), mentions_bot=True)))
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
        # A new reply under a root changes the message too.
        if not old or self.is_own(new) or _gist(new, chat, direct) == _gist(old, chat, direct):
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
        read = partial(self._read, chat, sender, direct=direct, edited=edited)
        return salvaged(read, raw, "blocks", "attachments")

    def _read(self, chat: str, sender: str, raw: Json, *, direct: bool, edited: bool) -> Message:
        cards = _visible_cards(raw, chat, direct)
        ts, text, from_bot = raw["ts"], _own_words(raw), bool(raw.get("bot_id"))
        thread = _thread(raw, ts)
        mentioned = mrkdwn.mentions(text)
        if mentions_bot := self.bot_user in mentioned:
            mentioned.remove(self.bot_user)
            text = mrkdwn.without_mention(text, self.bot_user)
        elif thread and not mentioned:
            root_author = raw.get("parent_user_id") or raw.get("root", {}).get("user")
            mentions_bot = root_author == self.bot_user

        opens = None if thread or direct else ts
        text = mrkdwn.readable(text)
        return Message(
            Conversation(PLATFORM, self.account, chat, sender, direct, thread, opens),
            id=ts,
            text=_with_others_words(text, cards),
            sent_at=float(ts),
            sender_name=_bot_name(raw) if from_bot else "",
            mentions_bot=mentions_bot,
            mentioned=tuple(mentioned),
            from_bot=from_bot,
            edited=edited,
            edited_at=float((raw.get("edited") or {}).get("ts", 0)),
            attachments=self._files(raw, cards, text),
        )

    def _files(self, raw: Json, cards: list[Json], text: str) -> tuple[Attachment, ...]:
        found = _files_in(raw)
        # An app can write any card, and so could name any file that the bot may read.
        if "bot_id" in raw:
            return tuple(found)
        messages = [card for card in cards if _is_message(card)]
        for card in messages:
            # Whoever forwards a file sends it. A link only points at someone else's.
            author = card.get("author_id") or ""
            is_sent = card.get("is_share") or author in (raw["user"], self.bot_user)
            found += [replace(file, author=None if is_sent else author) for file in _files_in(card)]
        shown = [card for card in messages if blocks.card(card) or card.get("files")]
        if len(_linked(raw.get("text"))) > len(shown) and not parse_command(text):
            found.append(NO_PREVIEW)
        return tuple(found)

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


def _own_words(raw: Json) -> str:
    """With pasted tables and an app's cards, and still in Slack's markup."""
    parts = [blocks.body(raw)]
    for card in raw.get("attachments") or ():
        if not (_is_message(card) or _is_page(card)):
            text = writing.lines([card.get("author_name"), blocks.card(card)])
            parts += [text and quoted(text), blocks.tables(card)]
    return writing.paragraphs(parts)


def _with_others_words(text: str, cards: list[Json]) -> str:
    """Add what the message forwards, and the previews of its links."""
    forwards, previews = [], []
    for card in cards:
        if _is_message(card) or _is_page(card):
            words = mrkdwn.readable(writing.paragraphs([blocks.card(card), blocks.tables(card)]))
            if card.get("is_share"):
                forwards.append(forwarded(words, card.get("author_name", "")))
            else:
                previews.append((words, card.get("author_name", "")))
    return with_previews(writing.paragraphs([text, *forwards]), previews)


def _files_in(holder: Json) -> list[Attachment]:
    return [attachment(one) for one in holder.get("files") or () if one.get("mode") != "tombstone"]


def _linked(text: str | None) -> set[str]:
    """The messages that a text links to."""
    return set(_PERMALINK.findall(text or ""))


def _visible_cards(raw: Json, chat: str, direct: bool) -> list[Json]:
    """Those that all of the chat's readers may see, with `is_share` only on true forwards.

    Slack makes a preview from what its sender can read. One from a private channel is known to be
    safe only in that channel, or where the sender is the only reader.
    """
    cards, linked = [], _linked(raw.get("text"))
    for card in raw.get("attachments") or ():
        is_forward = card.get("is_share") and not _linked(card.get("from_url")) & linked
        is_private = card.get("private_channel_prompt") and card.get("channel_id") != chat
        if is_forward or direct or not is_private:
            cards.append(card | {"is_share": is_forward, "is_msg_unfurl": _is_message(card)})
    return cards


def _is_message(card: Json) -> bool:
    return bool(card.get("is_share") or card.get("is_msg_unfurl"))


def _is_page(card: Json) -> bool:
    return not _is_message(card) and ("from_url" in card or "app_unfurl_url" in card)


def _gist(raw: Json, chat: str, direct: bool) -> object:
    """What an edit must change to count. A web page's preview is not worth a second look."""
    with suppress(*MISREADINGS):
        messages = [card for card in _visible_cards(raw, chat, direct) if _is_message(card)]
        files = [file.name for holder in (raw, *messages) for file in _files_in(holder)]
        return _own_words(raw), [*map(blocks.card, messages)], files
    return raw.get("text")
