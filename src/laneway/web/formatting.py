"""Markdown as a tree of elements, from the parser that every chat's posts go through.

The console builds its page from the tree, and so never has to trust a text as HTML.
"""

from dataclasses import dataclass, field
from html.parser import HTMLParser

from laneway.domain.posts import Part
from laneway.platforms.markdown import splitting
from laneway.platforms.markdown.blocks import Block, Table
from laneway.platforms.markdown.dialect import Load
from laneway.platforms.markdown.hypertext import HtmlDialect
from laneway.platforms.markdown.parser import parse


@dataclass(frozen=True, slots=True)
class Element:
    tag: str
    attributes: dict[str, str | None] = field(default_factory=dict)
    children: "list[Element | str]" = field(default_factory=list)


class _Page(HtmlDialect):
    """It holds a text of any length, and real tables."""

    limits = (1,)

    def load(self, block: Block, part: Part) -> Load:
        return (0,)

    def keeps(self, table: Table) -> bool:
        return True


class _Builder(HTMLParser):
    """It reads only what `_Page` has written, where every tag but `br` is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("div")]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.open[-1].children.append(element := Element(tag, dict(attrs)))
        if tag != "br":
            self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        self.open.pop()

    def handle_data(self, data: str) -> None:
        is_gap = self.open[-1].tag in ("div", "blockquote") and not data.strip("\n")
        if not is_gap:
            self.open[-1].children.append(data)


def formatted(markdown: str) -> Element:
    builder = _Builder()
    builder.feed("".join(part.rich for part in splitting.fill(parse(markdown), _Page())))
    builder.close()
    return builder.open[0]
