import json
import re
import sqlite3
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from laneway.domain.notes import Note
from laneway.store import migrate
from laneway.store.database import Database
from laneway.store.talk import notes
from laneway.store.talk.search_index import BLOCK_ENTRIES
from tests.cli.harness import Tty, finish
from tests.store.samples import converse, remark
from tests.store.test_migrations import store_in_format
from tests.support.damage import damage

KEY = "agent:coder:slack:work:chat:C1"
TERMINAL = "agent:coder:local:terminal:chat:main"
HOSTILE = "\x1b[2J\n# Heading\n```\n<script>alert(1)</script> ![](http://example.com/x)"


def fill(home, work):
    with Database(home.state, None) as db, db.transaction() as tx:
        work(tx)


def files_of(home):
    return b"".join(path.read_bytes() for path in home.state.glob("laneway.db*"))


def test_show_search_and_export(home):
    def talk(tx):
        remark(tx, HOSTILE, converse(tx, "배포를 해줘", "# Done\nAll **green**"))
        other = converse(tx, "another green", chat="C2")
        for chat in ("C1", "C2"):
            note = Note(0, 0, "Ann", "ann", True, f"{chat} {HOSTILE}")
            notes.add(tx, f"slack:work:chat:{chat}", note, KEY, other.address, None)

    fill(home, talk)
    shown = home.run("sessions", "show", KEY).stdout
    assert "coder, answered turn 1\n    # Done" in shown and "\\x1b[2J" in shown
    last = home.json("sessions", "show", KEY, "--limit", "1")
    assert (last["turns"], last["earlier"], last["entries"][0]["text"]) == (1, True, HOSTILE)
    assert [hit["id"] for hit in home.json("sessions", "search", "gre", "--session", KEY)] == [1]
    assert "배포를 해줘" in home.run("sessions", "search", "배포").stdout

    page = MarkdownIt().render(home.run("sessions", "export", KEY).stdout)
    assert "<strong>green</strong>" in page and "<script" not in page and "<img" not in page
    home.run("sessions", "export", KEY, "-o", "out.json")
    exported = json.loads((home.path / "out.json").read_text())
    assert [note["text"] for note in exported["notes"]] == [f"C1 {HOSTILE}"]
    assert "<strong>Ann</strong>, note 1" in page
    entries = exported["entries"]
    assert [entry["text"] for entry in entries] == ["배포를 해줘", HOSTILE]
    assert (home.path / "out.json").stat().st_mode & 0o777 == 0o600
    assert "exists" in home.run("sessions", "export", KEY, "-o", "out.json", code=1).stderr
    assert "no session" in home.run("sessions", "show", "nonsense", code=1).stderr

    listed = home.run("sessions", "list", "--limit", "1", "--json")
    assert len(json.loads(listed.stdout)) == 1 and "--limit 0" in listed.stderr


def test_deleted_text_leaves_the_files_of_a_running_gateway(home):
    def talk(tx):
        for number in range(1100):
            converse(tx, f"zebra{number} " * (number % 7), chat="C1", state="failed")
            converse(tx, f"horse{number} " * (number % 9), chat="C2", state="failed")

    fill(home, talk)
    home.serve()
    home.run("ask", "a zebra")
    assert home.json("db", "compact")["rewritten"] is False
    assert "--yes" in home.run("sessions", "delete", KEY, code=2).stderr
    assert home.json("sessions", "delete", KEY, "--yes")["wiped"]
    with Tty(home, "sessions", "delete", TERMINAL) as tty:
        tty.expect("(1 turn in 1 lane)")
        tty.type("y\n")
        tty.expect("Deleted")
        finish(tty.process, None)
    assert b"zebra" not in files_of(home)
    assert home.json("sessions", "search", "horse11", "--limit", "1")
    assert "zebra" not in home.run("ask", "do: recall").stdout


def test_why_by_turn(home):
    assert "no record of turn 1" in home.run("why", "1", code=1).stderr
    home.run("ask", "hello")
    assert "session   " + TERMINAL in home.run("why", "1").stdout
    assert home.json("why", "1")[0]["state"] == "answered"
    assert "never passed it on" in home.run("why", "https://t.me/c/1/2", code=1).stderr
    assert "link" in home.run("why", "what", code=2).stderr


def test_backup_beside_a_gateway_and_restore_without_one(home):
    assert "no database" in home.run("db", "backup", code=1).stderr
    gateway = home.serve()
    home.run("ask", "one")
    backup = home.json("db", "backup")["path"]
    assert "Can't use missing" in home.run("db", "backup", "missing/", code=1).stderr
    home.run("ask", "two")
    for command in (("restore", backup), ("copy", "postgresql:///unused")):
        assert "Stop it first" in home.run("db", *command, code=1).stderr
    gateway.terminate()
    finish(gateway)

    assert "before-restore" in home.run("db", "restore", backup).stdout
    assert home.json("db", "compact")["rewritten"]
    stats = home.json("db", "stats")
    assert (stats["rows"]["history"], stats["bytes"]["free"]) == (1, 0)


def test_moving_to_postgresql(home, postgres):
    fill(home, lambda tx: converse(tx, "hello"))
    url = postgres.new_database()
    assert "Now set `database`" in home.run("db", "copy", url).stdout
    home.configure(f'database = "{url}"')
    assert home.json("sessions", "search", "hello")[0]["session"] == KEY
    assert home.json("sessions", "delete", KEY, "--yes")["entries"] == 1
    assert home.json("db", "compact")["rewritten"]
    assert home.run("db", "stats").stdout.startswith("PostgreSQL: ")


def test_the_json_list_is_whole_where_the_table_is_cut_short(home):
    fill(home, lambda tx: [converse(tx, "hello", chat=f"C{number}") for number in range(1001)])
    assert len(home.json("sessions", "list")) == 1001
    assert "the 1,000 most recently active" in home.run("sessions", "list").stderr


def test_commands_that_only_read_do_not_wait_for_a_writer(home):
    def talk(tx):
        turn = converse(tx, "green")
        # Enough that a search would rather update the index first.
        for _ in range(5 * BLOCK_ENTRIES):
            remark(tx, "chatter", turn)

    fill(home, talk)
    commands = [
        *("status", "why 1", "pair", "schedule list", "db stats", "db backup", "sessions list"),
        *(f"sessions show {KEY}", f"sessions export {KEY}", "sessions search green"),
    ]
    with closing(sqlite3.connect(home.state / "laneway.db")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        for process in [home.start(*command.split()) for command in commands]:
            assert finish(process).stdout


def test_damage_fails_the_doctor_and_leaves_no_backup(home):
    fill(home, lambda tx: converse(tx, "hello"))
    home.run("db", "backup", "good.db")
    damage(home.state, "history")
    assert "No backup was written" in home.run("db", "backup", "bad.db", code=1).stderr
    assert not (home.path / "bad.db").exists()
    findings = home.json("doctor", "--no-ask", code=1)["findings"]
    (found,) = (one for one in findings if one["subject"] == "database")
    assert found["level"] == "problem" and "damaged" in found["text"]
    assert "laneway db restore" in home.run("ask", "hi", code=1).stderr
    home.run("db", "restore", "good.db")
    assert "hello" in home.run("sessions", "show", KEY).stdout


def test_a_backup_leaves_an_older_format_as_it_is(home):
    home.state.mkdir(mode=0o700)
    store_in_format("0001", home.state, None)
    home.run("db", "backup", "old.db")
    for file in (home.path / "old.db", home.state / "laneway.db"):
        with closing(sqlite3.connect(file)) as link:
            assert link.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]


@pytest.mark.parametrize("flags", [(), ("--no-backup",)])
def test_an_upgrade_makes_a_backup_unless_told_not_to(home, flags):
    home.state.mkdir(mode=0o700)
    store_in_format("0001", home.state, None)
    assert home.json("db", "upgrade", *flags) == {"format": migrate.HEAD}
    assert (home.state / "before-upgrade-0001.db").exists() == (not flags)


def test_help_gives_a_flag_no_value(home):
    assert re.search(r"--no-backup +You have", home.run("db", "upgrade", "--help").stdout)


def test_a_shorter_keep_for_shows_what_it_would_delete(home):
    def talk(tx):
        tx.now -= 10 * 86400
        converse(tx, "old")
        tx.now += 10 * 86400
        converse(tx, "recent", chat="C2")

    fill(home, talk)
    change = ("config", "set", "sessions.keep_for")
    assert home.json(*change, "30d")["deletes"] == {}
    deletes = home.json(*change, "5d", "--dry-run")["deletes"]
    assert deletes == {"history item": 1, "turn record": 1, "lane": 1}
    with Tty(home, *change, "5d") as tty:
        assert "1 history item" in tty.expect("[y/N]")
        tty.type("n\n")
        assert tty.process.wait(30) == 1
    assert '"30d"' in (home.path / "laneway.toml").read_text()
    assert "Add --yes" in home.run(*change, "5d", code=2).stderr
    assert '"30d"' in (home.path / "laneway.toml").read_text()
    assert home.json(*change, "5d", "--yes")["written"]
