"""What Slack accepts: arguments, message content and call rates."""

import json
import re
import time
from functools import cache

from tests.support import outside

FIXTURES = outside.FOLDER / "slack"

TAKES_JSON = {
    "agents.sessions.rename",
    "agents.sessions.setStatus",
    "apps.connections.open",
    "auth.test",
    "chat.delete",
    "chat.postEphemeral",
    "chat.postMessage",
    "chat.update",
    "conversations.open",
    "files.completeUploadExternal",
    "files.delete",
    "reactions.add",
}
MASS_MENTION = re.compile(r"<!(channel|here|everyone|subteam\^)")
BARE_MASS_MENTION = re.compile(r"(?<!\w)@(channel|here|everyone)\b")
CODE = r"(?s:(?P<ticks>`++).*?(?<!`)(?P=ticks)(?!`))"
ESCAPE_OR_CODE = re.compile(rf"\\(?P<escaped>[!-/:-@\[-`{{-~])|{CODE}")
INVISIBLE = re.compile("[\u200b\u2060]")


class SlackError(Exception):
    """An answer with `"ok": false`."""

    def __init__(self, error, **details):
        super().__init__(error)
        self.body = {"ok": False, "error": error, **details}


class ViolationError(SlackError):
    """A refusal that a correct client never earns."""


@cache
def methods():
    path = FIXTURES / "methods.json"
    return json.loads(path.read_text()) if path.exists() else {}


def check_arguments(method, args):
    if schema := methods().get(method):
        missing = set(schema["required"]) - set(args)
        unknown = set(args) - set(schema["arguments"])
        if missing or unknown:
            raise ViolationError(
                "invalid_arguments", missing=sorted(missing), unknown=sorted(unknown)
            )


def nested(value):
    """A form carries nested values as JSON text."""
    return json.loads(value) if isinstance(value, str) else value


def is_set(flag):
    return flag in (True, "true", "1")


def unescape(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def escape(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def pings_a_crowd(args):
    """Rich text is left out: its text elements are never parsed."""
    markdown = [b["text"] for b in nested(args.get("blocks", [])) if b["type"] == "markdown"]
    markdown = "\n".join([args.get("markdown_text", ""), *markdown])
    return bool(
        is_set(args.get("link_names"))
        or args.get("parse") == "full"
        or MASS_MENTION.search(f"{args.get('text', '')}\n{markdown}")
        or BARE_MASS_MENTION.search(ESCAPE_OR_CODE.sub(" ", markdown))
    )


def has_markdown(args):
    blocks = nested(args.get("blocks", []))
    return "markdown_text" in args or any(block["type"] == "markdown" for block in blocks)


def read_content(args):
    """The text that a reader sees, and the buttons."""
    text, blocks = args.get("text", ""), nested(args.get("blocks", []))
    if "markdown_text" in args:
        if "text" in args or "blocks" in args:
            raise ViolationError("markdown_text_conflict")
        blocks = [{"type": "markdown", "text": args["markdown_text"]}]
    if len(text.encode()) > 4000:
        raise ViolationError("msg_too_long")
    shown, buttons = _read_blocks(blocks) if blocks else (unescape(text), {})
    if not shown.strip():
        raise ViolationError("no_text")
    return INVISIBLE.sub("", shown), buttons


def _read_blocks(blocks):
    if len(blocks) > 50:
        raise ViolationError("invalid_blocks", reason="more than 50 blocks")
    if sum(len(block["text"]) for block in blocks if block["type"] == "markdown") > 12_000:
        raise ViolationError("msg_blocks_too_long")
    texts, buttons = [], {}
    for block in blocks:
        match block:
            case {"type": "markdown", "text": str(text)}:
                texts.append(unescape(ESCAPE_OR_CODE.sub(lambda m: m["escaped"] or m[0], text)))
            case {"type": "rich_text", "elements": [{"type": "rich_text_section"} as section]}:
                texts.extend(e.get("text") or f"<@{e['user_id']}>" for e in section["elements"])
            case {"type": "actions", "elements": [_, *_] as elements}:
                buttons |= _read_buttons(elements)
            case _:
                raise ViolationError("invalid_blocks", reason=f"a bad {block['type']} block")
    if sum(map(len, texts)) > 13_000:
        raise ViolationError("msg_blocks_too_long")
    return "\n".join(texts), buttons


def _read_buttons(elements):
    distinct = len({element["action_id"] for element in elements}) == len(elements) <= 25
    if not distinct or not all(
        element["type"] == "button"
        and element["text"]["type"] == "plain_text"
        and 0 < len(element["text"]["text"]) <= 75
        and 0 < len(element["value"]) <= 2000
        and len(element["action_id"]) <= 255
        for element in elements
    ):
        raise ViolationError("invalid_blocks", reason="a bad button")
    return {element["text"]["text"]: element["value"] for element in elements}


def read_metadata(args):
    match nested(args.get("metadata")):
        case None:
            return None
        case {"event_type": str(kind), "event_payload": dict()} as metadata:
            if re.fullmatch(r"[\w-]+", kind):
                return metadata
    raise ViolationError("invalid_metadata_schema")


class Allowance:
    """A token bucket for one method, or for the posts to one channel."""

    def __init__(self, method):
        if method == "chat.postMessage":
            self.per_second, self.burst = 1, 5
        else:
            per_minute = 100 if method.startswith(("users.info", "files.", "chat.postE")) else 50
            self.per_second, self.burst = per_minute / 60, per_minute // 2
        self.left, self.at = self.burst, time.monotonic()

    def take(self):
        """Zero if the call may pass, or else the seconds to wait."""
        now = time.monotonic()
        self.left = min(self.burst, self.left + (now - self.at) * self.per_second)
        self.at = now
        if self.left < 1:
            return (1 - self.left) / self.per_second
        self.left -= 1
        return 0
