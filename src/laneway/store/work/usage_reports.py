"""Usage over many days, for a page that asks again every few seconds.

With many people, adding up a month takes too long for that. But a day that is over never changes,
so the sums of such days are remembered, and only the rest is read each time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from heapq import nlargest
from itertools import islice
from threading import Condition
from typing import Any, TypeVar

from cachetools import LRUCache, cachedmethod
from sqlalchemy import ColumnElement, select

from laneway.store.tables import usage
from laneway.store.transaction import Tx
from laneway.store.work.usage import SUMS, TOKENS, Spent

T = TypeVar("T")
_AddUp = Callable[[Tx, ColumnElement[bool]], T]

_c = usage.c
# A cluster's nodes may be in any zone. The last is twelve hours behind, and clocks differ.
_OVER_EVERYWHERE_AFTER = 13 * 3600
_SUMS_KEPT = 6


@dataclass(frozen=True, slots=True, kw_only=True)
class DayUsage(Spent):
    """`cached` and `unpriced` are parts of `tokens`. The cost of the unpriced ones is unknown."""

    day: str
    agent: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonUsage(Spent):
    person: str
    """Empty for work that nobody asked for, such as the config's schedules."""


class UsageReports:
    def __init__(self) -> None:
        self._remembered: LRUCache[Any, Any] = LRUCache(_SUMS_KEPT)
        self._being_added = Condition()

    def by_day(self, tx: Tx, since: str) -> list[DayUsage]:
        settled, recent = self._in_two_parts(tx, _by_day, since)
        return settled + recent

    def top_people(self, tx: Tx, since: str, limit: int) -> list[PersonUsage]:
        settled, recent = self._in_two_parts(tx, _tokens_by_person, since)
        # Only recent use can lift a person above those who led before.
        tokens = dict(islice(settled.items(), limit))
        tokens |= {person: settled.get(person, 0) + more for person, more in recent.items()}
        top = nlargest(limit, tokens, key=tokens.__getitem__)

        # With each part of the table's key named, only these people's rows are read.
        daily = self.by_day(tx, since)
        theirs = select(_c.owner, *SUMS).where(
            _c.day.in_({row.day for row in daily}),
            _c.agent.in_({row.agent for row in daily}),
            _c.owner.in_(top),
        )
        rows = tx.run(theirs.group_by(_c.owner).order_by(TOKENS.desc()))
        return [PersonUsage(*sums, person=person) for person, *sums in rows]

    def _in_two_parts(self, tx: Tx, add_up: _AddUp[T], since: str) -> tuple[T, T]:
        """For the days that are over, and for the others."""
        still_open = datetime.fromtimestamp(tx.now - _OVER_EVERYWHERE_AFTER, UTC).date().isoformat()
        recent = add_up(tx, _c.day >= max(since, still_open))
        return self._settled(tx, add_up, since, still_open), recent

    @cachedmethod(
        lambda self: self._remembered,
        key=lambda _self, _tx, *which: which,
        condition=lambda self: self._being_added,
    )
    def _settled(self, tx: Tx, add_up: _AddUp[Any], since: str, before: str) -> Any:
        return add_up(tx, (_c.day >= since) & (_c.day < before))


def _by_day(tx: Tx, days: ColumnElement[bool]) -> list[DayUsage]:
    query = select(_c.day, _c.agent, *SUMS).where(days).group_by(_c.day, _c.agent)
    rows = tx.run(query.order_by(_c.day, _c.agent))
    return [DayUsage(*sums, day=day, agent=agent) for day, agent, *sums in rows]


def _tokens_by_person(tx: Tx, days: ColumnElement[bool]) -> dict[str, int]:
    """The most first."""
    query = select(_c.owner, TOKENS).where(days).group_by(_c.owner).order_by(TOKENS.desc())
    return dict(tx.run(query).all())
