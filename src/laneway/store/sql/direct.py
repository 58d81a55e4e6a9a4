"""Connections straight from the drivers, for work that can't run in a gateway's transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from laneway.domain.errors import DamagedStoreError, StoreError
from laneway.store.sql import engines

if TYPE_CHECKING:
    import psycopg


@contextmanager
def sqlite(path: Path, patience: float = 30) -> Iterator[sqlite3.Connection]:
    """A connection outside any transaction, to a file that exists."""
    try:
        uri = f"{path.resolve().as_uri()}?mode=rw"
        link = sqlite3.connect(uri, timeout=patience, isolation_level=None, uri=True)
        with closing(link):
            link.execute("PRAGMA secure_delete = on")
            yield link
    except sqlite3.Error as error:
        if engines.is_damage(error):
            raise DamagedStoreError(str(error)) from error
        raise StoreError(f"the database {path} can't be used: {error}") from error


@contextmanager
def postgresql(url: str) -> Iterator["psycopg.Connection[Any]"]:
    """A connection outside any transaction, and without the time limits of a gateway's."""
    import psycopg

    try:
        with psycopg.connect(engines.libpq_url(url), autocommit=True, connect_timeout=10) as server:
            yield server
    except psycopg.Error as error:
        # The rest of the message can quote a row.
        why = error.diag.message_primary or " ".join(str(error).split())
        raise StoreError(f"PostgreSQL can't be used: {why}") from error


def is_open_elsewhere(path: Path) -> bool:
    """Whether any connection has this SQLite file open, even an idle one."""
    try:
        with closing(sqlite3.connect(path, timeout=1)) as link:
            link.executescript("PRAGMA locking_mode = exclusive; BEGIN EXCLUSIVE")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def pragma(link: sqlite3.Connection, name: str) -> Any:
    return link.execute(f"PRAGMA {name}").fetchone()[0]
