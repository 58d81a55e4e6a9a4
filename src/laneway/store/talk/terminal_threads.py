"""The terminal's threads, as the console's chat lists and reopens them."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from laneway.domain.conversation import Address
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import (
    addresses,
    history,
    is_open,
    is_terminal_thread,
    said_at_terminal,
    shown,
    turns,
)
from laneway.store.talk import record
from laneway.store.talk.record import Said
from laneway.store.transaction import Tx
from laneway.store.work.activity import title

_h, _t, _a, _s = history.c, turns.c, addresses.c, shown.c

_ENDED_HERE = (said_at_terminal, _h.address == bindparam("at"), _h.agent.is_not(None))
_SHOWN_HERE = _s.address == bindparam("at")
_OPEN_HERE = (_t.address == bindparam("at"), is_open)
_OPEN = Prepared(
    select(*_t["id", "message_id", "created_at", "text", "speaker"])
    .where(*_OPEN_HERE, _t.erased.is_(None))
    .order_by(_t.id)
)
_LAST_IDS = Prepared(
    select(
        select(func.max(_h.id)).where(*_ENDED_HERE).scalar_subquery(),
        select(func.max(_s.id)).where(_SHOWN_HERE).scalar_subquery(),
        select(_t.id).where(*_OPEN_HERE).exists(),
    )
)
_NEW_ENTRIES = select(*record.ENTRY).where(*_ENDED_HERE, _h.id > bindparam("after")).order_by(_h.id)
_NEW_ASIDES = select(shown).where(_SHOWN_HERE, _s.id > bindparam("after")).order_by(_s.id)


@dataclass(frozen=True, slots=True)
class ThreadSummary:
    name: str
    title: str


@dataclass(frozen=True, slots=True)
class Page:
    messages: list[Said]
    earlier: int | None
    """The `before` of the preceding page."""


class Bookmark(NamedTuple):
    """Where a thread's record ended while it had no open turn, in each of its two tables."""

    entry: int
    aside: int


def threads(tx: Tx, chat: Address, limit: int, offset: int) -> list[ThreadSummary]:
    """The latest first."""
    ended = select(_h.text).where(said_at_terminal, _h.address == _a.address).order_by(_h.id)
    begun = select(_t.text).where(_t.address == _a.address).order_by(_t.id)
    opening = func.coalesce(*(query.limit(1).scalar_subquery() for query in (ended, begun)), "")
    in_chat = _a.address.startswith(f"{chat}:", autoescape=True)
    query = (
        select(_a.address, title(opening))
        .where(is_terminal_thread, in_chat, _a.last_turn_at.is_not(None))
        .order_by(_a.last_turn_at.desc())
        .limit(limit)
        .offset(offset)
    )
    return [ThreadSummary(Address.parse(at).thread or "", text) for at, text in tx.run(query)]


def page(tx: Tx, address: Address, before: int | None, limit: int) -> Page:
    """A thread's last `limit` ended turns before an entry, and all that was shown among them."""
    at = str(address)
    still_open = [] if before else _open_requests(tx, at)
    query = select(*record.ENTRY).where(*_ENDED_HERE, *([_h.id < before] if before else []))
    rows = tx.run(query.order_by(_h.id.desc()).limit(limit + 1), at=at).all()
    ended, has_earlier = rows[:limit][::-1], len(rows) > limit

    said = [one for row in ended for one in record.of_entry(row)]
    ids = {one.turn for one in said + still_open if one.turn}
    since = ended[0].at if has_earlier else 0
    until = tx.run(select(_h.at).where(_h.id == before)).scalar() if before else None
    # These come first, so that a retry is shown as its command, and not as its request again.
    unasked = [one for _, one in record.without_turn(tx, [at], since, until)]
    everything = [*unasked, *said, *still_open, *record.of_turns(tx, ids)]
    messages = record.in_order(everything, record.retryable_among(tx, ids))
    return Page(messages, ended[0].id if has_earlier else None)


def bookmark(tx: Tx, address: Address) -> Bookmark | None:
    """None while a turn is open, since that may yet post the answer of an earlier entry."""
    ((entry, aside, is_busy),) = tx.run(_LAST_IDS, at=str(address))
    return None if is_busy else Bookmark(entry or 0, aside or 0)


def after(tx: Tx, address: Address, mark: Bookmark) -> list[Said]:
    """What a thread has been shown since, in the order of `page`."""
    at = str(address)
    still_open = _open_requests(tx, at)
    ended = tx.run(_NEW_ENTRIES, at=at, after=mark.entry).all()
    asides = map(record.of_aside, tx.run(_NEW_ASIDES, at=at, after=mark.aside).all())
    said = [one for row in ended for one in record.of_entry(row)]
    return record.in_order([*asides, *said, *still_open], ())


def _open_requests(tx: Tx, at: str) -> list[Said]:
    """Ask for these before the ended turns, so that one which ends meanwhile is found."""
    return [
        Said(record.request_key(message_id, id_), asked_at, "request", text, speaker, id_)
        for id_, message_id, asked_at, text, speaker in tx.run(_OPEN, at=at)
    ]
