"""`laneway sessions show`, `search`, `export` and `delete`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, existing_database, read_config_offline
from laneway.cli.progress import progress_bar
from laneway.domain import keys
from laneway.domain.errors import LanewayError
from laneway.domain.text import counted

if TYPE_CHECKING:
    from laneway.config.schema import Config
    from laneway.domain.history import Entry
    from laneway.store.database import Database
    from laneway.store.talk.sessions import Session

Key = Annotated[str, typer.Argument(help="The session, as `laneway sessions list` shows it.")]
Limit = Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="Show at most this many.")]


def show(
    key: Key,
    limit: Limit = 20,
    before: Annotated[
        int | None, typer.Option(min=1, max=2**63 - 1, metavar="ID", help="End before this entry.")
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Show a session and the end of its history."""
    from laneway.config.platforms import as_typed
    from laneway.domain.export import as_data
    from laneway.store.talk import transcripts

    with (
        _opened(read_config_offline(config_path), key) as (db, session),
        db.transaction(writing=False) as tx,
    ):
        entries = transcripts.page(tx, session.key, before, limit + 1)
    earlier, entries = len(entries) > limit, entries[-limit:]
    if as_json:
        output.say_json(
            {**asdict(session), "earlier": earlier, "entries": [*map(as_data, entries)]}
        )
        return
    output.say(f"{session.key}\n{_size_of(session)}; last active {_time(session.last_active)}")
    for entry in entries:
        output.say(f"\n#{entry.id}  {_time(entry.at)}  {as_typed(entry.address)}")
        output.say(_indented(entry.speaker + ("" if entry.agent else ", background"), entry.text))
        if entry.narration:
            output.say(_indented(f"{entry.agent}, on the way", entry.narration))
        if entry.agent:
            output.say(
                _indented(f"{entry.agent}, {entry.outcome} turn {entry.turn_id}", entry.answer)
            )
    if earlier:
        output.hint(f"\nThere is more with --before {entries[0].id}.")


def search(
    words: Annotated[list[str], typer.Argument(help="All must be there. A word's start will do.")],
    session: Annotated[
        str | None, typer.Option(metavar="KEY", help="Only this session's conversation.")
    ] = None,
    limit: Limit = 20,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Search what was said, the newest first."""
    from laneway.config.platforms import as_typed
    from laneway.store.talk import search as store
    from laneway.store.talk import search_index

    config, hits = read_config_offline(config_path), []
    with existing_database(config) as db:
        audiences = [keys.parse_session_key(_find(db, session).key)[1]] if session else None
        if db:
            with db.transaction(writing=False) as tx:
                is_behind = search_index.backlog(tx) > 4 * search_index.BLOCK_ENTRIES
            # Terminals that run without a gateway leave the index alone.
            if is_behind and not _is_locked(config):
                _catch_up_index(db)
            with db.transaction(writing=False) as tx:
                hits = store.search(tx, " ".join(words), audiences, limit)
    if as_json:
        output.say_json([asdict(hit) for hit in hits])
        return
    found = [
        f"#{hit.id}  {_time(hit.at)}  {hit.session or as_typed(hit.address)}\n"
        f"  {hit.speaker}: {hit.snippet}"
        for hit in hits
    ]
    output.say("\n".join(found) or "Nothing matches.")


def export(
    key: Key,
    form: Annotated[
        Literal["markdown", "json"] | None,
        typer.Option("--format", help="Default: markdown, or json for a file named so."),
    ] = None,
    path: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A new file. Default: standard output."
        ),
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Write out a session's whole history."""
    from laneway.config.platforms import as_typed
    from laneway.domain import export as forms
    from laneway.store.talk import notes

    if as_json and form == "markdown":
        raise output.UsageError("--json and --format markdown contradict each other.")
    as_json = (
        as_json or form == "json" or (not form and path is not None and path.suffix == ".json")
    )
    render = forms.as_json if as_json else partial(forms.as_markdown, shown=as_typed)
    with _opened(read_config_offline(config_path), key) as (db, session):
        with db.transaction(writing=False) as tx:
            kept = notes.of_session(tx, session.key)
        pieces = render(session.key, kept, _entries(db, session, watched=path is not None))
        if path:
            _write_new(path, pieces)
        else:
            sys.stdout.writelines(map(output.printable, pieces) if sys.stdout.isatty() else pieces)


def delete(
    key: Key,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Delete a session's history, agent contexts and files, for good."""
    import asyncio

    from laneway.app import workspaces_of
    from laneway.store.upkeep import maintenance
    from laneway.store.upkeep.forgetting import delete_session

    config = read_config_offline(config_path)
    with _opened(config, key) as (db, session):
        if not yes and not sys.stdin.isatty():
            raise output.UsageError("Deleting can't be undone. Add --yes to confirm it.")
        if not yes:
            question = f"Delete {session.key} ({_size_of(session)}) and its files for good?"
            typer.confirm(output.printable(question), abort=True, err=True)
        with progress_bar() as progress:
            workspaces = workspaces_of(config, session.agent)
            deleted = asyncio.run(
                delete_session(db, session.key, config.rules, workspaces, progress)
            )
            progress("Overwriting", 0, None)
            wiped = not config.database and maintenance.wipe_deleted(config.state_dir)
    if as_json:
        facts = asdict(deleted)
        facts["kept_worktrees"] = [*map(str, facts.pop("kept_clones"))]
        output.say_json({"key": session.key, **facts, "wiped": wiped})
        return
    output.say(f"Deleted {session.key}, with {counted(deleted.entries, 'message')}.")
    for clone in deleted.kept_clones:
        output.say(f"Kept a clone that may hold unsaved work: {clone}")
    for lane in deleted.kept_lanes:
        output.say(f"Kept the folder of {lane}, which has gone on in another session.")
    if not wiped:
        output.hint(
            "Traces may stay in the database's files until `laneway db compact` runs "
            "with the gateway stopped."
        )


def _is_locked(config: Config) -> bool:
    """A search is complete without the index, so it doesn't wait for a writer to update that."""
    from laneway.store.upkeep import maintenance

    return not config.database and maintenance.is_locked(config.state_dir)


def _catch_up_index(db: Database) -> None:
    import asyncio

    from laneway.store.upkeep.indexing import catch_up

    with progress_bar() as progress:
        asyncio.run(catch_up(db, progress))


@contextmanager
def _opened(config: Config, key: str) -> Iterator[tuple[Database, Session]]:
    with existing_database(config) as db:
        session = _find(db, key)
        assert db
        yield db, session


def _find(db: Database | None, key: str) -> Session:
    from laneway.store.talk import sessions

    if db and key.isprintable():
        with db.transaction(writing=False) as tx:
            if session := sessions.find(tx, keys.SessionKey(key)):
                return session
    raise LanewayError(f"There is no session {key}. `laneway sessions list` shows the keys.")


def _entries(db: Database, session: Session, *, watched: bool) -> Iterator[Entry]:
    """Each batch has its own transaction, since the reader of a pipe can take any time."""
    from laneway.store.talk import transcripts

    last = turns = 0
    with progress_bar(watched) as progress:
        while True:
            with db.transaction(writing=False) as tx:
                entries = transcripts.following(tx, session.key, last, 200)
            if not entries:
                return
            yield from entries
            last, turns = entries[-1].id, turns + sum(bool(entry.agent) for entry in entries)
            progress("Exporting", turns, session.turns)


def _write_new(path: Path, pieces: Iterable[str]) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.writelines(pieces)
        except BaseException:
            path.unlink()
            raise
    except OSError as error:
        raise LanewayError(f"Can't write {path}: {error.strerror}.") from error


def _size_of(session: Session) -> str:
    return f"{counted(session.turns, 'turn')} in {counted(session.lanes, 'lane')}"


def _indented(who: str, text: str) -> str:
    return "\n    ".join([f"  {who}", *text.splitlines()])


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}"
