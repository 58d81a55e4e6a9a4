"""A turn, its states, and the moves between them."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain import keys
from laneway.domain.conversation import Address, Attachment
from laneway.domain.keys import Audience, LaneKey, SessionKey
from laneway.domain.trace import Trace

MidRun = Literal["followup", "collect", "steer", "interrupt"]
AfterCrash = Literal["ask", "resume"]
Verbosity = Literal["quiet", "normal", "verbose"]

EndState = Literal["answered", "silent", "failed", "cancelled", "interrupted", "merged", "steered"]
State = Literal["queued", "running", "waiting"] | EndState

_ENDS_OF_WORK: tuple[State, ...] = ("answered", "silent", "failed", "cancelled", "interrupted")
MOVES: Mapping[State, tuple[State, ...]] = {
    "queued": ("running", "merged", "steered", "failed", "cancelled", "interrupted"),
    "running": ("waiting", "queued", *_ENDS_OF_WORK),
    "waiting": ("running", "queued", *_ENDS_OF_WORK),
}
OPEN = tuple(MOVES)
HOLDS_LANE: tuple[State, ...] = ("running", "waiting")
FINISHED: tuple[State, ...] = ("answered", "silent")
RETRYABLE: tuple[State, ...] = ("failed", "cancelled", "interrupted")
RETRY_WITHIN = 7 * 86400

NO_REPLY = "NO_REPLY"

Origin = Literal[
    "message", "overheard", "retry", "forward", "send", "spawn", "schedule", "watch", "webhook"
]


def states_before(state: State) -> tuple[State, ...]:
    return tuple(source for source, targets in MOVES.items() if state in targets)


class Options(Struct, frozen=True, omit_defaults=True):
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
    quiet: bool = False
    """Nobody is waiting for it, so it posts only an answer or a failure."""
    caller: str | None = None
    """The agent that it works for."""
    awaited: bool = False
    """Its caller asked to be handed the answer."""
    home: str | None = None
    """For a turn on a lane of its own: the place of the conversation's usual lane."""
    home_chapter: int = 1
    schedule: str | None = None


class Turn(Struct, frozen=True):
    """One request to one agent."""

    agent: str
    audience: Audience
    scope: str
    place: str
    chapter: int
    """How many fresh starts the lane has had, from 1. Each chapter has its own agent context."""
    address: Address
    owner: str
    """The person who asked, as `Rules.person_of` names them. Empty for the account's admins."""
    sender: str
    speaker: str
    message_id: str | None
    text: str
    attachments: tuple[Attachment, ...] = ()
    quote: str = ""
    """What the request replies to, as lines of background."""
    origin: Origin = "message"
    options: Options = Options()
    chain: int | None = None
    """For a turn that an agent started: the turn that began it all."""
    parent: int | None = None
    hops: int = 0
    resumes: int = 0
    """How often it has been queued again after an interruption."""
    trace: Trace = field(default_factory=Trace)
    id: int = 0
    created_at: float = 0.0

    @property
    def session(self) -> SessionKey:
        return keys.session_key(self.agent, self.audience)

    @property
    def lane(self) -> LaneKey:
        return keys.lane_key(self.agent, self.place)

    @property
    def is_second_attempt(self) -> bool:
        return self.origin == "retry" or self.resumes > 0

    @property
    def asker(self) -> str:
        caller = self.options.caller
        return f"agent {caller}, for {self.speaker}" if caller else self.speaker

    @property
    def usual_lane(self) -> tuple[str, int]:
        """The place and chapter in which the people at its address talk."""
        home = self.options.home
        return (home, self.options.home_chapter) if home else (self.place, self.chapter)

    def aside(self, *name: str) -> "Turn":
        """The same turn on a lane of its own, so that it neither blocks nor steers people."""
        options = self.options
        if options.home is None:
            options = replace(options, home=self.place, home_chapter=self.chapter)
        return replace(self, place=f"{options.home}:{keys.join(*name)}", options=options)

    def continues(self, earlier: "Turn") -> bool:
        """Whether this may be collected into, steer or interrupt the earlier turn."""
        return (
            self.origin == "message"
            and earlier.origin in ("message", "retry")
            and (self.owner, self.address) == (earlier.owner, earlier.address)
            and (self.audience, self.chapter) == (earlier.audience, earlier.chapter)
        )


class Outcome(Struct, frozen=True):
    state: EndState
    note: str = ""
    """What the thread is told, beside any answer."""
    taken_by: int | None = None
    """For `merged` and `steered`: the turn that took this one in."""
