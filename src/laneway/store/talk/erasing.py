"""Finding and removing what is stored of a message, apart from its turns' own rows."""

from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, delete, null, select, update

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.keys import Audience, LaneKey, SessionKey
from laneway.domain.turns import FINISHED, Turn
from laneway.domain.work import Seat
from laneway.store.chats import reuses, shown
from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import erased_files, files, history, lanes, outbox, questions, seats
from laneway.store.transaction import Tx

_h = history.c
_NOTE_FILES = Upsert.updating(erased_files, "at")
# One erasure can run these for every lane of a channel, while no other write gets through.
_THE_LANE = lanes.c.key == bindparam("lane")
_CONTEXT = Prepared(select(*lanes.c["agent", "session", "saved"]).where(_THE_LANE))
_DROP_CONTEXT = Prepared(update(lanes).where(_THE_LANE).values(saved=null(), seen=null()))


class Copy(NamedTuple):
    """An entry of the history that holds a message's words, or an answer to them."""

    id: int
    audience: Audience
    place: str
    chapter: int
    agent: str | None
    turn_id: int | None
    outcome: str | None
    message_id: str
    address: str

    def may_reach(self, session: SessionKey, place: str) -> bool:
        """Whether a briefing could bring it to a lane. Only finished turns leave their place."""
        if f"{place}:".startswith(f"{self.place}:"):
            return True
        return self.outcome in FINISHED and keys.parse_session_key(session)[1] == self.audience


class ErasedFiles(NamedTuple):
    agent: str
    seat: Seat
    kind: Literal["files", "transcript"]
    name: str
    at: float


def copies(tx: Tx, chat: Address, message_ids: Collection[str]) -> list[Copy]:
    query = select(*_h[Copy._fields]).where(_h.message_id.in_(message_ids)).order_by(_h.id)
    found = map(Copy._make, tx.run(query))
    return [copy for copy in found if Address.parse(copy.address).whole_chat == chat.whole_chat]


def remove(tx: Tx, gone: Sequence[Copy]) -> None:
    if ids := [copy.id for copy in gone]:
        shown.remove_for_entries(tx, ids)
        tx.run(delete(history).where(_h.id.in_(ids)))
        from laneway.store.talk import search_index

        search_index.remove(tx, ids)


def lanes_told(tx: Tx, told: Sequence[Copy]) -> set[LaneKey]:
    """The lanes that have had a turn since one of these entries could reach them."""
    if not told:
        return set()
    since = lanes.c.seen.is_(None) | (lanes.c.seen >= min(copy.id for copy in told))
    query = select(*lanes.c["key", "session", "seen"]).where(lanes.c.saved.is_not(None), since)
    return {
        key
        for key, session, seen in tx.run(query)
        for copy in told
        if (seen is None or seen >= copy.id) and copy.may_reach(session, key.split(":", 2)[2])
    }


def note_held(tx: Tx, lane: LaneKey, held: Iterable[Copy]) -> None:
    """The lane's context has these words, though `lanes_told` can't tell."""
    for copy in held:
        if copy.message_id:
            reuses.add(tx, Address.parse(copy.address), copy.message_id, lane, "lane")


def note_read(tx: Tx, lane: LaneKey, ids: Collection[int]) -> set[int]:
    """An agent is about to read these entries with a tool. Gives those that are still there."""
    query = select(*_h[Copy._fields]).where(_h.id.in_(ids))
    for audience in sorted({row.audience for row in tx.run(query)}):
        tx.lock(audience, shared=True)
    # Found again, because one may have been erased while we waited for the locks.
    note_held(tx, lane, left := [*map(Copy._make, tx.run(query))])
    return {copy.id for copy in left}


def erase_remains(tx: Tx, turn: Turn) -> None:
    """A turn's unsent posts, its stored files, and any entries that it has left so far.

    Its progress message and its questions' posts stay, so that they can be closed.
    """
    unsent = (outbox.c.turn_id == turn.id, outbox.c.role.is_(None), outbox.c.replaces.is_(None))
    uploads = tx.run(delete(outbox).where(*unsent).returning(outbox.c.file_id)).scalars()
    stored = {*uploads, *(file.stored for file in turn.attachments)} - {None}
    tx.run(delete(files).where(files.c.id.in_(stored)))
    tx.run(delete(questions).where(questions.c.turn_id == turn.id))
    shown.remove_for_turns(tx, [turn.id])
    entries = copies(tx, turn.address, [turn.message_id or ""])
    remove(tx, [copy for copy in entries if copy.turn_id == turn.id])
    note_files(tx, turn.agent, turn.seat, turn_prefix(turn.id))


def turn_prefix(turn_id: int) -> str:
    """How the names start of the folders that hold a turn's own files."""
    return f"{turn_id}-"


def message_prefix(chat: Address, message_id: str) -> str:
    """The same for the files of a message that turns have only referred to."""
    return f"m{sha256(f'{chat.whole_chat} {message_id}'.encode()).hexdigest()[:12]}-"


def seats_at(tx: Tx, agent: str, place: str) -> list[Seat]:
    """Those of the lane there, and of the lanes that work beside it."""
    lane = keys.lane_key(agent, place)
    near = (seats.c.lane == lane) | seats.c.lane.startswith(f"{lane}:", autoescape=True)
    return [Seat(*row) for row in tx.run(select(seats.c.session, seats.c.lane).where(near))]


def note_files(tx: Tx, agent: str, seat: Seat, prefix: str) -> None:
    """Ask every node to remove some of a lane's files, since it may have been on any of them."""
    where = {"agent": agent, "session": seat.session, "lane": seat.lane}
    tx.run(_NOTE_FILES, where, kind="files", name=prefix, at=tx.now)


def drop_contexts(tx: Tx, dropped: Collection[LaneKey]) -> None:
    """The next turn of each lane gets an empty context, and the old one's transcript goes."""
    for lane in sorted(dropped):
        if row := tx.run(_CONTEXT, lane=lane).first():
            agent, session, saved = row
            tx.run(_DROP_CONTEXT, lane=lane)
            if saved:
                where = {"agent": agent, "session": session, "lane": lane}
                tx.run(_NOTE_FILES, where, kind="transcript", name=saved, at=tx.now)


def files_to_remove(tx: Tx) -> Iterable[ErasedFiles]:
    rows = tx.run(select(erased_files))
    return [ErasedFiles(r.agent, Seat(r.session, r.lane), r.kind, r.name, r.at) for r in rows]


def current_contexts(tx: Tx, agent: str) -> list[str]:
    """Also the dropped ones, since a running turn may still be using one of those."""
    e = erased_files.c
    saved = select(lanes.c.saved).where(lanes.c.agent == agent, lanes.c.saved.is_not(None))
    dropped = select(e.name).where(e.agent == agent, e.kind == "transcript")
    return list(tx.run(saved.union(dropped)).scalars())
