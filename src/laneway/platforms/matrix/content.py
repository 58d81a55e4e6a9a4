"""What one event says, with no call to the homeserver."""

import html
import json
import re
from typing import Any
from urllib.parse import unquote

from laneway.domain.conversation import Attachment
from laneway.platforms.markdown import writing
from laneway.platforms.matrix.formatted import as_markdown
from laneway.platforms.payloads import Json

_OLD_POLL = "org.matrix.msc3381.poll.start"
SPOKEN = ("m.room.message", "m.sticker", "m.poll.start", _OLD_POLL)
# Fields that laneway adds to its own posts.
POST_KEY = "laneway.key"
CARD = "laneway.card"

_FILES = ("m.file", "m.image", "m.audio", "m.video")
_PILL = re.compile(r"""<a href=["']https://matrix\.to/#/((?:@|%40)[^"'?/<]++)[^<>]*+>([^<]*)</a>""")
_WORD = re.compile(r"[^\W_]+")
_LIST_NUMBER = re.compile(r"^[> ]*\d+\. ", re.MULTILINE)
_QUOTED_LINES = re.compile(r"> (?:\* )?<@[^\n]*\n(?:>[^\n]*\n)*\n?")


def sent_at(event: Json) -> float:
    return float(event["origin_server_ts"] / 1000)


def is_redacted(event: Json) -> bool:
    return not event["content"] or "redacted_because" in event.get("unsigned", {})


def related(event: Json, kind: str) -> str | None:
    """The event that this one is an edit of, a reaction to, or in the thread of."""
    match event["content"].get("m.relates_to"):
        case {"rel_type": found, "event_id": str(target)} if found == kind:
            return target
    return None


def replied_to(event: Json) -> str | None:
    match event["content"].get("m.relates_to"):
        case {"is_falling_back": True}:  # Only there for clients that don't show threads.
            return None
        case {"m.in_reply_to": {"event_id": str(target)}}:
            return target
    return None


def is_from_bot(content: Json) -> bool:
    """Matrix has no bot accounts. By convention bots write notices, and other laneways sign."""
    return content.get("msgtype") == "m.notice" or POST_KEY in content


def text_of(content: Json) -> str:
    if poll := content.get("m.poll") or content.get(_OLD_POLL):
        return writing.poll(_plain(poll["question"]), map(_plain, poll["answers"]))
    body: str = content["body"]
    match content.get("msgtype"):
        # The body is a caption only if there is another name.
        case kind if kind in _FILES and content.get("filename", body) == body:
            return ""
        case "m.location":
            return f"{body}\n{content['geo_uri']}"
        case "m.emote":
            return f"* {_written(content)}"
        case None if "url" in content or "file" in content:
            return writing.named("sticker", body)
    return _written(content)


def _written(content: Json) -> str:
    """The body mostly holds the Markdown as it was typed. A bot's may be a mere headline."""
    body: str = content["body"]
    # Older clients put the message that they reply to in front.
    quoted = "m.in_reply_to" in content.get("m.relates_to", {}) and _QUOTED_LINES.match(body)
    body = body[quoted.end() :] if quoted else body
    if not (markup := content.get("formatted_body")):
        return body
    shown = as_markdown(markup)
    # Numbers aside, because a list's are counted anew.
    words = set(_WORD.findall(_LIST_NUMBER.sub("", shown)))
    return body if words <= set(_WORD.findall(body)) else shown


def _plain(part: Json) -> str:
    """The text of a poll's question or answer, in the stable form or the earlier one."""
    return str(part["m.text"][0]["body"] if "m.text" in part else part["org.matrix.msc1767.text"])


def mentions_in(content: Json, bot: str) -> list[str]:
    listed: list[Any] = content.get("m.mentions", {}).get("user_ids", [])
    typed = [bot] if re.search(_typed(bot), text_of(content)) else []
    return list(dict.fromkeys([*listed, *_pills(content), *typed]))


def without_mention(content: Json, bot: str, bot_name: str) -> str:
    """Clients write a mention into the body as a link, as the id, or as the bare name."""
    link = r"\[[^\[\]\n]*\]\(https://matrix\.to/#/([^\s()]+)\)[:,]? ?"
    text = re.sub(link, lambda m: "" if unquote(m[1]) == bot else m[0], text_of(content))
    text = re.sub(rf"{_typed(bot)}[:,]? ?", "", text)
    if text == text_of(content):
        label = _pills(content).get(bot)
        name = rf"(?<!\w){re.escape(label)}" if label else rf"\A@?{re.escape(bot_name)}"
        text = re.sub(rf"{name}(?!\w)[:,]? ?", "", text, count=1)
    return text.strip()


def attachments_of(content: Json) -> tuple[Attachment, ...]:
    if gallery := content.get("itemtypes"):
        items = (item | {"msgtype": item["itemtype"], "itemtypes": None} for item in gallery)
        return tuple(file for item in items for file in attachments_of(item))
    if content.get("msgtype") not in _FILES:
        return ()
    info = content.get("info") or {}
    attachment = Attachment(
        name=content.get("filename") or content["body"],
        media_type=info.get("mimetype") or "application/octet-stream",
        # An encrypted file's description holds its address and its key.
        ref=json.dumps(content.get("file") or {"url": content["url"]}),
        size=info.get("size"),
        voice="org.matrix.msc3245.voice" in content,
    )
    return (attachment,)


def bare_emoji(emoji: str) -> str:
    """Clients differ in whether they add the selector that asks for colour."""
    return emoji.replace("\ufe0f", "")


def _typed(user: str) -> str:
    return rf"(?<![\w/]){re.escape(user)}(?![\w-]|\.\w|:\d)"


def _pills(content: Json) -> dict[str, str]:
    """The label of each user that the HTML links to, outside the message that it quotes."""
    own_words = (content.get("formatted_body") or "").rpartition("</mx-reply>")[2]
    return {unquote(user): html.unescape(label) for user, label in _PILL.findall(own_words)}
