"""Schedules as the operator makes and sees them: in the config, by command, or through the API."""

from dataclasses import dataclass
from typing import Self

from laneway.config import schema
from laneway.config.automation import address_fault
from laneway.config.platforms import as_typed, parse_address
from laneway.config.problems import unknown
from laneway.domain.timetable import Timetable
from laneway.store.work.schedules import Run, Schedule, Source

LONGEST_PROMPT = 20_000


@dataclass(frozen=True, slots=True)
class ScheduleSummary:
    name: str
    source: Source
    to: str
    address: str
    """`to` as it is stored, with its ids percent-encoded."""
    prompt: str
    agent: str | None
    when: str
    next_at: float | None
    failures: int
    paused: bool
    last_run: Run | None

    @classmethod
    def of(cls, one: Schedule) -> Self:
        return cls(
            name=one.name,
            source=one.source,
            to=as_typed(one.address),
            address=str(one.address),
            prompt=one.prompt,
            agent=one.agent or None,
            when=str(one.timetable),
            next_at=one.next_at,
            failures=one.failures,
            paused=one.paused,
            last_run=one.last_run,
        )


def from_config(entry: schema.Schedule) -> Schedule:
    agent = entry.agent or ""
    return Schedule(entry.name, "config", agent, entry.prompt, entry.address, entry.timetable)


def from_operator(
    config: schema.Config, name: str, to: str, prompt: str, agent: str | None, when: Timetable
) -> Schedule:
    """One that belongs to the account's admins, or else a `ValueError` with the fix."""
    try:
        address = parse_address(to)
    except ValueError as error:
        raise ValueError(f"to: {error}") from None
    if fault := address_fault(config, address):
        raise ValueError(f"to: {fault}")
    if agent and agent not in config.agents:
        raise ValueError(unknown("agent", agent, list(config.agents)))
    if not prompt.strip() or len(prompt) > LONGEST_PROMPT:
        raise ValueError(f"the prompt must have between 1 and {LONGEST_PROMPT:,} characters")
    return Schedule(name, "cli", agent or "", prompt, address, when)
