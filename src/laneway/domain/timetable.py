"""When a schedule is next due."""

from datetime import datetime
from functools import lru_cache
from typing import Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec import Struct

from laneway.domain.text import duration

SHORTEST_INTERVAL = 1
_LAST_YEAR = 2999
# Someone who says "at 9:00" a few seconds after nine still means today.
_STILL_NOW = 60
_ROUNDING = 0.001
_FIVE_FIELDS = 'cron must be five fields, as in "0 9 * * 1-5"'


class Timetable(Struct, frozen=True):
    """Exactly one of `cron`, `every` and `at`. Anything else is a `ValueError` with the fix."""

    cron: str | None = None
    every: float | None = None
    at: float | None = None
    timezone: str | None = None
    """Whose clock `cron` reads, and in which times are shown. None is the gateway's own."""

    def __post_init__(self) -> None:
        if [self.cron, self.every, self.at].count(None) != 2:
            raise ValueError("give exactly one of cron, every, at and in")
        if self.every is not None and not self.every >= SHORTEST_INTERVAL:
            raise ValueError(f"every must be at least {SHORTEST_INTERVAL} s")
        _zone(self.timezone)
        if self.cron is not None:
            _check_cron(self.cron)

    @classmethod
    def asked_for(
        cls, now: float, cron: str, every: float | None, at: str, after: float | None, timezone: str
    ) -> Self:
        """From what a person or an agent gave. Empty texts were not given."""
        if at and after is not None:
            raise ValueError("give at or in, not both")
        once = None if after is None else now + after
        if at and (once := _timestamp(at, timezone)) < now - _STILL_NOW:
            raise ValueError(f"that time has passed: it is now {moment(now, timezone)}")
        return cls(cron or None, every, once, timezone or None)

    def next_after(self, now: float, last_due: float | None = None) -> float | None:
        """The first time after now, so a missed stretch counts once. None when it is over."""
        if self.cron is not None:
            start = datetime.fromtimestamp(now, _zone(self.timezone))
            # In the hour that the clocks repeat, a time that has passed can come up again.
            times = (time.timestamp() for time in CronSim(self.cron, start))
            return next((time for time in times if time > now), None)
        if self.every is not None:
            return now + self.every - (now - (last_due or now)) % self.every
        return self.at if last_due is None else None

    def corrected(self, now: float, next_at: float) -> float:
        """When a run is due that was planned for `next_at`, by a clock that may have been fast.

        A plan may skip one time: that run has then been made early, and must not be repeated.
        """
        first = self.next_after(now, next_at)
        if first is None or next_at <= first:
            return next_at
        second = first + self.every if self.every else self.next_after(first)
        return first if second and next_at > second + _ROUNDING else next_at

    def __str__(self) -> str:
        if self.cron:
            return f"cron {self.cron}" + (f" in {self.timezone}" if self.timezone else "")
        return f"every {duration(self.every)}" if self.every else "once"


def moment(at: float, timezone: str | None = None) -> str:
    return datetime.fromtimestamp(at).astimezone(_zone(timezone)).isoformat(" ", "seconds")


def day_of(at: float) -> str:
    return moment(at)[:10]


def _check_cron(cron: str) -> None:
    if len(fields := cron.split()) != 5:
        raise ValueError(_FIVE_FIELDS)
    minute, hour, *days = fields
    # Each part on its own, since even thousands of schedules have few different ones.
    for part in (f"{minute} * * * *", f"* {hour} * * *", f"* * {' '.join(days)}"):
        _check_part(part)


@lru_cache(4096)
def _check_part(cron: str) -> None:
    try:
        if next(CronSim(cron, datetime(2000, 1, 1)), None) is None:
            raise ValueError("cron names a time that never comes")
    except CronSimError as error:
        raise ValueError(f"{_FIVE_FIELDS} ({error})") from None


def _zone(name: str | None) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise ValueError('timezone must be a name such as "Asia/Seoul"') from None


def _timestamp(text: str, timezone: str) -> float:
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError('at must be a date and a time, as in "2030-01-31 09:00"') from None
    if not 1970 < time.year <= _LAST_YEAR:
        raise ValueError(f"at must lie between now and the year {_LAST_YEAR}")
    return time.replace(tzinfo=time.tzinfo or _zone(timezone)).timestamp()
