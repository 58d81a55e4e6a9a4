"""What a checkup finds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    level: Literal["ok", "warning", "problem", "skipped"]
    """A problem keeps something from working. A warning may be just what the operator wants."""
    text: str
    fix: str = ""
