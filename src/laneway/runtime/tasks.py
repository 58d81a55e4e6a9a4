"""The runtime's background tasks, each filed under the address that it works for."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any

from laneway.domain.backoff import backoff
from laneway.domain.conversation import Address
from laneway.domain.errors import LanewayError

log = logging.getLogger(__name__)

_SECONDS_TO_CLEAN_UP = 10


class Tasks:
    """Unlike in a task group, one task's fault is logged and ends no other."""

    def __init__(self) -> None:
        self._by_address: dict[Address | None, set[asyncio.Task[None]]] = {}
        self._closed = False

    def spawn(
        self, work: Coroutine[Any, Any, Any], at: Address | None = None
    ) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._by_address.setdefault(at, set()).add(task)
        task.add_done_callback(lambda _: self._forget(at, task))
        if self._closed:
            task.cancel()
        return task

    def keep(self, duty: Callable[[], Awaitable[None]]) -> None:
        """Run something that never returns, and start it again after a fault."""

        async def keep_going() -> None:
            for pause in backoff(2):
                try:
                    await duty()
                except Exception as error:
                    log.error("%s", error, exc_info=not isinstance(error, LanewayError))
                await asyncio.sleep(pause)

        self.spawn(keep_going())

    async def settled(self, address: Address) -> None:
        while tasks := self._by_address.get(address):
            await asyncio.wait(tasks)

    async def all_settled(self, account: str | None = None) -> None:
        while address := next(
            (at for at in self._by_address if at and account in (None, at.account)), None
        ):
            await self.settled(address)

    async def close(self) -> None:
        self._closed = True
        await end(self._all())

    def _all(self) -> list[asyncio.Task[None]]:
        return [task for tasks in self._by_address.values() for task in tasks]

    def _forget(self, at: Address | None, task: asyncio.Task[None]) -> None:
        self._by_address[at].discard(task)
        if not self._by_address[at]:
            del self._by_address[at]
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)


async def end(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancel tasks until they are over. One that fails at the same moment can miss the first."""
    while tasks:
        for task in tasks:
            task.cancel()
        _, tasks = await asyncio.wait(tasks, timeout=_SECONDS_TO_CLEAN_UP)


async def wait_for(event: asyncio.Event, seconds: float | None) -> None:
    """Return when the event is set, or else after this long."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def at_most(seconds: float | None, *waits: Awaitable[object]) -> None:
    """Wait for the first of these, but no longer than `seconds`."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    done, pending = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    for task in done:
        if not task.cancelled() and (error := task.exception()):
            log.error("while stopping: %s", error)
