"""Queues that go round, so that nobody busy can crowd out somebody quiet."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class FairQueue(Generic[T]):
    def __init__(self) -> None:
        self._ring: OrderedDict[str, OrderedDict[T, None]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._ring)

    def __len__(self) -> int:
        return sum(map(len, self._ring.values()))

    @property
    def next_group(self) -> str:
        return next(iter(self._ring))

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


class SlotLine(Generic[T]):
    """Goes round the sessions, and in it each person holds one position at a time.

    So a flood in one channel delays no other channel, and no colleague in that channel, and a
    flood over many sessions is no stronger than one in a single session.
    """

    def __init__(self) -> None:
        self._people: FairQueue[str] = FairQueue()
        self._own: dict[str, FairQueue[T]] = {}
        self._stands_for: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._own)

    def add(self, session: str, person: str, item: T) -> None:
        self._own.setdefault(person, FairQueue()).add(session, item)
        self._line_up(person)

    def discard(self, session: str, person: str, item: T) -> None:
        if person in self._own:
            self._own[person].discard(session, item)
            self._line_up(person)

    def pop(self) -> T:
        person = self._people.pop()
        del self._stands_for[person]
        item = self._own[person].pop()
        self._line_up(person)
        return item

    def send_back(self, session: str, person: str) -> None:
        """Put a session and a person that have just been served behind all that are waiting."""
        self._people.send_back(session)
        if person in self._own:
            self._own[person].send_back(session)
            self._people.discard(self._stands_for.pop(person), person)
            self._line_up(person)

    def ahead_of(self, session: str, person: str, item: T) -> int:
        """About how many items would leave before this one, if no more arrived."""
        if person not in self._own:
            return 0
        rounds = self._own[person].ahead_of(session, item)
        others = (min(len(own), rounds) for other, own in self._own.items() if other != person)
        return rounds + sum(others) + self._people.ahead_of(self._stands_for[person], person)

    def _line_up(self, person: str) -> None:
        """Have the person stand in line for the session that is next among their own."""
        own, now = self._own[person], self._stands_for.get(person)
        if own and own.next_group == now:
            return
        if now is not None:
            self._people.discard(self._stands_for.pop(person), person)
        if own:
            self._stands_for[person] = own.next_group
            self._people.add(own.next_group, person)
        else:
            del self._own[person]
