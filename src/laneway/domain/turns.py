"""A turn, its states, and the moves between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from laneway.domain import keys
from laneway.domain.conversation import Address, Attachment
from laneway.domain.keys import Audience, LaneKey, SessionKey

MidRun = Literal["followup", "collect", "steer", "interrupt"]
Verbosity = Literal["quiet", "normal", "verbose"]

EndState = Literal["answered", "silent", "failed", "cancelled", "interrupted", "merged", "steered"]
State = Literal["queued", "running", "waiting"] | EndState

_ENDS_OF_WORK: tuple[State, ...] = ("answered", "silent", "failed", "cancelled", "interrupted")
MOVES: Mapping[State, tuple[State, ...]] = {
    "queued": ("running", "merged", "steered", "failed", "cancelled", "interrupted"),
    "running": ("waiting", *_ENDS_OF_WORK),
    "waiting": ("running", *_ENDS_OF_WORK),
}
OPEN = tuple(MOVES)
HOLDS_LANE: tuple[State, ...] = ("running", "waiting")
FINISHED: tuple[State, ...] = ("answered", "silent")
RETRYABLE: tuple[State, ...] = ("failed", "cancelled", "interrupted")

NO_REPLY = "NO_REPLY"

Origin = Literal["message", "overheard", "retry"]


def states_before(state: State) -> tuple[State, ...]:
    return tuple(source for source, targets in MOVES.items() if state in targets)


@dataclass(frozen=True, slots=True)
class Options:
    """What was in force when a turn was admitted. Later changes don't reach it."""

    mid_run: MidRun = "followup"
    progress: Verbosity = "normal"
    model: str | None = None
    mode: str | None = None
    inherits: bool = True
    """It may read the finished turns of the session's other lanes."""
    unread: bool = False
    """Its thread's earlier messages may have yet to be fetched."""
    takes_over: bool = False
    """It may also read those of other agents with the same audience."""
    visiting: bool = False
    """It continues a chat's session from the terminal."""
    signed: bool = False
    """Several agents answer here, so its answer names the agent."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One request to one agent."""

    agent: str
    audience: Audience
    place: str
    chapter: int
    """How many fresh starts the lane has had, from 1. Each chapter has its own agent context."""
    address: Address
    owner: str
    """The person who asked, as `Rules.person_of` names them."""
    speaker: str
    message_id: str | None
    text: str
    attachments: tuple[Attachment, ...] = ()
    origin: Origin = "message"
    options: Options = Options()
    id: int = 0
    created_at: float = 0.0
    preview: str | None = None
    """The id of its progress message, until that shows how the turn ended."""

    @property
    def session(self) -> SessionKey:
        return keys.session_key(self.agent, self.audience)

    @property
    def lane(self) -> LaneKey:
        return keys.lane_key(self.agent, self.place)

    @property
    def shows_progress(self) -> bool:
        """Whether someone is waiting for it. Other turns post only an answer or a failure."""
        return self.origin != "overheard"

    def continues(self, earlier: "Turn") -> bool:
        """Whether this may be collected into, steer or interrupt the earlier turn."""
        return (
            self.origin == "message"
            and earlier.origin in ("message", "retry")
            and (self.owner, self.address) == (earlier.owner, earlier.address)
            and (self.audience, self.chapter) == (earlier.audience, earlier.chapter)
        )


@dataclass(frozen=True, slots=True)
class Outcome:
    state: EndState
    note: str = ""
    """What the thread is told, beside any answer."""
    taken_by: int | None = None
    """For `merged` and `steered`: the turn that took this one in."""
