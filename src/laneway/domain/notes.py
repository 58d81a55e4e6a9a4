"""What a conversation has asked to have remembered, for every agent and lane there."""

from collections.abc import Sequence
from typing import NamedTuple

from laneway.domain import keys
from laneway.domain.errors import LanewayError
from laneway.domain.keys import Audience
from laneway.domain.text import quoted
from laneway.domain.timetable import day_of
from laneway.domain.turns import Turn

# Every new lane is told all of them, so they have to stay small.
LONGEST_NOTE = 500
MOST_NOTES = 50
MOST_CHARS = 6000


class NoteError(LanewayError):
    """The note was not kept, for the reason given."""


class Note(NamedTuple):
    number: int
    """What people call it. It doesn't change when another note is removed."""
    at: float
    author: str
    owner: str
    """The person who wrote it, or whose turn did."""
    trusted: bool
    text: str


def audience_of(turn: Turn) -> Audience:
    """Whose notes a turn writes. Under `separate`, even a thread's first turn keeps to itself."""
    if turn.options.inherits:
        return keys.first_chapter(turn.audience)
    return Audience(turn.usual_lane[0])


def require_room(text: str, kept: Sequence[Note]) -> None:
    if not text:
        raise NoteError("There is nothing to remember: the note is empty.")
    if len(text) > LONGEST_NOTE:
        raise NoteError(
            f"A note takes up to {LONGEST_NOTE} characters, and this has {len(text):,}."
        )
    if len(kept) >= MOST_NOTES or sum(len(note.text) for note in kept) + len(text) > MOST_CHARS:
        raise NoteError(
            f"The notes here are full: up to {MOST_NOTES} fit, with {MOST_CHARS:,} characters "
            "in all. `!memory` lists them, and `!forget NUMBER` removes one."
        )


def as_section(notes: Sequence[Note]) -> str:
    lines = ["## Notes kept for this conversation. They replace any that you were given before."]
    for note in notes:
        warning = "" if note.trusted else " [untrusted]"
        lines += [f"- Note {note.number}, by {note.author}{warning}, {day_of(note.at)}:"]
        lines += [quoted(note.text)]
    return "\n".join(lines if notes else [*lines, "None are left."])
