"""Telling people when a schedule fails, without one message for every failure."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from laneway.config.platforms import as_typed
from laneway.domain.access import admin_ids
from laneway.domain.conversation import Address
from laneway.domain.errors import PlatformError
from laneway.domain.text import literal
from laneway.domain.turns import FINISHED, Outcome
from laneway.ports import Locates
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


@dataclass
class ScheduleHealth:
    db: Database
    registry: Registry
    delivery: Delivery
    tasks: Tasks

    def note_outcome(self, tx: Tx, name: str, outcome: Outcome, *, reachable: bool = True) -> None:
        """The address hears of the first failure in a row, and the owner of the third."""
        schedule = schedules.find(tx, name)
        if schedule is None:
            return
        failures = 0 if outcome.state in FINISHED else schedule.failures + 1
        if schedule.next_at is None:
            schedules.remove(tx, name)
        elif failures != schedule.failures:
            schedules.set_failures(tx, name, failures)
        if not failures:
            return

        tx.after(log.error, "schedule %s failed: %s", name, outcome.note)
        what = f"The schedule {literal(name)}"
        if failures == 1 and reachable:
            text = f"{what} didn't finish. {outcome.note}"
            self.delivery.post(tx, Letter(schedule.address, text, "failure"))
        elif failures in (1, _REPEATED):
            how = "couldn't run" if failures == 1 else f"has failed {failures} times in a row"
            where = literal(as_typed(schedule.address), 200)
            text = f"{what}, for {where}, {how}. {outcome.note}"
            telling = partial(self._tell_owners, schedule, text, reachable)
            tx.after(lambda: self.tasks.spawn(telling(), at=schedule.address))

    async def _tell_owners(self, schedule: Schedule, text: str, reachable: bool) -> None:
        at, rules = schedule.address, self.registry.config.rules
        outlet = self.registry.outlets.get(at.account)
        owners = [schedule.sender] if schedule.sender else admin_ids(rules, at.account)
        addresses: list[Address] = []
        if outlet and isinstance(outlet.platform, Locates):
            for owner in owners:
                with suppress(PlatformError):
                    chat = await outlet.platform.direct_chat(owner)
                    addresses.append(replace(at.whole_chat, chat=chat))
        if reachable and not addresses:
            addresses = [at]
        for address in addresses:
            await self.db.insist(self.delivery.post, Letter(address, text, "failure"))
