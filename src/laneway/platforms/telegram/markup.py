"""Telegram's HTML: that of an ordinary message, and that of a rich one."""

import html
import re
from collections.abc import Sequence
from operator import le

from msgspec.structs import replace

from laneway.domain.posts import Part
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import Block, Code, Link, Prose, Span, Table
from laneway.platforms.markdown.dialect import Dialect, Load, listed, utf16_length
from laneway.platforms.markdown.hypertext import HtmlDialect

MAX_CHARACTERS = 4_096
MAX_RAW_BYTES = 32_768
MAX_ENTITIES = 100
MAX_RICH_BLOCKS = 500
MAX_TABLE_COLUMNS = 20
MAX_TABLE_ROWS = 200

_LARGEST_ROW = (MAX_CHARACTERS // 2, MAX_RAW_BYTES // 4, MAX_ENTITIES // 2)
_TAGS = {"strong": "b", "em": "i", "s": "s"}
_QUOTE_SEAM = re.compile(r"</blockquote>(\n+)<blockquote>")


class _Rich(HtmlDialect):
    limits = (MAX_RAW_BYTES, MAX_RICH_BLOCKS)
    table_layout = "<table>{head}{body}</table>"

    def load(self, block: Block, part: Part) -> Load:
        # A paragraph may bring a quote, a list and an item with it, and each counts as a block.
        return len(part.rich.encode()), len(block) + 2 if isinstance(block, Table) else 4

    def keeps(self, table: Table) -> bool:
        return True


class _Telegram(Dialect):
    """A message is cut to fit the ordinary form, so that it can fall back on that by itself."""

    limits = (MAX_CHARACTERS, MAX_RAW_BYTES, MAX_ENTITIES)

    def load(self, block: Block, part: Part) -> Load:
        # The plain text holds all that the HTML shows, so its length stands for both.
        return utf16_length(part.plain), len(part.rich.encode()), part.rich.count("</")

    def escape(self, text: str) -> str:
        return html.escape(text, quote=False)

    def escape_plain(self, text: str) -> str:
        return text

    def prose(self, block: Prose, indent: int) -> str:
        spans = block.spans
        if block.heading:
            spans = tuple(replace(span, marks=("strong", *span.marks)) for span in spans)
        text = listed("".join(map(self._span, spans)), block, indent)
        return f"<blockquote>{text}</blockquote>" if block.quoted else text

    def code(self, block: Code) -> Part:
        text = self.escape(block.body)
        if block.language:
            text = f'<code class="language-{block.language}">{text}</code>'
        return Part(f"<pre>{text}</pre>", block.body)

    def keeps(self, table: Table) -> bool:
        if len(table) > MAX_TABLE_ROWS or len(table.header) > MAX_TABLE_COLUMNS:
            return False
        rows = (table.slice(number, number + 1) for number in range(len(table)))
        loads = (self.load(row, self.table(row)) for row in rows)
        return all(all(map(le, load, _LARGEST_ROW)) for load in loads)

    def structured(self, blocks: Sequence[Block]) -> str:
        if not any(map(_needs_structure, blocks)):
            return ""
        whole, *more = splitting.fill(blocks, _RICH)
        return "" if more else whole.rich

    def tidy(self, rich: str) -> str:
        return _QUOTE_SEAM.sub(r"\1", rich)

    def _span(self, span: Span) -> str:
        text = self.escape(span.text)
        # Code can't be inside another entity. Of code and a link, the link says more.
        if span.code and not span.link:
            return f"<code>{text}</code>"
        for mark in reversed(dict.fromkeys(span.marks)):
            if isinstance(mark, Link):
                text = f'<a href="{self.escape(mark.target)}">{text}</a>'
            else:
                text = f"<{_TAGS[mark]}>{text}</{_TAGS[mark]}>"
        return text


def _needs_structure(block: Block) -> bool:
    return isinstance(block, Table) or (isinstance(block, Prose) and block.heading > 0)


_DIALECT, _RICH = _Telegram(), _Rich()


def split(markdown: str) -> list[Part]:
    return splitting.split(markdown, _DIALECT)
