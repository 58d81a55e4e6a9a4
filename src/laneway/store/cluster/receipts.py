"""The first statement of a node's every write, which settles two doubts.

Has the node been expelled? Its row can't be deleted while a write has it locked, nor locked once
it has been deleted. And did a commit go through whose reply never came? Writes are numbered, and
the number is committed with the write.
"""

from sqlalchemy import bindparam, select, update

from laneway.domain.errors import LeaseLostError
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import nodes, receipts
from laneway.store.transaction import Tx

_NODE = select(nodes.c.worker).where(nodes.c.worker == bindparam("me"))
_ENTER = Prepared(
    update(receipts)
    .where(
        receipts.c.worker == _NODE.with_for_update(read=True, key_share=True).scalar_subquery(),
        receipts.c.last_write < bindparam("number"),
    )
    .values(last_write=bindparam("number"))
)


def enter(tx: Tx, worker: str, number: int) -> bool:
    """False if the write of this number has been committed already."""
    if tx.run(_ENTER, me=worker, number=number).rowcount:
        return True
    if not tx.run(_NODE, me=worker).scalar():
        raise LeaseLostError
    return False
