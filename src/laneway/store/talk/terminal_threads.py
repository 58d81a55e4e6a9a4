"""The terminal's threads, as the console's chat lists and reopens them."""

from dataclasses import dataclass

from sqlalchemy import func, select

from laneway.domain.conversation import Address
from laneway.store.tables import (
    addresses,
    history,
    is_open,
    is_terminal_thread,
    said_at_terminal,
    turns,
)
from laneway.store.talk import record
from laneway.store.talk.record import Said
from laneway.store.transaction import Tx
from laneway.store.work.activity import title

_h, _t, _a = history.c, turns.c, addresses.c


@dataclass(frozen=True, slots=True)
class ThreadSummary:
    name: str
    title: str


@dataclass(frozen=True, slots=True)
class Page:
    messages: list[Said]
    earlier: int | None
    """The `before` of the preceding page."""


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
    # First, so that a turn which ends between the two queries is found by one of them.
    still_open = [] if before else _open_requests(tx, at)
    here = (said_at_terminal, _h.address == at, _h.agent.is_not(None))
    query = select(*record.ENTRY).where(*here, *([_h.id < before] if before else []))
    rows = tx.run(query.order_by(_h.id.desc()).limit(limit + 1)).all()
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


def latest_turn(tx: Tx, address: Address) -> int | None:
    return tx.run(select(func.max(_t.id)).where(_t.address == str(address))).scalar()


def _open_requests(tx: Tx, at: str) -> list[Said]:
    query = select(*_t["id", "message_id", "created_at", "text", "speaker"])
    rows = tx.run(query.where(_t.address == at, is_open, _t.erased.is_(None)).order_by(_t.id))
    return [
        Said(record.request_key(message_id, id_), asked_at, "request", text, speaker, id_)
        for id_, message_id, asked_at, text, speaker in rows
    ]
