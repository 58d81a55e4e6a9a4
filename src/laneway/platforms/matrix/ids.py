"""Matrix ids as people write them: in addresses, with their colons, and in links."""

import re
from urllib.parse import quote, unquote

from laneway.domain import keys
from laneway.domain.links import Link

# A room's id or alias, and an event's id. No server's name holds a $, so the thread starts there.
_TYPED = r"(?P<chat>[!#][^:\s]+(?::[^$\s]*[^$:\s])?)(?::(?P<thread>\$\S+))?"
# matrix.to, and the same in the address bar of a web client.
_LINK = r"(matrix\.to/#|[^#]+#/room)/([!#]|%21|%23)[^/?]+/(?P<event>(\$|%24)[^?]+)(\?.*)?"


def split_ids(text: str) -> list[str]:
    if text.startswith(("%21", "%23")):
        return keys.split(text)
    found = re.fullmatch(_TYPED, text)
    return [*filter(None, found.groups())] if found else []


def link(url: str) -> Link | None:
    if found := re.fullmatch(_LINK, url):
        # The link may have an alias, and one room can be two chats. An event's id is enough.
        return Link("matrix", unquote(found["event"]), None, or_in="!")
    return None


def link_to(room: str, event: str) -> str:
    return "https://matrix.to/#/" + "/".join(quote(id_, safe="") for id_ in (room, event) if id_)
