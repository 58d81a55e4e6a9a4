"""What became of each recent message."""

from typing import Literal, cast

from sqlalchemy import bindparam, select

from laneway.domain.conversation import Address, Message
from laneway.store.prepared import Prepared, Upsert
from laneway.store.tables import messages
from laneway.store.transaction import PassingError, Tx

Verdict = Literal["turn", "command", "denied", "not_addressed", "too_large", "too_many", "failed"]

_VERDICT = Prepared(
    select(messages.c.verdict).where(
        messages.c.account == bindparam("account"),
        messages.c.chat == bindparam("chat"),
        messages.c.id == bindparam("id"),
    )
)
_RECORD = Upsert(
    messages,
    lambda insert: insert.on_conflict_do_update(
        index_elements=messages.primary_key,
        set_={"verdict": insert.excluded.verdict, "reason": insert.excluded.reason},
        where=messages.c.verdict == bindparam("earlier"),
    ),
)


def verdict_of(tx: Tx, message: Message) -> Verdict | None:
    where = message.conversation
    found = tx.run(_VERDICT, account=where.account, chat=where.chat, id=message.id).scalar()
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
        received_at=tx.now,
    )
    if not recorded.rowcount:
        raise PassingError("another node has just taken the same message")


def claim_delivery(tx: Tx, webhook: str, delivery: str, address: Address) -> bool:
    """False if a webhook has brought this delivery before. No account has an empty name."""
    key = {"account": "", "chat": webhook, "id": delivery}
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
