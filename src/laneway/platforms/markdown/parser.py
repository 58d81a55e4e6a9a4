"""Markdown as a flat list of blocks. Code and tables leave the lists and quotes that hold them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it.token import Token

from laneway.platforms.markdown.blocks import (
    BULLET,
    Alignment,
    Block,
    Code,
    Prose,
    Span,
    Spans,
    Table,
    has_ink,
    is_visible,
)
from laneway.platforms.markdown.grammar import GRAMMAR
from laneway.platforms.markdown.inline import exposed, parse_inline

RULE = "─" * 12

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_LANGUAGE = re.compile(r"[A-Za-z0-9+#._-]{1,20}(?!\S)")
# Unlike the standard, this keeps a pipe inside code in its cell, as its writer meant it.
_CELL = re.compile(r"((?:\\.|`[^`]*+`|[^|])*+)\|")


def parse(markdown: str) -> list[Block]:
    source = _UNPRINTABLE.sub(_picture, markdown.replace("\r\n", "\n"))
    tokens: list[Token] = []
    GRAMMAR.block.parse(source, GRAMMAR, {}, tokens)
    blocks = list(filter(is_visible, _Flattener(source).blocks(tokens)))
    # An answer such as `#` or `>` is all markup and no content, but it is still the answer.
    return blocks or [Prose((Span("\n".join(source.split())),))]


def _picture(match: re.Match[str]) -> str:
    """Platforms drop control characters without a trace, so each is shown as its symbol."""
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\N{REPLACEMENT CHARACTER}"


class _Flattener:
    def __init__(self, source: str) -> None:
        self._lines = source.split("\n")
        self._quotes = 0
        self._depth = 0
        self._item: Token | None = None
        """The list item whose marker has not been shown yet."""

    def blocks(self, tokens: list[Token]) -> Iterator[Block]:
        for token, following in pairwise([*tokens, Token("end", "", 0)]):
            match token.type:
                case "blockquote_open" | "blockquote_close":
                    self._quotes += token.nesting
                case "list_item_open" | "list_item_close":
                    yield from self._lone_marker()
                    self._depth += token.nesting
                    self._item = token if token.nesting > 0 else None
                case "paragraph_open":
                    yield from self._prose(parse_inline(following.content))
                case "heading_open":
                    spans = parse_inline(following.content.replace("\n", " "))
                    yield from self._prose(spans, heading=int(token.tag[1]))
                case "hr":
                    yield from self._prose((Span(RULE),))
                case "fence" | "code_block":
                    yield from self._code(token)
                case "table":
                    yield from self._lone_marker()
                    yield _table(token.content)

    def _prose(self, spans: Spans, heading: int = 0) -> Iterator[Prose]:
        if not spans:
            return
        if self._quotes > 1:  # Chats have one level of quotes.
            spans = (Span("> " * (self._quotes - 1)), *spans)
        item, self._item = self._item, None
        marker = _marker(item) if item else ""
        tight = bool(item and item.map and self._lines[item.map[0] - 1].strip("> \t"))
        yield Prose(spans, heading, self._quotes > 0, self._depth, marker, tight)

    def _lone_marker(self) -> Iterator[Prose]:
        """An item that doesn't start with text has its marker as its text."""
        if self._item:
            marker, self._item = _marker(self._item), None
            yield from self._prose((Span(marker),))

    def _code(self, token: Token) -> Iterator[Block]:
        info = token.info.strip()
        filled = has_ink(token.content)
        language = match[0] if filled and (match := _LANGUAGE.match(info)) else ""
        if caption := info.removeprefix(language).strip():
            yield from self._prose((Span(caption),))
        if filled:
            yield from self._lone_marker()
            yield Code(exposed(token.content), language)


def _marker(item: Token) -> str:
    return item.info + item.markup if item.info else BULLET


def _table(source: str) -> Table:
    header, delimiters, *body = map(_cells, source.split("\n"))
    width = max(map(len, (header, *body)))
    header += [""] * (width - len(header))
    delimiters += [""] * (width - len(delimiters))
    return Table(
        header=tuple(map(parse_inline, header)),
        alignments=tuple(map(_alignment, delimiters[:width])),
        rows=tuple(tuple(map(parse_inline, row)) for row in body),
    )


def _cells(line: str) -> list[str]:
    # The space keeps a backslash at the end of the line from escaping the added pipe.
    cells = [cell.strip().replace("\\|", "|") for cell in _CELL.findall(f"{line} |")]
    return cells[not cells[0] : len(cells) - (not cells[-1])] or [""]


def _alignment(delimiter: str) -> Alignment:
    if not delimiter.endswith(":"):
        return "left"
    return "center" if delimiter.startswith(":") else "right"
