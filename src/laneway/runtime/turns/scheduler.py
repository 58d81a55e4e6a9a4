"""Who runs next: one turn at a time in each lane, and a fair share of the slots."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from laneway.domain.fairness import SlotLine
from laneway.domain.keys import LaneKey
from laneway.runtime.turns.open_turn import OpenTurn


class Scheduler:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.running = 0
        self._lanes: dict[LaneKey, deque[OpenTurn]] = {}
        self._by_id: dict[int, OpenTurn] = {}
        self._closed_lanes: set[LaneKey] = set()
        self._reserved: set[OpenTurn] = set()
        """Stored and counted as running, while their lanes are still being left or reclaimed."""
        self.paused = False
        # In order of precedence.
        self._resumed: SlotLine[OpenTurn] = SlotLine()
        self._addressed: SlotLine[OpenTurn] = SlotLine()
        self._overheard: SlotLine[OpenTurn] = SlotLine()

    def join(self, live: OpenTurn) -> None:
        """Queue a turn. Its `has_slot` is set once it is first in its lane and may run."""
        self._by_id[live.turn.id] = live
        if live.phase == "running":
            # It already has a slot under the cluster's cap, so it gets one here too. Otherwise
            # another turn could take ours and wait for the cap's, and neither would ever run.
            self._reserved.add(live)
            self.running += 1
        lane = self._lanes.setdefault(live.lane, deque())
        if lane:
            live.trace["behind"] = lane[-1].turn.id
        lane.append(live)
        if len(lane) == 1:
            self._offer_head(live.lane)

    def leave(self, live: OpenTurn) -> None:
        """Repeats are harmless."""
        if self._by_id.get(live.turn.id) is not live:
            return
        del self._by_id[live.turn.id]
        lane = self._lanes[live.lane]
        was_first = lane[0] is live
        lane.remove(live)
        if not lane:
            del self._lanes[live.lane]
        if live in self._reserved:
            self._reserved.remove(live)
            self.running -= 1
            self._dispatch()
        if was_first:
            self._give_up_slot(live)
            self._offer_head(live.lane)

    def free_slot(self, live: OpenTurn) -> None:
        """The turn keeps its lane."""
        self._give_up_slot(live)
        self._dispatch()

    def resume(self, live: OpenTurn) -> None:
        """Get a slot again, ahead of all queued turns."""
        self._resumed.add(*live.party, live)
        self._dispatch()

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
        self.paused = paused
        self._dispatch()

    def set_slots(self, slots: int) -> None:
        """Fewer slots stop no running turn."""
        self.slots = slots
        self._dispatch()

    def lane(self, key: LaneKey) -> Sequence[OpenTurn]:
        return self._lanes.get(key, ())

    def open_turns(self) -> list[OpenTurn]:
        return list(self._by_id.values())

    def find(self, turn_id: int) -> OpenTurn | None:
        return self._by_id.get(turn_id)

    def ahead_for_slot(self, live: OpenTurn) -> int:
        return self._queue_of(live).ahead_of(*live.party, live)

    def _queue_of(self, live: OpenTurn) -> SlotLine[OpenTurn]:
        # Its caller has started and waits for it, so it must run even while we are paused.
        if live.turn.options.awaited:
            return self._resumed
        return self._overheard if live.turn.origin == "overheard" else self._addressed

    def _offer_head(self, key: LaneKey) -> None:
        if key in self._lanes and key not in self._closed_lanes:
            head = self._lanes[key][0]
            head.first_in_lane_at = monotonic()
            if head in self._reserved:
                self._reserved.remove(head)
                head.has_slot.set()
            else:
                self._queue_of(head).add(*head.party, head)
        self._dispatch()

    def _give_up_slot(self, live: OpenTurn) -> None:
        queue = self._queue_of(live)
        if live.has_slot.is_set():
            live.has_slot.clear()
            self.running -= 1
            queue.send_back(*live.party)
        else:
            queue.discard(*live.party, live)
            self._resumed.discard(*live.party, live)

    def _dispatch(self) -> None:
        while self.running < self.slots and (line := self._next_line()):
            line.pop().has_slot.set()
            self.running += 1

    def _next_line(self) -> SlotLine[OpenTurn]:
        """It is empty if nobody waits who may have a slot."""
        if self._resumed or self.paused:
            return self._resumed
        return self._addressed or self._overheard
