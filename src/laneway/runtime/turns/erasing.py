"""Taking a message back: out of its turns, the history, the agents' contexts and their folders.

A turn that was given its words as a request goes whole, because the answer may repeat them. A turn
that only had them as background stays, and its lane gets a new context.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import product

from msgspec import Struct, field

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.errors import AgentError
from laneway.domain.turns import HOLDS_LANE
from laneway.domain.work import Seat
from laneway.ports import Workspaces
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.chats import messages, reuses
from laneway.store.chats.messages import TAKEN_BACK, Verdict
from laneway.store.chats.outbox import Letter
from laneway.store.cluster.signals import TakenBack
from laneway.store.database import Database
from laneway.store.talk import erasing, notes
from laneway.store.talk.erasing import Copy, ErasedFiles
from laneway.store.transaction import Tx
from laneway.store.work import turns
from laneway.store.work.turns import Record

log = logging.getLogger(__name__)

_STOPPED_TOGETHER = (
    "I was working on several messages together, and stopped because one was taken back. "
    "Send again whatever you still want."
)


class _Spread(Struct, frozen=True):
    """Where a message's words have gone."""

    requests: list[Record]
    quoting: list[Record]
    copies: list[Copy]
    replies: list[Copy]
    """The entries of the turns that quoted it."""
    holders: set[keys.LaneKey]
    """The lanes that have read it with a tool, or were told an earlier wording."""

    @property
    def audiences(self) -> set[str]:
        of_turns = (record.turn.audience for record in self.requests + self.quoting)
        return {*of_turns, *(copy.audience for copy in self.copies + self.replies)}


class Eraser(Component):
    db: Database
    registry: Registry
    coordination: Coordination
    lifecycle: Lifecycle
    delivery: Delivery
    _removed: set[ErasedFiles] = field(default_factory=set)

    def erase(self, tx: Tx, chat: Address, message_id: str, why: Verdict) -> None:
        """Repeats are harmless."""
        for part in reuses.parts_of(tx, chat, message_id):
            self._erase(tx, chat, part, why)

    def _erase(self, tx: Tx, chat: Address, message_id: str, why: Verdict) -> None:
        known = messages.find(tx, chat, message_id)
        if known and known.verdict in TAKEN_BACK:
            return
        messages.note_taken_back(tx, chat, message_id, why)
        # The turn of a `!retry` has that message's id, but none of its words.
        is_retry = known and known.verdict == "command" and turns_of(tx, chat, [message_id])
        if is_retry or not (audiences := _spread(tx, chat, message_id).audiences):
            self._erase_notes(tx, chat, [message_id])
            return
        for audience in sorted(audiences):
            tx.lock(audience)
        # Found again, because a turn may have started or ended while we waited for the locks.
        spread = _spread(tx, chat, message_id)
        self._drop_contexts(tx, spread)
        erasing.remove(tx, spread.copies)
        self.lifecycle.drop_quotes(tx, spread.quoting)
        self._erase_requests(tx, spread)
        self._erase_notes(tx, chat, reuses.carrying(tx, chat, [message_id]))
        self._erase_files(tx, spread, erasing.message_prefix(chat, message_id))

    async def remove_files(self) -> None:
        """Remove from this node's folders the files that have been erased."""
        wanted = set(await self.db.read(erasing.files_to_remove))
        self._removed &= wanted
        due = defaultdict[tuple[str, keys.SessionKey], list[ErasedFiles]](list)
        for files in wanted - self._removed:
            # A running turn may still be using its transcript, and writing to it.
            is_in_use = files.kind == "transcript" and self.lifecycle.queue.lane(files.seat.lane)
            if not is_in_use:
                due[files.agent, files.seat.session].append(files)
        for (agent, _), of_session in due.items():
            if workspaces := self.registry.workspaces.get(agent):
                await self._remove_from_session(agent, workspaces, of_session)

    async def _remove_from_session(
        self, agent: str, workspaces: Workspaces, erased: Sequence[ErasedFiles]
    ) -> None:
        removed = set(erased)
        for files in (files for files in erased if files.kind == "files"):
            try:
                await workspaces.remove_files(files.seat, files.name)
            except AgentError as error:
                log.error("erased files of %s are still there: %s", files.seat.lane, error)
                removed.remove(files)
        seats = [files.seat for files in erased]
        dropped = [files.name for files in erased if files.kind == "transcript"]
        # Nothing says what a replaced context was told, and none can be resumed.
        current = await self.db.read(erasing.current_contexts, agent)
        try:
            await workspaces.remove_transcripts(
                seats, dropped, current, max(one.at for one in erased)
            )
        except AgentError as error:
            log.error("erased transcripts of %s are still there: %s", seats[0].session, error)
        else:
            self._removed |= removed

    def _drop_contexts(self, tx: Tx, spread: _Spread) -> None:
        given = [
            record
            for record in spread.requests + spread.quoting
            if record.started_at or record.steering_into
        ]
        told = {record.turn.lane for record in given} | spread.holders
        told |= erasing.lanes_told(tx, spread.copies)
        told |= {
            keys.lane_key(copy.agent, copy.place)
            for copy in spread.copies + spread.replies
            if copy.agent
        }
        erasing.drop_contexts(tx, told)
        # A running turn stores its context as it ends, and only then says what it has been told.
        self.lifecycle.outdate(
            tx,
            (r for r in _running(tx) if r.turn.lane in told or _may_know(r, spread.copies)),
        )

    def _erase_notes(self, tx: Tx, chat: Address, message_ids: Collection[str]) -> None:
        for audience in sorted(notes.remove_made_from(tx, chat, message_ids)):
            tx.lock(audience)
            erasing.drop_contexts(tx, notes.lanes_told(tx, audience))
            told = (
                record
                for record in _running(tx)
                if notes.may_reach(audience, record.turn.session, record.turn.place)
            )
            self.lifecycle.outdate(tx, told)

    def _erase_requests(self, tx: Tx, spread: _Spread) -> None:
        self.lifecycle.erase(tx, spread.requests)
        for record in spread.requests:
            erasing.erase_remains(tx, record.turn)
        stopped = (record.turn for record in spread.requests if not record.outcome)
        for address in {turn.address for turn in stopped if reuses.has_taken_in(tx, turn)}:
            self.delivery.post(tx, Letter(address, _STOPPED_TOGETHER))

    def _erase_files(self, tx: Tx, spread: _Spread, as_referred: str) -> None:
        # From the history, which outlasts the turns' rows.
        for copy in spread.copies:
            if copy.agent and copy.turn_id:
                session = keys.session_key(copy.agent, copy.audience)
                seat = Seat(session, keys.lane_key(copy.agent, copy.place))
                erasing.note_files(tx, copy.agent, seat, erasing.turn_prefix(copy.turn_id))
        places = {copy.place for copy in spread.copies if not copy.turn_id}
        places |= {copy.place for copy in spread.replies}
        places |= {record.turn.place for record in spread.quoting}
        for agent, place in product(self.registry.config.agents, sorted(places)):
            for seat in erasing.seats_at(tx, agent, place):
                erasing.note_files(tx, agent, seat, as_referred)
        for worker in self.coordination.live_workers(tx):
            self.coordination.signal(tx, worker, TakenBack())


def _spread(tx: Tx, chat: Address, message_id: str) -> _Spread:
    carriers = reuses.carrying(tx, chat, [message_id])
    replies = reuses.carrying(tx, chat, reuses.quoting(tx, chat, message_id))
    copies = erasing.copies(tx, chat, carriers)
    return _Spread(
        requests=turns_of(tx, chat, carriers),
        quoting=turns_of(tx, chat, replies - carriers),
        copies=[copy for copy in copies if copy.turn_id or copy.message_id == message_id],
        replies=erasing.copies(tx, chat, replies - carriers),
        holders=reuses.lanes_holding(tx, chat, carriers),
    )


def note_holders(tx: Tx, copies: Sequence[Copy]) -> None:
    """Before an edit removes these entries, or a later deletion would miss who was told them."""
    if copies:
        running = {record.turn.lane for record in _running(tx) if _may_know(record, copies)}
        for lane in sorted(erasing.lanes_told(tx, copies) | running):
            erasing.note_held(tx, lane, copies)


def _running(tx: Tx) -> list[Record]:
    return [record for record in turns.all_open(tx) if record.state in HOLDS_LANE]


def _may_know(running: Record, copies: Iterable[Copy]) -> bool:
    return any(copy.may_reach(running.turn.session, running.turn.place) for copy in copies)


def turns_of(tx: Tx, chat: Address, message_ids: Collection[str]) -> list[Record]:
    def of(message_id: str) -> Iterable[Record]:
        known = messages.find(tx, chat, message_id)
        return turns.made_from(tx, known.address, message_id, known.received_at) if known else ()

    return [record for message_id in sorted(message_ids) for record in of(message_id)]
