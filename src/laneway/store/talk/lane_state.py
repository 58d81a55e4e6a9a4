"""Where a lane talks, and what it works on, as its latest turn left them."""

from dataclasses import dataclass

from sqlalchemy import func, select

from laneway.domain.conversation import Address
from laneway.domain.projects import USUAL_TOPIC, Topic
from laneway.store.tables import history
from laneway.store.transaction import Tx
from laneway.store.work import branches, turns
from laneway.store.work.branches import Branch

_c = history.c


@dataclass(frozen=True, slots=True)
class LaneState:
    address: Address
    message_id: str | None
    last_entry: int | None
    topic: Topic
    pushed: list[Branch]


def find(tx: Tx, agent: str, place: str) -> LaneState | None:
    chapter = select(func.max(_c.chapter)).where(_c.place == place).correlate(None)
    here = (_c.place == place, _c.chapter == chapter.scalar_subquery(), _c.agent == agent)
    query = select(*_c["id", "turn_id", "address", "message_id"]).where(*here)
    entry = tx.run(query.order_by(_c.id.desc()).limit(1)).first()
    going = [record for record in turns.open_in_place(tx, place) if record.turn.agent == agent]
    pushed = [branch for branch in branches.in_place(tx, agent, place) if branch.head]
    if record := going[0] if going else entry and turns.find(tx, entry.turn_id):
        turn = record.turn
        return LaneState(
            turn.address, turn.message_id, entry.id if entry else None, turn.seat.topic, pushed
        )
    if not entry:
        return None
    # A turn's own row lasts a month, and a branch's for half a year.
    topic = pushed[-1].topic if pushed else USUAL_TOPIC
    return LaneState(Address.parse(entry.address), entry.message_id, entry.id, topic, pushed)
