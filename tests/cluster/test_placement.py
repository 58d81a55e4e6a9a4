"""Where lanes live, and how many turns run."""

import asyncio
from collections import Counter

import pytest

from laneway.domain.errors import LanewayError
from laneway.store.work import turns
from tests.runtime.rig import until

MOVED = "stayed behind"
OTHER_SETTINGS = {"sessions": {"threads": "separate"}}


async def test_new_lanes_spread_by_each_nodes_limit_and_then_stay(nodes):
    nodes.settings = {"turns": {"max_concurrent": 8}}
    await nodes.add("a", node={"max_concurrent": 2})
    await nodes.add("b", node={"max_concurrent": 4})
    first = [await nodes.hold(f"first{number}") for number in range(6)]
    homes = [nodes.ran_on(message)[0] for message in first]
    assert Counter(homes) == {"a": 2, "b": 4}

    await nodes.add("c")
    for number, (root, home) in enumerate(zip(first, homes, strict=True)):
        nodes.release(f"first{number}")
        assert nodes.ran_on(await nodes.answered(f"second{number}", root)) == [home]
    assert len(nodes.requests("session/new")) == 6


async def test_the_cap_holds_across_nodes_and_a_waiting_turn_gives_up_its_slot(nodes):
    nodes.settings = {"turns": {"max_concurrent": 1}}
    await nodes.add("a")
    await nodes.add("b")
    first = await nodes.say(f"do: wait {nodes.folder / 'ask'} ; ask execute make")
    await until(lambda: nodes.ran_on(first))
    second = await nodes.say(f"do: wait {nodes.folder / 'end'} ; say second")
    await until(lambda: nodes.sql("SELECT 1 FROM slots WHERE NOT held"))
    assert nodes.states() == ["running", "queued"]

    nodes.release("ask")
    card = await nodes.told(first, "asks for permission")
    await until(lambda: nodes.ran_on(second))
    assert nodes.ran_on(second) != nodes.ran_on(first)
    await nodes.press(card, "Allow")
    await until(lambda: nodes.sql("SELECT 1 FROM slots WHERE NOT held"))
    assert nodes.states() == ["waiting", "running"]

    nodes.release("end")
    await nodes.told(first, "allowed", "answer")
    assert nodes.sql("SELECT * FROM slots") == []


async def test_a_dead_nodes_lane_moves_in_order_with_its_history_and_one_notice(nodes):
    await nodes.add("a")
    await nodes.add("b")
    root = await nodes.lane_on("b", "heron")
    await nodes.hold("never", root)
    await nodes.say("do: say one", root)
    await nodes.crash("b", expire=False)
    await nodes.say("do: say two", root)
    nodes.expire("b")
    last = await nodes.answered("three", root)

    interrupted, moved, *answers = nodes.texts(root)[1:]
    assert "!retry" in interrupted
    assert MOVED in moved
    assert answers == ["one", "two", "three"]
    assert nodes.ran_on(last) == ["a"]
    assert "heron" in nodes.prompts("do: say one")[0]


async def test_a_lane_that_never_ran_moves_without_a_notice(nodes):
    await nodes.add("a")
    await nodes.add("b")
    await nodes.crash("b", expire=False)
    busy = [await nodes.say(f"do: wait {nodes.folder / 'go'} ; say done") for _ in range(2)]
    assert len(nodes.sql("SELECT DISTINCT worker FROM turns")) == 2
    nodes.expire("b")
    nodes.release("go")
    await nodes.calm()
    assert [nodes.texts(message) for message in busy] == [["done"], ["done"]]


async def test_a_node_that_crashes_and_comes_straight_back_keeps_its_lanes(nodes):
    await nodes.add("a")
    await nodes.add("b")
    root = await nodes.lane_on("b", "heron")
    await nodes.crash("b", expire=False)
    waiting = await nodes.say("do: recall", root)
    await nodes.add("b")
    await nodes.calm()
    assert nodes.ran_on(waiting) == ["b"]
    assert not nodes.texts(root, "notice", "failure")
    assert len(nodes.requests("session/resume")) == 1


async def test_a_draining_node_finishes_hands_on_what_it_can_and_keeps_its_lanes(nodes):
    await nodes.add("a", node={"max_concurrent": 1})
    running = await nodes.hold("running")
    behind = await nodes.say("do: say behind", running)
    fresh = await nodes.say("do: say fresh")
    await nodes.add("b")

    stopping = asyncio.create_task(nodes.nodes["a"].stop())
    await nodes.told(fresh, "fresh", "answer")
    await until(lambda: nodes.holders() == ["b"])
    assert nodes.ran_on(await nodes.answered("meanwhile")) == nodes.ran_on(fresh) == ["b"]
    nodes.release("running")
    await stopping
    assert nodes.texts(running) == ["running"]

    await nodes.add("a")
    await nodes.calm()
    assert nodes.ran_on(behind) == ["a"]
    assert nodes.texts(running) == ["running", "behind"]


async def test_an_agent_that_no_node_runs_fails_and_says_why(nodes):
    nodes.agents = {"coder": {}, "other": {}}
    await nodes.add("a", node={"agents": ["other"]})
    await nodes.told(await nodes.say("hello"), "No machine that can run agent coder")


async def test_a_node_that_disagrees_says_so_and_takes_no_work(nodes, caplog):
    await nodes.add("a")
    odd = await nodes.add("b", **OTHER_SETTINGS)
    assert "this node takes no work" in caplog.text
    busy = [await nodes.hold(f"turn{number}") for number in range(3)]
    assert [nodes.ran_on(message) for message in busy] == [["a"]] * 3
    assert nodes.holders() == ["a"]
    ((turn_id,),) = nodes.sql("SELECT min(id) FROM turns")
    record = await odd.db.read(turns.find, turn_id)
    with pytest.raises(LanewayError, match="routing settings"):
        await odd.db.write(odd.gateway.lifecycle.submit, record.turn)

    await nodes.remove("a")
    assert nodes.ran_on(await nodes.answered("alone")) == ["b"]


async def test_lanes_wait_for_a_node_that_disagrees_but_not_for_ever(nodes):
    await nodes.add("a")
    await nodes.add("b")
    root = await nodes.lane_on("b", "heron")
    await nodes.remove("b")
    odd = await nodes.add("b", **OTHER_SETTINGS)
    waiting = await nodes.say("do: say at-last", root)
    await nodes.told(root, "Queued", "progress")
    assert odd.gateway.lifecycle.queue.open_turns()
    assert not nodes.ran_on(waiting)

    nodes.skip_time_to_agree()
    await nodes.told(root, "at-last", "answer")
    assert nodes.ran_on(waiting) == ["a"]
    assert MOVED in nodes.texts(root)[-2]
    assert not odd.gateway.lifecycle.queue.open_turns()
