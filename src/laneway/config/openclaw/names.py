"""OpenClaw's ids and names, as laneway writes them."""

import re
from collections.abc import Container
from itertools import count

from laneway.config.openclaw.source import Node
from laneway.config.platforms import DESCRIPTORS
from laneway.domain.access import EVERYONE

_PLATFORM = "telegram|tg|slack|discord|matrix"
_WRAPPING = re.compile(rf"^(?:(?:{_PLATFORM}|user|channel|group|room):)+|^<[@#]!?|>$", re.I)
_NUMBER = r"-?[0-9]+"
_IDS = {
    "telegram": _NUMBER,
    "slack": r"[A-Z][A-Z0-9]+|[uwcgd][a-z]*[0-9][a-z0-9]*",
    "discord": _NUMBER,
    "matrix": r"@[^:\s]+:\S+|!\S+",
}


def id_in(text: str, platform: str) -> str | None:
    """None for a handle, an alias or a name, which may belong to someone else tomorrow."""
    other = re.match(f"({_PLATFORM}):", text.lower())
    if other and other[1].replace("tg", "telegram") != platform:
        return None
    bare = _WRAPPING.sub("", text.strip())
    if not re.fullmatch(_IDS[platform], bare):
        return None
    found, known = bare.upper() if platform == "slack" else bare, DESCRIPTORS[platform]
    return found if re.fullmatch(f"{known.sender_id}|{known.chat_id}", found) else None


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
