"""The terminal's threads, as the console's chat lists and reopens them."""

from dataclasses import dataclass

from sqlalchemy import func, select

from laneway.domain.conversation import Address
from laneway.store.tables import (
    addresses,
    history,
    is_open,
    is_terminal_thread,
    outbox,
    said_at_terminal,
    turns,
)
from laneway.store.transaction import Tx
from laneway.store.work.activity import title

_h, _t, _a = history.c, turns.c, addresses.c


@dataclass(frozen=True, slots=True)
class ThreadSummary:
    name: str
    title: str


@dataclass(frozen=True, slots=True)
class Exchange:
    at: float
    speaker: str
    text: str
    answer: str = ""


def threads(tx: Tx, chat: Address, limit: int) -> list[ThreadSummary]:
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
    )
    return [ThreadSummary(Address.parse(at).thread or "", text) for at, text in tx.run(query)]


def exchanges(tx: Tx, address: Address, limit: int) -> list[Exchange]:
    """What people last asked in a thread, in order, without the answers still to be delivered."""
    at = str(address)
    # First, so that a turn which ends between the two queries is found by one of them.
    still_open = select(*_t["id", "created_at", "speaker", "text"]).where(_t.address == at, is_open)
    found = {id_: Exchange(*rest) for id_, *rest in tx.run(still_open.limit(limit))}
    unsent = select(outbox.c.id).where(outbox.c.turn_id == _h.turn_id, outbox.c.kind == "answer")
    ended = (
        select(*_h["turn_id", "at", "speaker", "text", "answer"], unsent.exists())
        .where(said_at_terminal, _h.address == at, _h.agent.is_not(None), _h.returned_to.is_(None))
        .order_by(_h.id.desc())
    )
    for id_, began, speaker, text, answer, is_unsent in tx.run(ended.limit(limit)):
        found[id_] = Exchange(began, speaker, text, "" if is_unsent else answer)
    return [found[id_] for id_ in sorted(found)]
