"""The letters that wait for one address: in which order they go, and how long they are held."""

import asyncio
from collections import deque
from collections.abc import Sequence

from msgspec import Struct, field

from laneway.domain.posts import Button, Part
from laneway.store.chats.outbox import Letter

_HELD_FOR = 86400
# A turn is waiting for its answer, and keeps its whole thread waiting.
_QUESTION_HELD_FOR = 30
_SHORTEST_REST = 1
_LONGEST_REST = 600


class Parcel(Struct, eq=False):
    """A letter in hand. `letter` is kept as it is stored."""

    letter: Letter
    buttons: tuple[Button, ...] = ()
    unsure: bool = False
    """Its next part may have gone out already."""
    urgent: bool = False
    """No answer is ahead of it."""
    parts: Sequence[Part] = ()
    """Its text once it is split, which is slow for a long one."""


class Line(Struct, eq=False):
    parcels: deque[Parcel] = field(default_factory=deque)
    rest: asyncio.TimerHandle | None = None
    """Set while the chat keeps the bot out, until the next attempt."""

    def add(self, parcel: Parcel) -> None:
        """Questions and notices overtake answers, but never what their own turn said before.

        Behind posts that are held, notices wait too, so that the thread reads as it happened.
        """
        letter, parcels = parcel.letter, self.parcels
        if letter.kind == "answer":
            parcels.append(parcel)
            return
        at = len(parcels)
        while at and _may_overtake(letter, parcels[at - 1]):
            at -= 1
        parcel.urgent = at == 0 or parcels[at - 1].urgent
        parcels.insert(at, parcel)

    def is_next(self, parcel: Parcel) -> bool:
        return bool(self.parcels) and self.parcels[0] is parcel

    def find(self, key: str) -> Parcel | None:
        return next((parcel for parcel in self.parcels if parcel.letter.key == key), None)

    def card_after(self, detail: Parcel) -> list[Parcel]:
        """The rest of a question that comes as several letters, of which the last is its card."""
        rest, turn_id = [], detail.letter.turn_id
        for parcel in self.parcels:
            if (parcel.letter.kind, parcel.letter.turn_id) == ("question", turn_id):
                rest.append(parcel)
                if parcel.letter.role == "open":
                    break
        return rest

    def overdue(self, now: float) -> Parcel | None:
        """The first that has been held for too long."""
        for parcel in self.parcels:
            letter = parcel.letter
            limit = _QUESTION_HELD_FOR if letter.kind == "question" else _HELD_FOR
            if letter.held_because and now - letter.created_at > limit:
                return parcel
        return None

    def seconds_to_rest(self, now: float) -> float:
        """The longer that nothing new has come, the less often the chat is tried."""
        quiet_for = now - max(parcel.letter.created_at for parcel in self.parcels)
        return min(max(quiet_for / 4, _SHORTEST_REST), _LONGEST_REST)


def _may_overtake(letter: Letter, ahead: Parcel) -> bool:
    other = ahead.letter
    if other.kind == "question" or (letter.turn_id and letter.turn_id == other.turn_id):
        return False
    return letter.kind == "question" if other.held_because else not ahead.urgent
