"""HTML with real paragraphs, headings, lists and tables."""

import html
import re

from laneway.domain.posts import Part
from laneway.platforms.markdown.blocks import BULLET, Code, Link, Prose, Spans, Table
from laneway.platforms.markdown.dialect import Dialect

_TAGS = {"strong": "strong", "em": "em", "s": "del"}
# A list can't be written until its neighbours are known, so its items first get a tag of their own.
_ITEM = re.compile(r'<list-item depth="(\d+)" marker="(.*?)">(.*?)</list-item>')
_LIST = re.compile(r"(?:<list-item [^\n]*</list-item>\n*)+")
_QUOTE_SEAM = re.compile(r"</blockquote>(\n+)<blockquote>")


class HtmlDialect(Dialect):
    table_layout = "<table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def escape(self, text: str) -> str:
        return html.escape(text, quote=False).replace("\n", "<br>")

    def escape_plain(self, text: str) -> str:
        return text

    def prose(self, block: Prose, indent: int) -> str:
        tag, text = f"h{block.heading}" if block.heading else "p", self._spans(block.spans)
        if block.heading or not block.marker:
            text = f"<{tag}>{text}</{tag}>"
        if block.depth:
            text = f'<list-item depth="{block.depth}" marker="{block.marker}">{text}</list-item>'
        return f"<blockquote>{text}</blockquote>" if block.quoted else text

    def code(self, block: Code) -> Part:
        # The code that people copy stays as it was written, whatever `escape` does to text.
        language = f' class="language-{html.escape(block.language)}"' if block.language else ""
        code = html.escape(block.body, quote=False)
        return Part(f"<pre><code{language}>{code}</code></pre>", self.escape_plain(block.body))

    def table(self, table: Table) -> Part:
        def row(tag: str, cells: tuple[Spans, ...]) -> str:
            return "<tr>" + "".join(f"<{tag}>{self._spans(c)}</{tag}>" for c in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in table.rows)
        rich = self.table_layout.format(head=row("th", table.header), body=body)
        return Part(rich, self.escape_plain(table.as_code().body))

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
