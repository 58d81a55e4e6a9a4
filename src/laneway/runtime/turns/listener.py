"""Listening to an agent for one turn: its updates, its clocks, and what it says too late."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Self

from msgspec.structs import replace

from laneway.domain.progress import LONGEST_ANSWER, Activity
from laneway.domain.questions import Answer, Question
from laneway.domain.text import duration
from laneway.domain.trouble import WORDS
from laneway.domain.turns import Outcome, Remark
from laneway.domain.work import RefusedHost, Text, Update, Usage
from laneway.ports import AgentContext
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns.dialogue import Dialogue
from laneway.runtime.turns.open_turn import OpenTurn
from laneway.store.database import Database
from laneway.store.talk import history, lanes
from laneway.store.transaction import Tx
from laneway.store.work import turns, usage

_LATE_OUTPUT_GATHERS_FOR = 1.5


class TurnListener(Component):
    db: Database
    registry: Registry
    delivery: Delivery
    tasks: Tasks
    live: OpenTurn
    dialogue: Dialogue
    on_update: Callable[[], None]

    def __post_init__(self) -> None:
        self._time_left = self.registry.config.turns.timeout
        self._heard_at = self._checked_at = monotonic()
        self._alarm: asyncio.TimerHandle | None = None
        """There is one exactly while the turn's clocks run."""
        self._is_over = False
        self._context: AgentContext | None = None
        """The one that was prompted, once that is over."""
        self._late: Activity | None = None
        self._late_size = 0

    @contextmanager
    def timing(self) -> Iterator[Self]:
        """Whatever the agent says after this block is late."""
        self.live.watchers.append(self._check_clocks)
        self._check_clocks()
        try:
            yield self
        finally:
            self._is_over = True
            if ran := self.live.prompted_so_far:
                self._context = ran.context
            self.live.watchers.remove(self._check_clocks)
            if self._alarm:
                self._alarm.cancel()

    def update(self, update: Update) -> None:
        if self._is_over:
            self._gather_late(update)
            return
        # A refusal may be another lane's, in the same sandbox.
        if not isinstance(update, RefusedHost):
            self._heard_at = monotonic()
        self.live.activity.add(update)
        self.on_update()
        if self.live.activity.size > LONGEST_ANSWER:
            self._fail(f"its answer passed the limit of {LONGEST_ANSWER:,} characters")

    async def ask(self, question: Question) -> Answer:
        return await self.dialogue.ask(question)

    def _check_clocks(self) -> None:
        """Only the time that a turn spends running counts against its limits."""
        limits, now = self.registry.config.turns, monotonic()
        if self._alarm:
            self._alarm.cancel()
            self._time_left -= now - self._checked_at
        # The silence starts afresh after a wait, and doesn't count while a tool runs.
        if not self._alarm or self.live.activity.current_tool:
            self._heard_at = now
        self._alarm, self._checked_at = None, now
        if self.live.phase != "running":
            return
        silence_left = self._heard_at + limits.silence_timeout - now
        if self._time_left <= 0:
            self._fail(f"it ran for {duration(limits.timeout)} (`turns.timeout`)")
        elif silence_left <= 0 and (trouble := self.live.activity.retrying):
            self._fail(
                f"it {WORDS[trouble].name}, and has waited {duration(limits.silence_timeout)}"
            )
        elif silence_left <= 0:
            self._fail(f"it was silent for {duration(limits.silence_timeout)}")
        else:
            wait = max(min(self._time_left, silence_left), 0.05)
            self._alarm = asyncio.get_running_loop().call_later(wait, self._check_clocks)

    def _fail(self, why: str) -> None:
        self.live.stop(Outcome("failed", f"I stopped the agent, because {why}.", "limit"))

    def _gather_late(self, update: Update) -> None:
        if isinstance(update, Usage):
            self.tasks.spawn(self._charge_late(update))
        if not isinstance(update, Text) or self._late_size > LONGEST_ANSWER:
            return
        self._late_size += len(update.text)
        if self._late is None:
            self._late = Activity()
            self.tasks.spawn(self._post_late(self._late), at=self.live.turn.address)
        self._late.add(update)

    async def _charge_late(self, used: Usage) -> None:
        """What the agent spends in the background is for the turn that set it going to pay."""
        live = self.live
        await asyncio.wait([live.task])
        # A saved context says how much has been charged, and a resume goes by that.
        charged_before = charged_now = live.briefing.saved if live.briefing else None
        if live.briefing and self._context:
            live.briefing = replace(live.briefing, saved=(charged_now := self._context.saved))

        def charge(tx: Tx) -> None:
            tx.lock(live.turn.audience)
            usage.add(tx, live.turn, used)
            lanes.replace_saved(tx, live.lane, charged_before, charged_now)

        await self.db.insist(charge)

    async def _post_late(self, late: Activity) -> None:
        await asyncio.sleep(_LATE_OUTPUT_GATHERS_FOR)
        self._late = None
        if late.answer:
            await self.db.insist(self._store_late, late.answer)

    def _store_late(self, tx: Tx, text: str) -> None:
        turn = self.live.turn
        tx.lock(turn.audience)
        # Its session may have been deleted since.
        if not turns.find(tx, turn.id):
            return
        if is_posted := not self.registry.next_stage(turn):
            self.delivery.announce(tx, turn, [Remark(text, "answer")])
        # For a turn on a lane of its own, `announce` has put this in the history already.
        if not (is_posted and turn.options.usual_place):
            history.add_post(tx, turn, turn.place, turn.chapter, text)
