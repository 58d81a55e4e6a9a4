"""A way to learn, without polling, that some turn has changed its state."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Changes:
    def __init__(self) -> None:
        self.made_here = asyncio.Event()
        """Set by this node's own changes, which the other nodes have yet to hear of."""
        self._subscribers: set[asyncio.Event] = set()

    def note(self) -> None:
        self.made_here.set()
        self.pass_on()

    def pass_on(self) -> None:
        for subscriber in self._subscribers:
            subscriber.set()

    @asynccontextmanager
    async def subscribe(self) -> AsyncIterator[asyncio.Event]:
        """An event that every change sets. The subscriber clears it."""
        changed = asyncio.Event()
        self._subscribers.add(changed)
        try:
            yield changed
        finally:
            self._subscribers.discard(changed)
