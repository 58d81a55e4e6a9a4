"""Keeping one account within its platform's limits."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from time import monotonic
from typing import get_args
from weakref import WeakValueDictionary

from laneway.domain.conversation import Address
from laneway.domain.posts import Action, Rate
from laneway.ports import Platform


class Pacer:
    def __init__(self, platform: Platform, *, enabled: bool) -> None:
        self._platform = platform
        self.enabled = enabled
        # A token bucket in one number: the time at which it will be full again.
        self._full_at: dict[str, float] = {}
        self._paused_until: dict[tuple[str, Action], float] = {}
        self._turnstiles: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def take(
        self, address: Address, action: Action, asked_by: str = "", *, urgent: bool = True
    ) -> None:
        """Wait until the rate allows this call.

        Each person has one urgent call in line at a time. Their other calls take turns with
        everyone's for a single place, so an urgent call waits for at most one of those.
        """
        await self._sit_out_pause(address, action)
        if rates := self._rates(address, action):
            shared = nullcontext() if urgent else self._turnstile(address.chat, action)
            async with self._turnstile(address.chat, action, asked_by, urgent), shared:
                for rate in rates:
                    wait = self._wait_for(rate, tokens=1)
                    self._spend(rate)
                    if wait > 0:
                        await asyncio.sleep(wait)
            await self._sit_out_pause(address, action)

    async def wait_for_spare(self, address: Address, action: Action) -> None:
        """Wait until a call would leave room for an answer too. `take` is then immediate."""
        rates = self._rates(address, action)
        while True:
            await self._sit_out_pause(address, action)
            wait = max((self._wait_for(rate, min(2, rate.burst)) for rate in rates), default=0)
            if wait <= 0:
                return
            await asyncio.sleep(wait)

    def pause(self, address: Address, action: Action, seconds: float) -> None:
        """Obey a 429, in that chat alone. It holds up only the actions that share its rate.

        After a refused send, nothing at all is tried.
        """
        refused = {rate.bucket for rate in self._platform.rates(address, action)}
        for other in get_args(Action):
            shares = any(rate.bucket in refused for rate in self._platform.rates(address, other))
            if shares or action in (other, "send"):
                key = (address.chat, other)
                self._paused_until[key] = max(self._paused_until.get(key, 0), monotonic() + seconds)

    def forget_idle(self) -> None:
        now = monotonic()
        self._full_at = {key: at for key, at in self._full_at.items() if at > now}
        self._paused_until = {key: at for key, at in self._paused_until.items() if at > now}

    def _turnstile(self, *key: Hashable) -> asyncio.Lock:
        return self._turnstiles.setdefault(key, asyncio.Lock())

    def _rates(self, address: Address, action: Action) -> Sequence[Rate]:
        return self._platform.rates(address, action) if self.enabled else ()

    def _wait_for(self, rate: Rate, tokens: int) -> float:
        ready_at = self._full_at.get(rate.bucket, 0) - (rate.burst - tokens) / rate.per_second
        return ready_at - monotonic()

    def _spend(self, rate: Rate) -> None:
        full_at = max(self._full_at.get(rate.bucket, 0), monotonic())
        self._full_at[rate.bucket] = full_at + 1 / rate.per_second

    async def _sit_out_pause(self, address: Address, action: Action) -> None:
        while (wait := self._paused_until.get((address.chat, action), 0) - monotonic()) > 0:
            await asyncio.sleep(wait)
