"""Statements that every turn runs: built with SQLAlchemy, compiled once, run by the driver.

For statements this small, SQLAlchemy's own way of running one costs several times what the
database does.
"""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import ClauseElement, Connection, Dialect, Table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert

_Convert = Callable[[Any], Any]


class Rows:
    """The part of SQLAlchemy's result that these statements need. Rows are plain tuples."""

    __slots__ = ("_rows", "lastrowid", "rowcount")

    def __init__(self, rows: list[tuple[Any, ...]], rowcount: int, lastrowid: int) -> None:
        self._rows = rows
        self.lastrowid = lastrowid
        self.rowcount = rowcount

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self._rows)

    def first(self) -> tuple[Any, ...] | None:
        return self._rows[0] if self._rows else None

    def scalar(self) -> Any:
        return self._rows[0][0] if self._rows else None

    def new_id(self) -> int:
        """Of the row that an `Addition` has added."""
        return int(self._rows[0][0]) if self._rows else self.lastrowid


class Prepared:
    """As in SQLAlchemy, the values that an insert or update is given choose its columns."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._plans: dict[tuple[str, ...], _Plan] = {}

    def run(self, connection: Connection, values: Mapping[str, Any]) -> Rows:
        dialect = connection.dialect
        if (plan := self._plans.get(key := (dialect.name, *values))) is None:
            plan = self._plans[key] = _Plan(self._for(dialect), dialect, list(values))
        return plan.run(connection, values)

    def _for(self, dialect: Dialect) -> ClauseElement:
        return self._statement


class Addition(Prepared):
    """An `INSERT` whose new id is wanted. On SQLite, `RETURNING` would cost more."""

    def __init__(self, table: Table) -> None:
        super().__init__(table.insert())
        self._with_id = table.insert().returning(table.c.id)

    def _for(self, dialect: Dialect) -> ClauseElement:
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
        cls, table: Table, *replace: str, add: tuple[str, ...] = (), returning: str | None = None
    ) -> "Upsert":
        """Replace some columns of the row that is there, and add to others."""

        def build(insert: "Insert") -> ClauseElement:
            changes: dict[str, Any] = {name: insert.excluded[name] for name in replace}
            changes |= {name: table.c[name] + insert.excluded[name] for name in add}
            upsert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
            return upsert.returning(table.c[returning]) if returning else upsert

        return cls(table, build)

    def _for(self, dialect: Dialect) -> ClauseElement:
        builders = import_module(f"sqlalchemy.dialects.{dialect.name}")
        return self._build(builders.insert(self._statement))


class _Plan:
    def __init__(self, statement: ClauseElement, dialect: Dialect, names: list[str]) -> None:
        compiled = cast("SQLCompiler", statement.compile(dialect=dialect, column_keys=names))
        self._sql = compiled.string
        self._gives_rows: bool | None = None
        self._order = compiled.positiontup
        self._fixed: dict[str, Any] = {}
        self._writers: dict[str, _Convert] = {}
        for bind, name in compiled.bind_names.items():
            if not bind.required:
                self._fixed[name] = bind.effective_value
            if write := bind.type.dialect_impl(dialect).bind_processor(dialect):
                self._writers[name] = write
        columns = getattr(statement, "exported_columns", ())
        self._readers = [
            (index, read)
            for index, column in enumerate(columns)
            if dialect.name == "sqlite"
            and (read := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]

    def run(self, connection: Connection, values: Mapping[str, Any]) -> Rows:
        bound = {**self._fixed, **values}
        for name, write in self._writers.items():
            bound[name] = write(bound[name])
        try:
            cursor = self._cursor(connection).execute(
                self._sql, bound if self._order is None else [*map(bound.__getitem__, self._order)]
            )
            if self._gives_rows is None:
                self._gives_rows = bool(cursor.description)
            rows = cursor.fetchall() if self._gives_rows else []
        except connection.dialect.loaded_dbapi.Error as error:
            raise self._wrapped(connection, error) from error
        rows = list(map(self._read, rows)) if self._readers else rows
        return Rows(rows, cursor.rowcount, getattr(cursor, "lastrowid", 0))

    def _cursor(self, connection: Connection) -> Any:
        """One for each connection: psycopg keeps in it how to convert this statement's values."""
        link = connection.connection
        if (cursor := link.info.get(self)) is None:
            cursor = link.info[self] = link.cursor()
        return cursor

    def _read(self, row: tuple[Any, ...]) -> tuple[Any, ...]:
        values = list(row)
        for index, read in self._readers:
            values[index] = read(values[index])
        return tuple(values)

    def _wrapped(self, connection: Connection, error: Any) -> Any:
        dialect = connection.dialect
        if lost := dialect.is_disconnect(error, connection.connection, None):
            connection.invalidate(error)
        base = dialect.loaded_dbapi.Error
        return DBAPIError.instance(self._sql, None, error, base, connection_invalidated=lost)
