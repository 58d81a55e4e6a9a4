"""Markdown for Slack's `markdown` block, and escaped text for `text`."""

import html
import re

from laneway.domain.posts import Part
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import Block, Code, Prose, Spans, Table, unmarked
from laneway.platforms.markdown.dialect import Load, utf16_length
from laneway.platforms.markdown.markers import BREAKER, MarkerDialect

MAX_CHARACTERS = 12_000
# Slack rewrites the Markdown into other blocks, whose limits then apply. Two are left for buttons.
MAX_BLOCKS = 47
MAX_TABLE_ROWS = 100
MAX_TABLE_COLUMNS = 20
MAX_TABLE_CHARACTERS = 10_000
LONGEST_ROW = 4_000

_DELIMITERS = {"left": "---", "center": ":-:", "right": "--:"}
_ENTITY_START = re.compile(r"&(?=#?\w+;)")
_BARE_MENTION = re.compile(r"@(?<!\w@)(?=(?i:here|channel|everyone)\b|[UW][A-Z0-9]{8,}\b)")
# Slack doesn't say whether it reads tokens and entities in code. If it doesn't, an escape would
# show; if it does, these would ping or change. Breaking them up is right in both cases.
_LIVE_IN_CODE = re.compile(
    r"<(?=@|#[A-Z]|!(?!--|\[|(?i:doctype))|(?i:https?://|mailto:))|&(?=(?:amp|lt|gt);)"
)


class _Slack(MarkerDialect):
    limits = (MAX_CHARACTERS, MAX_CHARACTERS, MAX_BLOCKS, MAX_TABLE_ROWS, MAX_TABLE_CHARACTERS)
    deepest_heading = 6

    def load(self, block: Block, part: Part) -> Load:
        rich, plain = utf16_length(part.rich), utf16_length(part.plain)
        # A heading or a table is a block of its own, and the text after it starts another.
        if isinstance(block, Table):
            return rich, plain, 2, len(block.rows) + 1, rich
        return rich, plain, 2 if isinstance(block, Prose) and block.heading else 0, 0, 0

    def escape(self, text: str) -> str:
        return _disarm(_ENTITY_START.sub("&amp;", super().escape(text)))

    def escape_plain(self, text: str) -> str:
        return _disarm(text.replace("&", "&amp;"))

    def escape_code(self, code: str) -> str:
        return _LIVE_IN_CODE.sub(rf"\g<0>{BREAKER}", code)

    def link(self, label: str, target: str) -> str:
        return f"[{label}]({target})"

    def code(self, block: Code) -> Part:
        return Part(self.fence(block.body, block.language), html.escape(block.body, quote=False))

    def keeps(self, table: Table) -> bool:
        return len(table.header) <= MAX_TABLE_COLUMNS and all(
            max(utf16_length(self._row(row)), utf16_length(self._plain_row(row))) <= LONGEST_ROW
            for row in (table.header, *table.rows)
        )

    def table(self, table: Table) -> Part:
        delimiters = " | ".join(_DELIMITERS[alignment] for alignment in table.alignments)
        rich = [self._row(table.header), f"| {delimiters} |", *map(self._row, table.rows)]
        return Part("\n".join(rich), "\n".join(map(self._plain_row, (table.header, *table.rows))))

    def _row(self, cells: tuple[Spans, ...]) -> str:
        return "| " + " | ".join(self.inline(cell).replace("|", "\\|") for cell in cells) + " |"

    def _plain_row(self, cells: tuple[Spans, ...]) -> str:
        return self.escape_plain("| " + " | ".join(map(unmarked, cells)) + " |")


def _disarm(text: str) -> str:
    return _BARE_MENTION.sub(f"@{BREAKER}", text).replace("<", "&lt;").replace(">", "&gt;")


_DIALECT = _Slack()


def split(markdown: str) -> list[Part]:
    return splitting.split(markdown, _DIALECT)
