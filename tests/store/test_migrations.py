"""What each migration makes of the rows that the format before it held."""

import json
import time

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import text

from laneway.domain.errors import StoreError
from laneway.domain.turns import Outcome, StopOrder
from laneway.store import migrate
from laneway.store.chats import conversations
from laneway.store.database import Database
from laneway.store.sql import direct, engines
from laneway.store.work import grants, turns, usage

PRIVATE = {"session": 'threads = "separate", because a private thread shares nothing'}
OLD_TURN = {
    **dict.fromkeys(("agent", "audience", "owner", "sender", "speaker", "text", "quote"), "x"),
    "host": "gateway",
    "scope": "shared",
    "origin": "message",
    "message_id": "m",
    "chapter": 1,
    "hops": 0,
    "resumes": 0,
    "created_at": 1.0,
    "attachments": "[]",
    "options": "{}",
    "address": "discord:work:C1:open",
}


def store_in_format(version, folder, url, *rows):
    engine = engines.connect(folder, url)
    with engine.begin() as connection:
        engines.allow_pauses(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrate.SCRIPTS))
        command.upgrade(config, version)
        for number, row in enumerate(rows):
            row = OLD_TURN | {"place": str(number)} | row
            values = ", ".join(f":{name}" for name in row)
            connection.execute(text(f"INSERT INTO turns ({', '.join(row)}) VALUES ({values})"), row)
    engine.dispose()


def test_0002_gives_each_meaning_a_column(tmp_path, database_url):
    stopped = "Stopped by ann."
    secret = {"state": "answered", "scope": "separate", "address": "discord:work:C1:secret"}
    store_in_format(
        "0001",
        tmp_path,
        database_url,
        {"state": "queued", "taken_by": 11},
        {"state": "merged", "taken_by": 12},
        {"state": "cancelled", "taken_by": 13, "halt": stopped, "note": stopped},
        {"state": "running", "halt": stopped, "options": '{"home": "p", "home_chapter": 3}'},
        secret | {"trace": json.dumps(PRIVATE | {"tools": [["execute", "a\0b", "failed"]]})},
        secret | {"origin": "send", "options": '{"signed": true}'},
    )
    with Database(tmp_path, database_url) as db, db.transaction() as tx:
        steering, merged, retried, stopping, _, child = turns.find_all(tx, range(1, 7))
        private = {one.thread: one.private for one in conversations.known(tx)}
    assert (steering.steering_into, steering.retried_as, steering.worker) == (11, None, "gateway")
    assert (merged.outcome, merged.retried_as) == (Outcome("merged", joined=12), None)
    assert (retried.outcome, retried.retried_as) == (Outcome("cancelled", stopped, "stop"), 13)
    assert stopping.stop == retried.stop == StopOrder(stopped, stopped)
    assert stopping.turn.usual_lane == ("p", 3)
    assert (child.turn.options.private, child.turn.options.signed) == (True, True)
    assert private == {"open": False, "secret": True}


def test_0002_ends_the_grants_that_covered_a_whole_kind_of_tool(tmp_path, database_url):
    store_in_format("0001", tmp_path, database_url)
    older = engines.connect(tmp_path, database_url)
    with older.begin() as connection:
        connection.execute(text("INSERT INTO grants VALUES ('p', 1, 'a', 'ann', 'execute', 1)"))
    older.dispose()
    with Database(tmp_path, database_url) as db, db.transaction() as tx:
        assert grants.at(tx, "p") == []


def test_the_format_stays_while_an_older_process_has_the_database_open(tmp_path, database_url):
    store_in_format("0001", tmp_path, database_url, {"state": "queued"})
    older = engines.connect(tmp_path, database_url)
    with older.connect() as idle:
        idle.execute(text("SELECT host FROM turns")).all()
        idle.rollback()
        # On PostgreSQL, a younger connection could be that of a node starting beside us.
        time.sleep(2 if database_url else 0)
        with pytest.raises(StoreError, match="Stop the older laneway first"):
            Database(tmp_path, database_url).__enter__()
        assert idle.scalar(text("SELECT host FROM turns")) == "gateway"
    older.dispose()
    with Database(tmp_path, database_url) as db, db.transaction() as tx:
        assert turns.find(tx, 1).worker == "gateway"


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_the_format_stays_until_every_node_has_left(tmp_path, database_url):
    store_in_format("0001", tmp_path, database_url)
    node = {"host": "w", "name": "n", "agents": "[]", "slots": 1, "settings": ""}
    node |= dict.fromkeys(("joined_at", "renewed_at", "configured_at", "expires_at"), time.time())
    node |= {"draining": False, "has_left": False}
    with direct.postgresql(database_url) as server:
        values = ", ".join(["%s"] * len(node))
        server.execute(f"INSERT INTO nodes ({', '.join(node)}) VALUES ({values})", [*node.values()])
        with pytest.raises(StoreError, match="every node"):
            Database(tmp_path, database_url).__enter__()
        server.execute("UPDATE nodes SET has_left = true")
    with Database(tmp_path, database_url) as db, db.transaction() as tx:
        assert not turns.find(tx, 1)


def test_0002_gives_a_thread_the_agent_that_all_addressed_and_marks_unknown_costs(
    tmp_path, database_url
):
    store_in_format("0001", tmp_path, database_url)
    followed = [("one", "ann", '["web"]'), ("one", "bob", '["web"]'), ("two", "ann", '["web"]')]
    followed += [("two", "bob", '["coder"]'), ("three", "ann", "[null]")]
    engine = engines.connect(tmp_path, database_url)
    with engine.begin() as connection:
        for thread in ("one", "two", "three"):
            connection.execute(
                text(f"INSERT INTO places (address, account) VALUES ('{thread}', 'a')")
            )
        for row in followed:
            connection.execute(
                text(f"INSERT INTO followers (address, sender, agents) VALUES {row}")
            )
        spent = "('2027-01-01', 'codex', 'ann', 30, 0), ('2027-01-01', 'claude', 'ann', 5, 0.5)"
        connection.execute(
            text(f"INSERT INTO usage (day, agent, owner, tokens, cost) VALUES {spent}")
        )
    engine.dispose()

    with Database(tmp_path, database_url) as db, db.transaction(writing=False) as tx:
        chosen = dict(tx.run(text("SELECT address, agent FROM addresses")).all())
        assert chosen == {"one": "web", "two": None, "three": None}
        assert tx.run(text("SELECT count(*) FROM followers")).scalar() == len(followed)
        assert usage.grouped(tx, "person", "2027-01-01") == {"ann": usage.Spent(35, 0.5, 0, 30)}
