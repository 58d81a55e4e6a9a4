"""Lost commits, races between nodes, and fencing."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from laneway.domain.errors import LanewayError, LeaseLostError
from laneway.store.chats import accounts, messages
from laneway.store.cluster import receipts
from laneway.store.database import Database
from tests.runtime.rig import Rig, until


@pytest.mark.parametrize("applied", [True, False])
async def test_a_commit_whose_outcome_is_unknown_takes_effect_once(nodes, proxy, applied):
    await nodes.add("a", database=proxy.url)
    proxy.lose_commit(b"execute make", applied=applied)
    root = await nodes.say(f"do: wait {nodes.folder / 'ask'} ; ask execute make ; say -heron")

    proxy.lose_commit(b"asks for permission", applied=applied)
    nodes.release("ask")
    card = await nodes.told(root, "asks for permission")

    proxy.lose_commit(b"allowed-heron", applied=applied)
    await nodes.press(card, "Allow")
    await nodes.calm()
    assert proxy.commits_lost == 3
    assert nodes.states() == ["answered"]
    assert [sent.post.kind for sent in nodes.posts(root)] == ["question", "answer"]
    assert len(nodes.prompts()) == 1


async def test_a_commit_stays_in_doubt_while_a_standby_answers(nodes, proxy, monkeypatch):
    db = (await nodes.add("a", database=proxy.url)).db
    enter, refused, steps = receipts.enter, [], []

    def meet_a_standby_once(tx, worker, number):
        if proxy.commits_lost and not refused:
            refused.append(number)
            tx.run(text("SET TRANSACTION READ ONLY"))
        return enter(tx, worker, number)

    def write(tx):
        steps.append("ran")
        tx.run(text("SELECT 'heron'"))
        tx.after(steps.append, "took effect")

    monkeypatch.setattr(receipts, "enter", meet_a_standby_once)
    proxy.lose_commit(b"heron", applied=True)
    await db.insist(write)
    assert refused
    assert steps == ["ran", "took effect"]


async def test_two_nodes_that_admit_one_message_make_one_turn(nodes, monkeypatch):
    gateways = [(await nodes.add(name)).gateway for name in "ab"]
    message, both_have_looked = await nodes.say("do: say once", heard=False), threading.Barrier(2)
    verdict_of = messages.verdict_of

    def look_together(tx, message):
        if (verdict := verdict_of(tx, message)) is None:
            both_have_looked.wait(3)
        return verdict

    monkeypatch.setattr(messages, "verdict_of", look_together)
    await asyncio.gather(*(one.db.write(one.intake.admit, message) for one in gateways))
    await nodes.calm()
    assert nodes.states() == ["answered"]
    assert nodes.texts(message) == ["once"]


async def test_a_deadlock_between_nodes_is_tried_again(nodes):
    a, b = [await nodes.add(name) for name in "ab"]
    both_hold_one, attempts, effects = threading.Barrier(2), [], []

    def take(tx, first, second):
        tx.lock(first)
        attempts.append(first)
        if attempts.count(first) == 1:
            both_hold_one.wait(3)
        tx.lock(second)
        tx.after(effects.append, first)

    await asyncio.gather(a.db.write(take, "x", "y"), b.db.write(take, "y", "x"))
    assert (len(attempts), sorted(effects)) == (3, ["x", "y"])


async def test_an_expelled_node_can_neither_finish_a_turn_nor_send_its_answer(nodes):
    a = await nodes.add("a")
    root = await nodes.hold("too-late")
    await nodes.add("b")
    nodes.sql("DELETE FROM nodes WHERE name = 'a'")
    nodes.release("too-late")
    await asyncio.wait_for(a.gateway.coordination.lost.wait(), 10)
    with pytest.raises(LeaseLostError):
        await a.db.write(accounts.heard, "work")
    await nodes.told(root, "!retry")
    await a.stop()
    assert nodes.states() == ["interrupted"]
    assert not nodes.texts(root, "answer")


async def test_a_dead_nodes_stored_answer_goes_out_once(nodes):
    await nodes.add("a")
    nodes.room.faults.append("hang")
    root = await nodes.say("do: say heron")
    await until(lambda: nodes.room.sent)
    await nodes.add("b")
    await nodes.crash("a")
    await nodes.calm()
    assert nodes.texts(root, "answer") == ["heron"]


async def test_a_second_node_with_the_same_name_is_refused(nodes):
    first = await nodes.add("a")
    twin = Rig(nodes.folder / "twin", nodes.database_url)
    with pytest.raises(LanewayError, match="Another node named a is running"):
        await twin.start(node={"name": "a"}, agents={"coder": twin.agent(sandbox="none")})
    await nodes.answered("still-here")
    assert not first.gateway.coordination.lost.is_set()


async def test_a_name_is_free_once_its_node_has_left(nodes):
    await nodes.add("a")
    await nodes.remove("a")
    await nodes.add("new-disk", node={"name": "a"})
    assert nodes.ran_on(await nodes.answered("hello")) == ["new-disk"]


async def test_after_an_outage_the_first_node_back_leaves_the_others_their_lanes(nodes):
    await nodes.add("a")
    await nodes.add("b")
    root = await nodes.lane_on("b", "heron")
    await asyncio.gather(nodes.crash("a", expire=False), nodes.crash("b", expire=False))
    nodes.sql("UPDATE nodes SET renewed_at = renewed_at - 600, expires_at = expires_at - 600")
    await nodes.add("a")
    waiting = await nodes.say("do: say again", root)
    await nodes.add("b")
    await nodes.calm()
    assert nodes.ran_on(waiting) == ["b"]
    assert not nodes.texts(root, "notice")


def test_nodes_that_start_together_migrate_once(tmp_path, postgres):
    url, together = postgres.new_database(), threading.Barrier(4)

    def start(number):
        together.wait()
        with Database(tmp_path / str(number), url) as db, db.transaction() as tx:
            return accounts.heard(tx, "work")

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(start, range(4)))) == 1
