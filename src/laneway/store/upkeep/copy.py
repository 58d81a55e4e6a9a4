"""Moving a SQLite database into an empty PostgreSQL one, whole or not at all."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, Boolean, Table

from laneway.domain.errors import StoreError
from laneway.store.database import Database
from laneway.store.sql import direct, engines
from laneway.store.tables import metadata
from laneway.store.upkeep.maintenance import Progress, unwatched

if TYPE_CHECKING:
    import psycopg

    Server = psycopg.Connection[Any]

Row = tuple[Any, ...]


@dataclass(slots=True)
class Checksum:
    """A count and a sum of hashes, which don't depend on the order of the rows."""

    rows: int = 0
    total: int = 0

    def add(self, row: Row) -> None:
        self.rows += 1
        self.total += int.from_bytes(blake2b(repr(row).encode(), digest_size=16).digest())


def copy(state_dir: Path, url: str, progress: Progress = unwatched) -> dict[str, int]:
    """Gives each table's number of rows. Nothing is committed until all of them read back alike."""
    for database_url in (None, url):
        with Database(state_dir, database_url):
            pass  # Opening brings both to this version's schema.
    tables = metadata.sorted_tables
    with (
        direct.sqlite(state_dir / engines.SQLITE_FILE) as source,
        direct.postgresql(url) as target,
        target.transaction(),
    ):
        # A terminal that wrote now would leave its turn behind.
        source.execute("BEGIN IMMEDIATE")
        _claim_empty(target, tables)
        counts = {
            table.name: source.execute(f'SELECT count(*) FROM "{table.name}"').fetchone()[0]
            for table in tables
        }
        done, total = 0, 2 * sum(counts.values())

        def watched(doing: str, rows: Iterable[Row], checksum: Checksum) -> Iterator[Row]:
            nonlocal done
            for row in rows:
                if done % 1000 == 0:
                    progress(doing, done, total)
                done += 1
                checksum.add(row)
                yield row

        for table in tables:
            sent, stored = Checksum(), Checksum()
            _write(target, table, watched(f"Copying {table}", _read(source, table), sent))
            for _ in watched(f"Checking {table}", _read_back(target, table), stored):
                pass
            if stored != sent or sent.rows != counts[table.name]:
                raise StoreError(f"the copy of {table} differs from it, so nothing was copied")
            _advance_ids(source, target, table)
            target.execute(f'ANALYZE "{table.name}"')
    return counts


def _claim_empty(target: "Server", tables: list[Table]) -> None:
    for table in tables:
        target.execute(f'LOCK "{table.name}" IN EXCLUSIVE MODE')
        if target.execute(f'SELECT true FROM "{table.name}" LIMIT 1').fetchone():
            raise StoreError(
                f"the PostgreSQL database already has rows in {table}. Copy into an empty one."
            )


def _columns(table: Table) -> list[str]:
    return [f'"{column.name}"' for column in table.columns]


def _read(source: sqlite3.Connection, table: Table) -> Iterator[Row]:
    return source.execute(f'SELECT {", ".join(_columns(table))} FROM "{table.name}"')


def _write(target: "Server", table: Table, rows: Iterable[Row]) -> None:
    statement = f'COPY "{table.name}" ({", ".join(_columns(table))}) FROM STDIN'
    with target.cursor().copy(statement) as stream:
        for row in rows:
            stream.write_row(row)


def _read_back(target: "Server", table: Table) -> Iterator[Row]:
    """The rows in the types that SQLite has."""
    casts = {JSON: "::text", Boolean: "::int"}
    columns = [f'"{c.name}"{casts.get(type(c.type), "")}' for c in table.columns]
    with target.cursor(name="read_back") as cursor:
        # A file can be many megabytes.
        cursor.itersize = 1 if any(c.type.python_type is bytes for c in table.columns) else 1000
        yield from cursor.execute(f'SELECT {", ".join(columns)} FROM "{table.name}"')


def _advance_ids(source: sqlite3.Connection, target: "Server", table: Table) -> None:
    """Past every id ever given out, since other rows may still name a deleted one."""
    if (column := table.autoincrement_column) is None:
        return
    highest = (
        f'SELECT max(coalesce(max("{column.name}"), 0), '
        f'coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0)) FROM "{table.name}"'
    )
    (last,) = source.execute(highest, [table.name]).fetchone()
    target.execute(
        "SELECT setval(pg_get_serial_sequence(%s, %s), %s, false)",
        [table.name, column.name, last + 1],
    )
