"""An open turn, as this process holds it in memory."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Literal

from laneway.domain.turns import Outcome, Turn
from laneway.ports import AgentContext, Workspaces
from laneway.runtime.running.transcript import Transcript


class Ticket:
    task: asyncio.Task[None]
    workspaces: Workspaces
    """Once it has an agent: that agent's folders, whatever a reload changes."""
    waiting: Callable[[str], AbstractAsyncContextManager[None]]
    """Once the agent is prompted: how to wait for someone else without holding a slot."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.session = turn.session
        self.lane = turn.lane
        self.party = (self.session, turn.owner)
        """Whose share of the slots it uses."""
        self.transcript = Transcript()
        self.has_slot = asyncio.Event()
        self.started = False
        self.waits = 0
        """How many people and agents it is waiting for."""
        self.waiting_for = ""
        self.outcome: Outcome | None = None
        """The first outcome to be decided stands."""
        self.trace = turn.trace.copy()
        self.first_in_lane_at = 0.0
        self.context: asyncio.Future[AgentContext | None] = asyncio.Future()
        """Set when the agent is prompted, or to None if the turn ends before that."""
        self.corrections: list[str] = []
        self._scope: asyncio.Timeout | None = None

    @property
    def phase(self) -> Literal["queued", "running", "waiting"]:
        if not self.started:
            return "queued"
        return "running" if self.has_slot.is_set() else "waiting"

    def stop(self, outcome: Outcome) -> bool:
        """End the turn wherever it is. False if it was ending anyway."""
        if self.outcome:
            return False
        self.outcome = outcome
        if self._scope:
            self._scope.reschedule(0)
        return True

    def conclude(self, outcome: Outcome) -> None:
        """Note the outcome of a turn that has come to its end by itself."""
        self.outcome = self.outcome or outcome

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
            if not self.context.done():
                self.context.set_result(None)
