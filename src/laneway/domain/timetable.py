"""When a schedule is next due."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

SHORTEST_INTERVAL = 1


@dataclass(frozen=True, slots=True)
class Timetable:
    """Exactly one of `cron`, `every` and `at`. Anything else is a `ValueError` with the fix."""

    cron: str | None = None
    every: float | None = None
    at: float | None = None
    timezone: str | None = None
    """For `cron`. None is the gateway's own."""

    def __post_init__(self) -> None:
        if [self.cron, self.every, self.at].count(None) != 2:
            raise ValueError("give exactly one of cron, every and at")
        if self.every is not None and not self.every >= SHORTEST_INTERVAL:
            raise ValueError(f"every must be at least {SHORTEST_INTERVAL} s")
        try:
            if self.cron and self.next_after(0) is None:
                raise ValueError("cron names a time that never comes")
        except CronSimError as error:
            raise ValueError(f'cron must be five fields, as in "0 9 * * 1-5" ({error})') from None
        except (KeyError, OSError):
            raise ValueError('timezone must be a name such as "Asia/Seoul"') from None

    def next_after(self, now: float, last_due: float | None = None) -> float | None:
        """The first time after now, so a missed stretch counts once. None when it is over."""
        if self.cron is not None:
            start = datetime.fromtimestamp(now, ZoneInfo(self.timezone) if self.timezone else None)
            # In the hour that the clocks repeat, a time that has passed can come up again.
            times = (time.timestamp() for time in CronSim(self.cron, start))
            return next((time for time in times if time > now), None)
        if self.every is not None:
            return now + self.every - (now - (last_due or now)) % self.every
        return self.at if last_due is None else None
