"""Who has joined a conversation."""

from sqlalchemy import func, select

from laneway.domain.conversation import Address
from laneway.domain.history import speaker_name
from laneway.domain.posts import Mention
from laneway.store.tables import history, messages
from laneway.store.transaction import Tx

_c = messages.c
_MOST = 20


def at(tx: Tx, address: Address) -> list[Mention]:
    """Those allowed people who have lately written there, by name."""
    here = (_c.account == address.account, _c.chat == address.chat, _c.address == str(address))
    allowed = _c.verdict.in_(("turn", "command", "answer", "not_addressed"))
    speaker = (
        select(history.c.speaker)
        .where(history.c.message_id == _c.id, history.c.address == _c.address)
        .limit(1)
        .scalar_subquery()
    )
    said = select(_c.sender, _c.received_at, speaker.label("speaker")).where(*here, allowed)
    c = said.subquery().c
    query = select(c.sender, func.max(c.speaker)).group_by(c.sender)
    rows = tx.run(query.order_by(func.max(c.received_at).desc()).limit(_MOST))
    people = [Mention(sender, speaker_name(label or sender, sender)) for sender, label in rows]
    return sorted(people, key=lambda person: person.name.casefold())
