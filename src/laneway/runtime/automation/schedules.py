"""Firing schedules. One timer serves them all, so ten thousand cost as little as one."""

import asyncio
import logging
import math

from msgspec.structs import replace

from laneway.domain.access import Standing
from laneway.domain.backoff import backoff
from laneway.domain.conversation import Address, Conversation
from laneway.domain.errors import LanewayError, PlatformError, RefusedError
from laneway.domain.text import literal
from laneway.domain.turns import Outcome
from laneway.runtime import directory
from laneway.runtime.automation import unprompted
from laneway.runtime.automation.schedule_edits import from_config
from laneway.runtime.automation.schedule_health import ScheduleHealth
from laneway.runtime.component import Component
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks, wait_for
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import schedules
from laneway.store.work.schedules import Schedule

log = logging.getLogger(__name__)

# A timer stands still while the machine sleeps, and knows nothing of a clock that was set.
_LONGEST_SLEEP = 60


class Schedules(Component):
    db: Database
    registry: Registry
    lifecycle: Lifecycle
    health: ScheduleHealth
    tasks: Tasks

    def __post_init__(self) -> None:
        self._changed = asyncio.Event()
        self._firing: set[str] = set()
        self._wakes_at = 0.0
        # The highest that the clock has read. Before the start it may have read anything.
        self._latest = math.inf

    def wake(self) -> None:
        """Look again at what is due, because something stored may have changed."""
        self._changed.set()

    def follow_config(self, tx: Tx) -> None:
        """Make the stored schedules from the config match it. Unchanged ones keep their time."""
        stored = {found.name: found for found in schedules.listing(tx) if found.source == "config"}
        for entry in self.registry.config.schedules:
            wanted, old = from_config(entry), stored.pop(entry.name, None)
            if old is None or old.timetable != wanted.timetable:
                schedules.save(tx, wanted)
            elif replace(old, next_at=None, failures=0, paused=False, last_run=None) != wanted:
                schedules.save(tx, replace(wanted, next_at=old.next_at))
        for name in stored:
            schedules.remove(tx, name)
        tx.after(self.wake)

    async def run_now(self, schedule: Schedule) -> None:
        """One run more, even during a pause. The planned ones keep their times."""

        def start(tx: Tx, where: Conversation | RefusedError) -> bool:
            tx.lock(f"schedule {schedule.name}")
            return self._run(tx, schedule, where)

        where: Conversation | RefusedError
        try:
            where = await unprompted.locate(self.registry, schedule.address)
        except RefusedError as error:
            where = error
        if not await self.db.write(start, where):
            raise LanewayError("Its last run is still going.")

    async def keep_time(self) -> None:
        db = self.db
        while True:
            self._changed.clear()
            await self._follow_clock()
            self._wakes_at = db.clock() + _LONGEST_SLEEP
            due, next_at = await db.insist(lambda tx: (schedules.due(tx), schedules.next_due(tx)))
            for schedule in due:
                if not self.lifecycle.queue.paused and schedule.name not in self._firing:
                    self._firing.add(schedule.name)
                    self.tasks.spawn(self._fire(schedule), at=schedule.address)
            self._wakes_at = min(self._wakes_at, next_at or math.inf)
            self._latest = max(self._latest, now := db.clock())
            await wait_for(self._changed, min(self._wakes_at - now, _LONGEST_SLEEP))

    async def _follow_clock(self) -> None:
        """If the clock has gone back, bring back the runs that were planned by the wrong time."""
        if (now := self.db.clock()) < self._latest:
            for schedule, next_at in await self.db.read(schedules.planned_too_late):
                if await self.db.insist(schedules.advance, schedule, next_at):
                    due = replace(schedule, next_at=next_at).next_run
                    log.warning("the clock went back, so schedule %s is %s", schedule.name, due)
        self._latest = now

    async def _fire(self, schedule: Schedule) -> None:
        try:
            where = await self._locate(schedule.address)
            next_at = await self.db.insist(self._advance, schedule, where)
        finally:
            self._firing.discard(schedule.name)
            self._latest = max(self._latest, self.db.clock())
        # Only if it must: with many due at once, each waking would read all the others again.
        if next_at is not None and next_at < self._wakes_at:
            self._changed.set()

    async def _locate(self, address: Address) -> Conversation | RefusedError:
        pauses = backoff()
        while True:
            try:
                return await unprompted.locate(self.registry, address)
            except RefusedError as error:
                return error
            except PlatformError as error:
                log.warning("a schedule waits for %s: %s", address, error)
                await asyncio.sleep(getattr(error, "retry_after", None) or next(pauses))

    def _advance(
        self, tx: Tx, schedule: Schedule, where: Conversation | RefusedError
    ) -> float | None:
        """Run it, and give the time of the next run."""
        next_at = schedule.timetable.next_after(tx.now, schedule.next_at)
        tx.lock(f"schedule {schedule.name}")
        if schedules.advance(tx, schedule, next_at):
            self._run(tx, schedule, where)
        return next_at

    def _run(self, tx: Tx, schedule: Schedule, where: Conversation | RefusedError) -> bool:
        """False if its last run is still going, so that this one is skipped."""
        if schedules.is_running(tx, schedule.name):
            return False
        if problem := self._start(tx, schedule, where):
            self.health.note_outcome(tx, schedule.name, Outcome("failed", problem), reachable=False)
        return True

    def _start(self, tx: Tx, schedule: Schedule, where: Conversation | RefusedError) -> str | None:
        """Gives the reason if it can't run."""
        rules, name = self.registry.config.rules, schedule.name
        if isinstance(where, RefusedError):
            return f"Its address can't be reached: {literal(str(where), 300)}"
        # More runs would only cost money, and flood the chat once it opens.
        if schedule.failures and (why := schedules.held_answer(tx, name)):
            return f"Its last answer is still refused: {literal(why, 300)}"
        found = directory.resolve(tx, rules, where)
        turn = unprompted.draft(tx, found, "schedule", name, schedule.agent, schedule.prompt)
        if schedule.sender:
            owner = replace(found.conversation, sender=schedule.sender)
            if directory.standing_of(tx, rules, owner) < Standing.MEMBER:
                return "Its owner is no longer allowed there."
            turn = unprompted.owned(turn, rules, owner)
        turn = replace(turn, options=replace(turn.options, schedule=name))
        schedules.set_last_turn(tx, name, self.lifecycle.submit(tx, turn).id)
        return None
