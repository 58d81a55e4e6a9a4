"""A queue that goes round its groups, so that a busy one can't crowd out a quiet one."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._ring: OrderedDict[str, OrderedDict[T, None]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._ring)

    def add(self, group: str, item: T) -> None:
        self._ring.setdefault(group, OrderedDict())[item] = None

    def discard(self, group: str, item: T) -> None:
        items = self._ring.get(group)
        if items and item in items:
            del items[item]
            if not items:
                del self._ring[group]

    def pop(self) -> T:
        group, items = next(iter(self._ring.items()))
        item = next(iter(items))
        self.discard(group, item)
        self.send_back(group)
        return item

    def send_back(self, group: str) -> None:
        """Put a group that has just been served behind all that are waiting."""
        if group in self._ring:
            self._ring.move_to_end(group)

    def ahead_of(self, group: str, item: T) -> int:
        """How many items would leave before this one, if no more arrived."""
        rounds = next((n for n, it in enumerate(self._ring.get(group, ())) if it == item), None)
        if rounds is None:
            return 0
        ahead, earlier_in_ring = 0, True
        for other, items in self._ring.items():
            earlier_in_ring = earlier_in_ring and other != group
            ahead += min(len(items), rounds + earlier_in_ring)
        return ahead
