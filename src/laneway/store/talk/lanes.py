"""Where each lane's agent context is, and how much of the history it has been told."""

from msgspec import Struct
from sqlalchemy import bindparam, delete, select, update

from laneway.domain.keys import LaneKey
from laneway.domain.turns import Turn
from laneway.domain.work import Seat
from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import lanes
from laneway.store.transaction import Tx


class Lane(Struct, frozen=True):
    chapter: int
    node: str
    saved: str | None
    """The agent's own handle on the context."""
    seen: int | None
    """The last history entry that the context knows of. None until it has finished a turn."""
    last_active: float
    noted: int | None
    """The edition of the notes that the context has been told."""


_FIND = Prepared(select(*lanes.c[Lane.__struct_fields__]).where(lanes.c.key == bindparam("key")))
_SAVE = Upsert.updating(
    lanes, "session", "chapter", "node", "saved", "seen", "last_active", "noted"
)


def find(tx: Tx, key: LaneKey) -> Lane | None:
    row = tx.run(_FIND, key=key).first()
    return Lane(*row) if row else None


def save(
    tx: Tx, turn: Turn, node: str, saved: str | None, seen: int | None, noted: int = 0
) -> None:
    tx.run(
        _SAVE,
        key=turn.lane,
        agent=turn.agent,
        session=turn.session,
        chapter=turn.chapter,
        node=node,
        saved=saved,
        seen=seen,
        noted=noted,
        last_active=tx.now,
    )


def replace_saved(tx: Tx, key: LaneKey, old: str | None, new: str | None) -> None:
    """Unless another turn, or an erasure, has changed the lane's context since."""
    tx.run(update(lanes).where(lanes.c.key == key, lanes.c.saved == old).values(saved=new))


def touch(tx: Tx, key: LaneKey) -> None:
    """It is in use without a turn, so it must not be reclaimed as idle."""
    tx.run(update(lanes).where(lanes.c.key == key).values(last_active=tx.now))


def idle(tx: Tx, since: float, node: str | None = "") -> list[tuple[str, Seat]]:
    """The agent and seat of each lane on a node, or on any, that has had no turn since then."""
    query = select(*lanes.c["agent", "session", "key"]).where(lanes.c.last_active < since)
    if node is not None:
        query = query.where(lanes.c.node.in_([node, ""]))
    return [(agent, Seat(session, key)) for agent, session, key in tx.run(query)]


def forget_if_idle(tx: Tx, key: LaneKey, since: float) -> bool:
    gone = tx.run(delete(lanes).where(lanes.c.key == key, lanes.c.last_active < since))
    return gone.rowcount == 1
