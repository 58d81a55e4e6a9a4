import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import JSON, insert, select

from laneway.domain.conversation import Address
from laneway.domain.errors import LanewayError
from laneway.store import tables
from laneway.store.chats import accounts, outbox
from laneway.store.database import Database
from laneway.store.sql import direct
from laneway.store.talk import search_index
from laneway.store.talk.search import search
from laneway.store.upkeep import backups, copy, maintenance, restoring
from laneway.store.work import turns
from tests.store.samples import converse, index, queue


def said(state, url=None):
    with Database(state, url) as db, db.transaction() as tx:
        return list(tx.run(select(tables.history.c.text).order_by(tables.history.c.id)).scalars())


def say(state, text, url=None):
    with Database(state, url) as db, db.transaction() as tx:
        converse(tx, text)


def test_a_restore_repeats_nothing_that_was_pending_in_the_backup(tmp_path, database_url, request):
    state, file = tmp_path / "state", tmp_path / "backup"
    with Database(state, database_url) as db:
        with db.transaction() as tx:
            converse(tx, "before")
            queued = queue(tx, "deploy")
            outbox.add(tx, outbox.Letter(Address("slack", "work", "C1"), "answer"), "gateway")
            _, heard_until = accounts.heard(tx, "work")
        backups.back_up(state, database_url, file)
    say(state, "after", database_url)
    assert file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(LanewayError, match="exists already"):
        backups.back_up(state, database_url, file)

    url = database_url and request.getfixturevalue("postgres").new_database()
    if url:
        with pytest.raises(LanewayError, match="already has laneway's tables"):
            restoring.restore(state, database_url, file)
    aside = restoring.restore(state, url, file)
    assert said(state, url) == ["before", "deploy"]
    with Database(state, url) as db, db.transaction() as tx:
        assert turns.find(tx, queued.id).state == "interrupted"
        assert not outbox.pending(tx, "gateway")
        assert accounts.heard(tx, "work")[0] > heard_until
    if not url:
        restoring.restore(state, None, aside)
        assert "after" in said(state)


def test_a_backup_is_of_one_moment_while_writes_go_on(tmp_path):
    state = tmp_path / "state"
    with Database(state, None) as db:
        with db.transaction() as tx:
            tx.run(insert(tables.files), created_at=0, content=bytes(40_000_000))

        def write(*_):
            with db.transaction() as tx:
                converse(tx, "during")

        backups.back_up(state, None, tmp_path / "backup", write)
    assert len(said(state)) > 1
    restoring.restore(state, None, tmp_path / "backup")
    assert said(state) == []


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("missing", "No such file"),
        ("text", "not a SQLite backup"),
        ("cut", "is damaged"),
        ("foreign", "not a laneway database"),
        ("newer", "install the newer laneway"),
        ("open", "open in another program"),
    ],
)
def test_a_restore_that_is_refused_changes_nothing(tmp_path, fault, complaint):
    state, file = tmp_path / "state", tmp_path / "backup"
    say(state, "one")
    backups.back_up(state, None, file)
    say(state, "two")
    with closing(sqlite3.connect(state / "laneway.db" if fault == "open" else file)) as link:
        statements = {
            "foreign": "DROP TABLE history",
            "newer": "UPDATE alembic_version SET version_num = '9999'",
        }
        link.executescript(statements.get(fault, "SELECT * FROM history"))
        if fault == "missing":
            file.unlink()
        elif fault in ("text", "cut"):
            file.write_bytes(b"hello" if fault == "text" else file.read_bytes()[:20_000])
        with pytest.raises(LanewayError, match=complaint):
            restoring.restore(state, None, file)
    assert said(state) == ["one", "two"]
    assert not [*state.glob("before-*"), *state.glob(".laneway-*")]


def test_a_ruined_database_can_be_restored_over(tmp_path):
    state, file = tmp_path / "state", tmp_path / "backup"
    say(state, "one")
    backups.back_up(state, None, file)
    (state / "laneway.db").write_bytes(b"ruined" * 1000)
    assert restoring.restore(state, None, file).read_bytes() == b"ruined" * 1000
    assert said(state) == ["one"]


AWKWARD = {
    str: "tab\t \\N \\. 한글\r\n",
    int: 2**31 - 1,
    float: 0.1 + 0.2,
    bool: True,
    bytes: bytes(range(256)),
}


def contents(state, url):
    with Database(state, url) as db, db.transaction() as tx:
        return {
            table.name: sorted(map(repr, tx.run(select(table))))
            for table in tables.metadata.sorted_tables
        }


def test_a_copy_has_every_row_of_every_table_and_goes_on_working(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(search_index, "BLOCK_ENTRIES", 8)
    with Database(tmp_path, None) as db, db.transaction() as tx:
        last = [converse(tx, f"배포를 {number}") for number in range(20)][-1]
        index(tx)
        tx.run(tables.turns.delete().where(tables.turns.c.id == last.id))
        for name, rows in maintenance.row_counts(tx).items():
            if not rows:
                table = tables.metadata.tables[name]
                row = {
                    c.name: {"a": [None, "\0"]}
                    if isinstance(c.type, JSON)
                    else AWKWARD[getattr(c.type, "impl_instance", c.type).python_type]
                    for c in table.columns
                }
                tx.run(insert(table), row)
    url = postgres.new_database()
    assert all(copy.copy(tmp_path, url).values())
    assert contents(tmp_path, url) == contents(tmp_path, None)
    with Database(tmp_path, url) as db, db.transaction() as tx:
        assert converse(tx, "배포 again").id == last.id + 1
        assert len(search(tx, "배포", None, 50)) == 21
    with pytest.raises(LanewayError, match="already has rows"):
        copy.copy(tmp_path, url)


def test_a_copy_that_reads_back_differently_is_undone(tmp_path, postgres):
    url = postgres.new_database()
    say(tmp_path, "one")
    assert said(tmp_path, url) == []
    with direct.postgresql(url) as server:
        server.execute("ALTER TABLE turns ALTER created_at TYPE real")
    with pytest.raises(LanewayError, match="the copy of turns differs"):
        copy.copy(tmp_path, url)
    assert not any(contents(tmp_path, url).values())
