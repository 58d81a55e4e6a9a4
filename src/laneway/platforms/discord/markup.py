"""Discord's Markdown. It has no mode without markup, so plain text is escaped too."""

import re

from laneway.domain.posts import Part
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import Block, Code
from laneway.platforms.markdown.dialect import Load, utf16_length
from laneway.platforms.markdown.markers import BREAKER, MarkerDialect

MAX_CHARACTERS = 2_000

_SPOILER_OR_TOKEN = re.compile(r"\|(?:(?<=\|\|)|(?=\|))|<(?=[@#:/]|[a-z]+:)")
_CROWD = re.compile(r"@(?=everyone|here)")
# Any three backticks end a code block, also in mid-line, and a longer fence doesn't exist.
_FENCE_IN_CODE = re.compile(r"``(?=`)")
_DOUBLE_BACKTICK = re.compile(r"`(?=`)")


class _Discord(MarkerDialect):
    limits = (MAX_CHARACTERS, MAX_CHARACTERS)
    deepest_heading = 3

    def load(self, block: Block, part: Part) -> Load:
        return utf16_length(part.rich), utf16_length(part.plain)

    def escape(self, text: str) -> str:
        return _CROWD.sub(f"@{BREAKER}", _SPOILER_OR_TOKEN.sub(r"\\\g<0>", super().escape(text)))

    def escape_plain(self, text: str) -> str:
        return self.escape_line_starts(self.escape(text))

    def escape_code(self, code: str) -> str:
        return _FENCE_IN_CODE.sub(f"``{BREAKER}", code)

    def code_span(self, code: str) -> str:
        return super().code_span(_DOUBLE_BACKTICK.sub(f"`{BREAKER}", code))

    def link(self, label: str, target: str) -> str:
        # The angle brackets keep Discord from fetching the page for a preview.
        return f"[{label}](<{target}>)"

    def code(self, block: Code) -> Part:
        return Part(self.fence(block.body, block.language), self.fence(block.body, ""))


_DIALECT = _Discord()


def split(markdown: str) -> list[Part]:
    return splitting.split(markdown, _DIALECT)
