"""Databases as each released format left them, after a crash. They must open whole for ever."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from laneway.domain.errors import StoreError
from laneway.store import migrate
from laneway.store.database import Database
from laneway.store.sql import direct
from laneway.store.talk import record, search, sessions
from laneway.store.upkeep import backups, restoring
from tests.runtime.rig import Rig, until
from tests.store.test_migrations import store_in_format

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))


def test_the_current_format_has_a_dump():
    assert DUMPS[-1].stem == migrate.HEAD


def load(dump, state, url):
    """A dump is SQLite's. PostgreSQL gets the same rows, in the tables of the same format."""
    state.mkdir(mode=0o700)
    with closing(sqlite3.connect(":memory:" if url else state / "laneway.db")) as source:
        source.executescript(dump.read_text(encoding="utf-8"))
        if not url:
            return
        store_in_format(dump.stem, state, url)
        names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        with direct.postgresql(url) as server:
            server.execute("DELETE FROM alembic_version")
            for (table,) in source.execute(names):
                rows = source.execute(f'SELECT * FROM "{table}"')
                columns = ", ".join(f'"{name}"' for name, *_ in rows.description)
                with server.cursor().copy(f'COPY "{table}" ({columns}) FROM STDIN') as stream:
                    for row in rows:
                        stream.write_row(row)
            for table, last in source.execute("SELECT * FROM sqlite_sequence WHERE seq > 0"):
                server.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last])


def read(state, url, query):
    with direct.postgresql(url) if url else direct.sqlite(state / "laneway.db") as link:
        return link.execute(query).fetchall()


HISTORY = "SELECT id, speaker, text, answer FROM history WHERE id <= 6 ORDER BY id"
FORMAT = "SELECT * FROM alembic_version"


def test_an_upgrade_leaves_a_backup_in_the_old_format(tmp_path, database_url, request):
    state, other = tmp_path / "state", tmp_path / "other"
    load(DUMPS[0], state, database_url)
    history = read(state, database_url, HISTORY)
    backup = state / f"before-upgrade-0001.{backups.suffix(database_url)}"
    backup.write_text("from an attempt that failed")
    with Database(state, database_url):
        assert read(state, database_url, HISTORY) == history
    assert backup.stat().st_mode & 0o777 == 0o600

    other.mkdir()
    url = database_url and request.getfixturevalue("postgres").new_database()
    if url:
        sql = subprocess.check_output(["pg_restore", "-f-", "-t", "alembic_version", backup])
        assert b"\n0001\n" in sql
    else:
        with direct.sqlite(backup) as link:
            assert link.execute(FORMAT).fetchall() == [("0001",)]
    restoring.restore(other, url, backup)
    assert read(other, url, HISTORY) == history
    assert read(other, url, FORMAT) == [(migrate.HEAD,)]
    assert not list(other.glob("before-*"))


async def test_the_first_formats_search_index_hides_nothing_after_the_upgrade(tmp_path):
    """Its terms lay in other shards, so a block that was kept would seem to hold none."""
    load(DUMPS[0], state := tmp_path / "state", None)
    with closing(sqlite3.connect(state / "laneway.db")) as old, old:
        old.execute("INSERT INTO search_blocks SELECT 1, max(id), '' FROM history")
    with Database(state, None) as db:
        assert await db.read(search.search, "금요일", None, 5)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_there_is_no_upgrade_without_a_backup_unless_asked(tmp_path, database_url, monkeypatch):
    load(DUMPS[0], state := tmp_path / "state", database_url)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StoreError, match=r"needs pg_dump.*db upgrade --no-backup"):
        Database(state, database_url).__enter__()
    assert read(state, database_url, FORMAT) == [("0001",)]
    with Database(state, database_url, backs_up=False):
        assert read(state, database_url, FORMAT) == [(migrate.HEAD,)]


@pytest.mark.parametrize(("keep_for", "days"), [(None, 30), ("90d", 30), ("7d", 7)])
async def test_the_backup_of_an_upgrade_expires_and_no_other_does(tmp_path, keep_for, days):
    load(DUMPS[0], state := tmp_path / "state", None)
    rig = Rig(tmp_path, None)
    await rig.start(sessions={"keep_for": keep_for} if keep_for else {})
    backup = state / "before-upgrade-0001.db"
    others = [state / "before-upgrade-0001-mine.db", state / "laneway-20270102-030000.db"]
    try:
        for age, is_kept in ((days - 0.1, True), (days + 0.1, False)):
            for path in (backup, *others):
                path.touch()
                os.utime(path, (time.time() - age * 86400,) * 2)
            await rig.gateway.upkeep.sweep()
            assert backup.exists() == is_kept
        assert all(path.exists() for path in others)
    finally:
        await rig.stop()


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
async def test_a_gateway_goes_on_from_a_released_database(tmp_path, database_url, dump):
    load(dump, tmp_path / "state", database_url)
    rig = Rig(tmp_path, database_url)
    await rig.start()
    try:
        interrupted = "One of my machines stopped" if database_url else "I was restarted"
        for owed in ("echo: not yet sent", interrupted, "echo: still queued"):
            await until(lambda text=owed: any(text in sent.text for sent in rig.room.sent))
        assert len(await rig.db.read(sessions.listing)) == 4
        assert await rig.db.read(search.search, "금요일", None, 5)
        assert [said.kind for said in await rig.db.read(record.of_turns, [4])] == ["failure"]

        assert "> We indent with tabs." in await rig.prompt_for("in the channel")
        assert await rig.reply_to("still paired", chat="dm", by="eve") == "echo: still paired"
        await rig.ask("!switch 1", chat="dm")
        assert "배포는 금요일에 합니다" in await rig.prompt_for("in the first session", chat="dm")
    finally:
        await rig.stop()
