"""Deleting what was said, a small batch at a time. Any step can be repeated after a crash."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from sqlalchemy import ColumnElement, Integer, bindparam, delete, exists, select, update

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.errors import LanewayError
from laneway.domain.keys import Audience, LaneKey, SessionKey
from laneway.domain.names import key_at, key_of_chat
from laneway.domain.rules import Rules
from laneway.store.chats import shown
from laneway.store.tables import (
    background,
    files,
    grants,
    has_not_ended,
    history,
    is_open,
    lane_nodes,
    lanes,
    notes,
    opened_hosts,
    outbox,
    pushed_branches,
    questions,
    seats,
    sessions,
    turns,
)
from laneway.store.talk import search_index
from laneway.store.talk.transcripts import is_background
from laneway.store.transaction import Tx

_h, _t = history.c, turns.c
_SEATS = select(*seats.c["session", "lane", "agent", "last_active"])
_SPOKEN_SINCE = select(
    exists().where(
        _h.place == bindparam("place"), _h.agent == bindparam("agent"), _h.at > bindparam("since")
    )
    | exists().where(_t.place == bindparam("place"), _t.agent == bindparam("agent"), has_not_ended)
)


class OldSeat(Struct, frozen=True):
    """A lane's part in a session."""

    session: SessionKey
    lane: LaneKey
    agent: str
    last_active: float

    @property
    def place(self) -> str:
        return self.lane.split(":", 2)[2]


class Contents(Struct, frozen=True):
    """What a session holds. Turns and entries are given by id."""

    turns: Sequence[int]
    entries: Sequence[int]
    seats: Sequence[OldSeat]

    def __len__(self) -> int:
        return len(self.turns) + len(self.entries) + len(self.seats)


def contents(tx: Tx, key: SessionKey) -> Contents:
    agent, audience = keys.parse_session_key(key)
    here = _h.audience == audience
    addresses = select(_h.address).where(here, _h.agent == agent)
    its_turns = select(_t.id).where(
        _t.address.in_(addresses), _t.agent == agent, _t.audience == audience
    )
    its_seats = seats_where(tx, seats.c.session == key)

    # Background belongs to every agent's session here, so it goes with the last of them.
    if _is_shared(tx, audience, agent):
        others = select(_h.turn_id).where(here, _h.agent != agent).correlate(None)
        repeats = _h.agent.is_(None) & _h.turn_id.not_in(others)
        entries = set(tx.run(select(_h.id).where(here, (_h.agent == agent) | repeats)).scalars())
    else:
        entries = set(tx.run(select(_h.id).where(here)).scalars())
        for seat in its_seats:
            entries.update(_stray_background(tx, seat.place, audience))
    return Contents(sorted(tx.run(its_turns).scalars()), sorted(entries), its_seats)


def seats_where(tx: Tx, condition: ColumnElement[bool], limit: int | None = None) -> list[OldSeat]:
    return [OldSeat(*row) for row in tx.run(_SEATS.where(condition).limit(limit))]


def refuse_if_busy(tx: Tx, key: SessionKey, places: Collection[str] = ()) -> None:
    """Until the commit, no turn of the session can start either."""
    agent, audience = keys.parse_session_key(key)
    tx.lock(audience)
    concerned = (_t.audience == audience) | _t.place.in_(places)
    if busy := tx.run(
        select(_t.id, _t.address).where(is_open, _t.agent == agent, concerned)
    ).first():
        raise LanewayError(
            f"Turn {busy.id} is still open, at {busy.address}. "
            "Let it finish, or end it there with `!stop`, and then delete the session."
        )


def delete_turns(tx: Tx, key: SessionKey, ids: Sequence[int]) -> None:
    """Turns of a session, with their files and their unsent posts."""
    refuse_if_busy(tx, key)
    gone = tx.run(delete(turns).where(_t.id.in_(ids)).returning(_t.address, _t.attachments)).all()
    # A command's reply has no turn, and may quote the history.
    replies = outbox.c.turn_id.is_(None) & outbox.c.address.in_({row.address for row in gone})
    posts = delete(outbox).where(outbox.c.turn_id.in_(ids) | replies).returning(outbox.c.file_id)
    stored = {*tx.run(posts).scalars(), *(a.get("stored") for r in gone for a in r.attachments)}
    tx.run(delete(files).where(files.c.id.in_(stored - {None})))
    for table in (questions, background):
        tx.run(delete(table).where(table.c.turn_id.in_(ids)))
    shown.remove_for_turns(tx, ids)


def delete_entries(tx: Tx, key: SessionKey, ids: Sequence[int]) -> None:
    """Entries of a session, with the agent contexts that they were said in."""
    agent, _ = keys.parse_session_key(key)
    said_in = select(_h.place, _h.chapter).where(_h.id.in_(ids), _h.agent == agent).distinct()
    contexts = [
        {"lane": keys.lane_key(agent, place), "its_place": place, "number": chapter}
        for place, chapter in tx.run(said_in)
    ]
    # A lane can have gone on into another session, with the same context.
    refuse_if_busy(tx, key, {context["its_place"] for context in contexts})
    number = bindparam("number", type_=Integer)
    context = (lanes.c.key == bindparam("lane"), lanes.c.chapter == number)
    granted = (grants.c.place == bindparam("its_place"), grants.c.chapter == number)
    tx.run_each(delete(lanes).where(*context), contexts)
    tx.run_each(delete(grants).where(*granted, grants.c.agent == agent), contexts)
    shown.remove_beside(tx, ids)
    forget_entries(tx, ids)


def delete_notes(tx: Tx, key: SessionKey) -> None:
    """Those that were written in a session. While other agents have one there, they keep them."""
    refuse_if_busy(tx, key)
    agent, audience = keys.parse_session_key(key)
    if not _is_shared(tx, audience, agent):
        alike = select(notes.c.session).where(notes.c.session.endswith(audience, autoescape=True))
        here = {k for k in tx.run(alike).scalars() if keys.parse_session_key(k)[1] == audience}
        tx.run(delete(notes).where(notes.c.session.in_(here)))


def name_keys(tx: Tx, key: SessionKey, rules: Rules) -> set[str]:
    """What a session, its lanes and its chats are named under, unless other agents share them."""
    agent, audience = keys.parse_session_key(key)
    if _is_shared(tx, audience, agent):
        return set()
    places = {audience, *(seat.place for seat in seats_where(tx, seats.c.session == key))}
    said_at = tx.run(select(_h.address).where(_h.audience == audience).distinct()).scalars()
    chats = {key_of_chat(Address.parse(address)) for address in said_at}
    return chats | {found for place in places if (found := key_at(rules, place))}


def forget_entries(tx: Tx, ids: Sequence[int]) -> None:
    shown.remove_for_entries(tx, ids)
    tx.run(delete(history).where(_h.id.in_(ids)))
    search_index.remove(tx, ids)


def unused_since(tx: Tx, old: Sequence[OldSeat]) -> list[OldSeat]:
    """Those whose lane has had no turn since, in any session, and so needs no folder."""
    return [
        seat
        for seat in old
        if not tx.run(
            _SPOKEN_SINCE, place=seat.place, agent=seat.agent, since=seat.last_active
        ).scalar()
    ]


def delete_seats(tx: Tx, old: Sequence[OldSeat]) -> None:
    """A session goes with its last seat. A seat that has had a turn in the meantime stays."""
    for seat in unused_since(tx, old):
        for table in (lane_nodes, opened_hosts, pushed_branches):
            tx.run(delete(table).filter_by(place=seat.place, agent=seat.agent))
    for seat in old:
        unchanged = {"session": seat.session, "lane": seat.lane, "last_active": seat.last_active}
        count = tx.run(delete(seats).filter_by(**unchanged).returning(seats.c.turns)).scalar()
        if count is not None:
            tx.run(delete(lanes).filter_by(key=seat.lane, session=seat.session))
            fewer = {"lanes": sessions.c.lanes - 1, "turns": sessions.c.turns - count}
            tx.run(update(sessions).filter_by(key=seat.session).values(fewer))
    touched = sessions.c.key.in_({seat.session for seat in old})
    tx.run(delete(sessions).where(touched, sessions.c.lanes <= 0))


def _is_shared(tx: Tx, audience: Audience, agent: str | None = None) -> bool:
    """Whether any agent but this one has a turn in the audience."""
    ended = exists().where(_h.audience == audience, _h.agent != agent)
    open_ = exists().where(is_open, _t.audience == audience, _t.agent != agent)
    return bool(tx.run(select(ended | open_)).scalar())


def _stray_background(tx: Tx, place: str, audience: Audience) -> list[int]:
    """Under `separate`, replies are kept for a thread's session before a turn has made it."""
    query = select(_h.id, _h.audience).where(_h.place == place, is_background)
    rows = tx.run(query.where(_h.audience != audience)).all()
    unmade = {other for other in {row.audience for row in rows} if not _is_shared(tx, other)}
    return [row.id for row in rows if row.audience in unmade]
