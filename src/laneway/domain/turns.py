"""A turn, its states, the moves between them, and what follows when it ends."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain import keys
from laneway.domain.commands import Command, parse_any_command
from laneway.domain.conversation import Address, Attachment, Conversation
from laneway.domain.keys import Audience, LaneKey, SessionKey
from laneway.domain.posts import PostKind
from laneway.domain.projects import USUAL_TOPIC, Topic
from laneway.domain.silence import is_no_reply
from laneway.domain.text import literal
from laneway.domain.trace import Trace
from laneway.domain.work import Ending, Seat

MidRun = Literal["followup", "collect", "steer", "interrupt"]
AfterCrash = Literal["ask", "resume"]
Verbosity = Literal["quiet", "normal", "verbose"]

EndState = Literal["answered", "silent", "failed", "cancelled", "interrupted", "merged", "steered"]
State = Literal["queued", "running", "waiting"] | EndState

_ENDS_OF_WORK: tuple[State, ...] = ("answered", "silent", "failed", "cancelled", "interrupted")
MOVES: Mapping[State, tuple[State, ...]] = {
    "queued": ("running", "merged", "steered", "silent", "failed", "cancelled", "interrupted"),
    "running": ("waiting", "queued", *_ENDS_OF_WORK),
    "waiting": ("running", "queued", *_ENDS_OF_WORK),
}
OPEN = tuple(MOVES)
HOLDS_LANE: tuple[State, ...] = ("running", "waiting")
FINISHED: tuple[State, ...] = ("answered", "silent")
RETRYABLE: tuple[State, ...] = ("failed", "cancelled", "interrupted")
RETRY_WITHIN = 7 * 86400

Origin = Literal[
    "message",
    "overheard",
    "retry",
    "forward",
    "send",
    "spawn",
    "schedule",
    "watch",
    "webhook",
    "feedback",
]


def states_before(state: State) -> tuple[State, ...]:
    return tuple(source for source, targets in MOVES.items() if state in targets)


class Options(Struct, frozen=True, omit_defaults=True):
    """What was in force when a turn was admitted. Later changes don't reach it."""

    mid_run: MidRun = "followup"
    progress: Verbosity = "normal"
    model: str | None = None
    mode: str | None = None
    effort: str | None = None
    topic: Topic | None = None
    """None where nothing but the agent's default is on offer."""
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
    private: bool = False
    """Its thread has fewer readers than its chat."""
    usual_place: str | None = field(default=None, name="home")
    """For a turn on a lane of its own: the place of the conversation's usual lane."""
    usual_chapter: int = field(default=1, name="home_chapter")
    schedule: str | None = None
    asked_in: Conversation | None = None
    """Where its owner was found to be allowed, so that this can be checked again."""
    by_bot: bool = False
    retries_outside: bool = False
    """It retries a turn that words from outside had started."""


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
    def seat(self) -> Seat:
        return Seat(self.session, self.lane, topic=self.options.topic or USUAL_TOPIC)

    @property
    def is_from_outside(self) -> bool:
        """Anyone's words can start a watch's turn, a webhook's, or one for feedback."""
        return self.origin in ("watch", "webhook", "feedback") or self.options.retries_outside

    @property
    def is_second_attempt(self) -> bool:
        return self.origin == "retry" or self.resumes > 0

    @property
    def command(self) -> Command | None:
        """What a person wrote, if it has the form of a command. It may be one of the agent's."""
        # Other turns hold words from an agent or a webhook, and those run no command.
        is_persons = self.origin in ("message", "retry") and self.message_id is not None
        if not is_persons or self.options.by_bot or self.parent or self.options.usual_place:
            return None
        return parse_any_command(self.text)

    @property
    def asker(self) -> str:
        caller = self.options.caller
        return f"agent {caller}, for {self.speaker}" if caller else self.speaker

    @property
    def usual_lane(self) -> tuple[str, int]:
        """The place and chapter in which the people at its address talk."""
        place, chapter = self.options.usual_place, self.options.usual_chapter
        return (place, chapter) if place else (self.place, self.chapter)

    def aside(self, *name: str) -> "Turn":
        """The same turn on a lane of its own, so that it neither blocks nor steers people."""
        place, chapter = self.usual_lane
        options = replace(self.options, usual_place=place, usual_chapter=chapter)
        return replace(self, place=f"{place}:{keys.join(*name)}", options=options)

    def child(
        self, agent: str, text: str, origin: Origin, files: tuple[Attachment, ...] = ()
    ) -> "Turn":
        """A turn that this one starts. A chain of them has one owner and one address."""
        inherited = self.options
        options = Options(
            progress=inherited.progress,
            topic=inherited.topic,
            inherits=inherited.inherits,
            visiting=inherited.visiting,
            quiet=inherited.quiet,
            private=inherited.private,
            usual_place=inherited.usual_place,
            usual_chapter=inherited.usual_chapter,
            asked_in=inherited.asked_in,
            by_bot=inherited.by_bot,
            signed=True,
            caller=self.agent,
        )
        return replace(
            self,
            agent=agent,
            text=text,
            attachments=files,
            quote="",
            origin=origin,
            options=options,
            chain=self.chain or self.id,
            parent=self.id,
            hops=self.hops + 1,
            trace=Trace(agent=f"{origin} by {self.agent}, in turn {self.id}"),
        )

    def forwarded(self, agent: str, answer: str) -> "Turn":
        """The next stage of a pipeline. The config has no cycles, so this counts as no hop."""
        # A voice note has become text by now.
        files = tuple(file for file in self.attachments if not file.voice)
        turn, mine = self.child(agent, answer, "forward", files), self.options
        options = replace(turn.options, signed=mine.signed, schedule=mine.schedule, takes_over=True)
        return replace(turn, hops=self.hops, options=options)

    def with_more(self, texts: Sequence[str]) -> "Turn":
        return replace(self, text="\n\n".join([self.text, *texts])) if texts else self

    def taking_in(self, other: "Turn") -> "Turn":
        """This request, with a later one collected or steered into it."""
        quotes = dict.fromkeys(filter(None, (self.quote, other.quote)))
        files = self.attachments + other.attachments
        return replace(self.with_more([other.text]), attachments=files, quote="\n".join(quotes))

    def sign(self, text: str) -> str:
        """Say which agent is speaking, and for whom, where several work in one thread."""
        if not self.options.signed:
            return text
        caller = self.options.caller
        role = f" (for {literal(caller)})" if caller else ""
        if caller == self.agent:
            role = " (in the background)"
        return f"**{literal(self.agent)}**{role}\n\n{text}"

    def continues(self, earlier: "Turn") -> bool:
        """Whether this may be collected into, steer or interrupt the earlier turn."""
        return (
            self.origin == "message"
            and earlier.origin in ("message", "retry")
            and (self.owner, self.address) == (earlier.owner, earlier.address)
            and (self.audience, self.chapter) == (earlier.audience, earlier.chapter)
            and not (self.command or earlier.command)
        )


Cause = Literal["agent", "budget", "files", "laneway", "limit", "newer_message", "restart", "stop"]


class Outcome(Struct, frozen=True):
    state: EndState
    note: str = ""
    """What the thread is told, beside any answer. No decision depends on its words."""
    cause: Cause | None = None
    """What kept the turn from finishing."""
    joined: int | None = None
    """For `merged` and `steered`: the turn that took this one in."""


Break = Literal["restart", "outage", "lost_node"]
"""What became of a worker. Of another node, all that is known is that it fell silent."""
_BREAKS: dict[Break, str] = {
    "restart": "I was restarted",
    "outage": "I lost touch with my database",
    "lost_node": "One of my machines stopped, or lost touch with the database,",
}


def interrupted(by: Break) -> Outcome:
    rest = "Part of it may be done, so I haven't run it again."
    return Outcome("interrupted", f"{_BREAKS[by]} while working on this. {rest}", "restart")


def will_resume(after: Break) -> str:
    return f"{_BREAKS[after]} while working on this. I will go on by myself."


INTERRUPTED = interrupted("restart")
ERASED = Outcome("cancelled", "", "stop")
"""Its message was deleted, so there is nothing to reply to."""
LEFT_OVER = Outcome(
    "cancelled", "This was to join a message that has been deleted. `!retry` runs it alone.", "stop"
)
OUR_FAULT = Outcome("failed", "Something went wrong inside laneway. Its log has more.", "laneway")


class StopOrder(Struct, frozen=True):
    """One request to stop, which may reach many turns."""

    id: str
    note: str

    @property
    def outcome(self) -> Outcome:
        return Outcome("cancelled", self.note, "stop")


def outcome_of(ending: Ending, answer: str, *, used_tools: bool) -> Outcome:
    """An agent can end its turn in good order and still have failed."""
    if ending.reason == "limit":
        return Outcome("failed", "The agent reached its limit of tokens or steps.", "limit")
    if ending.reason == "refusal":
        return Outcome("failed", "The model declined to go on.", "agent")
    if answer:
        return Outcome("silent" if is_no_reply(answer) else "answered")
    if ending.reason == "cancelled":
        return Outcome("cancelled", "The agent stopped without an answer.", "agent")
    if used_tools:
        return Outcome("silent", "The agent finished without an answer.")
    return Outcome("failed", "The agent ended its turn without doing or saying anything.", "agent")


class Facts(Struct, frozen=True):
    """What else is so at the moment that a turn ends."""

    answer: str = ""
    next_stage: str | None = None
    """The agent that gets its answer instead of the thread."""
    caller: Literal["waits", "has_ended"] | None = None
    """What has become of the turn that was waiting for this one."""
    stop: StopOrder | None = None
    another_reports_stop: bool = False
    """An open turn at the same address has the same order, and will tell the thread."""
    stop_ended_another: bool = False


class Remark(Struct, frozen=True):
    """Something that a turn's thread is told."""

    text: str
    kind: PostKind
    signed: bool = True


class Sequel(Struct, frozen=True):
    remarks: Sequence[Remark] = ()
    hands_back: bool = False
    """The answer goes to the turn that waits for it."""
    next_turn: Turn | None = None


def what_follows(turn: Turn, outcome: Outcome, facts: Facts) -> Sequel:
    if facts.caller == "waits":
        return Sequel(hands_back=True)
    if outcome.state == "answered" and facts.next_stage:
        if facts.stop:
            return Sequel([Remark(facts.stop.note, "failure")])
        return Sequel(next_turn=turn.forwarded(facts.next_stage, facts.answer))
    # Of the turns that one order stops, the last to end speaks for all.
    if outcome.cause == "stop" and facts.another_reports_stop:
        return Sequel()
    # A caller that was cut off along with this turn has said so for both.
    if facts.caller == "has_ended" and outcome.state in ("interrupted", "cancelled"):
        outcome = replace(outcome, note="")
    remarks = report(turn, outcome, "" if facts.next_stage else facts.answer)
    # `!stop` leaves its reply to the turn that it stops. This one ended first, so it replies now.
    if facts.stop and outcome.cause != "stop" and not (turn.options.quiet or facts.caller):
        too_late = "That had just ended, so there was nothing left to stop."
        text = facts.stop.note if facts.stop_ended_another else too_late
        remarks.append(Remark(text, "notice", signed=False))
    return Sequel(remarks)


def report(turn: Turn, outcome: Outcome, answer: str) -> list[Remark]:
    """How a thread is told of an outcome."""
    # Half an answer is worth having after a failure, but not to someone who asked to stop it.
    remarks = [Remark(answer, "answer")] if answer and outcome.state != "cancelled" else []
    # A schedule reports its own failures.
    if not outcome.note or (turn.options.schedule and turn.origin != "retry"):
        return remarks
    if outcome.state in ("failed", "interrupted"):
        remarks.append(Remark(f"{outcome.note}\n\n`!retry` continues it.", "failure"))
    elif not turn.options.quiet:
        remarks.append(Remark(outcome.note, "failure" if outcome.state in RETRYABLE else "notice"))
    return remarks


def visitors_place(session: SessionKey, own_place: str) -> str:
    """Someone who continues another chat's session does so in a lane of their own."""
    return f"{keys.parse_session_key(session)[1]}:via:{own_place}"
