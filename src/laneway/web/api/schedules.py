"""Work that starts by the clock."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import Field, WithJsonSchema

from laneway.config import values
from laneway.config.problems import unknown
from laneway.config.schema import Config
from laneway.domain.conversation import Address
from laneway.domain.timetable import Timetable
from laneway.store import schedules
from laneway.store.schedules import Schedule, Source
from laneway.store.transaction import Tx
from laneway.web.api.common import Body, Here, Id, Limit

router = APIRouter(prefix="/api/schedules", tags=["schedules"])

_LONGEST_PROMPT = 20_000


class NewSchedule(Body):
    """With exactly one of `cron`, `every` and `at`."""

    name: Id
    to: Id = Field(description="PLATFORM:ACCOUNT:CHAT, with :THREAD if wanted.")
    prompt: str = Field(max_length=_LONGEST_PROMPT, pattern=r"\S")
    agent: Id | None = Field(default=None, description="Unset, the chat's own agent.")
    cron: Id | None = Field(default=None, description='Five fields, as in "0 9 * * 1-5".')
    every: Annotated[values.Period, WithJsonSchema({"type": ["string", "number"]})] | None = Field(
        default=None, description='Seconds, or a duration such as "30m".'
    )
    at: Id | None = Field(default=None, description='As in "2030-01-31 09:00".')
    timezone: Id | None = Field(default=None, description="Unset, the gateway's.")


@dataclass(frozen=True, slots=True)
class ScheduleSummary:
    name: str
    source: Source
    to: str
    prompt: str
    agent: str | None
    when: str
    next_at: float | None
    failures: int


@dataclass(frozen=True, slots=True)
class SchedulePage:
    """`next` is the `after` of the following page."""

    schedules: list[ScheduleSummary]
    next: str | None


@router.get("")
async def list_schedules(here: Here, after: Id | None = None, limit: Limit = 50) -> SchedulePage:
    """In the order of their names."""
    found = await here.core.db.read(schedules.page, after, limit + 1)
    page = list(map(_summary, found[:limit]))
    return SchedulePage(page, page[-1].name if len(found) > limit else None)


@router.post("", status_code=201)
async def add_schedule(here: Here, new: NewSchedule) -> ScheduleSummary:
    """It belongs to the account's admins."""
    core = here.core
    try:
        schedule = _checked(core.config, new, core.db.clock())
    except ValueError as error:
        raise HTTPException(422, str(error)) from None

    def add(tx: Tx) -> Schedule | None:
        if schedules.find(tx, new.name):
            return None
        tx.after(core.schedules_changed.set)
        return schedules.save(tx, schedule)

    if (added := await core.db.write(add)) is None:
        raise HTTPException(409, "A schedule has that name already.")
    return _summary(added)


@router.delete("/{name:path}", status_code=204)
async def remove_schedule(here: Here, name: Id) -> None:
    """One from the config can be removed only there."""
    if (found := await here.core.db.read(schedules.find, name)) is None:
        raise HTTPException(404, "There is no such schedule.")
    if found.source == "config":
        raise HTTPException(409, "That schedule is in the config. Remove it there.")
    await here.core.db.write(schedules.remove, name)


def _checked(config: Config, new: NewSchedule, now: float) -> Schedule:
    address = Address.parse(new.to)
    if (account := config.rules.accounts.get(address.account)) is None:
        raise ValueError(unknown("account", address.account, list(config.rules.accounts)))
    if account.platform != address.platform:
        raise ValueError(f"to must start with {account.platform}:{address.account}")
    if new.agent and new.agent not in config.agents:
        raise ValueError(unknown("agent", new.agent, list(config.agents)))
    when = Timetable.asked_for(
        now, new.cron or "", new.every, new.at or "", None, new.timezone or ""
    )
    return Schedule(new.name, "cli", new.agent or "", new.prompt, address, when)


def _summary(one: Schedule) -> ScheduleSummary:
    return ScheduleSummary(
        name=one.name,
        source=one.source,
        to=str(one.address),
        prompt=one.prompt,
        agent=one.agent or None,
        when=str(one.timetable),
        next_at=one.next_at,
        failures=one.failures,
    )
