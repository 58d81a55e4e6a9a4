"""What Telegram accepts in a request."""

import json
import re
from collections import defaultdict, deque
from functools import cache
from html import unescape

from aiohttp import web

from tests.support import outside

FIXTURES = outside.FOLDER / "telegram"

TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "a", "code", "pre"}
TAGS |= {"blockquote", "tg-spoiler", "span", "tg-emoji"}
_TAG = re.compile(r'<(/?)([a-z-]+)(?:\s+[a-z-]+(?:="[^"<>]*")?)*>|<')
BLOCK_TAGS = {"p", "pre", "blockquote", "ul", "ol", "li", "table", "tr"}
BLOCK_TAGS |= {f"h{level}" for level in range(1, 7)}
_RICH_TAG = re.compile(r'<(/?)([a-z\d]+)(?:\s+[a-z-]+="[^"<>]*")*>|<')
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);")
_SCALARS = {"Integer": int, "String": str, "Boolean": bool, "Float": float}
_SCALARS["InputFile"] = web.FileField


class ApiError(Exception):
    def __init__(self, code, description, **parameters):
        super().__init__(description)
        self.code = code
        self.reply = {"ok": False, "error_code": code, "description": description}
        if parameters:
            self.reply["parameters"] = parameters


class ViolationError(ApiError):
    """A request that a correct client never makes."""

    def __init__(self, description):
        super().__init__(400, f"Bad Request: {description}")


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


def parse_html(source):
    """The text that a reader sees, and how many entities it has."""
    if "<" not in source and "&" not in source:
        return source, 0
    open_tags, count = [], 0
    for tag in _TAG.finditer(source):
        closes, name = tag.groups()
        if name not in TAGS:
            raise ViolationError(f'can\'t parse entities: Unsupported start tag "{name or ""}"')
        if not closes:
            count += not (name == "code" and open_tags[-1:] == ["pre"])
            open_tags.append(name)
        elif not open_tags or open_tags.pop() != name:
            raise ViolationError("can't parse entities: Unmatched end tag")
    if open_tags:
        raise ViolationError("can't parse entities: Can't find end tag")
    return _ENTITY.sub(lambda entity: unescape(entity[0]), _TAG.sub("", source)), count


def read_text(parameters):
    text, entities = parameters.get("text", ""), 0
    if len(text.encode()) > 32_768:
        raise ViolationError("text is too long")
    if parameters.get("parse_mode") == "HTML":
        text, entities = parse_html(text)
    if entities > 100:
        raise ViolationError("formatting past 100 entities would be dropped")
    if not text.strip():
        raise ViolationError("message text is empty")
    if len(text) > 4096:
        raise ViolationError("message is too long")
    return text


def read_rich(parameters):
    """The text that a reader sees, and the tags of its blocks."""
    source, open_tags, blocks = parameters["rich_message"]["html"], [], []
    for tag in _RICH_TAG.finditer(source):
        closes, name = tag.groups()
        if name not in TAGS | BLOCK_TAGS | {"br", "th", "td"}:
            raise ViolationError(f'can\'t parse rich message: Unsupported tag "{name or ""}"')
        if closes and open_tags[-1:] != [name]:
            raise ViolationError("can't parse rich message: Unmatched end tag")
        if closes:
            open_tags.pop()
        elif name != "br":
            open_tags.append(name)
            blocks += {name} & BLOCK_TAGS
    columns = [len(re.findall("<t[hd]>", row)) for row in source.split("<tr>")]
    if open_tags or len(source) > 32_768 or len(blocks) > 500 or max(columns) > 20:
        raise ViolationError("RICH_MESSAGE_INVALID")
    spaced = re.sub("</t[hd]>", " ", re.sub("<br>|</tr>|</li>", "\n", source))
    return unescape(_RICH_TAG.sub("", spaced)), blocks


def read_buttons(parameters):
    rows = parameters.get("reply_markup", {}).get("inline_keyboard", ())
    buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
    if not all(1 <= len(data.encode()) <= 64 for data in buttons.values()):
        raise ViolationError("BUTTON_DATA_INVALID")
    return buttons


class FloodControl:
    """About one a second in a chat with short bursts, 20 a minute in a group, 30 a second."""

    def __init__(self):
        self._calls = defaultdict(deque)

    def count(self, chat, now):
        windows = [("bot", 30, 1), (chat, 20, 60) if chat.startswith("-") else (chat, 8, 4)]
        for key, most, seconds in windows:
            calls = self._calls[key]
            while calls and calls[0] <= now - seconds:
                calls.popleft()
            if len(calls) >= most:
                raise too_many_requests(int(calls[0] + seconds - now) + 1)
        for key, _, _ in windows:
            self._calls[key].append(now)


def too_many_requests(seconds):
    return ApiError(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


@cache
def _schema():
    path = FIXTURES / "bot-api-schema.json"
    if not path.exists():
        return None
    schema = json.loads(path.read_text())
    # The schema is that of Bot API 10.1, and 10.3 added this.
    can_stop = {"name": "can_stop", "types": ["Boolean"], "required": False}
    schema["methods"]["sendMessageDraft"]["fields"].append(can_stop)
    return schema


def check_schema(method, parameters):
    if _schema() and (problem := _problem(_schema()["methods"][method], parameters)):
        raise ViolationError(f"{method}: {problem}")


def _problem(definition, value):
    fields = {field["name"]: field for field in definition.get("fields", ())}
    if unknown := value.keys() - fields.keys():
        return f"unknown fields {sorted(unknown)}"
    for name, field in fields.items():
        if name not in value:
            if field["required"]:
                return f"{name} is missing"
        elif not any(_is_a(kind, value[name]) for kind in field["types"]):
            return f"{name} is not {' or '.join(field['types'])}"
    return None


def _is_a(kind, value):
    if kind in _SCALARS:
        return type(value) is _SCALARS[kind]
    if kind.startswith("Array of "):
        item = kind.removeprefix("Array of ")
        return isinstance(value, list) and all(_is_a(item, each) for each in value)
    definition = _schema()["types"][kind]
    if "subtypes" in definition:
        return any(_is_a(subtype, value) for subtype in definition["subtypes"])
    return isinstance(value, dict) and not _problem(definition, value)
