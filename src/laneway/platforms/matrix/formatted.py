"""A message's HTML as Markdown, for when its plain body says less than clients show."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from laneway.domain.text import fenced, quoted
from laneway.platforms.markdown import writing

_VOID = ("br", "hr", "img")
_BLOCKS = ("p", "div", "details", "summary", "caption", "h1", "h2", "h3", "h4", "h5", "h6")
# Each level can add an indent to every line, so deeper tags are ignored.
_DEEPEST = 25


def as_markdown(html: str) -> str:
    parser = _Parser()
    # The parser raises on a stray `<![`. It holds back a last word until a space follows, and is
    # never closed, so that an unfinished tag is dropped as clients drop it.
    parser.feed(html.replace("<![", "&lt;![") + " ")
    return _tidy(_inside(parser.open[0]))


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str | None]
    children: "list[_Element | str]" = field(default_factory=list)

    def all(self, *tags: str) -> "list[_Element]":
        """The nearest descendants with one of these tags."""
        elements = (child for child in self.children if isinstance(child, _Element))
        return [one for e in elements for one in ([e] if e.tag in tags else e.all(*tags))]

    @property
    def text(self) -> str:
        if self.tag == "br":
            return "\n"
        return "".join(child if isinstance(child, str) else child.text for child in self.children)


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open = [_Element("", {})]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.open[-1].children.append(element := _Element(tag, dict(attrs)))
        if tag not in _VOID and len(self.open) < _DEEPEST:
            self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        if depth := max((n for n, one in enumerate(self.open) if one.tag == tag), default=0):
            del self.open[depth:]

    def handle_data(self, data: str) -> None:
        self.open[-1].children.append(data)


def _inside(element: _Element) -> str:
    return "".join(map(_markdown, element.children))


def _markdown(node: _Element | str) -> str:
    if isinstance(node, str):
        return re.sub(r"\s+", " ", node)
    get = node.attributes.get
    match node.tag:
        case "mx-reply":
            return ""
        case "br" | "hr":
            return "\n"
        case "img":
            return writing.named("image", get("alt") or get("title"))
        case "code":
            return writing.code(node.text)
        case "del" | "s" | "strike":
            return f"~~{_inside(node)}~~"
        case "a":
            # Clients show a link to a person, a room or a message by its label alone.
            is_pill = (get("href") or "").startswith("https://matrix.to/")
            return writing.link(_inside(node), None if is_pill else get("href"))
        case "pre":
            block = fenced(node.text.removesuffix("\n"))
        case "blockquote":
            block = quoted(_tidy(_inside(node)))
        case "ul" | "ol":
            block = _list(node)
        case "table":
            # Found together, or one inside the other would be written twice at every level.
            parts = node.all("tr", "caption")
            rows = [part.all("th", "td") for part in parts if part.tag == "tr"]
            table = writing.table([[_tidy(_inside(cell)) for cell in row] for row in rows])
            captions = (_inside(part) for part in parts if part.tag == "caption")
            block = writing.lines([*captions, table])
        case tag if tag in _BLOCKS:
            block = _tidy(_inside(node))
        case _:
            return _inside(node)
    return f"\n{block}\n"


def _list(element: _Element) -> str:
    start = element.attributes.get("start") or ""
    texts = filter(None, (_tidy(_markdown(child)) for child in element.children))
    items = enumerate(texts, int(start) if re.fullmatch("[0-9]{1,9}", start) else 1)
    return writing.lines(
        writing.list_item(f"{number}." if element.tag == "ol" else "-", item)
        for number, item in items
    )


def _tidy(text: str) -> str:
    """Without the spaces that stood between blocks."""
    return text.replace("\n \n", "\n\n").strip()
