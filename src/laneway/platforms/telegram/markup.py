"""Telegram's HTML."""

import html
import re

from msgspec.structs import replace

from laneway.domain.posts import Part
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import Block, Code, Link, Prose, Span
from laneway.platforms.markdown.dialect import Dialect, Load, listed, utf16_length

MAX_CHARACTERS = 4_096
MAX_RAW_BYTES = 32_768
MAX_ENTITIES = 100

_TAGS = {"strong": "b", "em": "i", "s": "s"}
_QUOTE_SEAM = re.compile(r"</blockquote>(\n+)<blockquote>")


class _Telegram(Dialect):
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


_DIALECT = _Telegram()


def split(markdown: str) -> list[Part]:
    return splitting.split(markdown, _DIALECT)
