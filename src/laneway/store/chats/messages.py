"""What became of each recent message."""

from collections.abc import Collection
from typing import Literal, NamedTuple, cast
from zlib import crc32

from sqlalchemy import ColumnElement, bindparam, exists, func, select, update

from laneway.domain.conversation import Address, Message
from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import history, messages
from laneway.store.transaction import Tx

Verdict = Literal[
    "turn",
    "command",
    "answer",
    "denied",
    "not_addressed",
    "too_large",
    "too_many",
    "unreadable",
    "failed",
    "deleted",
    "forgotten",
]
TAKEN_BACK: tuple[Verdict, ...] = ("deleted", "forgotten")
"""The platform has reported its deletion, or someone has used `!forget`."""
# The time of a message that was taken back without ever having been received.
_UNKNOWN = -1


class Known(NamedTuple):
    address: str
    sender: str
    verdict: Verdict
    received_at: float


def _sent_at(moment: ColumnElement[float]) -> ColumnElement[bool]:
    """Another Telegram bot under the same account name uses the same ids again, at other times."""
    return func.abs(messages.c.sent_at - moment) < 1


_VERDICT = Prepared(
    select(messages.c.verdict).where(
        messages.c.account == bindparam("account"),
        messages.c.chat == bindparam("chat"),
        messages.c.id == bindparam("id"),
        _sent_at(bindparam("sent_at")) | (messages.c.sent_at == _UNKNOWN),
    )
)
_RECORD = Upsert(
    messages,
    lambda insert: insert.on_conflict_do_update(
        index_elements=messages.primary_key,
        set_={c.name: insert.excluded[c.name] for c in messages.c if not c.primary_key},
        where=(messages.c.verdict == bindparam("earlier")) | ~_sent_at(insert.excluded.sent_at),
    ),
)


def verdict_of(tx: Tx, message: Message) -> Verdict | None:
    where = message.conversation
    key = {"account": where.account, "chat": where.chat, "id": message.id}
    found = tx.run(_VERDICT, key, sent_at=message.sent_at).scalar()
    return cast("Verdict | None", found)


def record(
    tx: Tx, message: Message, verdict: Verdict, reason: str, earlier: Verdict | None = None
) -> None:
    """`earlier` is the verdict that this one replaces."""
    where = message.conversation
    recorded = tx.run(
        _RECORD,
        earlier=earlier,
        account=where.account,
        chat=where.chat,
        id=message.id,
        address=str(where.address),
        sender=where.sender,
        verdict=verdict,
        reason=reason,
        sent_at=message.sent_at,
        wording=_wording(message),
        edited_at=message.edited_at,
        received_at=tx.now,
    )
    tx.require_change(recorded, "another node has just taken the same message")


def find(tx: Tx, chat: Address, message_id: str) -> Known | None:
    query = select(*messages.c[Known._fields]).where(*_in(chat), messages.c.id == message_id)
    row = tx.run(query).first()
    return Known(*row) if row else None


def is_senders_own(tx: Tx, edit: Message) -> bool:
    known = find(tx, edit.conversation.address, edit.id)
    return known is not None and known.sender == edit.conversation.sender


def note_edit(tx: Tx, message: Message) -> bool:
    """False for a repeat, for an edit that a later one has overtaken, and for anyone else's."""
    c, where = messages.c, message.conversation
    this = (*_in(where.address), c.id == message.id, c.sender == where.sender)
    is_news = (
        c.wording.is_distinct_from(_wording(message)),
        func.coalesce(c.edited_at, 0) <= message.edited_at,
    )
    noted = {"wording": _wording(message), "edited_at": message.edited_at}
    return tx.run(update(messages).where(*this, *is_news).values(noted)).rowcount == 1


def note_taken_back(tx: Tx, chat: Address, message_id: str, verdict: Verdict) -> None:
    """From here on the message is refused, whoever delivers or quotes it."""
    this = (*_in(chat), messages.c.id == message_id)
    if not tx.run(update(messages).where(*this).values(verdict=verdict, wording=None)).rowcount:
        key = {"account": chat.account, "chat": chat.chat, "id": message_id}
        unseen = {"address": str(chat), "sender": "", "reason": "", "sent_at": _UNKNOWN}
        tx.run(_RECORD, key | unseen, earlier=None, verdict=verdict, received_at=tx.now)


def taken_back(tx: Tx, chat: Address, ids: Collection[str]) -> set[str]:
    gone = (messages.c.id.in_(ids), messages.c.verdict.in_(TAKEN_BACK))
    return set(tx.run(select(messages.c.id).where(*_in(chat), *gone)).scalars())


def latest_kept(
    tx: Tx, account: str, since: float, until: float, limit: int
) -> list[tuple[Address, str]]:
    """The address and id of those whose words are stored, the newest first."""
    c = messages.c
    # Not a command or an answer, which a button or a form may have sent in place of a message.
    is_remark = c.verdict.in_(["not_addressed", "denied"])
    kept = (c.verdict == "turn") | (is_remark & exists().where(history.c.message_id == c.id))
    query = select(c.address, c.id).where(
        c.account == account, c.received_at.between(since, until), kept
    )
    rows = tx.run(query.order_by(c.received_at.desc()).limit(limit))
    return [(Address.parse(address), message_id) for address, message_id in rows]


def _in(chat: Address) -> tuple[ColumnElement[bool], ...]:
    return messages.c.account == chat.account, messages.c.chat == chat.chat


def _wording(message: Message) -> int:
    names = (file.name for file in message.attachments if not file.source)
    return crc32("\n".join([message.text, *names]).encode(errors="replace"))


def claim_delivery(tx: Tx, webhook: str, delivery: str, address: Address) -> bool:
    """False if a webhook has brought this delivery before. No account has an empty name."""
    key = {"account": "", "chat": webhook, "id": delivery, "sent_at": 0}
    if tx.run(_VERDICT, key).first():
        return False
    tx.run(
        _RECORD,
        key,
        earlier=None,
        address=str(address),
        sender="",
        verdict="turn",
        reason="its signature was right",
        received_at=tx.now,
    )
    return True
