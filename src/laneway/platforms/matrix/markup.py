"""Matrix's HTML, and the plain body that goes with it."""

import html
import json
import re
from urllib.parse import quote

from laneway.domain.posts import Mention, Part
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import BULLET, Block, Code, Link, Prose, Spans, Table
from laneway.platforms.markdown.dialect import Dialect, Load

# An event holds 65,536 bytes. Encryption adds a third, and the rest is for the envelope.
MAX_BYTES = 40_000

_TAGS = {"strong": "strong", "em": "em", "s": "del"}
_LARGEST_ROW = MAX_BYTES // 4
_ROOM_PING = re.compile("@(?=room)", re.IGNORECASE)
# A list can't be written until its neighbours are known, so its items first get a tag of their own.
_ITEM = re.compile(r'<list-item depth="(\d+)" marker="(.*?)">(.*?)</list-item>')
_LIST = re.compile(r"(?:<list-item [^\n]*</list-item>\n*)+")
_QUOTE_SEAM = re.compile(r"</blockquote>(\n+)<blockquote>")


class _Matrix(Dialect):
    limits = (MAX_BYTES,)

    def load(self, block: Block, part: Part) -> Load:
        return (_size(part),)

    def escape(self, text: str) -> str:
        return html.escape(without_ping(text), quote=False).replace("\n", "<br>")

    def escape_plain(self, text: str) -> str:
        return without_ping(text)

    def prose(self, block: Prose, indent: int) -> str:
        tag, text = f"h{block.heading}" if block.heading else "p", self._spans(block.spans)
        if block.heading or not block.marker:
            text = f"<{tag}>{text}</{tag}>"
        if block.depth:
            text = f'<list-item depth="{block.depth}" marker="{block.marker}">{text}</list-item>'
        return f"<blockquote>{text}</blockquote>" if block.quoted else text

    def code(self, block: Code) -> Part:
        # Only the plain body can ping, so the code that people copy stays as it was written.
        language = f' class="language-{html.escape(block.language)}"' if block.language else ""
        code = html.escape(block.body, quote=False)
        return Part(f"<pre><code{language}>{code}</code></pre>", without_ping(block.body))

    def keeps(self, table: Table) -> bool:
        rows = (table.slice(number, number + 1) for number in range(len(table)))
        return all(_size(self.table(row)) <= _LARGEST_ROW for row in rows)

    def table(self, table: Table) -> Part:
        def row(tag: str, cells: tuple[Spans, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{self._spans(c)}</{tag}>" for c in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in table.rows)
        rich = f"<table><thead>{row('th', table.header)}</thead><tbody>{body}</tbody></table>"
        return Part(rich, without_ping(table.as_code().body))

    def tidy(self, rich: str) -> str:
        return _LIST.sub(_nested, _QUOTE_SEAM.sub(r"\1", rich))

    def _spans(self, spans: Spans) -> str:
        pieces = []
        for span in spans:
            text = self.escape(span.text)
            if span.code:
                text = f"<code>{html.escape(span.text, quote=False).replace(chr(10), ' ')}</code>"
            for mark in reversed(dict.fromkeys(span.marks)):
                if isinstance(mark, Link):
                    text = f'<a href="{html.escape(mark.target)}">{text}</a>'
                else:
                    text = f"<{_TAGS[mark]}>{text}</{_TAGS[mark]}>"
            pieces.append(text)
        return "".join(pieces)


def _nested(items: re.Match[str]) -> str:
    """Real lists, from a run of items. The tags that it adds are shorter than those it drops."""
    pieces: list[str] = []
    opened: list[tuple[int, str]] = []
    for number, marker, text in _ITEM.findall(items[0]):
        depth, tag = int(number), "ul" if marker == BULLET else "ol"
        while opened and opened[-1][0] >= depth:
            if opened[-1][0] == depth and (not marker or opened[-1][1] == tag):
                break
            pieces.append(f"</li></{opened.pop()[1]}>")
        if marker and opened and opened[-1][0] == depth:
            pieces.append("</li><li>")
        elif marker:
            opened.append((depth, tag))
            start = "" if marker in (BULLET, "1.") else f' start="{marker[:-1]}"'
            pieces.append(f"<{tag}{start}><li>")
        pieces.append(text)
    return "".join(pieces + [f"</li></{tag}>" for _, tag in reversed(opened)])


def _size(part: Part) -> int:
    """As JSON with every other character than ASCII escaped, which is what gets encrypted."""
    return len(json.dumps(part.rich)) + len(json.dumps(part.plain))


def without_ping(text: str) -> str:
    """An empty `m.mentions` stops the ping, but older servers and clients go by the text."""
    return _ROOM_PING.sub("@\u200b", text)


_DIALECT = _Matrix()


def split(markdown: str) -> list[Part]:
    return splitting.split(markdown, _DIALECT)


def literal(text: str) -> Part:
    """One paragraph, in which nothing is markup."""
    return Part(f"<p>{_DIALECT.escape(text)}</p>", without_ping(text))


def pill(who: Mention) -> Part:
    link = (
        f'<a href="https://matrix.to/#/{quote(who.id, safe="@:")}">{_DIALECT.escape(who.name)}</a>'
    )
    return Part(f"<p>{link}</p>", without_ping(who.name))
