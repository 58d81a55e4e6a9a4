"""Keeping one account within its platform's limits, with room left for what matters most."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager, nullcontext
from time import monotonic
from typing import get_args
from weakref import WeakValueDictionary

from laneway.domain.conversation import Address
from laneway.domain.posts import Action, Limit, Quota, Rate
from laneway.ports import Platform


class _Bucket:
    """A token bucket in one number: the time at which it will be full again."""

    def __init__(self, rate: Rate) -> None:
        self._rate = rate
        self.idle_at = 0.0

    async def take(self, *, urgent: bool) -> None:
        wait = self._wait_for(tokens=1)
        self.idle_at = max(self.idle_at, monotonic()) + 1 / self._rate.per_second
        if wait > 0:
            await asyncio.sleep(wait)

    def wait_for_spare(self) -> float:
        return self._wait_for(tokens=min(2, self._rate.burst))

    def _wait_for(self, tokens: int) -> float:
        return self.idle_at - (self._rate.burst - tokens) / self._rate.per_second - monotonic()


class _Window:
    """The times of the latest calls. Progress may make half of them, and answers nine tenths."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._calls: deque[float] = deque(maxlen=quota.calls)

    @property
    def idle_at(self) -> float:
        return self._calls[-1] + self._quota.seconds if self._calls else 0

    async def take(self, *, urgent: bool) -> None:
        most = self._quota.calls if urgent else self._quota.calls - self._quota.calls // 10
        while (wait := self._wait_until_under(most)) > 0:
            await asyncio.sleep(wait)
        self._calls.append(monotonic())

    def wait_for_spare(self) -> float:
        """The fuller the window, the longer the pause, so that progress doesn't come in bursts."""
        quota, now = self._quota, monotonic()
        used = sum(at > now - quota.seconds for at in self._calls)
        pause = quota.seconds * used / quota.calls / 3
        return (
            max(self._calls[-1] + pause - now, self._wait_until_under(quota.calls // 2))
            if used
            else 0
        )

    def _wait_until_under(self, calls: int) -> float:
        if len(self._calls) < calls:
            return 0
        return self._calls[-calls] + self._quota.seconds - monotonic()


class Pacer:
    def __init__(self, platform: Platform, *, enabled: bool) -> None:
        self._platform = platform
        self.enabled = enabled
        self._meters: dict[Limit, _Bucket | _Window] = {}
        self._paused_until: dict[tuple[Hashable, Action], float] = {}
        self._turnstiles: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def take(
        self, address: Address, action: Action, asked_by: str = "", *, urgent: bool = True
    ) -> None:
        """Wait until the limits allow this call.

        Each person has one urgent call in line at a time. Their other calls take turns with
        everyone's for a single place, so an urgent call waits for at most one of those.
        """
        await self._sit_out_pause(address, action)
        if limits := self._limits(address, action):
            scope = self._scope(address)
            shared = nullcontext() if urgent else self._turnstile(scope, action)
            async with self._turnstile(scope, action, asked_by, urgent), shared:
                for limit in limits:
                    await self._meter(limit).take(urgent=urgent)
            await self._sit_out_pause(address, action)

    async def wait_for_spare(self, address: Address, action: Action) -> None:
        """Wait until a call would leave room for answers too. `take` is then immediate."""
        limits = self._limits(address, action)
        while True:
            await self._sit_out_pause(address, action)
            wait = max((self._meter(limit).wait_for_spare() for limit in limits), default=0)
            if wait <= 0:
                return
            await asyncio.sleep(wait)

    @asynccontextmanager
    async def spare_call(self, address: Address, action: Action) -> AsyncIterator[None]:
        """As `wait_for_spare`, for one caller at a time, or all would count on the same room."""
        is_limited = self._limits(address, action)
        async with self._turnstile(self._scope(address), "spare") if is_limited else nullcontext():
            await self.wait_for_spare(address, action)
            yield

    def pause(self, address: Address, action: Action, seconds: float) -> None:
        """Obey a 429, in that chat alone. It holds up only the actions that share its limit.

        After a refused send, nothing at all is tried there.
        """
        refused = self._narrowest(address, action)
        for other in get_args(Action):
            if action == "send" or self._narrowest(address, other) == refused:
                key = (self._scope(address), other)
                self._paused_until[key] = max(self._paused_until.get(key, 0), monotonic() + seconds)

    def forget_idle(self) -> None:
        now = monotonic()
        self._meters = {key: meter for key, meter in self._meters.items() if meter.idle_at > now}
        self._paused_until = {key: at for key, at in self._paused_until.items() if at > now}

    def _scope(self, address: Address) -> Hashable:
        """The chat, or just the thread where the platform limits each thread apart."""
        return address.chat, self._narrowest(address, "send")

    def _narrowest(self, address: Address, action: Action) -> str:
        return next((limit.bucket for limit in self._platform.rates(address, action)), action)

    def _turnstile(self, *key: Hashable) -> asyncio.Lock:
        return self._turnstiles.setdefault(key, asyncio.Lock())

    def _limits(self, address: Address, action: Action) -> Sequence[Limit]:
        return self._platform.rates(address, action) if self.enabled else ()

    def _meter(self, limit: Limit) -> _Bucket | _Window:
        if limit not in self._meters:
            self._meters[limit] = _Bucket(limit) if isinstance(limit, Rate) else _Window(limit)
        return self._meters[limit]

    async def _sit_out_pause(self, address: Address, action: Action) -> None:
        while self._paused_until:
            wait = self._paused_until.get((self._scope(address), action), 0) - monotonic()
            if wait <= 0:
                return
            await asyncio.sleep(wait)
