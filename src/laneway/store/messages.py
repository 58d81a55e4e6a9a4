"""What became of each recent message."""

from typing import Literal, cast

from sqlalchemy import bindparam, select

from laneway.domain.conversation import Address, Message
from laneway.store.tables import messages
from laneway.store.transaction import Tx, Upsert

Verdict = Literal["turn", "command", "denied", "not_addressed", "too_large", "too_many"]

_VERDICT = select(messages.c.verdict).where(
    messages.c.account == bindparam("account"),
    messages.c.chat == bindparam("chat"),
    messages.c.id == bindparam("id"),
)
_RECORD = Upsert.updating(messages, "verdict", "reason")


def verdict_of(tx: Tx, message: Message) -> Verdict | None:
    where = message.conversation
    found = tx.run(_VERDICT, account=where.account, chat=where.chat, id=message.id).scalar()
    return cast("Verdict | None", found)


def record(tx: Tx, message: Message, verdict: Verdict, reason: str) -> None:
    where = message.conversation
    tx.run(
        _RECORD,
        account=where.account,
        chat=where.chat,
        id=message.id,
        address=str(where.address),
        sender=where.sender,
        verdict=verdict,
        reason=reason,
        received_at=tx.now,
    )


def claim_delivery(tx: Tx, webhook: str, delivery: str, address: Address) -> bool:
    """False if a webhook has brought this delivery before. No account has an empty name."""
    key = {"account": "", "chat": webhook, "id": delivery}
    if tx.run(_VERDICT, key).first():
        return False
    tx.run(
        _RECORD,
        key,
        address=str(address),
        sender="",
        verdict="turn",
        reason="its signature was right",
        received_at=tx.now,
    )
    return True
