"""The first statement of a node's every write, which settles two doubts.

Has the node been expelled? Its row can't be deleted while a write has it locked, nor locked once
it has been deleted. And did a commit go through whose reply never came? Writes are numbered, and
the number is committed with the write.
"""

from sqlalchemy import Connection, text

from laneway.domain.errors import FencedError

_ENTER = (
    "UPDATE receipts SET last_write = %(number)s WHERE last_write < %(number)s"
    " AND host = (SELECT host FROM nodes WHERE host = %(host)s FOR KEY SHARE)"
)
_IS_NODE = text("SELECT true FROM nodes WHERE host = :host")


def enter(connection: Connection, host: str, number: int) -> bool:
    """False if the write of this number has been committed already."""
    if connection.exec_driver_sql(_ENTER, {"host": host, "number": number}).rowcount:
        return True
    if not connection.scalar(_IS_NODE, {"host": host}):
        raise FencedError
    return False
