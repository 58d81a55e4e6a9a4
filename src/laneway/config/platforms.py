"""The platforms that a config may name, and their addresses and links as people write them."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Literal
from urllib.parse import unquote

from laneway.config.problems import quoted
from laneway.domain import keys
from laneway.domain.conversation import TERMINAL_PLATFORM, Address
from laneway.domain.links import Link
from laneway.platforms import NAMES
from laneway.platforms.descriptor import Descriptor

DESCRIPTORS: Mapping[str, Descriptor] = {
    name: import_module(f"laneway.platforms.{name}.descriptor").DESCRIPTOR for name in NAMES
}
PLATFORMS = (*DESCRIPTORS, TERMINAL_PLATFORM)
LABELS = {name: one.label for name, one in DESCRIPTORS.items()} | {TERMINAL_PLATFORM: "Terminal"}

# Chats put a link between angle brackets, and Slack adds its label after a bar.
_URL = re.compile(r"<?(?:https?://)?([^>|\s]*)(?:[>|].*)?", re.DOTALL)
_LONGEST_LINK = 2000

IdKind = Literal["chat", "thread", "sender"]
_HOW_TO_FIND: Mapping[IdKind, str] = {
    "chat": "Send the bot `!whoami` in that chat to see its id",
    "thread": "Send the bot `!whoami` in that thread to see its id",
    "sender": "Use a name from [people], or the id that `!whoami` shows to that person",
}


def parse_link(text: str) -> Link | None:
    if len(text) > _LONGEST_LINK or not (url := _URL.fullmatch(text.strip())):
        return None
    return next((link for one in DESCRIPTORS.values() if (link := one.link(url[1]))), None)


def parse_address(text: str) -> Address:
    """Ids may be typed as they are, or percent-encoded as they are in keys.

    The text of a `ValueError` is to follow the name of the key or option.
    """
    platform, _, rest = text.strip().partition(":")
    account, _, ids = rest.partition(":")
    descriptor = DESCRIPTORS.get(platform)
    split_ids = descriptor.split_ids if descriptor else keys.split
    parts = [unquote(platform), unquote(account), *split_ids(ids)]
    if len(parts) in (3, 4) and all(parts):
        return Address(*parts)
    example = f"{platform}:work:{descriptor.chat_example}" if descriptor else "slack:work:C123"
    raise ValueError(f'must be PLATFORM:ACCOUNT:CHAT, with :THREAD if wanted, as in "{example}"')


def as_typed(address: Address | str) -> str:
    """For people to read: with its ids as they are, unless that would be another address."""
    stored = str(address)
    plain = unquote(stored)
    with suppress(ValueError):
        read = parse_address(plain)
        if read.platform in DESCRIPTORS and plain.isprintable() and str(read) == stored:
            return plain
    return stored


def id_fault(kind: IdKind, text: str, platform: str | None) -> str | None:
    """What to say of a text that is no id of this kind on a platform, or with None on any."""
    if platform and platform not in DESCRIPTORS:
        return None
    candidates = [DESCRIPTORS[platform]] if platform else DESCRIPTORS.values()
    if any(re.fullmatch(getattr(one, f"{kind}_id"), text) for one in candidates):
        return None
    where = LABELS[platform] if platform else "any platform"
    return f"{quoted(text)} is not a {kind}'s id on {where}. {_HOW_TO_FIND[kind]}"


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last
