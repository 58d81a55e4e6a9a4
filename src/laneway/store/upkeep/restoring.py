"""Putting a backup in the database's place."""

import shutil
import time
from pathlib import Path

from sqlalchemy import delete, update

from laneway import atomic
from laneway.domain.errors import DamagedStoreError, LanewayError
from laneway.domain.turns import Outcome
from laneway.store.database import Database
from laneway.store.sql import direct, engines
from laneway.store.tables import accounts, metadata, outbox, slots
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.upkeep import backups
from laneway.store.upkeep.maintenance import Progress, unwatched
from laneway.store.work import moves, turns

_SQLITE_HEADER = b"SQLite format 3\0"
_DUMP_HEADER = b"PGDMP"
_RESTORED = "The database was restored from a backup."


def restore(
    state_dir: Path, url: str | None, path: Path, progress: Progress = unwatched
) -> Path | None:
    """Put a backup in the database's place. Gives where the database that was there has gone."""
    with backups.scratch(state_dir) as folder:
        with path.open("rb") as file:
            header = file.read(len(_SQLITE_HEADER))
        if not header.startswith(_DUMP_HEADER if url else _SQLITE_HEADER):
            raise LanewayError(f"{path} is not a {'PostgreSQL' if url else 'SQLite'} backup.")
        if url:
            progress("Running pg_restore", 0, None)
            _load_dump(url, path)
        else:
            progress("Checking the backup", 0, None)
            _stage(path, folder / engines.SQLITE_FILE)
        with Database(folder, url, backs_up=False) as db, db.transaction() as tx:
            _cancel_pending_work(tx)
        return None if url else _swap(folder / engines.SQLITE_FILE, state_dir / engines.SQLITE_FILE)


def _stage(backup: Path, staged: Path) -> None:
    if (log := Path(f"{backup}-wal")).exists():
        # Such as a database that an earlier restore set aside. Its last writes are in the log.
        shutil.copyfile(log, f"{staged}-wal")
    staged.touch(mode=0o600)
    shutil.copyfile(backup, staged)
    try:
        backups.verify(staged)
    except DamagedStoreError as error:
        fault = f"{backup} is damaged, so nothing was changed: {error.finding}"
        raise LanewayError(fault) from error
    with direct.sqlite(staged) as link:
        names = {name for (name,) in link.execute("SELECT name FROM sqlite_master")}
    if not names >= {"alembic_version", "history", "turns"}:
        raise LanewayError(f"{backup} is not a laneway database, so nothing was changed.")


def _cancel_pending_work(tx: Tx) -> None:
    """What was still to do in the backup has probably been done since, and must not be again."""
    for record in turns.all_open(tx):
        moves.end(tx, record.turn, Outcome("interrupted", _RESTORED, "restart"), record.usage)
        history.add_turn(tx, record.turn, "interrupted", "")
    tx.run(delete(outbox).where(outbox.c.role.is_not(None)))
    tx.run(update(outbox).where(outbox.c.refusal.is_(None)).values(refusal=_RESTORED))
    tx.run(delete(slots))
    tx.run(update(accounts).values(first_seen=tx.now, heard_until=tx.now))


def _swap(staged: Path, live: Path) -> Path | None:
    aside = None
    if live.exists():
        if direct.is_open_elsewhere(live):
            raise LanewayError(
                f"{live} is open in another program, such as `laneway chat`. Close that first."
            )
        stamp = time.strftime("%Y%m%d-%H%M%S")
        names = (live.with_stem(f"before-restore-{stamp}{'+' * n}") for n in range(100))
        aside = next(name for name in names if not name.exists())
        live.rename(aside)
    Path(f"{live}-shm").unlink(missing_ok=True)
    # A log that was left beside the new file would be applied to it.
    if (log := Path(f"{live}-wal")).exists():
        log.rename(f"{aside or staged.with_name('orphan')}-wal")
    atomic.move(staged, live)
    return aside


def _load_dump(url: str, path: Path) -> None:
    backups.check_url(url, path.parent)
    with direct.postgresql(url) as server:
        found = "SELECT true FROM unnest(%s::text[]) AS name WHERE to_regclass(name) IS NOT NULL"
        if server.execute(found, [list(metadata.tables)]).fetchone():
            raise LanewayError(
                "The PostgreSQL database already has laneway's tables. Create a new one, "
                "and name it in `database`. The old one then stays as it is."
            )
    options = ("--single-transaction", "--no-owner", "--no-privileges")
    backups.run_tool("pg_restore", url, *options, str(path.resolve()))
    # Before the database is opened, since a lease in the dump would hold up a change of format.
    with direct.postgresql(url) as server:
        server.execute("DELETE FROM nodes")
