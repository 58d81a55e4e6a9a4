"""Each audience's notes."""

from collections.abc import Collection
from dataclasses import dataclass, fields

from sqlalchemy import bindparam, delete, func, insert, select

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.keys import Audience, LaneKey, SessionKey
from laneway.domain.notes import MOST_NOTES, Note, require_room
from laneway.store.chats import shown
from laneway.store.tables import lanes, notes
from laneway.store.transaction import Tx

_c = notes.c

# A number that changes whenever an audience's notes do, and is NULL while it has none. Ids only
# grow, so two different sets of its notes can't have the same highest id and the same size.
EDITION = (
    select(func.max(_c.id) * (MOST_NOTES + 1) + func.count())
    .where(_c.audience == bindparam("notes_of"))
    .scalar_subquery()
)


@dataclass(frozen=True, slots=True)
class ListedNote:
    id: int
    number: int
    """What `!forget` takes, in its own chat."""
    session: SessionKey
    at: float
    author: str
    trusted: bool
    text: str


def page(tx: Tx, skipped: int, limit: int) -> list[ListedNote]:
    """Those of every audience, the newest first."""
    query = select(*(_c[field.name] for field in fields(ListedNote))).order_by(_c.id.desc())
    return [ListedNote(*row) for row in tx.run(query.offset(skipped).limit(limit))]


def of(tx: Tx, *audiences: Audience) -> list[Note]:
    query = select(*_c[Note._fields]).where(_c.audience.in_(audiences)).order_by(_c.id)
    return list(map(Note._make, tx.run(query)))


def of_session(tx: Tx, session: SessionKey) -> list[Note]:
    return of(tx, keys.first_chapter(keys.parse_session_key(session)[1]))


def add(
    tx: Tx, audience: Audience, note: Note, session: SessionKey, at: Address, message_id: str | None
) -> Note:
    """Gives it with its number. The session and the message that it came from take it with them."""
    tx.lock(f"notes:{audience}")
    kept = of(tx, audience)
    if same := next((one for one in kept if one.text == note.text), None):
        return same
    require_room(note.text, kept)
    note = note._replace(number=kept[-1].number + 1 if kept else 1)
    source = {"session": session, "chat": str(at.whole_chat), "message_id": message_id}
    tx.run(insert(notes), note._asdict() | source, audience=audience)
    return note


def remove(tx: Tx, audience: Audience, number: int) -> None:
    tx.run(delete(notes).filter_by(audience=audience, number=number))
    shown.remove_quoting(tx)


def remove_by_id(tx: Tx, note_id: int) -> bool:
    if was_there := tx.run(delete(notes).where(_c.id == note_id)).rowcount == 1:
        shown.remove_quoting(tx)
    return was_there


def remove_made_from(tx: Tx, chat: Address, message_ids: Collection[str]) -> set[Audience]:
    """Those that these messages, or their turns, have written. Gives their audiences."""
    made = (_c.chat == str(chat.whole_chat), _c.message_id.in_(message_ids))
    if audiences := set(tx.run(delete(notes).where(*made).returning(_c.audience)).scalars()):
        shown.remove_quoting(tx)
    return audiences


def may_reach(audience: Audience, session: SessionKey, place: str) -> bool:
    """Whether a lane can have been told an audience's notes, on its first turn at least."""
    in_session = keys.first_chapter(keys.parse_session_key(session)[1]) == audience
    return in_session or f"{place}:".startswith(f"{audience}:")


def lanes_told(tx: Tx, audience: Audience) -> set[LaneKey]:
    with_context = tx.run(select(lanes.c.key, lanes.c.session).where(lanes.c.saved.is_not(None)))
    return {key for key, its in with_context if may_reach(audience, its, key.split(":", 2)[2])}
