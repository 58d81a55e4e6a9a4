import asyncio
import sqlite3
import stat
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import JSON, bindparam, event, select, text

from laneway.domain.errors import StoreError
from laneway.store import migrate, tables
from laneway.store.chats import accounts
from laneway.store.database import Database
from laneway.store.sql import engines
from laneway.store.sql.prepared import Prepared


def names(tx):
    return sorted(row.name for row in tx.run(tables.accounts.select()))


def test_the_migrations_build_the_declared_schema(db, tmp_path, database_url):
    engine = engines.connect(tmp_path, database_url)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    engine.dispose()
    assert ScriptDirectory(str(migrate.SCRIPTS)).get_current_head() == migrate.HEAD


def test_a_database_from_a_newer_version_is_left_alone(db, tmp_path, database_url):
    with db.transaction() as tx:
        tx.run(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer laneway"), Database(tmp_path, database_url):
        pass


async def test_a_failing_operation_takes_no_neighbour_with_it(db):
    gate, effects = threading.Event(), []

    def add(tx, name):
        accounts.heard(tx, name)
        tx.after(effects.append, name)
        if name == "b":
            raise ValueError(name)

    db.write(lambda tx: gate.wait(5))
    writes = [db.write(add, name) for name in "abc"]
    gate.set()
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(result) for result in results] == [type(None), ValueError, type(None)]
    assert effects == await db.read(names) == ["a", "c"]


async def test_an_effect_that_fails_stops_no_other(db, caplog):
    effects = []
    await db.write(lambda tx: (tx.after(int, "x"), tx.after(effects.append, "a")))
    assert effects == ["a"]
    assert "an effect of a commit failed" in caplog.text


def test_a_value_that_a_prepared_statement_uses_twice_is_converted_once(tmp_path):
    twice = Prepared(select(*(bindparam("value", type_=JSON).label(name) for name in "ab")))
    with Database(tmp_path, None) as db, db.transaction() as tx:
        assert tx.run(twice, value=["x"]).first() == (["x"], ["x"])


async def test_an_abandoned_write_still_commits_and_takes_effect(db):
    effects = []
    db.write(lambda tx: (accounts.heard(tx, "a"), tx.after(effects.append, "a"))).cancel()
    assert await db.write(names) == effects == ["a"]


async def test_writes_that_wait_together_share_one_commit_on_sqlite(tmp_path):
    gate, commits = threading.Event(), []
    with Database(tmp_path, None) as db:
        event.listen(db._engine, "commit", commits.append)
        db.write(lambda tx: gate.wait(5))
        writes = [db.write(accounts.heard, str(number)) for number in range(50)]
        gate.set()
        await asyncio.gather(*writes)
    assert len(commits) <= 2


async def test_a_failed_commit_frees_sqlite_and_fails_no_later_write(tmp_path):
    def refuse_commit(action, word, *_):
        refused = (action, word) == (sqlite3.SQLITE_TRANSACTION, "COMMIT")
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    def add_doomed(tx):
        accounts.heard(tx, "doomed")
        link = tx._connection.connection.driver_connection
        link.set_authorizer(refuse_commit)
        links.append(link)

    links = []
    with Database(tmp_path, None) as db:
        with pytest.raises(StoreError, match="not authorized"):
            await db.write(add_doomed)
        links[0].set_authorizer(None)
        with closing(sqlite3.connect(tmp_path / engines.SQLITE_FILE, timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        await db.write(accounts.heard, "next")
        assert await db.read(names) == ["next"]


async def test_the_writer_connects_again_after_postgresql_hung_up(tmp_path, postgres):
    with Database(tmp_path, postgres.new_database()) as db:
        await db.write(accounts.heard, "before")
        backend = await db.write(lambda tx: tx.run(text("SELECT pg_backend_pid()")).scalar())
        await db.read(lambda tx: tx.run(text(f"SELECT pg_terminate_backend({backend}, 5000)")))
        with pytest.raises(StoreError):
            await db.write(accounts.heard, "lost")
        await db.write(accounts.heard, "after")
        assert await db.read(names) == ["after", "before"]


async def test_on_postgresql_only_a_batch_shares_a_commit(tmp_path, postgres):
    def transaction_id(tx):
        return tx.run(text("SELECT txid_current()")).scalar()

    gate = threading.Event()
    with Database(tmp_path, postgres.new_database()) as db:
        db.write(lambda tx: gate.wait(3))
        ways = [db.write, db.write, db.write_in_batch, db.write_in_batch, db.write]
        await asyncio.sleep(0.05)
        writes = [write(transaction_id) for write in ways]
        gate.set()
        first, second, third, fourth, last = await asyncio.gather(*writes)
    assert first < second < third == fourth < last


@pytest.mark.parametrize("writing", [False, True])
def test_postgresql_lets_a_command_take_its_time(tmp_path, postgres, monkeypatch, writing):
    impatient = "-c idle_in_transaction_session_timeout=300ms"
    with Database(tmp_path, url := postgres.new_database()):
        monkeypatch.setitem(engines.POSTGRESQL_SETTINGS, "options", impatient)
    with Database(tmp_path, url) as db, db.transaction(writing=writing) as tx:
        before = names(tx)
        time.sleep(0.5)
        assert names(tx) == before


def test_sqlite_is_private_and_syncs_every_commit(tmp_path):
    with Database(tmp_path / "state", None) as db, db.transaction() as tx:
        assert tx.run(text("PRAGMA journal_mode")).scalar() == "wal"
        assert tx.run(text("PRAGMA synchronous")).scalar() == 2
        for path in (tmp_path / "state", *(tmp_path / "state").glob("laneway.db*")):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.write_text(""), "state_dir"),
        (lambda s: (s.mkdir(), Path(s, "laneway.db").write_text("x" * 999)), "not a database"),
    ],
)
def test_unusable_state_is_a_plain_error(tmp_path, spoil, message):
    spoil(tmp_path / "state")
    with pytest.raises(StoreError, match=message), Database(tmp_path / "state", None):
        pass
