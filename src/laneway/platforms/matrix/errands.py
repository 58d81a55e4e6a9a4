"""Calls that nothing waits for, and that wait out a rate limit without holding anything up."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from laneway.domain.errors import LanewayError
from laneway.platforms.retrying import with_retries

log = logging.getLogger(__name__)

_RETRIES = 10


class Errands:
    def __init__(self, account: str) -> None:
        self._account = account
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, what: str, attempt: Callable[[], Awaitable[object]]) -> None:
        """`attempt` must be harmless to repeat."""

        async def run() -> None:
            try:
                await with_retries(attempt, _RETRIES)
            except LanewayError as error:
                log.warning("%s: can't %s: %s", self._account, what, error)

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
