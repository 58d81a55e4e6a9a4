"""`laneway db`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from laneway.cli import output
from laneway.cli.options import (
    AsJson,
    ConfigPath,
    existing_database,
    has_database,
    read_config_offline,
)
from laneway.cli.progress import progress_bar
from laneway.domain.errors import LanewayError
from laneway.domain.text import counted, in_bytes

if TYPE_CHECKING:
    from laneway.config.schema import Config
    from laneway.store.database import Database

app = typer.Typer(no_args_is_help=True, help="Look after the database.")


@app.command()
def stats(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Show the database's size, and the rows in each table."""
    from laneway.store.talk import search_index
    from laneway.store.upkeep import maintenance

    config = read_config_offline(config_path)
    with _opened(config) as db, db.transaction(writing=False) as tx:
        rows, backlog = maintenance.row_counts(tx), search_index.backlog(tx)
    size = maintenance.size(config.state_dir, config.database_url)
    kind = "postgresql" if config.database else "sqlite"
    if as_json:
        output.say_json({"kind": kind, "bytes": asdict(size), "unindexed": backlog, "rows": rows})
        return
    if size.log is None or size.free is None:
        output.say(f"PostgreSQL: {in_bytes(size.total)}\n")
    else:
        parts = f"{in_bytes(size.log)} in the log, {in_bytes(size.free)} free"
        output.say(f"SQLite in {config.state_dir}: {in_bytes(size.total)} ({parts})\n")
    output.say_table([("TABLE", "ROWS"), *((name, f"{n:,}") for name, n in rows.items() if n)])


@app.command()
def backup(
    target: Annotated[
        str, typer.Argument(metavar="PATH", help="A new file, or a folder for one.")
    ] = ".",
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Write a backup. The gateway can keep running."""
    from laneway.store.upkeep import backups

    config, path = read_config_offline(config_path), Path(target)
    if path.is_dir() or target.endswith("/"):
        path /= time.strftime(f"laneway-%Y%m%d-%H%M%S.{backups.suffix(config.database_url)}")
    if not has_database(config):
        raise _no_database(config)
    # It isn't opened, as that would upgrade its format, and a backup is the way back from that.
    with progress_bar() as progress:
        backups.back_up(config.state_dir, config.database_url, path, progress)
    size = path.stat().st_size
    output.report(as_json, {"path": str(path), "bytes": size}, f"Wrote {path} ({in_bytes(size)}).")


@app.command()
def restore(
    path: Annotated[Path, typer.Argument(help="A file from `laneway db backup`.")],
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Check a backup, and put it in the database's place. The old database is kept."""
    from laneway.store.upkeep import restoring

    config = read_config_offline(config_path)
    with _without_gateway(config), progress_bar() as progress:
        aside = restoring.restore(config.state_dir, config.database_url, path, progress)
    text = f"Restored {path}." + (f" The database that was there is now {aside}." if aside else "")
    output.report(as_json, {"path": str(path), "previous": aside and str(aside)}, text)


@app.command()
def upgrade(
    no_backup: Annotated[bool, typer.Option("--no-backup", help="You have made your own.")] = False,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Back the database up, and bring it to this version's format."""
    from laneway.store.database import Database
    from laneway.store.migrate import HEAD

    config = read_config_offline(config_path)
    if not has_database(config):
        raise _no_database(config)
    with Database(config.state_dir, config.database_url, backs_up=not no_backup):
        output.report(as_json, {"format": HEAD}, f"The database has format {HEAD}.")


@app.command()
def compact(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Delete what has expired, and give the space back to the disk."""
    import asyncio

    from laneway.store.upkeep import backups, forgetting, indexing, maintenance

    config = read_config_offline(config_path)
    where = config.state_dir, config.database_url
    with progress_bar() as progress, ExitStack() as stack:
        with _opened(config) as db:
            before = maintenance.size(*where).total
            expired = asyncio.run(forgetting.forget_expired(db, config.sessions.keep_for, progress))
            backups.forget_expired(config.state_dir, db.clock(), config.sessions.keep_for)
            asyncio.run(indexing.catch_up(db, progress))
        try:
            stack.enter_context(_without_gateway(config))
            alone = not (config.database_url and maintenance.has_other_clients(config.database_url))
        except LanewayError:
            alone = False
        progress("Compacting", 0, None)
        if alone:
            maintenance.rewrite(*where)
        elif config.database_url:
            maintenance.tidy_postgresql(config.database_url)
        else:
            asyncio.run(forgetting.shrink(config.state_dir))
    after = maintenance.size(*where).total
    result = {"expired": expired, "before": before, "after": after, "rewritten": alone}
    text = (
        f"{in_bytes(before)} before, {in_bytes(after)} now; {counted(expired, 'row')} had expired."
    )
    output.report(
        as_json, result, text + ("" if alone else " It is in use, so it wasn't rewritten.")
    )


@app.command()
def copy(
    url: Annotated[
        str | None, typer.Argument(help="An empty PostgreSQL database. Default: `database`.")
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Copy the SQLite database to PostgreSQL, and check the copy."""
    from laneway.store.sql.engines import SQLITE_FILE
    from laneway.store.upkeep import copy as copying

    config = read_config_offline(config_path)
    target = url or config.database_url
    if not target or not target.startswith(("postgresql://", "postgres://")):
        raise output.UsageError("Name the PostgreSQL database, as postgresql://user@host/name.")
    if not (config.state_dir / SQLITE_FILE).exists():
        raise LanewayError(f"There is no SQLite database in {config.state_dir} to copy.")
    with _without_gateway(config), progress_bar() as progress:
        rows = copying.copy(config.state_dir, target, progress)
    text = f"Copied and checked {counted(sum(rows.values()), 'row')}. The SQLite file keeps them."
    next_step = "" if target == config.database_url else " Now set `database` in the config."
    output.report(as_json, {"rows": rows}, text + next_step)


@contextmanager
def _opened(config: Config) -> Iterator[Database]:
    with existing_database(config) as db:
        if db is None:
            raise _no_database(config)
        yield db


def _no_database(config: Config) -> LanewayError:
    return LanewayError(f"There is no database in {config.state_dir} yet.")


@contextmanager
def _without_gateway(config: Config) -> Iterator[None]:
    """Fail if a gateway runs on this state folder, and keep one from starting."""
    from laneway.app import alone_in, prepare_state

    prepare_state(config.state_dir)
    with alone_in(config.state_dir, "Stop it first."):
        yield
