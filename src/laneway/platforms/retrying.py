"""Retries for an adapter's own work, which the runtime can't repeat. Never for a post."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from laneway.domain.backoff import backoff
from laneway.domain.errors import RateLimitedError, StoreError, UnreachableError

T = TypeVar("T")

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0


async def with_retries(attempt: Callable[[], Awaitable[T]], retries: int) -> T:
    """Wait out every rate limit, and retry this often after a failure that may pass."""
    pauses = backoff(FIRST_PAUSE, LONGEST_PAUSE)
    while True:
        try:
            return await attempt()
        except RateLimitedError as error:
            await asyncio.sleep(error.retry_after)
        except (UnreachableError, StoreError):
            if retries == 0:
                raise
            await asyncio.sleep(next(pauses))
            retries -= 1
