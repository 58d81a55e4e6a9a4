"""CommonMark with tables, changed wherever the standard would lose text or take quadratic time.

Raw HTML and reference definitions have no rule here, so they stay visible as text.
"""

import re

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

# markdown-it drops what is nested past its `maxNesting`. Deeper markers than this stay as text.
DEEPEST_LEVEL = 16

_IN_PATH = r"(?:[\w!#-'+-/:;=?@^~]|\*(?!\*))"
# The host is ASCII, because Korean and Chinese text goes on after it without a space.
_AFTER_SCHEME = re.compile(rf"://[A-Za-z0-9._:@-]++(?:[/?#](?:{_IN_PATH}|\({_IN_PATH}*+\))*+)?")
_SENTENCE_END = "*_~.,:;!?'"


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """As in a chat, a quote ends at the first line without a `>`."""
    if state.level >= DEEPEST_LEVEL or not rules_block.blockquote(state, start, end, True):
        return False
    if silent:
        return True
    stop = start + 1
    while stop < end and _continues(state, stop) and _line(state, stop).startswith(">"):
        stop += 1
    line_max, state.lineMax = state.lineMax, stop
    rules_block.blockquote(state, start, stop, False)
    state.lineMax = line_max
    return True


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    # A silent call asks whether a paragraph ends here, which it does at any depth.
    allowed = silent or state.level < DEEPEST_LEVEL
    return allowed and rules_block.list_block(state, start, end, silent)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """One token with the table's lines, because the standard rule drops a row's extra cells."""
    if not rules_block.table(state, start, end, True):
        return False
    if silent:
        return True
    other_blocks = state.md.block.ruler.getRules("blockquote")
    stop = start + 2
    while (
        stop < end
        and _continues(state, stop)
        and "|" in _line(state, stop)
        and not any(starts(state, stop, end, True) for starts in other_blocks)
    ):
        stop += 1
    token = state.push("table", "table", 0)
    token.content = "\n".join(_line(state, number) for number in range(start, stop))
    state.line = stop
    return True


def _url(state: StateInline, silent: bool) -> bool:
    """A bare URL is one token, so that the `__` in its path is not taken for emphasis."""
    if silent or state.linkLevel or not state.src.endswith(("http", "https"), 0, state.pos):
        return False
    match = _AFTER_SCHEME.match(state.src, state.pos, state.posMax)
    scheme = "https" if state.src[state.pos - 1] == "s" else "http"
    if not match or not state.pending.endswith(scheme):
        return False
    rest = match[0].rstrip(_SENTENCE_END)
    state.pending = state.pending.removesuffix(scheme)
    state.push("url", "a", 0).content = scheme + rest
    state.pos += len(rest)
    return True


def _continues(state: StateBlock, number: int) -> bool:
    return state.sCount[number] >= state.blkIndent


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


class _Grammar(MarkdownIt):
    """Link targets come through as they were written. Which of them become links is for later."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link


GRAMMAR = _Grammar("commonmark", {"html": False, "maxNesting": DEEPEST_LEVEL + 4})
GRAMMAR.enable(["table", "strikethrough"]).disable(["reference", "html_block", "html_inline"])
GRAMMAR.block.ruler.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
GRAMMAR.block.ruler.at("list", _list, {"alt": ["paragraph", "blockquote"]})
GRAMMAR.block.ruler.at("table", _table, {"alt": ["paragraph"]})
GRAMMAR.inline.ruler.after("text", "url", _url)
