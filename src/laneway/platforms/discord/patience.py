"""Repeats for the work that the runtime can't repeat, because it never hears of it.

Nothing here is used for a post.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from laneway.domain.errors import RateLimitedError, StoreError, UnreachableError

T = TypeVar("T")

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0


async def patiently(attempt: Callable[[], Awaitable[T]], failures: int) -> T:
    """Wait out every rate limit, and up to this many failures of a kind that may pass."""
    pause = FIRST_PAUSE
    while True:
        try:
            return await attempt()
        except RateLimitedError as error:
            await asyncio.sleep(error.retry_after)
        except (UnreachableError, StoreError):
            if failures == 0:
                raise
            await asyncio.sleep(pause)
            failures, pause = failures - 1, min(2 * pause, LONGEST_PAUSE)
