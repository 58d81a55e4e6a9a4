"""How our clock stands to a platform's, judged by the messages that came from there."""

from sqlalchemy import select

from laneway.domain.conversation import Conversation
from laneway.store.tables import messages
from laneway.store.transaction import Tx

_c = messages.c
_LOOKED_AT = 200
# Few, so that a clock that has been set right is soon believed.
_SAMPLES = 5


def lead_over(tx: Tx, where: Conversation, before: float) -> float:
    """The seconds by which ours is ahead, going by the quickest of the latest messages.

    The sender's own count if there are any, because on Matrix each server has its own clock.
    """
    query = select(_c.sender, _c.received_at - _c.sent_at).where(
        _c.account == where.account, _c.received_at <= before
    )
    rows = list(tx.run(query.order_by(_c.received_at.desc()).limit(_LOOKED_AT)))
    own = [lag for sender, lag in rows if sender == where.sender]
    return float(min((own or [lag for _, lag in rows])[:_SAMPLES], default=0))
