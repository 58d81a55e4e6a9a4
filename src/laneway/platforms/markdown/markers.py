"""The base for platforms whose own markup is a kind of Markdown."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from itertools import groupby

from laneway.platforms.markdown.blocks import BULLET, Link, Prose, Span, Style
from laneway.platforms.markdown.dialect import Dialect, listed, quoted

# Nobody sees it, and no parser reads a token across it. It serves where no escape exists.
BREAKER = "\N{ZERO WIDTH SPACE}"

_MARKERS: dict[Style, str] = {"strong": "**", "em": "*", "s": "~~"}

# Only what could be read as markup is escaped, so `snake_case` and `2 * 3` go out as they are.
_INLINE_MARKUP = re.compile(
    r"""
      `
    | \\(?![A-Za-z0-9])
    | \*(?:(?<![ ]\*)|(?![ ]))
    | _(?:(?<![^\W_]_)|(?![^\W_]))
    | ~(?:(?<=~~)|(?=~))
    | \](?=[(:])
    """,
    re.VERBOSE,
)
_BLOCK_MARKUP = re.compile(
    r"^(?:\d{1,9}(?=[.)](?:\s|$))|(?=(?:\#+|[-+]|-\#)(?:\s|$)|>|~~~|[-=:|][-=:| \t]*+$))",
    re.MULTILINE,
)
_BRACKET = re.compile(r"\\.|[\[\]]")
_BACKTICKS = re.compile("`+")


class MarkerDialect(Dialect):
    blank_quote_line = "> "
    deepest_heading: int

    @abstractmethod
    def escape_code(self, code: str) -> str: ...

    @abstractmethod
    def link(self, label: str, target: str) -> str: ...

    def escape(self, text: str) -> str:
        return _INLINE_MARKUP.sub(r"\\\g<0>", text)

    def escape_line_starts(self, text: str) -> str:
        return _BLOCK_MARKUP.sub(r"\g<0>\\", text)

    def prose(self, block: Prose, indent: int) -> str:
        text = self.inline(block.spans)
        if block.heading:
            # Hashes at the end of a heading would be taken for its closing marker.
            text = text[:-1] + "\\#" if text.endswith("#") else text
            text = f"{'#' * min(block.heading, self.deepest_heading)} {text}"
        else:
            text = self.escape_line_starts(text)
        text = listed(text, block, indent, BULLET)
        return quoted(text) if block.quoted else text

    def inline(self, spans: Iterable[Span], depth: int = 0) -> str:
        pieces = [""]
        for marks, run in groupby(spans, lambda span: span.marks[depth : depth + 1]):
            group = list(run)
            if not marks:
                pieces.append("".join(map(self._leaf, group)))
            elif not isinstance(marks[0], Link):
                pieces.append(_emphasise(self.inline(group, depth + 1), _MARKERS[marks[0]]))
            elif len(group) == 1 and group[0].is_bare_url:
                pieces.append(f"<{marks[0].target}>")
            else:
                if pieces[-1].endswith("!"):  # It would turn the link into an image.
                    pieces[-1] = pieces[-1][:-1] + "\\!"
                pieces.append(self.link(self.inline(group, depth + 1), marks[0].target))
        return "".join(pieces)

    def fence(self, code: str, language: str) -> str:
        code = self.escape_code(code)
        fence = "`" * max(3, _longest_backticks(code) + 1)
        return f"{fence}{language}\n{code}\n{fence}"

    def code_span(self, code: str) -> str:
        ticks = "`" * (_longest_backticks(code) + 1)
        # A reader strips one space from each end, if both ends have one.
        padded = "`" in (code[0], code[-1]) or (code[0] == code[-1] == " " and code.strip(" "))
        return f"{ticks} {code} {ticks}" if padded else f"{ticks}{code}{ticks}"

    def _leaf(self, span: Span) -> str:
        if span.code:
            return self.code_span(self.escape_code(span.text))
        text = self.escape(span.text)
        if span.marks and span.link:
            return _BRACKET.sub(lambda match: "\\" + match[0][-1], text)
        return text


def _emphasise(text: str, marker: str) -> str:
    """A marker counts only if it touches its text, so white space moves outside."""
    core = text.strip()
    return text.replace(core, f"{marker}{core}{marker}", 1) if core else text


def _longest_backticks(code: str) -> int:
    return max(map(len, _BACKTICKS.findall(code)), default=0)
