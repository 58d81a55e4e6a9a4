"""The text of one paragraph or cell, as spans."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import cast
from urllib.parse import quote

from markdown_it.token import Token

from laneway.platforms.markdown.blocks import Link, Marks, Span, Spans, Style, trimmed, unmarked
from laneway.platforms.markdown.grammar import GRAMMAR

# A link has to fit the smallest message along with its label. A longer one is shown as text.
LONGEST_TARGET = 1500

# Other schemes are dead in a chat, or mention someone, as `tg://user?id=1` does.
_is_web_address = re.compile(r"https?://[\w-]+\.[\w-]|mailto:[\w.+-]+@\w", re.IGNORECASE).match
_has_markup = re.compile(r"[\n\\`*_~\[<&:]").search
_REORDERING = re.compile(r"[\u202a-\u202e\u2066-\u2069]")


def parse_inline(source: str) -> Spans:
    if not _has_markup(source):
        return trimmed([Span(source)])
    spans = _spans(iter(GRAMMAR.inline.parse(source, GRAMMAR, {}, [])), ())
    runs = groupby((span for span in spans if span.text), lambda span: (span.marks, span.code))
    return trimmed([Span("".join(span.text for span in run), *look) for look, run in runs])


def exposed(code: str) -> str:
    """Name the invisible characters that would make code read in another order than it runs."""
    return _REORDERING.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", code)


def _spans(tokens: Iterator[Token], outer: Marks) -> Iterator[Span]:
    """Up to the end of the tokens, or of the link that they are in."""
    stack = [outer]
    for token in tokens:
        marks = stack[-1]
        match token.type:
            case "link_close":
                return
            case "link_open":
                yield from _link(token, list(_spans(tokens, ())), marks)
            case "image":
                yield from _link(token, list(_spans(iter(token.children or ()), ())), marks)
            case "url":
                yield from _linked([], token.content, marks)
            case "code_inline":
                yield Span(exposed(token.content), marks, code=True)
            case "softbreak" | "hardbreak":
                yield Span("\n", marks)
            case "text_special" if token.content.isspace():
                yield Span("\N{NO-BREAK SPACE}", marks)
            case _ if token.nesting > 0:
                stack.append(_within(marks, (cast(Style, token.tag),)))
            case _ if token.nesting < 0:
                stack.pop()
            case _:
                yield Span(token.content, marks)


def _link(token: Token, label: Sequence[Span], marks: Marks) -> Iterator[Span]:
    target = str(token.attrs.get("href") or token.attrs.get("src") or "")
    if token.markup == "autolink" and not _is_web_address(label[0].text):
        # `<std::string>` and `<me@example.org>` are no links, whatever the standard says.
        yield Span(f"<{label[0].text}>", marks)
        return
    if any(span.link for span in label):
        label = [Span(unmarked(label))]
    yield from _linked(label, " ".join(target.split()), marks)
    if title := " ".join(str(token.attrs.get("title", "")).split()):
        yield Span(f" ({title})", marks)


def _linked(label: Sequence[Span], target: str, marks: Marks) -> Iterator[Span]:
    text = unmarked(label).strip()
    encoded = quote(target, safe="%/:?#@!$&'*+,;=")
    escaped_length = len(encoded) + sum(map(encoded.count, "_*~@"))
    is_link = bool(_is_web_address(target)) and escaped_length <= LONGEST_TARGET
    inside = (*marks, Link(encoded)) if is_link else marks
    if not text:
        yield Span(target, inside)
        return
    for span in label:
        yield Span(span.text, _within(inside, span.marks), span.code)
    if not is_link and target not in ("", text):
        yield Span(f" ({target})", marks)


def _within(outer: Marks, inner: Marks) -> Marks:
    return tuple(dict.fromkeys(outer + inner))
