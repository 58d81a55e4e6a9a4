"""What became of each recent message."""

from typing import Literal, cast

from sqlalchemy import ColumnElement, bindparam, func, select

from laneway.domain.conversation import Address, Message
from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import messages
from laneway.store.transaction import PassingError, Tx

Verdict = Literal[
    "turn", "command", "denied", "not_addressed", "too_large", "too_many", "unreadable", "failed"
]


def _sent_at(moment: ColumnElement[float]) -> ColumnElement[bool]:
    """Another Telegram bot under the same account name uses the same ids again, at other times."""
    return func.abs(messages.c.sent_at - moment) < 1


_VERDICT = Prepared(
    select(messages.c.verdict).where(
        messages.c.account == bindparam("account"),
        messages.c.chat == bindparam("chat"),
        messages.c.id == bindparam("id"),
        _sent_at(bindparam("sent_at")),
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
        received_at=tx.now,
    )
    if not recorded.rowcount:
        raise PassingError("another node has just taken the same message")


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
