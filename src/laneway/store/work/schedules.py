"""Work that starts by itself: what, where, for whom, and when next."""

import secrets
from dataclasses import dataclass
from functools import cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, bindparam, delete, exists, func, or_, select, update

from laneway.domain.conversation import Address
from laneway.domain.timetable import Timetable, moment
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import is_open, outbox, schedules, turns
from laneway.store.transaction import AnyRow, Tx

Source = Literal["config", "cli", "tool"]
_c = schedules.c


@dataclass(frozen=True, slots=True)
class Run:
    at: float
    state: str
    """How its turn ended, or `failed` if it never started or its answer was refused."""
    reason: str
    turn: int | None


class Schedule(Struct, frozen=True):
    name: str
    source: Source
    agent: str
    prompt: str
    address: Address
    timetable: Timetable
    sender: str = ""
    """Its owner's id on that account. With none, it belongs to the account's admins."""
    audience: str = ""
    """Who saw it being made, if an agent made it. Only they may see it listed."""
    next_at: float | None = None
    failures: int = 0
    paused: bool = False
    last_run: Run | None = None

    @property
    def next_run(self) -> str:
        if self.next_at is None:
            return "over" if self.last_run else "running now"
        if self.paused:
            return "paused"
        return f"next at {moment(self.next_at, self.timetable.timezone)}"


_KEPT_BY_A_SAVE = ("name", "last_turn", "ran_at", "last_run", "paused")
_SAVE = Upsert.updating(schedules, *(c.name for c in _c if c.name not in _KEPT_BY_A_SAVE))
_IS_ACTIVE = _c.paused.is_not(True)
_THIS = _c.name == bindparam("schedule")
_CHANGE = update(schedules).where(_THIS)
_ADVANCE = _CHANGE.where(_c.next_at == bindparam("was_due"), _IS_ACTIVE)
_NEXT_DUE = select(func.min(_c.next_at)).where(_c.next_at > bindparam("now"), _IS_ACTIVE)
# Its last run lasts as long as any turn that it passed work to.
_IS_RUNNING = select(
    or_(*(exists().where(_THIS, turns.c[n] == _c.last_turn, is_open) for n in ("id", "chain")))
)


def new_name() -> str:
    return f"job-{secrets.token_hex(4)}"


def add(tx: Tx, schedule: Schedule) -> Schedule | None:
    """None if the name is taken."""
    tx.lock(f"schedule {schedule.name}")
    return None if find(tx, schedule.name) else save(tx, schedule)


def save(tx: Tx, schedule: Schedule) -> Schedule:
    """Add or replace a schedule, and give it back with the time at which it is first due."""
    next_at = schedule.next_at or schedule.timetable.next_after(tx.now)
    tx.run(
        _SAVE,
        name=schedule.name,
        source=schedule.source,
        agent=schedule.agent,
        prompt=schedule.prompt,
        address=str(schedule.address),
        timetable=asdict(schedule.timetable),
        sender=schedule.sender,
        audience=schedule.audience,
        next_at=next_at,
        failures=0,
    )
    return replace(schedule, next_at=next_at)


def remove(tx: Tx, name: str) -> bool:
    return tx.run(delete(schedules).where(_c.name == name)).rowcount == 1


def find(tx: Tx, name: str) -> Schedule | None:
    return next(iter(_select(tx, _c.name == name)), None)


def listing(tx: Tx) -> list[Schedule]:
    """Every schedule, the soonest first."""
    return _select(tx)


def page(tx: Tx, after: str | None, limit: int) -> list[Schedule]:
    """In the order of their names."""
    query = select(schedules).where(_c.name > (after or "")).order_by(_c.name).limit(limit)
    return list(map(_schedule, tx.run(query)))


def owned_by(tx: Tx, sender: str, account: str) -> list[Schedule]:
    return [found for found in _select(tx, _c.sender == sender) if found.address.account == account]


def due(tx: Tx) -> list[Schedule]:
    return _select(tx, _c.next_at <= tx.now, _IS_ACTIVE)


def next_due(tx: Tx) -> float | None:
    return tx.run(_NEXT_DUE, now=tx.now).scalar()


def planned_too_late(tx: Tx) -> list[tuple[Schedule, float]]:
    """Those that were moved on while the clock was fast, each with its right time."""
    corrected = cache(lambda timetable, at: timetable.corrected(tx.now, at))
    planned = _select(tx, _c.next_at > tx.now, _IS_ACTIVE)
    times = ((one, corrected(one.timetable, one.next_at)) for one in planned)
    return [(one, at) for one, at in times if at != one.next_at]


def advance(tx: Tx, schedule: Schedule, next_at: float | None) -> bool:
    """Move on to its next time. False if it was changed or fired since it was read."""
    moved = tx.run(_ADVANCE, schedule=schedule.name, was_due=schedule.next_at, next_at=next_at)
    return moved.rowcount == 1


def is_running(tx: Tx, name: str) -> bool:
    return bool(tx.run(_IS_RUNNING, schedule=name).scalar())


def held_answer(tx: Tx, name: str) -> str | None:
    """Why the answer of its last run is still held, if it is."""
    last = select(_c.last_turn).where(_THIS).scalar_subquery()
    query = (
        select(outbox.c.held_because)
        .join(turns, turns.c.id == outbox.c.turn_id)
        .where(outbox.c.refusal.is_(None), outbox.c.held_because.is_not(None))
        .where(outbox.c.kind == "answer", or_(turns.c.id == last, turns.c.chain == last))
    )
    return tx.run(query.limit(1), schedule=name).scalar()


def set_last_turn(tx: Tx, name: str, turn_id: int) -> None:
    tx.run(_CHANGE, schedule=name, last_turn=turn_id)


def set_failures(tx: Tx, name: str, failures: int) -> None:
    tx.run(_CHANGE, schedule=name, failures=failures)


def note_run(tx: Tx, name: str, state: str, reason: str, *, had_turn: bool = True) -> None:
    turn = tx.run(select(_c.last_turn).where(_THIS), schedule=name).scalar() if had_turn else None
    run = {"state": state, "reason": reason, "turn": turn}
    tx.run(_CHANGE, schedule=name, ran_at=tx.now, last_run=run)


def set_paused(tx: Tx, schedule: Schedule, paused: bool) -> Schedule:
    """The times that pass during a pause are skipped, unless it runs only once."""
    next_at = schedule.next_at
    if schedule.paused and next_at and next_at < tx.now:
        next_at = schedule.timetable.next_after(tx.now, next_at) or next_at
    moved = {"next_at": next_at} if next_at != schedule.next_at else {}
    tx.run(_CHANGE, moved, schedule=schedule.name, paused=paused)
    return replace(schedule, paused=paused, next_at=next_at)


def _select(tx: Tx, *where: ColumnElement[bool]) -> list[Schedule]:
    return list(map(_schedule, tx.run(select(schedules).where(*where).order_by(_c.next_at))))


def _schedule(row: AnyRow) -> Schedule:
    return Schedule(
        name=row.name,
        source=row.source,
        agent=row.agent,
        prompt=row.prompt,
        address=Address.parse(row.address),
        timetable=Timetable(**row.timetable),
        sender=row.sender,
        audience=row.audience,
        next_at=row.next_at,
        failures=row.failures,
        paused=bool(row.paused),
        last_run=row.last_run and Run(row.ran_at, **row.last_run),
    )
