"""Slack's limit on reading, shared so that catching up never uses what a live request needs."""

import asyncio
from collections import defaultdict, deque
from functools import partial
from time import monotonic
from typing import Any

from laneway.platforms.payloads import Json
from laneway.platforms.retrying import with_retries
from laneway.platforms.slack.api import Api

# Slack allows each method 50 calls a minute, and doesn't say how many of those at once.
BACKGROUND_CALLS = 15
PERIOD = 25.0


class Allowance:
    def __init__(self, api: Api, *, pace: bool) -> None:
        self._api = api
        self._pace = pace
        self._latest: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=BACKGROUND_CALLS))

    async def live(self, method: str, **arguments: Any) -> Json:
        """Someone waits for this, so it goes at once, and background calls wait the longer."""
        self._latest[method].append(monotonic())
        return await self._api.query(method, **arguments)

    async def background(self, method: str, **arguments: Any) -> Json:
        while self._pace and (wait := self._wait_for(method)) > 0:
            await asyncio.sleep(wait)
        return await with_retries(partial(self.live, method, **arguments), retries=0)

    def _wait_for(self, method: str) -> float:
        latest = self._latest[method]
        return latest[0] + PERIOD - monotonic() if len(latest) == BACKGROUND_CALLS else 0
