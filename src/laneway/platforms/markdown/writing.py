"""Markdown for the agent, from what a message shows in other forms."""

from collections.abc import Iterable, Sequence


def paragraphs(texts: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, texts))


def lines(texts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, texts))


def link(label: str | None, url: str | None) -> str:
    return f"[{label}]({url})" if label and url and label != url else label or url or ""


def code(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def named(kind: str, label: str | None = None, url: str | None = None) -> str:
    """What is no text, such as `[sticker: thumbs up]`."""
    what = f"{kind}: {label}" if label else kind
    return f"[{what}]({url})" if url else f"[{what}]"


def list_item(marker: str, text: str) -> str:
    return f"{marker} " + text.replace("\n", "\n" + " " * (len(marker) + 1))


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[cell.replace("|", r"\|").replace("\n", " ") for cell in row] for row in rows]
    if cells:
        cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def poll(question: str, answers: Iterable[str]) -> str:
    return lines([named("poll", question), *(list_item("-", answer) for answer in answers)])
