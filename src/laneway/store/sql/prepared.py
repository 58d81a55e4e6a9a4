"""Statements that every turn runs: built with SQLAlchemy, compiled once, run by the driver.

For statements this small, SQLAlchemy's own way of running one costs several times what the
database does.
"""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from operator import itemgetter
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import ClauseElement, Connection, Dialect, Table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert


class Rows(list[tuple[Any, ...]]):
    """The part of SQLAlchemy's result that these statements need. Rows are plain tuples."""

    __slots__ = ("lastrowid", "rowcount")
    lastrowid: int
    rowcount: int

    def first(self) -> tuple[Any, ...] | None:
        return self[0] if self else None

    def scalar(self) -> Any:
        return self[0][0] if self else None

    def new_id(self) -> int:
        """Of the row that an `Addition` has added."""
        return int(self[0][0]) if self else self.lastrowid


class Prepared:
    """As in SQLAlchemy, the values that an insert or update is given choose its columns."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement

    def spelled_for(self, dialect: Dialect) -> ClauseElement:
        return self._statement


class Addition(Prepared):
    """An `INSERT` whose new id is wanted. On SQLite, `RETURNING` would cost more."""

    def __init__(self, table: Table) -> None:
        super().__init__(table.insert())
        self._with_id = table.insert().returning(table.c.id)

    def spelled_for(self, dialect: Dialect) -> ClauseElement:
        return self._statement if dialect.name == "sqlite" else self._with_id


class Upsert(Prepared):
    """An `INSERT … ON CONFLICT`. Both databases spell it alike, but each has its own builder."""

    def __init__(self, table: Table, build: "Callable[[Insert], ClauseElement]") -> None:
        super().__init__(table)
        self._build = build

    @classmethod
    def ignoring(cls, table: Table) -> "Upsert":
        """Keep the row that is there."""
        return cls(table, lambda insert: insert.on_conflict_do_nothing())

    @classmethod
    def updating(
        cls, table: Table, *replace: str, add: tuple[str, ...] = (), **computed: ClauseElement
    ) -> "Upsert":
        """Replace some columns of the row that is there, and add to others."""

        def build(insert: "Insert") -> ClauseElement:
            changes: dict[str, Any] = {name: insert.excluded[name] for name in replace}
            changes |= {name: table.c[name] + insert.excluded[name] for name in add}
            row = insert.values(computed) if computed else insert
            return row.on_conflict_do_update(index_elements=table.primary_key, set_=changes)

        return cls(table, build)

    def spelled_for(self, dialect: Dialect) -> ClauseElement:
        builders = import_module(f"sqlalchemy.dialects.{dialect.name}")
        return self._build(builders.insert(self._statement))


class Plan:
    """A statement compiled for one connection and one set of names."""

    def __init__(self, prepared: Prepared, connection: Connection, names: list[str]) -> None:
        dialect = connection.dialect
        statement = prepared.spelled_for(dialect)
        compiled = cast("SQLCompiler", statement.compile(dialect=dialect, column_keys=names))
        self._compiled = compiled
        binds = compiled.bind_names.items()
        # By name, because a name that a statement uses twice must be converted once.
        writers = {
            name: write
            for bind, name in binds
            if (write := bind.type.dialect_impl(dialect).bind_processor(dialect))
        }
        self._writers = [(name, write) for name, write in writers.items() if name in names]
        self._fixed = {
            name: writers[name](bind.effective_value) if name in writers else bind.effective_value
            for bind, name in binds
            if not bind.required
        }
        self._columns = list(getattr(statement, "exported_columns", ()))

    def _bind(self, values: dict[str, Any]) -> dict[str, Any]:
        bound = self._fixed | values
        for name, write in self._writers:
            bound[name] = write(bound[name])
        return bound


class SqlitePlan(Plan):
    def __init__(self, prepared: Prepared, connection: Connection, names: list[str]) -> None:
        super().__init__(prepared, connection, names)
        dialect = connection.dialect
        self._sql = self._compiled.string
        self._cursor: Any = connection.connection.cursor()
        self._arrange = arranger(self._compiled.positiontup or ())
        self._readers = [
            (index, read)
            for index, column in enumerate(self._columns)
            if (read := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]

    def run(self, connection: Connection, values: dict[str, Any]) -> Rows:
        cursor, bound = self._cursor, self._bind(values)
        try:
            cursor.execute(self._sql, self._arrange(bound))
            found = cursor.fetchall() if self._columns else ()
        except connection.dialect.loaded_dbapi.Error as error:
            raise wrapped(connection, self._sql, error) from error
        rows = Rows(self._read(found) if found and self._readers else found)
        rows.rowcount, rows.lastrowid = cursor.rowcount, cursor.lastrowid
        return rows

    def _read(self, rows: Sequence[tuple[Any, ...]]) -> Iterable[tuple[Any, ...]]:
        columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
        for index, read in self._readers:
            columns[index] = map(read, columns[index])
        return zip(*columns, strict=True)


def wrapped(connection: Connection, sql: str, error: Any) -> Any:
    """A driver's error, as SQLAlchemy would have raised it."""
    dialect = connection.dialect
    if not connection.invalidated and dialect.is_disconnect(error, connection.connection, None):
        connection.invalidate(error)
    base, lost = dialect.loaded_dbapi.Error, connection.invalidated
    return DBAPIError.instance(sql, None, error, base, connection_invalidated=lost)


def arranger(order: Sequence[str]) -> Callable[[dict[str, Any]], Sequence[Any]]:
    return itemgetter(*order) if len(order) > 1 else lambda bound: [bound[name] for name in order]
