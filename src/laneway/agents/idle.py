"""Things that are not in use, oldest first, each with the same time left to live."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Idle(Generic[T]):
    """One timer serves all the items, so resting and waking an item costs almost nothing."""

    def __init__(self, lifetime: float, expire: Callable[[T], object]) -> None:
        self._lifetime = lifetime
        self._expire = expire
        self._deadlines: OrderedDict[T, float] = OrderedDict()
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._deadlines)

    def __iter__(self) -> Iterator[T]:
        return iter(self._deadlines)

    def add(self, item: T) -> None:
        """Start the item's time, or start it again."""
        loop = asyncio.get_running_loop()
        self._deadlines[item] = loop.time() + self._lifetime
        self._deadlines.move_to_end(item)
        if self._timer is None:
            self._timer = loop.call_later(self._lifetime, self._expire_due)

    def set_lifetime(self, lifetime: float) -> None:
        """The time that each item has already spent idle counts."""
        for item in list(self._deadlines):
            self._deadlines[item] += lifetime - self._lifetime
        self._lifetime = lifetime
        if self._timer is not None:
            self._timer.cancel()
            self._expire_due()

    def discard(self, item: T) -> None:
        self._deadlines.pop(item, None)

    def clear(self) -> None:
        self._deadlines.clear()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _expire_due(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = None
        while self._deadlines:
            left = next(iter(self._deadlines.values())) - loop.time()
            if left > 0:
                self._timer = loop.call_later(left, self._expire_due)
                return
            self._expire(self._deadlines.popitem(last=False)[0])
