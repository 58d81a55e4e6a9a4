"""The only way by which ranking reads the history."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, select

from laneway.domain.history import Entry
from laneway.store.sql.lists import listed
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import history
from laneway.store.talk.history import TOLD
from laneway.store.transaction import Tx

_c = history.c


class Walls:
    """The statements that keep to one kind of reader's conditions."""

    def __init__(self, in_audience: ColumnElement[bool], allowed: ColumnElement[bool]) -> None:
        # Inside a CASE, the conditions can't lure the planner into walking a whole audience.
        allowed = case((allowed, True), else_=False)
        entries = select(*_c[tuple(TOLD)]).where(allowed)
        later = entries.where(in_audience, _c.id > bindparam("after"))
        self.latest = Prepared(later.order_by(_c.id.desc()).limit(bindparam("most")))
        self.entries = Prepared(entries.where(listed(_c.id, "ids")))
        self.ids = Prepared(select(_c.id).where(allowed, listed(_c.id, "ids")))


class Readable(NamedTuple):
    tx: Tx
    walls: Walls
    values: dict[str, Any]
    """For the parameters in the walls' conditions."""

    def latest(self, after: int, most: int) -> list[Entry]:
        rows = self.tx.run(self.walls.latest, self.values, after=after, most=most)
        return [Entry(*row) for row in rows]

    def entries(self, ids: Collection[int]) -> list[Entry]:
        rows = self.tx.run(self.walls.entries, self.values, ids=sorted(ids)) if ids else ()
        return [Entry(*row) for row in rows]

    def among(self, ids: list[int]) -> list[int]:
        """Those that may be read, in the same order."""
        allowed = {id_ for (id_,) in self.tx.run(self.walls.ids, self.values, ids=ids)}
        return [id_ for id_ in ids if id_ in allowed]
