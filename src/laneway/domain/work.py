"""What an agent is asked, and what it reports while it works."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from laneway.domain.keys import LaneKey, SessionKey

Permissions = Literal["ask", "allow", "deny"]
Status = Literal["pending", "in_progress", "completed", "failed"]


@dataclass(frozen=True, slots=True)
class ToolServer:
    """An HTTP MCP server, and the bearer token that stands for one lane there."""

    name: str
    url: str
    token: str


@dataclass(frozen=True, slots=True)
class Seat:
    """One lane's place at an agent."""

    session: SessionKey
    lane: LaneKey
    tools: ToolServer | None = None


@dataclass(frozen=True, slots=True)
class Image:
    path: Path
    media_type: str


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    images: tuple[Image, ...] = ()
    model: str | None = None
    """One of `Choices.models`, or None for the agent's own default. Likewise `mode`."""
    mode: str | None = None


@dataclass(frozen=True, slots=True)
class Choices:
    """What a person may pick. No mode listed here loosens the agent's `permissions`."""

    models: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Text:
    """The next piece of the answer."""

    text: str


@dataclass(frozen=True, slots=True)
class Thought:
    """A piece of reasoning or a warning: a sign of life, but no part of the answer."""

    text: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    """All that is known so far about one call. A later one with the same id replaces it."""

    id: str
    title: str
    kind: str
    status: Status


@dataclass(frozen=True, slots=True)
class Plan:
    steps: tuple[tuple[str, Status], ...]


Update = Text | Thought | ToolCall | Plan


@dataclass(frozen=True, slots=True)
class PermissionRequest:
    title: str
    kind: str
    """The kind of tool, such as `execute` or `edit`."""
    detail: str
    """The exact command, the unified diff, or else the tool's input as JSON."""
    language: Literal["sh", "diff", "json"]


@dataclass(frozen=True, slots=True)
class Usage:
    """What one turn used. The cost is in US dollars, and 0 where the agent gives none."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


@dataclass(frozen=True, slots=True)
class Ending:
    reason: Literal["done", "cancelled", "limit", "refusal"]
    """`limit`: the agent ran out of tokens or steps. `refusal`: the model declined."""
    usage: Usage = Usage()
