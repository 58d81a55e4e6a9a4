"""Finding what was recorded about a message and its turns."""

from collections.abc import Iterator

from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from laneway.domain.conversation import Address
from laneway.domain.links import Link
from laneway.domain.turns import Turn
from laneway.store.chats.messages import Verdict
from laneway.store.tables import messages, outbox, turns, was_ignored
from laneway.store.transaction import Tx

_MOST = 20
_m = messages.c


class Admission(Struct, frozen=True):
    """What was decided about a message as it arrived."""

    id: str
    address: str
    sender: str
    verdict: Verdict
    reason: str
    received_at: float


class Unsent(Struct, frozen=True):
    kind: str
    parts_sent: int
    refusal: str | None
    held_because: str | None


def linked(tx: Tx, link: Link) -> list[Admission]:
    """One for each account that heard the message."""
    this = (_m.id == link.message, _m.address.startswith(f"{link.platform}:"))
    found = []
    if link.chat:
        found = _admissions(tx, *this, _m.account.in_(list(_accounts(tx))), _m.chat == link.chat)
    if found or link.or_in is None:
        return found
    # The link doesn't give the chat, so every message's key has to be read.
    same_id = select(_m.account, _m.chat).where(_m.id == link.message, _m.received_at > 0)
    for account, chat in tx.run(same_id).all():
        if chat.startswith(link.or_in):
            found += _admissions(tx, *this, _m.account == account, _m.chat == chat)
    return found[:_MOST]


def linked_at(tx: Tx, link: Link, address: Address) -> Admission | None:
    if link.platform != address.platform or link.chat not in (None, address.chat, address.thread):
        return None
    return _latest_at(tx, address, _m.id == link.message)


def admission_of(tx: Tx, turn: Turn) -> Admission | None:
    return _latest_at(tx, turn.address, _m.id == turn.message_id) if turn.message_id else None


def last_from(tx: Tx, address: Address, sender: str) -> Admission | None:
    """A person's last message at an address, commands aside."""
    return _latest_at(tx, address, _m.sender == sender, _m.verdict != "command")


def ignored(tx: Tx, before: float | None, limit: int) -> list[Admission]:
    """The messages that came to nothing, the newest first."""
    earlier = [] if before is None else [_m.received_at < before]
    return _admissions(tx, was_ignored, *earlier, limit=limit)


def turns_of(tx: Tx, admission: Admission) -> list[int]:
    made = (turns.c.address == admission.address, turns.c.message_id == admission.id)
    # An earlier bot on this account may have had a message with the same id.
    query = select(turns.c.id).where(*made, turns.c.created_at >= admission.received_at)
    return list(tx.run(query.order_by(turns.c.id).limit(_MOST)).scalars())


def unsent(tx: Tx, turn: Turn) -> list[Unsent]:
    posts = select(*outbox.c[Unsent.__struct_fields__]).order_by(outbox.c.id).limit(_MOST)
    mine = (outbox.c.turn_id == turn.id, outbox.c.replaces.is_(None), outbox.c.role.is_(None))
    return [Unsent(*row) for row in tx.run(posts.where(*mine))]


def _latest_at(tx: Tx, address: Address, *where: ColumnElement[bool]) -> Admission | None:
    here = (_m.account == address.account, _m.chat == address.chat, _m.address == str(address))
    return next(iter(_admissions(tx, *here, *where)), None)


def _admissions(tx: Tx, *where: ColumnElement[bool], limit: int = _MOST) -> list[Admission]:
    query = select(*_m["id", "address", "sender", "verdict", "reason", "received_at"]).where(*where)
    return [Admission(*row) for row in tx.run(query.order_by(_m.received_at.desc()).limit(limit))]


def _accounts(tx: Tx) -> Iterator[str]:
    """Those that have messages, configured or not, at the cost of one look-up each."""
    account = ""
    while (
        account := tx.run(select(func.min(_m.account)).where(_m.account > account)).scalar() or ""
    ):
        yield account
