"""Blocks and attachments as the text of a message, with Slack's own escapes and mentions."""

import re
from collections.abc import Iterable
from itertools import count

from laneway.domain.text import fenced, quoted
from laneway.platforms.markdown import writing
from laneway.platforms.payloads import Json

# Where the kinds of block that have no rule of their own keep what they show, in reading order.
_SHOWN = (
    *("title", "subtitle", "label", "text", "body", "description", "details", "output", "fields"),
    *("elements", "element", "tasks", "sources", "blocks", "child_blocks", "accessory", "actions"),
    "placeholder",
)


def body(raw: Json) -> str:
    """Beside blocks, `text` is for notifications. It counts only if it says more than they do."""
    text, blocks = raw.get("text") or "", raw.get("blocks") or ()
    # Slack's own clients write both from what was typed.
    if text and "bot_id" not in raw and all(block["type"] == "rich_text" for block in blocks):
        return text
    shown = _each(blocks)
    return writing.paragraphs([text if _words(text) - _words(shown) or not shown else "", shown])


def card(attachment: Json) -> str:
    """All of an attachment but its author."""
    get = attachment.get
    # Its tables are left to `tables`, since people's pasted ones come this way too.
    blocks = [block for block in get("blocks") or () if block["type"] != "table"]
    for shared in get("message_blocks") or ():
        blocks += shared["message"].get("blocks") or ()
    is_message = get("is_share") or get("is_msg_unfurl")
    fields = (filter(None, [one.get("title"), one.get("value")]) for one in get("fields") or ())
    parts = [
        get("pretext"),
        _link(get("title"), get("title_link")),
        body({"text": get("text"), "blocks": blocks}),
        *(": ".join(map(str, field)) for field in fields),
        writing.named("image", None, get("image_url")) if get("image_url") else "",
        _each(get("actions") or (), " "),
        # Nothing says who may see a private message that this one links to in its turn.
        *(card(one) for one in get("attachments") or () if not one.get("private_channel_prompt")),
        "" if is_message else get("footer"),
    ]
    return writing.lines(parts) or ("" if tables(attachment) else get("fallback", ""))


def tables(attachment: Json) -> str:
    return _each(block for block in attachment.get("blocks") or () if block["type"] == "table")


def _each(nodes: Iterable[Json], separator: str = "\n") -> str:
    return separator.join(filter(None, map(_node, nodes)))


def _node(node: Json | list[Json] | str | None) -> str:
    if not isinstance(node, dict):
        return _each(node) if isinstance(node, list) else node or ""
    match node:
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"type": "text", "text": str(text), "style": {"code": True}}:
            return writing.code(_escape(text))
        case {"type": "text", "text": str(text), "style": {"strike": True}}:
            return f"~{_escape(text)}~"
        case {"type": "text" | "plain_text" | "raw_text" | "markdown", "text": str(text)}:
            return _escape(text)
        case {"type": "raw_number"}:
            return str(node.get("text") or node["value"])
        case {"type": "user", "user_id": user}:
            return f"<@{user}>"
        case {"type": "usergroup", "usergroup_id": group}:
            return f"<!subteam^{group}>"
        case {"type": "channel", "channel_id": chat}:
            return f"<#{chat}>"
        case {"type": "broadcast", "range": everyone}:
            return f"<!{everyone}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "date"}:
            return str(node.get("fallback") or node["timestamp"])
        case {"type": "color", "value": str(colour)}:
            return colour
        case {"type": "button"}:
            return writing.named("button", _node(node.get("text")), node.get("url"))
        case {"type": "image" | "video" as kind}:
            label = _node(node.get("title")) or _escape(node.get("alt_text", ""))
            return writing.named(kind, label, node.get("image_url") or node.get("video_url"))
        case {"url": str(url)}:
            return _link(_node(node.get("text")), url)
        case {"type": "rich_text_section", "elements": elements}:
            return _each(elements, "").removesuffix("\n")
        case {"type": "rich_text_preformatted", "elements": elements}:
            return fenced(_each(elements, ""))
        case {"type": "rich_text_quote", "elements": elements}:
            return quoted(_each(elements, ""))
        case {"type": "rich_text_list"}:
            return _list(node)
        case {"type": "context" | "actions", "elements": elements}:
            return _each(elements, " ")
        case {"rows": rows}:
            return writing.table([[_node(cell) for cell in row] for row in rows])
    return _each(node[key] for key in _SHOWN if key in node)


def _list(node: Json) -> str:
    numbers, indent = count(node.get("offset", 0) + 1), "   " * min(node.get("indent", 0), 8)
    is_ordered = node.get("style") == "ordered"
    return writing.lines(
        writing.list_item(indent + (f"{next(numbers)}." if is_ordered else "-"), _node(item))
        for item in node["elements"]
    )


def _link(label: str | None, url: str | None) -> str:
    return f"<{url}|{label}>" if label and url and "<" not in label else writing.link(label, url)


def _escape(text: str) -> str:
    # Slack's events have some of these escaped already, and `&` only matters in front of them.
    return text.replace("<", "&lt;").replace(">", "&gt;")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text))
