"""What is noted about a turn so that `why` can explain it later. It is stored as JSON."""

from typing import Literal, TypedDict


class Briefed(TypedDict):
    """The context that a turn was given."""

    context: Literal["new", "kept", "lost"]
    here: list[int]
    """The ids of the history entries from its own thread."""
    elsewhere: list[int]
    chars: int
    """The length of the whole prompt."""


class Trace(TypedDict, total=False):
    """A key that would say nothing is left out."""

    agent: str
    """Why this agent. Likewise `session` and `lane`."""
    session: str
    lane: str
    behind: int
    """The turn that was ahead of it in its lane."""
    slot_wait: float
    """Seconds for which it was first in its lane, and had no slot."""
    waits: list[tuple[str, float]]
    """What it waited for while it ran, and for how many seconds."""
    briefed: Briefed
    recalled: list[int]
    """The ids of the history entries that were chosen for matching its request, the best first."""
    notes: list[int]
    """The numbers of the notes that it was told."""
    tool_count: int
    tools: list[tuple[str, str, str]]
    """The kind, title and status of the last few calls."""
    refused_hosts: list[str]
    fill: tuple[int, int]
    """The tokens in its context when it ended, and how many fit."""
    approvals: list[tuple[str, str, str]]
    """The kind, title and verdict of the first few requests."""


MOST_TRACED = 30
