"""OpenClaw's ids and names, as laneway writes them."""

import re
from collections.abc import Container
from itertools import count

from laneway.config.openclaw.source import Node
from laneway.domain.access import EVERYONE

_WRAPPING = re.compile(r"^(?:(?:telegram|tg|slack|discord|user|channel|group):)+|^<[@#]!?|>$", re.I)
_SLACK_ID = re.compile(r"[A-Z][A-Z0-9]+|[uwcgd][a-z]*[0-9][a-z0-9]*")
_NUMBER = re.compile(r"-?[0-9]+")


def id_in(text: str, platform: str) -> str | None:
    """None for a handle or a name, which may belong to someone else tomorrow."""
    other = re.match(r"(telegram|tg|slack|discord):", text.lower())
    if other and other[1].replace("tg", "telegram") != platform:
        return None
    bare = _WRAPPING.sub("", text.strip())
    return bare.upper() if (_SLACK_ID if platform == "slack" else _NUMBER).fullmatch(bare) else None


def senders(node: Node, platform: str) -> frozenset[str]:
    found = set()
    for entry in node.items():
        if sender := (EVERYONE if entry.text() == EVERYONE else id_in(entry.text(), platform)):
            found.add(sender)
        else:
            entry.note("is not an id, so it was left out. Let that person in with `laneway pair`")
    return frozenset(found)


def free_name(wanted: str, taken: Container[str]) -> str:
    name = re.sub(r"[^\w.-]+", "-", wanted).lstrip(".-")[:56] or "unnamed"
    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)
