"""What every store function is given."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVarTuple

from sqlalchemy import Connection, CursorResult, Executable, Row, Table, text

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert

Args = TypeVarTuple("Args")
AnyRow = Row[*tuple[Any, ...]]

_LOCK = text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))")
_SHARED_LOCK = text("SELECT pg_advisory_xact_lock_shared(hashtextextended(:name, 0))")


class Upsert:
    """An `INSERT … ON CONFLICT`. Both databases spell it alike, but each has its own builder."""

    def __init__(self, table: Table, build: "Callable[[Insert], Executable]") -> None:
        self._table = table
        self._build = build
        self._built: dict[str, Executable] = {}

    def statement(self, dialect: str) -> Executable:
        if dialect not in self._built:
            insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(self._table)
            self._built[dialect] = self._build(insert)
        return self._built[dialect]

    @classmethod
    def ignoring(cls, table: Table) -> "Upsert":
        """Keep the row that is there."""
        return cls(table, lambda insert: insert.on_conflict_do_nothing())

    @classmethod
    def updating(
        cls, table: Table, *replace: str, add: tuple[str, ...] = (), returning: str | None = None
    ) -> "Upsert":
        """Replace some columns of the row that is there, and add to others."""

        def build(insert: "Insert") -> Executable:
            changes: dict[str, Any] = {name: insert.excluded[name] for name in replace}
            changes |= {name: table.c[name] + insert.excluded[name] for name in add}
            upsert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
            return upsert.returning(table.c[returning]) if returning else upsert

        return cls(table, build)


class Tx:
    """One operation's share of a transaction.

    An operation runs off the event loop, and runs again if a neighbour in its batch fails. So it
    changes nothing but the database, and leaves all else to `after`.
    """

    __slots__ = ("_connection", "_locked", "effects", "now")

    def __init__(self, connection: Connection, now: float) -> None:
        self._connection = connection
        self._locked: dict[str, bool] = {}
        self.now = now
        self.effects: list[Callable[[], object]] = []

    def run(
        self,
        statement: Executable | Upsert,
        values: Mapping[str, Any] | None = None,
        /,
        **more: Any,
    ) -> CursorResult[*tuple[Any, ...]]:
        if isinstance(statement, Upsert):
            statement = statement.statement(self._connection.dialect.name)
        return self._connection.execute(statement, {**values, **more} if values else more)

    def run_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._connection.execute(statement, rows)

    def insert(self, statement: Executable, /, **values: Any) -> int:
        """Add one row, and give its id."""
        key = self._connection.execute(statement, values).inserted_primary_key
        assert key is not None
        return int(key[0])

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Until the commit, keep out other nodes that ask for this name. SQLite has one writer."""
        if self._connection.dialect.name == "postgresql" and self._locked.get(name) not in (
            False,
            shared,
        ):
            self._connection.execute(_SHARED_LOCK if shared else _LOCK, {"name": name})
            self._locked[name] = shared

    def after(self, effect: Callable[[*Args], object], *args: *Args) -> None:
        """Call this on the event loop once the commit is durable, in the order of commits."""
        self.effects.append(partial(effect, *args))
