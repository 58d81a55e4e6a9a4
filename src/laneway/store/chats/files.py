"""Files on their way from an agent to another agent or to a chat.

They travel through the database, so they are as durable as the turn or the post that names them.
"""

from sqlalchemy import delete, insert, select

from laneway.domain.errors import LanewayError
from laneway.store.tables import files
from laneway.store.transaction import Tx


def add(tx: Tx, content: bytes) -> int:
    added = tx.run(insert(files).returning(files.c.id), created_at=tx.now, content=content)
    return int(added.scalar_one())


def content(tx: Tx, file_id: int) -> bytes:
    found: bytes | None = tx.run(select(files.c.content).where(files.c.id == file_id)).scalar()
    if found is None:
        raise LanewayError("it is no longer stored")
    return found


def remove(tx: Tx, file_id: int) -> None:
    tx.run(delete(files).where(files.c.id == file_id))
