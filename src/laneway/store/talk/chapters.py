"""Fresh starts. Each gives a session or a lane a new chapter, and keeps the old ones."""

from msgspec import Struct
from sqlalchemy import bindparam, select

from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import chapters
from laneway.store.transaction import Tx


class Chapters(Struct, frozen=True):
    scope: str
    current: int = 1
    latest: int = 1
    last_active: float | None = None


_FIND = Prepared(
    select(chapters).where(
        (chapters.c.scope == bindparam("session")) | (chapters.c.scope == bindparam("lane"))
    )
)
_SAVE = Upsert.updating(chapters, "current", "latest", "last_active")


def find(tx: Tx, audience: str, place: str) -> tuple[Chapters, Chapters]:
    """The chapters of a conversation's session, and those of its lane."""
    session, lane = f"session:{audience}", f"lane:{place}"
    found = {row[0]: Chapters(*row) for row in tx.run(_FIND, session=session, lane=lane)}
    return found.get(session) or Chapters(session), found.get(lane) or Chapters(lane)


def turn_to(tx: Tx, found: Chapters, number: int) -> None:
    latest = max(found.latest, number)
    tx.run(_SAVE, scope=found.scope, current=number, latest=latest, last_active=tx.now)
