import asyncio
import os
import signal

import psutil
import pytest
from msgspec.structs import replace

from laneway.agents.presets import PRESETS
from laneway.domain.errors import AgentError
from tests.agents.rig import Lane, alive, gone, stop, until
from tests.support import scripted_agent


async def pids(*lanes):
    return await asyncio.gather(*(lane.pid() for lane in lanes))


@pytest.mark.parametrize(
    ("spec", "sessions", "processes"),
    [
        ({}, "ssss", 4),
        ({"preset": "claude"}, "ssss", 1),
        ({"preset": "claude"}, "sstt", 2),
        ({"preset": "claude", "lanes_per_process": 1}, "ssss", 4),
        ({"lanes_per_process": 3}, "stuv", 2),
        ({"preset": "opencode"}, "ssss", 1),
        ({"preset": "opencode", "shared_folder": True}, "ssss", 4),
        ({"preset": "opencode", "shared_folder": True, "lanes_per_process": 8}, "stuv", 4),
    ],
)
async def test_which_lanes_share_a_process(rig, spec, sessions, processes):
    agent = rig.agent(**spec)
    lanes = [Lane(agent, str(number), session) for number, session in enumerate(sessions)]
    assert len(set(await pids(*lanes))) == len(rig.started()) == processes


async def test_a_full_pool_makes_nobody_wait_and_closes_nothing_busy(rig):
    rig.new_pool(size=1)
    agent = rig.agent()
    working = await Lane(agent).begin("wait go ; say finished")
    await gone(await Lane(agent, "b").pid())
    (rig.root / "work/a/go").touch()
    assert await working == "finished"


async def test_the_least_recently_used_process_goes_whichever_agent_it_is(rig):
    rig.new_pool(size=2)
    first, second, third = (Lane(rig.agent(), name) for name in "abc")
    kept, evicted = await first.pid(), await second.pid()
    await first.run("nothing")
    await third.run("nothing")
    await gone(evicted)
    assert await first.pid() == kept
    assert await second.run("recall") == "do: pid\ndo: recall"


async def test_an_idle_process_is_closed_and_a_busy_one_is_not(rig):
    rig.new_pool(close_after=0.2)
    lane = Lane(rig.agent())
    await lane.run("nothing")
    await gone(int(await lane.run("sleep 0.4 ; pid")))


async def test_an_idle_session_in_a_busy_process_is_closed(rig):
    rig.new_pool(close_after=0.2)
    agent = rig.agent(preset="claude")
    working, lane = await Lane(agent, "b").begin("sleep 60"), Lane(agent)
    shared = await lane.pid()
    await until(lambda: rig.seen("session/close"))
    assert (await lane.pid(), lane.origin) == (shared, "kept")
    await stop(working)


async def test_idle_sessions_in_a_process_are_bounded(rig):
    agent = rig.agent(preset="claude")
    for number in range(10):
        await Lane(agent, str(number)).run("nothing")
    await until(lambda: len(rig.seen("session/close")) == 10 - PRESETS["claude"].idle_lanes)
    closed, opened = ([e["session"] for e in rig.seen(f"session/{m}")] for m in ("close", "new"))
    assert closed == opened[: len(closed)]


@pytest.mark.parametrize(
    "spec", [{"lanes_per_process": 2}, {"preset": "opencode", "shared_folder": True}]
)
async def test_in_a_full_pool_an_idle_session_makes_room(rig, spec):
    rig.new_pool(size=1)
    agent, live = rig.agent(**spec), 0
    assert len({await Lane(agent, name).pid() for name in "abcde"}) == 1
    for entry in rig.seen():
        live += {"session/new": 1, "session/close": -1}.get(entry["method"], 0)
        assert live <= spec.get("lanes_per_process", 1)


async def test_a_process_takes_only_so_many_lanes_in_its_life(rig, monkeypatch):
    monkeypatch.setitem(PRESETS, "claude", replace(PRESETS["claude"], lanes_in_life=2))
    agent = rig.agent(preset="claude")
    first, second, third = [await Lane(agent, name).pid() for name in "abc"]
    assert first == second != third


async def test_a_shared_process_goes_with_its_last_lane(rig):
    agent = rig.agent(preset="claude")
    first, second = Lane(agent), Lane(agent, "b")
    shared, _ = await pids(first, second)
    await agent.release(first.seat)
    assert await second.pid() == shared
    await agent.release(second.seat)
    assert not alive(shared)


async def test_a_new_lane_gets_the_spare_and_another_is_started(rig):
    rig.new_pool(spare=True)
    agent, unused = rig.agent(), rig.agent()
    await Lane(agent).run("nothing")
    await until(lambda: len(rig.started()) == 2)
    assert await Lane(agent, "b").pid() == rig.started()[1]
    await until(lambda: len(rig.started()) == 3)
    await unused.close()
    assert sum(map(alive, rig.started())) == 3


async def test_an_agent_that_is_kept_warm_has_a_spare_for_its_first_lane(rig, monkeypatch):
    monkeypatch.setattr("laneway.agents.acp.agent._SPARE_AFTER", 0)
    rig.new_pool(spare=True)
    agent = rig.agent()
    agent.warm()
    await until(rig.started)
    (spare,) = rig.started()
    assert await Lane(agent).pid() == spare


async def test_a_spare_that_is_slow_to_open_its_first_session_opens_an_empty_one(rig):
    rig.new_pool(spare=True)
    agent = rig.agent(preset="opencode")
    await Lane(agent).run("nothing")
    await until(lambda: rig.seen("session/close"))
    (closed,) = rig.seen("session/close")
    assert (closed["cwd"], closed["mcp_servers"]) == (str(rig.pool.lobby), [])
    assert await Lane(agent, "b", "other").pid() == closed["pid"]


async def test_a_spare_that_died_is_not_used(rig):
    rig.new_pool(spare=True)
    agent = rig.agent()
    await Lane(agent).run("nothing")
    await until(lambda: len(rig.started()) == 2)
    warden = psutil.Process(rig.started()[1]).ppid()
    os.kill(rig.started()[1], signal.SIGKILL)
    await gone(warden)
    await until(lambda: agent._spare.closed)
    assert await Lane(agent, "b").run("say fine") == "fine"


async def test_the_spare_goes_when_its_agent_is_out_of_use(rig):
    pool = rig.new_pool(spare=True)
    await Lane(rig.agent()).run("nothing")
    await until(lambda: len(rig.started()) == 2)
    pool.adjust(size=8, close_after=0.2, spare=True)
    await gone(*rig.started())


async def test_nothing_starts_after_the_pool_has_closed(rig):
    lane = Lane(rig.agent())
    pid = await lane.pid()
    await rig.pool.close()
    assert not alive(pid)
    with pytest.raises(AgentError, match="shutting down"):
        await lane.run("nothing")


async def test_many_lanes_leave_nothing_behind(rig):
    rig.new_pool(size=2)
    agent = rig.agent(lanes_per_process=4)
    descriptors = psutil.Process().num_fds()

    async def work(worker):
        lanes = [Lane(agent, f"{worker}-{number}") for number in range(5)]
        for turn in range(3):
            for lane in lanes:
                assert (await lane.run("recall")).count("recall") == turn + 1

    await asyncio.gather(*map(work, range(10)))
    await until(lambda: sum(map(alive, rig.started())) <= 2)
    await agent.close()
    await until(lambda: psutil.Process().num_fds() <= descriptors)
    assert not list((rig.root / "state/processes").glob("*.json"))


async def test_a_process_that_loses_a_race_at_its_start_is_started_again(rig, tmp_path):
    first, lost = tmp_path / "first", tmp_path / "lost"
    second_fails = f'mkdir {first} 2>/dev/null || ! mkdir {lost} 2>/dev/null || exit 1; exec "$@"'
    agent = rig.agent(command=("sh", "-c", second_fails, "sh", *scripted_agent.command()))
    lanes = Lane(agent, "a"), Lane(agent, "b")
    assert await asyncio.gather(*(lane.run("say hi") for lane in lanes)) == ["hi", "hi"]
    assert lost.exists()
