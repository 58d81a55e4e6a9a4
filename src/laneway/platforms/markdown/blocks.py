"""A text as a flat list of blocks, each of which knows where it is best cut.

A block is cut by position, so that taking one message from a huge block never copies the rest.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, groupby
from typing import ClassVar, Literal
from unicodedata import combining, east_asian_width

from msgspec import Struct
from msgspec.structs import replace

Style = Literal["strong", "em", "s"]
Alignment = Literal["left", "center", "right"]

BULLET = "-"
WIDEST_PADDED_COLUMN = 40
# A phone wraps longer lines of code, and the columns are then lost.
WIDEST_AS_CODE = 42
# A header is repeated for every row, which a long one would make far longer than its table.
_LONGEST_LABEL = 80

# Finds a visible character. A platform refuses a message that has none.
has_ink = re.compile(r"[^\s\u180e\u200b-\u200f\u202a-\u202e\u2060\u2800\ufeff\ufffc]").search


class Link(Struct, frozen=True):
    target: str


Marks = tuple[Style | Link, ...]


class Span(Struct, frozen=True):
    text: str
    marks: Marks = ()
    """Outermost first."""
    code: bool = False

    @property
    def link(self) -> Link | None:
        return next((mark for mark in self.marks if isinstance(mark, Link)), None)

    @property
    def is_bare_url(self) -> bool:
        return bool(self.marks) and not self.code and self.marks[-1] == Link(self.text)


Spans = tuple[Span, ...]


class Prose(Struct, frozen=True, dict=True):
    """A paragraph, a heading, or the first paragraph of a list item."""

    spans: Spans
    heading: int = 0
    quoted: bool = False
    depth: int = 0
    """How many lists it is in."""
    marker: str = ""
    """`BULLET` or a number with its dot, if it starts a list item."""
    tight: bool = False
    """A list item with no blank line before it."""

    usual_length: ClassVar[int] = 512

    def __len__(self) -> int:
        return self._offsets[-1]

    def slice(self, start: int, end: int) -> "Prose":
        first, last = self._span_at(start), self._span_at(end - 1)
        spans = list(self.spans[first : last + 1])
        for edge, index in (0, first), (-1, last):
            if not spans[edge].is_bare_url:
                left, right = self._offsets[index : index + 2]
                spans[edge] = replace(
                    spans[edge], text=self._text[max(left, start) : min(right, end)]
                )
        return replace(self, spans=trimmed(spans), marker="" if start else self.marker)

    def break_before(self, start: int, end: int) -> int:
        """The last good place to cut, or `start` if there is none."""
        middle = (start + end) // 2
        after_line = self._text.rfind("\n", middle, end) + 1
        position = after_line or self._text.rfind(" ", middle, end) + 1
        index = self._span_at(position or end)
        if self.spans[index].code or self.spans[index].link:
            return max(start, self._offsets[index])
        return position or start

    def force_break(self, start: int, end: int) -> int:
        return _break_line(self._text, start, end)

    def _span_at(self, position: int) -> int:
        return bisect_right(self._offsets, position) - 1

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate(map(len, self._pieces), initial=0))

    @cached_property
    def _text(self) -> str:
        return "".join(self._pieces)

    @cached_property
    def _pieces(self) -> list[str]:
        """A bare URL takes one position, so that it is never cut."""
        return ["_" if span.is_bare_url else span.text for span in self.spans]


class Code(Struct, frozen=True):
    text: str
    """Each line ends in a line feed, unless it was cut."""
    language: str = ""

    usual_length: ClassVar[int] = 2048

    def __len__(self) -> int:
        return len(self.text)

    @property
    def body(self) -> str:
        return self.text.removesuffix("\n")

    def slice(self, start: int, end: int) -> "Code":
        return Code(self.text[start:end], self.language)

    def break_before(self, start: int, end: int) -> int:
        return self.text.rfind("\n", start, end) + 1 or start

    def force_break(self, start: int, end: int) -> int:
        return _break_line(self.text, start, end)


class Table(Struct, frozen=True):
    """It is cut between rows. A row may be shorter than the header, but not longer."""

    header: tuple[Spans, ...]
    alignments: tuple[Alignment, ...]
    rows: tuple[tuple[Spans, ...], ...]

    usual_length: ClassVar[int] = 8

    def __len__(self) -> int:
        return len(self.rows) or 1

    def slice(self, start: int, end: int) -> "Table":
        return replace(self, rows=self.rows[start:end])

    def break_before(self, start: int, end: int) -> int:
        return end

    force_break = break_before

    def flattened(self) -> "list[Prose | Code]":
        """For a platform without tables: aligned code if a phone can show that, or else lists."""
        code = self.as_code()
        is_narrow = max(map(_width, code.text.splitlines())) <= WIDEST_AS_CODE
        if is_narrow or max(len(unmarked(cell)) for cell in self.header) > _LONGEST_LABEL:
            return [code]
        return list(self._as_lists()) or [code]

    def _as_lists(self) -> Iterator[Prose]:
        """Each row's first cell in bold, and under it the others, each after its header."""
        filled = {column for row in self.rows for column, cell in enumerate(row) if cell}
        for row in self.rows:
            first, *others = map(_labelled, self.header, row or ((),))
            if title := first or self.header[0]:
                yield Prose(tuple(map(_bold, title)))
            for spans in filter(None, others):
                yield Prose(spans, depth=1, marker=BULLET, tight=True)
        for column, header in enumerate(self.header):
            if header and column not in filled and (column or not self.rows):
                yield Prose(header, depth=1, marker=BULLET, tight=True)

    def as_code(self) -> Code:
        """The table in aligned columns. An outsize cell overflows, and widens no other row."""
        rows = [[unmarked(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [1] * len(self.header)
        for row in rows:
            for column, cell in enumerate(row):
                widths[column] = max(widths[column], min(_width(cell), WIDEST_PADDED_COLUMN))
        lines = [" | ".join(map(_pad, row, widths, self.alignments)).rstrip() for row in rows]
        lines.insert(1, "-+-".join("-" * width for width in widths))
        return Code("\n".join(lines) + "\n")


Block = Prose | Code | Table
"""Positions count characters, or a table's rows. `usual_length` is how many to try at first."""


def is_visible(block: Block) -> bool:
    if isinstance(block, Prose):
        return any(has_ink(span.text) or span.link for span in block.spans)
    return isinstance(block, Table) or bool(has_ink(block.text))


def unmarked(spans: Iterable[Span]) -> str:
    """The text alone, with each link's target after its label."""
    pieces = []
    for link, group in groupby(spans, lambda span: span.link if span.marks else None):
        label = "".join(span.text for span in group)
        pieces.append(label if not link or label == link.target else f"{label} ({link.target})")
    return "".join(pieces)


def trimmed(spans: list[Span]) -> Spans:
    """Without white space at either end. In code, white space is content."""
    for edge, strip in (0, str.lstrip), (-1, str.rstrip):
        while spans and not spans[edge].code and (text := strip(spans[edge].text)) == "":
            del spans[edge]
        if spans and not spans[edge].code:
            spans[edge] = replace(spans[edge], text=text)
    return tuple(spans)


def _labelled(header: Spans, cell: Spans) -> Spans:
    return (*header, Span(": "), *cell) if header and cell else cell


def _bold(span: Span) -> Span:
    return replace(span, marks=tuple(dict.fromkeys(("strong", *span.marks))))


def _break_line(text: str, start: int, end: int) -> int:
    """After a word if one ends nearby, or else between two user-perceived characters."""
    if after_word := text.rfind(" ", (start + end) // 2, end) + 1:
        return after_word
    import regex  # type: ignore[import-untyped]  # Rarely needed, and slow to import.

    last: str = regex.findall(r"\X", text[start : end + 1])[-1]
    position = end + 1 - len(last)
    # Only a pile of combining marks that is longer than a whole message has to be cut inside.
    return position if position > start else end


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in text if not combining(char))


def _pad(cell: str, width: int, alignment: Alignment) -> str:
    spare = max(0, width - _width(cell))
    before = {"left": 0, "center": spare // 2, "right": spare}[alignment]
    return " " * before + cell + " " * (spare - before)
