"""The platforms that a config may name, and their addresses and links as people write them."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from urllib.parse import unquote

from msgspec.structs import astuple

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


def parse_link(text: str) -> Link | None:
    if len(text) > _LONGEST_LINK or not (url := _URL.fullmatch(text.strip())):
        return None
    return next((link for one in DESCRIPTORS.values() if (link := one.link(url[1]))), None)


def parse_address(text: str) -> Address:
    """Ids may be typed as they are, or percent-encoded as they are in keys."""
    platform, _, rest = text.partition(":")
    account, _, ids = rest.partition(":")
    split = DESCRIPTORS[platform].split_ids(ids) if platform in DESCRIPTORS else ids.split(":")
    parts = [unquote(part) for part in (platform, account, *split)]
    if len(parts) > 4 or not all(parts):
        raise ValueError(f"{text!r} is not PLATFORM:ACCOUNT:CHAT or PLATFORM:ACCOUNT:CHAT:THREAD")
    return Address(*parts)


def show_address(address: Address) -> str:
    """With its ids as they are, unless `parse_address` would then read another address."""
    plain = ":".join(filter(None, astuple(address)))
    with suppress(ValueError):
        if plain.isprintable() and parse_address(plain) == address:
            return plain
    return str(address)


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}"
