"""What is stored between turns, so that a lane's context can be found again."""

import json
from typing import NamedTuple, Self


class Saved(NamedTuple):
    id: str
    cwd: str
    model: str | None = None
    """What the session began with. After a resume, an agent shows only the latest choice."""
    mode: str | None = None
    billed: float = 0.0
    """How much of the session's running cost has been reported as some turn's."""
    banked: float = 0.0
    """The running cost when the session was last loaded."""
    store: str | None = None
    """Which of the session's folders of transcripts holds it, where a session has several."""
    effort: str | None = None
    """As with `model`."""
    instructions: int | None = None
    """A checksum of those that its system prompt began with."""

    def __str__(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> Self | None:
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError):
            return None
