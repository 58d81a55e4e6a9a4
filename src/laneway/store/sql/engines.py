"""Connecting to SQLite or PostgreSQL, with the settings that durability depends on."""

import os
import socket
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from laneway.domain.errors import BrokenStoreError, StoreError
from laneway.store.sql.prepared import Prepared
from laneway.store.transaction import PassingError, Tx

SQLITE_FILE = "laneway.db"

_BEGIN_READING = Prepared(text("BEGIN"))
_BEGIN_WRITING = Prepared(text("BEGIN IMMEDIATE"))

_SQLITE_SETTINGS = (
    "journal_mode = wal",
    "synchronous = full",
    "journal_size_limit = 8388608",
    # Overwrite what is deleted. Some builds of SQLite do by default, and some don't.
    "secure_delete = on",
)

POSTGRESQL_SETTINGS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
    "application_name": "laneway",
    # Without the first, a frozen node would keep its locks for ever.
    "options": "-c idle_in_transaction_session_timeout=4s -c jit=off",
}
# The codes of a lost connection, a deadlock, and a server that is stopping or starting.
_PASSING = ("08", "25P03", "40", "57P")
# A standby, a refused login, a full disk, a lock, a cancelled statement, and a failing disk.
_POSTGRESQL_UNAVAILABLE = ("25006", "28", "53", "55P03", "57", "58")
_POSTGRESQL_DAMAGED = ("XX001", "XX002")
_SQLITE_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SQLITE_UNAVAILABLE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
)


def libpq_url(url: str) -> str:
    return make_url(url).set(drivername="postgresql").render_as_string(hide_password=False)


def connect(state_dir: Path, url: str | None) -> Engine:
    return _postgresql(url) if url else _sqlite(state_dir / SQLITE_FILE)


def _sqlite(path: Path) -> Engine:
    # SQLite gives its log files the database's own permissions.
    path.touch(mode=0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": None},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # It takes effect only in a new file, and in any other it would wait for the write lock.
        if connection.execute("PRAGMA page_count").fetchone() == (0,):
            connection.execute("PRAGMA auto_vacuum = incremental")
        for setting in _SQLITE_SETTINGS:
            connection.execute(f"PRAGMA {setting}")

    return engine


def begin(connection: Connection, *, writing: bool) -> None:
    if connection.dialect.name == "sqlite":
        # A read lock can't be upgraded once another process has written, so writers lock first.
        Tx(connection, 0).run(_BEGIN_WRITING if writing else _BEGIN_READING)
    else:
        # Each statement has its own snapshot anyway. So a read needs no transaction, which saves
        # two round trips and lets the reader take its time.
        link: Any = connection.connection.driver_connection
        if link.autocommit == writing:
            link.autocommit = not writing


def allow_pauses(connection: Connection, longest: str = "60s") -> None:
    """For a transaction that does slow work of its own between statements."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{longest}'")


def is_damage(error: BaseException | None) -> bool:
    """Of an error from either driver."""
    return (
        getattr(error, "sqlite_errorcode", 0) & 0xFF in _SQLITE_DAMAGED
        or getattr(error, "sqlstate", None) in _POSTGRESQL_DAMAGED
    )


def kind_of(error: DBAPIError) -> type[StoreError]:
    """Whether to try again at once, to wait for the operator or the server, or to give up."""
    if isinstance(error.orig, sqlite3.Error):
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        return StoreError if code in _SQLITE_UNAVAILABLE else BrokenStoreError
    if state := str(getattr(error.orig, "sqlstate", None) or ""):
        if state.startswith(_PASSING):
            return PassingError
        return StoreError if state.startswith(_POSTGRESQL_UNAVAILABLE) else BrokenStoreError
    has_no_connection = error.connection_invalidated or error.statement is None
    return PassingError if has_no_connection else BrokenStoreError


def watch_connections(engine: Engine) -> Callable[[], None]:
    """Gives a way to hang up on the server, which frees every thread that is waiting for it."""
    connections: WeakSet[Any] = WeakSet()
    if engine.dialect.name == "postgresql":
        event.listen(engine, "connect", lambda connection, _: connections.add(connection))

    def hang_up() -> None:
        for connection in list(connections):
            with (
                suppress(OSError, engine.dialect.loaded_dbapi.Error),
                socket.socket(fileno=os.dup(connection.fileno())) as line,
            ):
                line.shutdown(socket.SHUT_RDWR)

    return hang_up


def _postgresql(url: str) -> Engine:
    # The rest of such a password would pass for the host, and show in errors.
    if url.count("@") > 1:
        raise StoreError("in database, write each @ of the user or the password as %40")
    try:
        return create_engine(
            make_url(url).set(drivername="postgresql+psycopg"),
            # If psycopg prepared statements too, it would drop ours with its own at a rollback.
            connect_args=POSTGRESQL_SETTINGS | {"prepare_threshold": None},
            hide_parameters=True,
            # Otherwise a burst of reads could leave the lease without a connection.
            max_overflow=-1,
        )
    except (ArgumentError, ValueError):
        raise StoreError("database must look like postgresql://user@host/name") from None
    except ImportError:
        raise StoreError(
            "PostgreSQL needs its driver: in laneway's clone, run `pip install '.[postgres]'`"
        ) from None
