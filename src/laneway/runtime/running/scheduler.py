"""Who runs next: one turn at a time in each lane, and a fair share of the slots."""

from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from time import monotonic

from laneway.domain.fairness import SlotLine
from laneway.domain.keys import LaneKey
from laneway.runtime.running.ticket import Ticket


class Scheduler:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.running = 0
        self._lanes: dict[LaneKey, deque[Ticket]] = {}
        self._tickets: dict[int, Ticket] = {}
        self._closed_lanes: set[LaneKey] = set()
        self.paused = False
        # In order of precedence.
        self._resumed: SlotLine[Ticket] = SlotLine()
        self._addressed: SlotLine[Ticket] = SlotLine()
        self._overheard: SlotLine[Ticket] = SlotLine()

    def join(self, ticket: Ticket) -> None:
        """Queue a turn. Its `has_slot` is set once it is first in its lane and may run."""
        self._tickets[ticket.turn.id] = ticket
        lane = self._lanes.setdefault(ticket.lane, deque())
        if lane:
            ticket.trace["behind"] = lane[-1].turn.id
        lane.append(ticket)
        if len(lane) == 1:
            self._offer_head(ticket.lane)

    def leave(self, ticket: Ticket) -> None:
        del self._tickets[ticket.turn.id]
        lane = self._lanes[ticket.lane]
        was_first = lane[0] is ticket
        lane.remove(ticket)
        if not lane:
            del self._lanes[ticket.lane]
        if was_first:
            self._give_up_slot(ticket)
            self._offer_head(ticket.lane)

    @asynccontextmanager
    async def waiting(self, ticket: Ticket) -> AsyncIterator[None]:
        """Keep the lane but free the slot, and afterwards go ahead of all queued turns."""
        ticket.waits += 1
        self._give_up_slot(ticket)
        self._dispatch()
        try:
            yield
        finally:
            ticket.waits -= 1
            if resuming := not ticket.waits and not ticket.outcome:
                self._resumed.add(*ticket.party, ticket)
                self._dispatch()
        if resuming:
            await ticket.has_slot.wait()

    @contextmanager
    def closed(self, lane: LaneKey) -> Iterator[None]:
        """Hold back an idle lane's next turn while the lane is being reclaimed."""
        self._closed_lanes.add(lane)
        try:
            yield
        finally:
            self._closed_lanes.discard(lane)
            self._offer_head(lane)

    def set_paused(self, paused: bool) -> None:
        """While paused it starts no turns, but those that have started may still resume."""
        self.paused = paused
        self._dispatch()

    def set_slots(self, slots: int) -> None:
        """Fewer slots stop no running turn."""
        self.slots = slots
        self._dispatch()

    def lane(self, key: LaneKey) -> Sequence[Ticket]:
        return self._lanes.get(key, ())

    def tickets(self) -> list[Ticket]:
        return list(self._tickets.values())

    def find(self, turn_id: int) -> Ticket | None:
        return self._tickets.get(turn_id)

    def ahead_for_slot(self, ticket: Ticket) -> int:
        return self._queue_of(ticket).ahead_of(*ticket.party, ticket)

    def _queue_of(self, ticket: Ticket) -> SlotLine[Ticket]:
        # It is part of a turn that has started, which could otherwise never finish in a drain.
        if ticket.turn.options.awaited:
            return self._resumed
        return self._overheard if ticket.turn.origin == "overheard" else self._addressed

    def _offer_head(self, key: LaneKey) -> None:
        if key in self._lanes and key not in self._closed_lanes:
            head = self._lanes[key][0]
            head.first_in_lane_at = monotonic()
            self._queue_of(head).add(*head.party, head)
        self._dispatch()

    def _give_up_slot(self, ticket: Ticket) -> None:
        queue = self._queue_of(ticket)
        queue.discard(*ticket.party, ticket)
        self._resumed.discard(*ticket.party, ticket)
        if ticket.has_slot.is_set():
            ticket.has_slot.clear()
            self.running -= 1
            queue.send_back(*ticket.party)

    def _dispatch(self) -> None:
        while self.running < self.slots:
            queue = self._resumed or (not self.paused and (self._addressed or self._overheard))
            if not queue:
                return
            ticket = queue.pop()
            ticket.has_slot.set()
            self.running += 1
