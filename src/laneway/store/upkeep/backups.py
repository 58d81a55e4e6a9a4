"""Backups: SQLite's own online copy, or PostgreSQL's pg_dump."""

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import make_url

from laneway import atomic
from laneway.domain.errors import DamagedStoreError, LanewayError, StoreError
from laneway.store.sql import direct, engines
from laneway.store.sql.direct import pragma
from laneway.store.upkeep.integrity import SQLITE_CHECK
from laneway.store.upkeep.maintenance import Progress, unwatched

log = logging.getLogger(__name__)

_KEPT_AFTER_UPGRADE = 30 * 86400


def back_up(state_dir: Path, url: str | None, path: Path, progress: Progress = unwatched) -> None:
    """Write the database as it is at one moment. The file appears only once it is checked."""
    if os.path.lexists(path):
        raise LanewayError(f"{path} exists already. Name a new file.")
    _write(state_dir, url, path, progress)


def before_upgrade(state_dir: Path, url: str | None, old_format: str) -> None:
    """It replaces the backup of an earlier attempt, so that a loop of restarts fills no disk."""
    path = state_dir / f"before-upgrade-{old_format}.{suffix(url)}"
    log.warning("Upgrading the database, after a backup to %s", path)
    try:
        _write(state_dir, url, path, unwatched)
    except LanewayError as error:
        raise StoreError(
            f"the database wasn't upgraded, because its backup failed. {str(error).rstrip('.')}. "
            "Mend that, or make a backup yourself and run `laneway db upgrade --no-backup`"
        ) from error


def forget_expired(state_dir: Path, now: float, keep_for: float | None) -> None:
    """Nobody asked for an upgrade's backup, and it holds what has since been erased."""
    period = min(_KEPT_AFTER_UPGRADE, keep_for or _KEPT_AFTER_UPGRADE)
    for kind in ("db", "dump"):
        for path in state_dir.glob(f"before-upgrade-{'[0-9]' * 4}.{kind}"):
            if path.stat().st_mtime < now - period:
                log.info("deleting %s, the backup from before an upgrade", path)
                path.unlink(missing_ok=True)


def suffix(url: str | None) -> str:
    return "dump" if url else "db"


def _write(state_dir: Path, url: str | None, path: Path, progress: Progress) -> None:
    with scratch(path.parent) as folder:
        draft = folder / "backup"
        draft.touch(mode=0o600)
        if url:
            check_url(url, folder)
            progress("Running pg_dump", 0, None)
            run_tool("pg_dump", url, "--format=custom", f"--file={draft}")
            progress("Checking the backup", 0, None)
            run_tool("pg_restore", None, f"--file={os.devnull}", str(draft.resolve()))
        else:
            try:
                _snapshot(state_dir / engines.SQLITE_FILE, draft, progress)
                progress("Checking the backup", 0, None)
                verify(draft)
            except DamagedStoreError as error:
                raise LanewayError(f"No backup was written, because {error}.") from error
        atomic.move(draft, path)


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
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


def verify(copy: Path) -> None:
    """`back_up` and `restore` share this, so that what one has written the other accepts."""
    with direct.sqlite(copy) as link:
        (verdict,) = link.execute(SQLITE_CHECK).fetchone()
    if verdict != "ok":
        raise DamagedStoreError(verdict)


def check_url(url: str, folder: Path) -> None:
    """This says so if the URL is malformed or the driver is missing."""
    engines.connect(folder, url).dispose()


def run_tool(program: str, url: str | None, *arguments: str) -> None:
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
