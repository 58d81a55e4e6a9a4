"""Fill messages with blocks, and cut a block only where it is too big for a message."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from operator import add, le
from typing import NamedTuple

from laneway.domain.posts import Part
from laneway.platforms.markdown.blocks import Block, Prose, Table, has_ink, is_visible
from laneway.platforms.markdown.dialect import Dialect, Load

# This much fits any platform's message, however it is escaped.
SHORT = 600

# Most short answers are lines of plain words, and need no parser.
_WORDS = r"(?:[^\x00-\x1f\\`*_~\[<&|:\ud800-\udfff]++|:(?!//)|(?<=[^\W_])_(?=[^\W_]))++"
_LINE = rf"(?![\s#>+=:-]|\d+[.)](?!\S)){_WORDS}(?<!\s)"
_has_no_markup = re.compile(rf"{_LINE}(?:\n\n?{_LINE})*+\n?").fullmatch


def split(markdown: str, dialect: Dialect) -> list[Part]:
    if not has_ink(markdown):
        return []
    if len(markdown) <= SHORT and _has_no_markup(markdown):
        text = markdown.rstrip()
        return [Part(dialect.escape(text), dialect.escape_plain(text))]

    from laneway.platforms.markdown.parser import parse  # markdown-it is slow to import.

    return fill(parse(markdown), dialect)


def fill(blocks: Iterable[Block], dialect: Dialect) -> list[Part]:
    drafts = [_Draft(dialect)]
    for block in _showable(blocks, dialect):
        start = 0
        while start < len(block):
            start = drafts[-1].take(block, start)
            if start < len(block):
                drafts.append(_Draft(dialect))
    return [draft.finish() for draft in drafts if draft.pieces]


def _showable(blocks: Iterable[Block], dialect: Dialect) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Table) and not dialect.keeps(block):
            yield from block.flattened()
        else:
            yield block


class _Item(NamedTuple):
    depth: int
    indent: int
    """Of its text."""


class _Piece(NamedTuple):
    block: Block
    part: Part
    """With the gap that sets it off from the piece before."""
    total: Load
    """Of the message, up to and including this piece."""
    items: tuple[_Item, ...]
    """The list items that are open after it."""


class _Draft:
    """One message, while it is being filled."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self.pieces: list[_Piece] = []

    def take(self, block: Block, start: int) -> int:
        """Add what belongs here of the block from `start` on, and return where the rest starts."""
        end, piece = self._longest(block, start)
        if piece is None:
            assert self.pieces, "the smallest piece of a block fits an empty message"
            return start
        if end < len(block):
            if self.pieces and _Draft(self._dialect)._longest(block, start)[0] == len(block):
                return start
            cut = block.break_before(start, end)
            if cut == start:
                if self.pieces:
                    return start
                cut = block.force_break(start, end)
            # Less text can take more room: a character at the new end may need an escape.
            if shorter := self._try(block, start, cut):
                end, piece = cut, shorter
        if is_visible(piece.block):
            self.pieces.append(piece)
        return end

    def finish(self) -> Part:
        rich = "".join(piece.part.rich for piece in self.pieces)
        plain = "".join(piece.part.plain for piece in self.pieces)
        structured = self._dialect.structured([piece.block for piece in self.pieces])
        return Part(self._dialect.tidy(rich), plain, structured)

    def _longest(self, block: Block, start: int) -> tuple[int, _Piece | None]:
        """Reach out in doubling steps, so that the search costs what a message holds."""
        end, piece, step = start, None, block.usual_length
        while longer := self._try(block, start, reach := min(start + step, len(block))):
            if reach == len(block):
                return reach, longer
            end, piece, step = reach, longer, step * 2
        ends = range(end + 1, reach)
        if more := bisect_left(ends, True, key=lambda end: not self._try(block, start, end)):
            return end + more, self._try(block, start, end + more)
        return end, piece

    def _try(self, whole: Block, start: int, end: int) -> _Piece | None:
        """That stretch of the block as the next piece, if it fits."""
        block = whole if end - start == len(whole) else whole.slice(start, end)
        items = self._items_around(block)
        indent = items[-1].indent if items else 0
        if isinstance(block, Prose) and block.marker:
            items += (_Item(block.depth, indent + len(block.marker) + 1),)

        gap, rendered = self._gap_before(block), self._dialect.render(block, indent)
        part = Part(gap.rich + rendered.rich, gap.plain + rendered.plain)
        total = self._dialect.load(block, part)
        if self.pieces:
            total = tuple(map(add, total, self.pieces[-1].total))
        fits = all(map(le, total, self._dialect.limits))
        return _Piece(block, part, total, items) if fits else None

    def _items_around(self, block: Block) -> tuple[_Item, ...]:
        """Only those that are in this message: an indent under nothing would start code."""
        if not isinstance(block, Prose) or not self._runs_on(block):
            return ()
        outer = block.depth - bool(block.marker)
        return tuple(item for item in self.pieces[-1].items if item.depth <= outer)

    def _gap_before(self, block: Block) -> Part:
        if isinstance(block, Prose) and self._runs_on(block):
            if block.tight and block.marker:
                return Part("\n", "\n")
            if block.quoted:
                return Part(f"\n{self._dialect.blank_quote_line}\n", "\n\n")
        return Part("\n\n", "\n\n") if self.pieces else Part("", "")

    def _runs_on(self, block: Prose) -> bool:
        previous = self.pieces[-1].block if self.pieces else None
        return isinstance(previous, Prose) and previous.quoted == block.quoted
