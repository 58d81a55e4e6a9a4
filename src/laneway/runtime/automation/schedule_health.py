"""Telling people when a schedule fails, without one message for every failure."""

import logging

from laneway.config.platforms import as_typed
from laneway.domain.access import admin_ids
from laneway.domain.text import as_plain, literal
from laneway.domain.turns import FINISHED, Outcome, Turn
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.store.chats.outbox import Letter
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import schedules
from laneway.store.work.schedules import Schedule

log = logging.getLogger(__name__)

_REPEATED = 3


class ScheduleHealth(Component):
    db: Database
    registry: Registry
    delivery: Delivery
    tasks: Tasks

    def __post_init__(self) -> None:
        self.delivery.on_scheduled_answer = self.note_post

    def note_outcome(self, tx: Tx, name: str, outcome: Outcome, *, reachable: bool = True) -> None:
        """A run that answers hasn't succeeded until its answer is posted."""
        if (schedule := schedules.find(tx, name)) is None:
            return
        schedules.note_run(tx, name, outcome.state, as_plain(outcome.note), had_turn=reachable)
        if outcome.state not in FINISHED:
            self._fail(tx, schedule, outcome.note, reachable=reachable)
        elif outcome.state == "silent":
            _succeed(tx, schedule)

    def note_post(self, tx: Tx, turn: Turn, refusal: str | None) -> None:
        """The answer of a schedule's turn has been refused, or has gone out."""
        name = turn.options.schedule or ""
        schedule = schedules.find(tx, name)
        if refusal:
            # It may have been removed by now, but its owner still has to hear.
            failures = schedule.failures + 1 if schedule else 1
            schedules.set_failures(tx, name, failures)
            why = f"Its answer was refused: {literal(refusal, 300)}"
            schedules.note_run(tx, name, "failed", as_plain(why))
            self._tell_owners(tx, name, turn, failures, "couldn't post", why)
        elif schedule:
            if schedule.failures:
                schedules.note_run(tx, name, "answered", "")
            _succeed(tx, schedule)

    def _fail(self, tx: Tx, schedule: Schedule, why: str, *, reachable: bool) -> None:
        """The address hears of the first failure in a row, and the owner of the third."""
        name, failures = schedule.name, schedule.failures + 1
        schedules.set_failures(tx, name, failures)
        if failures == 1 and reachable:
            tx.after(log.error, "schedule %s failed: %s", name, why)
            text = f"The schedule {literal(name)} didn't finish. {why}"
            self.delivery.post(tx, Letter(schedule.address, text, "failure"))
        else:
            self._tell_owners(tx, name, schedule, failures, "couldn't run", why, reachable)

    def _tell_owners(
        self,
        tx: Tx,
        name: str,
        of: Schedule | Turn,
        failures: int,
        first: str,
        why: str,
        reachable: bool = False,
    ) -> None:
        """Of the first failure in a row, in the words of `first`, and of the third."""
        tx.after(log.error, "schedule %s failed: %s", name, why)
        if failures in (1, _REPEATED):
            at, rules = of.address, self.registry.config.rules
            how = first if failures == 1 else f"has failed {failures} times in a row"
            text = f"The schedule {literal(name)}, for {literal(as_typed(at), 200)}, {how}. {why}"
            owners = [of.sender] if of.sender else admin_ids(rules, at.account)
            self.delivery.tell_directly(tx, at, owners, text, or_there=reachable)


def _succeed(tx: Tx, schedule: Schedule) -> None:
    """One that was to run once goes only now, so that a failure can be seen and run again."""
    if schedule.next_at is None:
        schedules.remove(tx, schedule.name)
    elif schedule.failures:
        schedules.set_failures(tx, schedule.name, 0)
