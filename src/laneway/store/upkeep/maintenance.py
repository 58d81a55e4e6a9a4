"""The size of the database, and giving free space back to the disk."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import func, select

from laneway.domain.errors import StoreError
from laneway.store.sql import engines
from laneway.store.sql.direct import postgresql, pragma, sqlite
from laneway.store.tables import metadata
from laneway.store.transaction import Tx

Progress = Callable[[str, int, int | None], None]
"""Told what is being done, how much of it is done, and of how much."""

_PAGES_AT_ONCE = 256
_TRIES = 40
# About a second's work, for which a running gateway has to wait.
_QUICK_TO_REWRITE = 100_000_000
_OTHERS = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
)


def unwatched(doing: str, done: int, total: int | None) -> None:
    """The `Progress` of work that nobody is waiting for."""


@dataclass(frozen=True, slots=True)
class Size:
    total: int
    """Bytes on the disk. On SQLite, the next two are parts of it."""
    log: int | None = None
    free: int | None = None


def row_counts(tx: Tx) -> dict[str, int]:
    return {
        name: tx.run(select(func.count()).select_from(table)).scalar_one()
        for name, table in sorted(metadata.tables.items())
    }


def size(state_dir: Path, url: str | None) -> Size:
    if url:
        with postgresql(url) as server:
            ((total,),) = server.execute("SELECT pg_database_size(current_database())")
        return Size(total)
    path = state_dir / engines.SQLITE_FILE
    with sqlite(path) as link:
        free, log = pragma(link, "freelist_count") * pragma(link, "page_size"), _log_size(path)
        return Size(path.stat().st_size + log, log, free)


def is_locked(state_dir: Path) -> bool:
    """Whether another connection keeps SQLite's write lock for more than a moment."""
    try:
        with sqlite(state_dir / engines.SQLITE_FILE, patience=0.25) as link:
            link.execute("BEGIN IMMEDIATE")
    except StoreError:
        return True
    return False


def shrink_a_little(state_dir: Path) -> bool:
    """Cut a few free pages off SQLite's file. False once there are none."""
    with sqlite(state_dir / engines.SQLITE_FILE) as link:
        if before := pragma(link, "freelist_count"):
            link.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
        return bool(0 < pragma(link, "freelist_count") < before)


def empty_log(state_dir: Path, tries: int = 1) -> bool:
    """Move SQLite's log into the file. False if a long read or a busy writer was in the way."""
    path = state_dir / engines.SQLITE_FILE
    # Writers wait while a checkpoint waits for readers, so each try gives up early.
    with sqlite(path, patience=0.05) as link:
        return not _log_size(path) or any(
            pragma(link, "wal_checkpoint(TRUNCATE)") == 0 for _ in range(tries)
        )


def rewrite(state_dir: Path, url: str | None) -> None:
    """Build the database anew, with no gaps and no trace of what was deleted. Writers wait."""
    if url:
        _vacuum(url, "FULL, ANALYZE")
    else:
        with sqlite(state_dir / engines.SQLITE_FILE) as link:
            link.execute("VACUUM")
        empty_log(state_dir, _TRIES)


def wipe_deleted(state_dir: Path) -> bool:
    """Get deleted text out of SQLite's files. False if some may be left.

    Deleting a row overwrites it, but not the copies left in pages that it was moved out of.
    """
    found = size(state_dir, None)
    if is_small := found.total - (found.free or 0) - (found.log or 0) <= _QUICK_TO_REWRITE:
        rewrite(state_dir, None)
    return empty_log(state_dir, _TRIES) and is_small


def tidy_postgresql(url: str) -> None:
    """Make the space of deleted rows usable again, beside running gateways."""
    _vacuum(url, "ANALYZE")


def has_other_clients(url: str) -> bool:
    with postgresql(url) as server:
        ((others,),) = server.execute(_OTHERS)
    return bool(others)


def _vacuum(url: str, options: str) -> None:
    with postgresql(url) as server:
        for name in metadata.tables:
            server.execute(f'VACUUM ({options}) "{name}"')


def _log_size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return Path(f"{path}-wal").stat().st_size
    return 0
