"""What an agent is asked, and what it reports while it works."""

import operator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from laneway.domain.keys import LaneKey, SessionKey
from laneway.domain.projects import USUAL_TOPIC, Topic
from laneway.domain.trouble import Trouble

Permissions = Literal["ask", "auto", "allow", "deny"]
Status = Literal["pending", "in_progress", "completed", "failed"]


class ToolServer(Struct, frozen=True):
    """An HTTP MCP server, and the bearer token that stands for one lane there."""

    name: str
    url: str
    token: str


class Seat(Struct, frozen=True):
    """One lane, as an agent knows it."""

    session: SessionKey
    lane: LaneKey
    tools: ToolServer | None = None
    topic: Topic = USUAL_TOPIC


class Image(Struct, frozen=True):
    path: Path
    media_type: str


class Prompt(Struct, frozen=True):
    text: str
    images: tuple[Image, ...] = ()
    model: str | None = None
    """One of `Choices.models`, or None for the agent's own default. So for mode and effort."""
    mode: str | None = None
    hosts: tuple[str, ...] = ()
    """Those that people have opened for this conversation, beyond the agent's own."""
    effort: str | None = None
    command: str | None = None
    """One of the agent's own commands, to run with `text` as its argument."""


class Diff(Struct, frozen=True):
    """A lane's changes."""

    text: str
    """Markdown that fits a few posts."""
    is_cut: bool = False
    patch: bytes | None = None
    """The whole of a patch that is cut, unless even that is too large."""


class Choices(Struct, frozen=True):
    """What a person may pick. No mode listed here loosens the agent's `permissions`."""

    models: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    efforts: tuple[str, ...] = ()


class Text(Struct, frozen=True):
    """The next piece of what the agent says."""

    text: str


class Thought(Struct, frozen=True):
    """A piece of reasoning or a warning: a sign of life, but no part of the answer."""

    text: str


class ToolCall(Struct, frozen=True):
    """All that is known so far about one call. A later one with the same id replaces it."""

    id: str
    title: str
    kind: str
    status: Status


class Plan(Struct, frozen=True):
    steps: tuple[tuple[str, Status], ...]


class RefusedHost(Struct, frozen=True):
    """The sandbox refused a connection. It is sent once for each host in a turn."""

    host: str


class Retraction(Struct, frozen=True):
    """The text that the agent said last was the report of a failure, and no answer."""

    text: str


class Picture(Struct, frozen=True):
    media_type: str
    content: bytes


class Retrying(Struct, frozen=True):
    """A call to the model has failed, and the agent will try it again."""

    trouble: Trouble


class Fill(Struct, frozen=True):
    """How full the context is, in tokens."""

    used: int
    size: int


class Usage(Struct, frozen=True):
    """What was used, however the work ended. The cost is in US dollars, and 0 if it is unknown."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    cached_tokens: int = 0
    """Input that was read from the model's cache, or written to it. Not part of `input_tokens`."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cached_tokens

    def __bool__(self) -> bool:
        return bool(self.tokens or self.cost)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))


Update = (
    Text | Retraction | Picture | Retrying | Fill | Usage | Thought | ToolCall | Plan | RefusedHost
)


class Ending(Struct, frozen=True):
    reason: Literal["done", "cancelled", "limit", "refusal"]
    """`limit`: the agent ran out of tokens or steps. `refusal`: the model declined."""


Closing = Literal["idle", "room", "closed"]
"""Why a lane's context is let go of: its time is up, others need its room, or any other reason."""

PLAN_MODE = "plan"
