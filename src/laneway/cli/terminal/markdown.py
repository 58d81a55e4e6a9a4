"""Markdown on a terminal, with nothing left out."""

from typing import ClassVar, TextIO

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from laneway.domain.posts import PostKind

_STYLES: dict[PostKind, str] = {"notice": "dim", "failure": "red", "question": "yellow"}
# Rich drops HTML, such as the <T> of a type, and the address of an image.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["image", "reference"])


class _Code(CodeBlock):
    """In the terminal's own colours, and at the margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        highlighted = Syntax(code, self.lexer_name, theme="ansi_dark").highlight(code)
        highlighted.rstrip()
        yield Text("", overflow="fold").append_text(highlighted)


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, text: str, style: str) -> None:
        # Without hyperlinks, a link shows where it leads.
        super().__init__("", style=style, hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for block in self.parsed:
            for token in block.children or ():
                if token.type == "softbreak":
                    token.type = "hardbreak"


def render(stream: TextIO, text: str, kind: PostKind, label: str | None) -> None:
    console = Console(file=stream)
    if label:
        console.print(Text(f"[{label}]", "bold cyan"))
    console.print(_Markdown(text, _STYLES.get(kind, "none")))
