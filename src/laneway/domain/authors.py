"""Whose name a turn's commits bear."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from msgspec import Struct

from laneway.domain.turns import Turn

# Git drops these from a name, and refuses one that has nothing else.
_NOT_IN_A_NAME = re.compile(r"""[<>\x00-\x1f\ud800-\udfff]|^[\s.,:;"'\\]+|[\s,:;"'\\]+$""")
_NOT_IN_AN_ADDRESS = re.compile(r"[^a-z0-9_-]+")


class Author(Struct, frozen=True):
    name: str
    email: str


NOBODY = Author("laneway", "laneway@localhost")


def listed(authors: Mapping[str, str], person: str) -> Author | None:
    """`authors` is the config's table, and `person` is as `Rules.person_of` names them."""
    if (entry := authors.get(unquote(person))) is None:
        return None
    name, _, email = entry.removesuffix(">").partition("<")
    return Author(name.strip(), email)


def in_chat(speaker: str, sender: str, platform: str) -> Author:
    """Anyone can take any name in a chat, so the address holds their id. It gets no mail."""
    mailbox = _NOT_IN_AN_ADDRESS.sub(".", sender.lower()).strip(".") or "someone"
    name = _NOT_IN_A_NAME.sub("", speaker.removesuffix(f" ({sender})"))
    return Author(
        name if re.search(r"""[^\s.,:;"'\\]""", name) else mailbox, f"{mailbox}@{platform}.invalid"
    )


def of_turn(authors: Mapping[str, str], turn: Turn) -> Author:
    if not turn.sender:
        return Author(turn.agent, NOBODY.email)
    return listed(authors, turn.owner) or in_chat(turn.speaker, turn.sender, turn.address.platform)
