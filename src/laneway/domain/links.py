"""The links that "Copy link" gives for a message."""

import re

from msgspec import Struct

_SLACK = re.compile(r"([\w-]+\.)*slack\.com/archives/(?P<chat>\w+)/p(?P<s>\d+)(?P<us>\d{6})")
_TELEGRAM = re.compile(r"(t|telegram)\.me/(c/(?P<chat>\d+)|[a-z]\w+)(/\d+)?/(?P<id>\d+)", re.I)
_DISCORD = re.compile(r"(\w+\.)?discord(app)?\.com/channels/(\d+|@me)/(?P<chat>\d+)/(?P<id>\d+)")
_BARE = re.compile(r"<?(?:https?://)?([^?#>|\s]*?)/?(?:[?#>|].*)?", re.DOTALL)
_LONGEST = 1000


class Link(Struct, frozen=True):
    platform: str
    message: str
    chat: str | None
    """None for a public Telegram group, whose link has its name. On Discord it may be a thread."""


def parse_link(text: str) -> Link | None:
    if len(text) > _LONGEST or not (bare := _BARE.fullmatch(text.strip())):
        return None
    if found := _SLACK.fullmatch(bare[1]):
        return Link("slack", f"{found['s']}.{found['us']}", found["chat"])
    if found := _TELEGRAM.fullmatch(bare[1]):
        return Link("telegram", found["id"], found["chat"] and f"-100{found['chat']}")
    if found := _DISCORD.fullmatch(bare[1]):
        return Link("discord", found["id"], found["chat"])
    return None


def parse_turn_id(text: str) -> int | None:
    found = re.fullmatch(r"(?:#|turn )?([0-9]{1,18})", text.strip())
    return int(found[1]) if found else None
