"""Work that starts by the clock."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException
from pydantic import Field

from laneway import values
from laneway.domain.timetable import Timetable
from laneway.runtime.automation.schedule_edits import LONGEST_PROMPT, ScheduleSummary, from_operator
from laneway.store.transaction import Tx
from laneway.store.work import schedules
from laneway.store.work.schedules import Schedule
from laneway.web.api.common import Body, Here, Id, Limit

router = APIRouter(prefix="/api/schedules", tags=["schedules"])


class NewSchedule(Body):
    """With exactly one of `cron`, `every` and `at`."""

    name: Id
    to: Id = Field(description="PLATFORM:ACCOUNT:CHAT, with :THREAD if wanted.")
    prompt: str = Field(max_length=LONGEST_PROMPT, pattern=r"\S")
    agent: Id | None = Field(default=None, description="Unset, the chat's own agent.")
    cron: Id | None = Field(default=None, description='Five fields, as in "0 9 * * 1-5".')
    every: values.Period | None = Field(
        default=None, description='Seconds, or a duration such as "30m".'
    )
    at: Id | None = Field(default=None, description='As in "2030-01-31 09:00".')
    timezone: Id | None = Field(default=None, description="Unset, the gateway's.")


class Pause(Body):
    paused: bool


@dataclass(frozen=True, slots=True)
class SchedulePage:
    """`next` is the `after` of the following page."""

    schedules: list[ScheduleSummary]
    next: str | None


@router.get("")
async def list_schedules(here: Here, after: Id | None = None, limit: Limit = 50) -> SchedulePage:
    """In the order of their names."""
    found = await here.gateway.db.read(schedules.page, after, limit + 1)
    page = list(map(ScheduleSummary.of, found[:limit]))
    return SchedulePage(page, page[-1].name if len(found) > limit else None)


@router.post("", status_code=201)
async def add_schedule(here: Here, new: NewSchedule) -> ScheduleSummary:
    """It belongs to the account's admins."""
    gateway = here.gateway
    try:
        when = Timetable.asked_for(
            gateway.db.clock(), new.cron or "", new.every, new.at or "", None, new.timezone or ""
        )
        schedule = from_operator(gateway.config, new.name, new.to, new.prompt, new.agent, when)
    except ValueError as error:
        raise HTTPException(422, str(error)) from None

    def add(tx: Tx) -> Schedule | None:
        tx.after(gateway.schedules.wake)
        tx.after(gateway.changes.note)
        return schedules.add(tx, schedule)

    if (added := await gateway.db.write(add)) is None:
        raise HTTPException(409, "A schedule has that name already.")
    return ScheduleSummary.of(added)


@router.post("/{name:path}/pause")
async def pause_schedule(here: Here, name: Id, wish: Pause) -> ScheduleSummary:
    """Or let it go on. The times that pass during a pause are skipped."""

    def change(tx: Tx) -> Schedule | None:
        tx.after(here.gateway.schedules.wake)
        tx.after(here.gateway.changes.note)
        found = schedules.find(tx, name)
        return found and schedules.set_paused(tx, found, wish.paused)

    return ScheduleSummary.of(_existing(await here.gateway.db.write(change)))


@router.post("/{name:path}/run", status_code=204)
async def run_schedule(here: Here, name: Id) -> None:
    """Start one run more, now. Its `last_run` will say how that went."""
    gateway = here.gateway
    await gateway.schedules.run_now(_existing(await gateway.db.read(schedules.find, name)))
    gateway.changes.note()


@router.delete("/{name:path}", status_code=204)
async def remove_schedule(here: Here, name: Id) -> None:
    """One from the config can be removed only there."""
    if _existing(await here.gateway.db.read(schedules.find, name)).source == "config":
        raise HTTPException(409, "That schedule is in the config. Remove it there.")
    await here.gateway.db.write(schedules.remove, name)
    here.gateway.changes.note()


def _existing(found: Schedule | None) -> Schedule:
    if found is None:
        raise HTTPException(404, "There is no such schedule.")
    return found
