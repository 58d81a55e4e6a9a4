"""An open turn, as its worker holds it in memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain.history import Background
from laneway.domain.keys import LaneKey
from laneway.domain.progress import Activity
from laneway.domain.turns import Outcome, Turn
from laneway.ports import AgentContext, Listener, Workspaces
from laneway.runtime.turns.briefing import Briefing

Phase = Literal["queued", "running", "waiting", "resuming", "ending"]
"""`waiting` is for a person or another agent, and `resuming` for a slot after that."""


class Prompted(Struct, frozen=True):
    """What a turn is working with, whatever a reload changes meanwhile."""

    context: AgentContext
    workspaces: Workspaces
    listener: Listener


class OpenTurn:
    def __init__(self, turn: Turn, live: Callable[["OpenTurn"], asyncio.Task[None]]) -> None:
        self.turn = turn
        self.lane = turn.lane
        self.party = (turn.session, turn.owner)
        """Whose share of the slots it uses."""
        self.phase: Phase = "queued"
        self.watchers: list[Callable[[], None]] = []
        """Each is called when the phase changes."""
        self.outcome: Outcome | None = None
        """Set as it enters `ending`."""
        self.has_slot = asyncio.Event()
        self.first_in_lane_at = 0.0
        self.waiting_for: list[str] = []
        self.is_asking = False
        """It has a stored question whose answer has yet to reach its agent."""
        self.last_question: str | None = None
        """Its token."""
        self.is_left = False
        """This worker has let go of it, and another is to go on with it."""
        self.briefing: Briefing | None = None
        """What its agent's context has been told, once that is open."""
        self.prompted: asyncio.Future[Prompted | None] = asyncio.Future()
        """Set when the agent is prompted, or to None if the turn ends before that."""
        self.activity = Activity()
        self.corrections: list[str] = []
        self.trace = turn.trace.copy()
        self._scope: asyncio.Timeout | None = None
        self.task = live(self)

    @property
    def prompted_so_far(self) -> Prompted | None:
        """As `prompted`, without waiting for it."""
        return self.prompted.result() if self.prompted.done() else None

    def enter(self, phase: Phase) -> None:
        """There is no way back from `ending`."""
        if self.phase != "ending":
            self.phase = phase
            for watcher in self.watchers:
                watcher()

    def conclude(self, outcome: Outcome) -> bool:
        """The first outcome stands. False if this isn't the first."""
        first = self.outcome is None
        self.outcome = self.outcome or outcome
        self.enter("ending")
        return first

    def stop(self, outcome: Outcome) -> bool:
        """Conclude, and cut short whatever the turn is doing."""
        if (first := self.conclude(outcome)) and self._scope:
            self._scope.reschedule(0)
        return first

    def leave(self) -> None:
        self.is_left = True
        self.task.cancel()

    def untie(self) -> None:
        """At the very end, drop what points back here, and all that is large.

        The agent's context keeps the turn for as long as it is open, in case it has more to say.
        """
        self.watchers.clear()
        self.briefing = self.briefing and replace(self.briefing, background=Background())
        self.activity.forget_content()
        self.trace = {}
        self.prompted = asyncio.Future()
        self.prompted.set_result(None)

    @asynccontextmanager
    async def stoppable(self) -> AsyncIterator[None]:
        """The part of a turn's life that `stop` cuts short."""
        try:
            async with asyncio.timeout(0 if self.outcome else None) as self._scope:
                yield
        except TimeoutError:
            if not self.outcome:
                raise
        finally:
            self._scope = None
            if not self.prompted.done():
                self.prompted.set_result(None)


class Queue(Protocol):
    """The scheduler, without the methods that give or take one turn's position or slot.

    `Scheduler` explains these.
    """

    paused: bool

    def lane(self, key: LaneKey) -> Sequence[OpenTurn]: ...

    def open_turns(self) -> list[OpenTurn]: ...

    def ahead_for_slot(self, live: OpenTurn) -> int: ...

    def closed(self, lane: LaneKey) -> AbstractContextManager[None]: ...

    def set_slots(self, slots: int) -> None: ...
