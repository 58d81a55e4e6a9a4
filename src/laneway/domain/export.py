"""A transcript as a document, given out piece by piece."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from laneway.domain.history import Entry
from laneway.domain.notes import Note
from laneway.domain.text import fenced, literal, quoted

# What a Markdown viewer would run or fetch: HTML and images.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[")
_INTERNAL = ("visiting", "returned_to")


def as_data(entry: Entry) -> dict[str, object]:
    return {name: value for name, value in entry._asdict().items() if name not in _INTERNAL}


def as_json(key: str, notes: Iterable[Note], entries: Iterable[Entry]) -> Iterator[str]:
    kept = json.dumps([note._asdict() for note in notes], ensure_ascii=False)
    yield f'{{"key": {json.dumps(key)}, "notes": {kept}, "entries": ['
    for number, entry in enumerate(entries):
        yield f"{',' if number else ''}\n{json.dumps(as_data(entry), ensure_ascii=False)}"
    yield "\n]}\n"


def as_markdown(
    key: str, notes: Sequence[Note], entries: Iterable[Entry], shown: Callable[[str], str]
) -> Iterator[str]:
    """`shown` gives a stored address as people write it."""
    yield f"# {literal(key, 1000)}\n"
    if notes:
        yield "\n## Notes\n"
    for note in notes:
        yield _said(note.author, f"note {note.number}, {_utc(note.at)}", note.text)
    address = None
    for entry in entries:
        if entry.address != address:
            address = entry.address
            yield f"\n## {literal(shown(address), 1000)}\n"
        at = _utc(entry.at)
        yield _said(entry.speaker, at if entry.agent else f"{at}, background", entry.text)
        if entry.agent and entry.narration:
            yield _said(entry.agent, "on the way", entry.narration)
        if entry.agent:
            yield _said(entry.agent, entry.outcome or "", entry.answer)


def _utc(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _said(who: str, note: str, text: str) -> str:
    """Set off, so that nothing in it can pass for another speaker."""
    heading = f"\n**{literal(who, 200)}**, {note}\n"
    if not text:
        return heading
    return f"{heading}\n{fenced(text) if _ACTIVE.search(text) else quoted(text)}\n"
