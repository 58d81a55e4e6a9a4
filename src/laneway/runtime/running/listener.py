"""Listening to an agent for one turn: its clocks, its limits, and what it says too late."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import monotonic

from laneway.domain.questions import DENY, ONCE, Answer, Question
from laneway.domain.text import duration, one_line
from laneway.domain.trace import MOST_TRACED
from laneway.domain.turns import NO_REPLY, Outcome
from laneway.domain.work import Text, Update
from laneway.runtime.core import Core
from laneway.runtime.running.approvals import Approvals
from laneway.runtime.running.ending import announce
from laneway.runtime.running.ticket import Ticket
from laneway.runtime.running.transcript import LONGEST_ANSWER, Transcript
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.work import turns

_LATE_OUTPUT_GATHERS_FOR = 1.5
_LATE = Outcome("answered")


class TurnListener:
    """A context manager: the turn's clocks run inside it."""

    def __init__(
        self, core: Core, approvals: Approvals, ticket: Ticket, on_change: Callable[[], None]
    ) -> None:
        self._core = core
        self._approvals = approvals
        self._ticket = ticket
        self._on_change = on_change
        self._asking = asyncio.Lock()
        self._late: Transcript | None = None
        self._late_size = 0
        self._ended = False

    def __enter__(self) -> "TurnListener":
        self._heard_at = monotonic()
        self._deadline = self._heard_at + self._core.config.turns.timeout
        self._check_clocks()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = True
        self._alarm.cancel()

    def update(self, update: Update) -> None:
        if self._ended:
            self._gather_late(update)
            return
        self._heard_at = monotonic()
        transcript = self._ticket.transcript
        transcript.add(update)
        self._on_change()
        if transcript.size > LONGEST_ANSWER:
            self._fail(f"its answer passed the limit of {LONGEST_ANSWER:,} characters")

    async def ask(self, request: Question) -> Answer:
        # One question at a time, so that a typed reply can mean only one thing.
        async with self._asking:
            if self._ended or self._ticket.outcome:
                return Answer(missing="withdrawn")
            if await self._approvals.is_granted(self._ticket.turn, request):
                allowed, verdict = True, "Allowed earlier, for this thread."
            else:
                async with self.waiting("approval"):
                    allowed, verdict = await self._approvals.ask(self._ticket.turn, request)
            if len(traced := self._ticket.trace.setdefault("approvals", [])) < MOST_TRACED:
                traced.append((request.topic, one_line(request.title, 120), verdict))
            return Answer(((ONCE if allowed else DENY).id,))

    @asynccontextmanager
    async def waiting(self, what: str) -> AsyncIterator[None]:
        """Wait for someone else, with the slot given up and the clocks stopped."""
        db, ticket, began = self._core.db, self._ticket, monotonic()
        if not ticket.waits:
            self._time_left = self._deadline - monotonic()
            self._alarm.cancel()
        try:
            async with self._core.scheduler.waiting(ticket):
                ticket.waiting_for = what
                self._on_change()
                await db.insist(self._set_waiting, True)
                yield
        finally:
            if len(waits := ticket.trace.setdefault("waits", [])) < MOST_TRACED:
                waits.append((what, round(monotonic() - began, 2)))
            if not ticket.waits and not ticket.outcome:
                await self._core.peers.take_slot(ticket.turn, resuming=True)
            if not ticket.waits and not self._ended:
                self._heard_at = monotonic()
                self._deadline = self._heard_at + self._time_left
                self._check_clocks()
                self._on_change()
                await db.insist(self._set_waiting, False)

    def _set_waiting(self, tx: Tx, waiting: bool) -> None:
        turns.set_waiting(tx, self._ticket.turn, waiting)
        if waiting:
            self._core.peers.free_slot(tx, self._ticket.turn)
        tx.after(self._core.changes.note)

    def _check_clocks(self) -> None:
        limits, now = self._core.config.turns, monotonic()
        # A long build says nothing, and is no hang.
        if self._ticket.transcript.current_tool:
            self._heard_at = now
        silent_at = self._heard_at + limits.silence_timeout
        if now >= self._deadline:
            self._fail(f"it ran for {duration(limits.timeout)} (`turns.timeout`)")
        elif now >= silent_at:
            self._fail(f"it was silent for {duration(limits.silence_timeout)}")
        wait = max(min(self._deadline, silent_at) - now, 0.05)
        self._alarm = asyncio.get_running_loop().call_later(wait, self._check_clocks)

    def _fail(self, why: str) -> None:
        self._ticket.stop(Outcome("failed", f"I stopped the agent, because {why}."))

    def _gather_late(self, update: Update) -> None:
        if not isinstance(update, Text) or self._late_size > LONGEST_ANSWER:
            return
        self._late_size += len(update.text)
        if self._late is None:
            self._late = Transcript()
            self._core.tasks.spawn(self._post_late(self._late), at=self._ticket.turn.address)
        self._late.add(update)

    async def _post_late(self, late: Transcript) -> None:
        await asyncio.sleep(_LATE_OUTPUT_GATHERS_FOR)
        self._late = None
        if (text := late.text.strip()) not in ("", NO_REPLY):
            await self._core.db.insist(self._store_late, text)

    def _store_late(self, tx: Tx, text: str) -> None:
        turn = self._ticket.turn
        tx.lock(turn.audience)
        # Its session may have been deleted since.
        if turns.find(tx, turn.id):
            announce(tx, self._core, turn, _LATE, text)
            if not turn.options.home or self._core.next_stage(turn):
                history.add_post(tx, turn, turn.place, turn.chapter, text)
