"""Matrix's HTML, and the plain body that goes with it."""

import json
import re
from urllib.parse import quote

from laneway.domain.posts import Mention, Part
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import Block, Table
from laneway.platforms.markdown.dialect import Load
from laneway.platforms.markdown.hypertext import HtmlDialect

# An event holds 65,536 bytes. Encryption adds a third, and the rest is for the envelope.
MAX_BYTES = 40_000

_LARGEST_ROW = MAX_BYTES // 4
_ROOM_PING = re.compile("@(?=room)", re.IGNORECASE)


class _Matrix(HtmlDialect):
    limits = (MAX_BYTES,)

    def load(self, block: Block, part: Part) -> Load:
        return (_size(part),)

    def escape(self, text: str) -> str:
        return super().escape(without_ping(text))

    def escape_plain(self, text: str) -> str:
        return without_ping(text)

    def keeps(self, table: Table) -> bool:
        rows = (table.slice(number, number + 1) for number in range(len(table)))
        return all(_size(self.table(row)) <= _LARGEST_ROW for row in rows)


def _size(part: Part) -> int:
    """As JSON with every other character than ASCII escaped, which is what gets encrypted."""
    return len(json.dumps(part.rich)) + len(json.dumps(part.plain))


def without_ping(text: str) -> str:
    """An empty `m.mentions` stops the ping, but older servers and clients go by the text."""
    return _ROOM_PING.sub("@\u200b", text)


_DIALECT = _Matrix()


def split(markdown: str) -> list[Part]:
    return splitting.split(markdown, _DIALECT)


def literal(text: str) -> Part:
    """One paragraph, in which nothing is markup."""
    return Part(f"<p>{_DIALECT.escape(text)}</p>", without_ping(text))


def pill(who: Mention) -> Part:
    link = (
        f'<a href="https://matrix.to/#/{quote(who.id, safe="@:")}">{_DIALECT.escape(who.name)}</a>'
    )
    return Part(f"<p>{link}</p>", without_ping(who.name))
