"""Operations that share a transaction on PostgreSQL, beside those of another node."""

import asyncio
import threading
from contextlib import ExitStack

import pytest
from sqlalchemy import insert, select, text
from sqlalchemy.exc import IntegrityError

from laneway.domain.errors import StoreError
from laneway.store import tables
from laneway.store.cluster import nodes, slots
from laneway.store.database import Database
from laneway.store.sql import engines
from laneway.store.sql.prepared import Prepared

ADD_SLOT = Prepared(insert(tables.slots))


@pytest.fixture
def open_db(tmp_path, postgres):
    url = postgres.new_database()
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Database(tmp_path, url))


def batch(db, *operations):
    gate = threading.Event()
    db.write(lambda tx: gate.wait(30))
    writes = [db.write_in_batch(operation) for operation in operations]
    gate.set()
    return asyncio.gather(*writes, return_exceptions=True)


def add_slot(turn_id):
    return lambda tx: tx.run(ADD_SLOT, turn_id=turn_id, worker="a", rank=0.0, held=True).first()


def stored_slots(tx):
    return dict(tx.run(select(*tables.slots.c["turn_id", "held"])).all())


async def test_an_error_that_nobody_waited_for_fails_only_its_own_operation(open_db):
    db = open_db()
    results = await batch(db, add_slot(1), add_slot(1), add_slot(2))
    assert [type(result) for result in results] == [type(None), IntegrityError, type(None)]
    assert await db.read(stored_slots) == {1: True, 2: True}


async def test_a_batch_gives_up_its_locks_rather_than_wait_for_another_nodes(open_db):
    ours, theirs = open_db(), open_db()
    they_hold, we_are_past, attempts = threading.Event(), threading.Event(), []

    def crosswise(tx):
        attempts.append("theirs")
        tx.lock("y")
        they_hold.set()
        we_are_past.wait(30)
        tx.lock("x")

    def lock_y(tx):
        attempts.append("ours")
        tx.lock("y")
        if attempts.count("ours") == 2:
            we_are_past.set()

    other = theirs.write(crosswise)
    await asyncio.to_thread(they_hold.wait, 30)
    assert await batch(ours, lambda tx: tx.lock("x"), lock_y) == [None, None]
    await other
    assert attempts == ["theirs", "ours", "ours"]


async def test_of_two_nodes_that_count_on_the_last_slot_one_gets_in_line(open_db):
    both_have_counted, answers = threading.Barrier(2), []

    async def want(name, turn_id):
        db = open_db()
        await db.write(nodes.join, nodes.Node(name, name, [], 1, ""))
        db.write_as(name, pytest.fail)

        def ask(tx):
            claims = tx.last_step(lambda: slots.Claims(name, 1, lambda *_: None))
            answers.append(answer := claims.want(tx, turn_id, resuming=False))
            if len(answers) <= 2:
                both_have_counted.wait(30)
            return answer

        return await db.write(ask)

    first, second = await asyncio.gather(want("a", 1), want("b", 2))
    assert answers == [True, True, False]
    assert first != second
    assert await open_db().read(stored_slots) == {1: first, 2: second}


async def test_a_freed_slot_goes_to_the_line_before_a_newcomer_of_the_same_commit(open_db):
    db, granted = open_db(), []

    def new_claims():
        return slots.Claims("a", 1, lambda _, grants: granted.extend(grants))

    def want(turn_id):
        return lambda tx: tx.last_step(new_claims).want(tx, turn_id, resuming=False)

    assert await batch(db, want(1), want(2)) == [True, False]
    assert await batch(db, lambda tx: tx.last_step(new_claims).free(1), want(3)) == [None, False]
    assert granted == [("a", 2)]
    assert await db.read(stored_slots) == {2: True, 3: False}


async def test_a_turn_that_resumes_takes_no_slot_that_the_same_commit_has_promised(open_db):
    db = open_db()

    def new_claims():
        return slots.Claims("a", 1, lambda *_: None)

    def want_both(tx):
        claims = tx.last_step(new_claims)
        return claims.want(tx, 1, resuming=False), claims.want(tx, 2, resuming=True)

    assert await db.write(want_both) == (True, False)
    assert await db.read(stored_slots) == {1: True, 2: False}


async def test_a_node_that_freezes_with_statements_unanswered_loses_its_locks(open_db, monkeypatch):
    other, is_frozen, thaw = open_db(), threading.Event(), threading.Event()
    impatient = "-c idle_in_transaction_session_timeout=300ms"
    monkeypatch.setitem(engines.POSTGRESQL_SETTINGS, "options", impatient)

    def freeze(tx):
        try:
            tx.lock("x")
            tx.run(text("SELECT 1"))
            tx.lock("y")
        finally:
            is_frozen.set()
        thaw.wait(30)

    frozen = open_db().write_in_batch(freeze)
    await asyncio.to_thread(is_frozen.wait, 30)
    await other.write(lambda tx: tx.lock("x"))
    thaw.set()
    with pytest.raises(StoreError):
        await frozen
