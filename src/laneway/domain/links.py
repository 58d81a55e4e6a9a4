"""How a person points at a message or at a turn."""

import re

from msgspec import Struct


class Link(Struct, frozen=True):
    """What a platform's link to a message tells."""

    platform: str
    message: str
    chat: str | None
    """None where the link has the chat's name, and not its id."""
    or_in: str | None = None
    """Where `chat` may not find the message: how the ids start of the chats that may hold it."""


def parse_turn_id(text: str) -> int | None:
    found = re.fullmatch(r"(?:#|turn )?([0-9]{1,18})", text.strip())
    return int(found[1]) if found else None
