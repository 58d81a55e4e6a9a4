"""Backups: SQLite's own online copy, or PostgreSQL's pg_dump."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import delete, make_url, update

from laneway import atomic
from laneway.domain.errors import DamagedStoreError, LanewayError
from laneway.domain.turns import Outcome
from laneway.store.database import Database
from laneway.store.sql import direct, engines
from laneway.store.sql.direct import pragma
from laneway.store.tables import accounts, metadata, outbox, slots
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.upkeep.integrity import SQLITE_CHECK
from laneway.store.upkeep.maintenance import Progress, unwatched
from laneway.store.work import moves, turns

_SQLITE_HEADER = b"SQLite format 3\0"
_DUMP_HEADER = b"PGDMP"
_RESTORED = "The database was restored from a backup."


def back_up(state_dir: Path, url: str | None, path: Path, progress: Progress = unwatched) -> None:
    """Write the database as it is at one moment. The file appears only once it is checked."""
    if os.path.lexists(path):
        raise LanewayError(f"{path} exists already. Name a new file.")
    with _scratch(path.parent) as folder:
        draft = folder / "backup"
        draft.touch(mode=0o600)
        if url:
            _check_url(url, folder)
            progress("Running pg_dump", 0, None)
            _run("pg_dump", url, "--format=custom", f"--file={draft}")
            progress("Checking the backup", 0, None)
            _run("pg_restore", None, f"--file={os.devnull}", str(draft.resolve()))
        else:
            try:
                _snapshot(state_dir / engines.SQLITE_FILE, draft, progress)
                progress("Checking the backup", 0, None)
                _verify(draft)
            except DamagedStoreError as error:
                raise LanewayError(f"No backup was written, because {error}.") from error
        atomic.move(draft, path)


def restore(
    state_dir: Path, url: str | None, path: Path, progress: Progress = unwatched
) -> Path | None:
    """Put a backup in the database's place. Gives where the database that was there has gone."""
    with _scratch(state_dir) as folder:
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
        with Database(folder, url) as db, db.transaction() as tx:
            _cancel_pending_work(tx)
        return None if url else _swap(folder / engines.SQLITE_FILE, state_dir / engines.SQLITE_FILE)


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """A private folder on the same disk, so that a file moves out of it in one step."""
    try:
        with TemporaryDirectory(prefix=".laneway-", dir=parent) as folder:
            yield Path(folder)
    except OSError as error:
        where = parent if ".laneway-" in str(error.filename) else error.filename or parent
        raise LanewayError(f"Can't use {where}: {error.strerror}.") from error


def _snapshot(live: Path, draft: Path, progress: Progress) -> None:
    with direct.sqlite(live) as source, direct.sqlite(draft) as target:
        # Inside one read, or every write by the gateway would start the copy again.
        source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        source.backup(
            target,
            pages=4096,
            progress=lambda _, left, all_: progress("Copying", all_ - left, all_),
        )
        pragma(target, "journal_mode = delete")


def _verify(copy: Path) -> None:
    """`back_up` and `restore` share this, so that what one has written the other accepts."""
    with direct.sqlite(copy) as link:
        (verdict,) = link.execute(SQLITE_CHECK).fetchone()
    if verdict != "ok":
        raise DamagedStoreError(verdict)


def _stage(backup: Path, staged: Path) -> None:
    if (log := Path(f"{backup}-wal")).exists():
        # Such as a database that an earlier restore set aside. Its last writes are in the log.
        shutil.copyfile(log, f"{staged}-wal")
    staged.touch(mode=0o600)
    shutil.copyfile(backup, staged)
    try:
        _verify(staged)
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


def _check_url(url: str, folder: Path) -> None:
    """This says so if the URL is malformed or the driver is missing."""
    engines.connect(folder, url).dispose()


def _load_dump(url: str, path: Path) -> None:
    _check_url(url, path.parent)
    with direct.postgresql(url) as server:
        found = "SELECT true FROM unnest(%s::text[]) AS name WHERE to_regclass(name) IS NOT NULL"
        if server.execute(found, [list(metadata.tables)]).fetchone():
            raise LanewayError(
                "The PostgreSQL database already has laneway's tables. Create a new one, "
                "and name it in `database`. The old one then stays as it is."
            )
    options = ("--single-transaction", "--no-owner", "--no-privileges")
    _run("pg_restore", url, *options, str(path.resolve()))
    # Before the database is opened, since a lease in the dump would hold up a change of format.
    with direct.postgresql(url) as server:
        server.execute("DELETE FROM nodes")


def _run(program: str, url: str | None, *arguments: str) -> None:
    if not shutil.which(program):
        raise LanewayError(f"This needs {program}, from PostgreSQL's client tools, on the PATH.")
    password = None
    if url:
        # Other users can read a command line.
        where = make_url(engines.libpq_url(url))
        password = where.password or where.query.get("password")
        public = where._replace(password=None).difference_update_query(["password"])
        arguments = ("--no-password", f"--dbname={public.render_as_string()}", *arguments)
    done = subprocess.run(
        [program, *arguments],
        env=os.environ | ({"PGPASSWORD": str(password)} if password else {}),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise LanewayError(f"{program} failed: {done.stderr.strip()}")
