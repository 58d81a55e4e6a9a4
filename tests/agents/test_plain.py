import asyncio
import sys

import pytest
import uvloop

from laneway.domain.errors import AgentError
from laneway.domain.work import Choices, Prompt
from tests.agents.rig import Ears, Lane, Rig, stop, until, working_in


def shell(rig, script, **spec):
    return Lane(rig.agent(command=("sh", "-c", script), protocol="plain", **spec))


async def test_the_prompt_goes_in_and_the_answer_comes_out_in_the_lanes_folder(rig):
    lane = shell(rig, "cat; basename $(pwd)")
    for _ in range(2):
        assert await lane.run("안녕 $(id)") == "do: 안녕 $(id)\na\n"
        assert (lane.origin, lane.saved, lane.ending.reason) == ("new", None, "done")
    assert not await lane.context.steer(Prompt("more"))
    assert await lane.agent.choices(lane.seat) == Choices()


async def test_the_answer_streams_and_no_character_is_split(rig):
    script = r"printf 'a\355'; until [ -e go ]; do sleep 0.01; done; printf '\225\234'"
    lane, ears = shell(rig, script), Ears()
    task = asyncio.create_task(lane.run("", ears))
    await until(lambda: ears.text == "a")
    (rig.root / "work/a/go").touch()
    assert await task == "a한"


@pytest.mark.parametrize(("script", "length"), [("cat", 3_000_005), ("echo hi", 3)])
async def test_a_large_prompt_blocks_nothing_whether_or_not_it_is_read(rig, script, length):
    assert len(await shell(rig, script).run("x" * 3_000_000)) == length


async def test_a_failure_shows_the_end_of_stderr_without_secrets(rig):
    lane = shell(rig, 'echo "bad key $KEY" >&2; exit 4', env={"KEY": "sk-0123456789"})
    with pytest.raises(AgentError) as failure:
        await lane.run("")
    assert str(failure.value) == "Agent coder exited with status 4.\n```\nbad key ***\n```"


async def test_a_signal_is_named(rig):
    with pytest.raises(AgentError, match=r"signal 9 \(Killed"):
        await shell(rig, "kill -9 $$").run("")


async def test_a_cancel_ends_the_tree_first(rig):
    lane = shell(rig, "sleep 60 & echo started; wait")
    task = await lane.begin("")
    assert working_in(rig.root)
    await stop(task)
    assert not working_in(rig.root)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
async def test_a_child_that_holds_stdout_does_not_hold_the_turn(rig):
    assert await shell(rig, "setsid sleep 300 & echo done").run("") == "done\n"
    assert not working_in(rig.root)


async def test_closing_the_agent_ends_a_running_turn(rig):
    lane = shell(rig, "echo started; sleep 60")
    task = await lane.begin("")
    await lane.agent.close()
    with pytest.raises(AgentError, match="signal 15"):
        await task


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_the_standard_streams_behave_as_in_a_shell(tmp_path, run):
    async def turn():
        rig = Rig(tmp_path)
        script = "set -e; echo x > /dev/stderr; wc -c < /dev/stdin; yes | head -1"
        try:
            return await shell(rig, script).run("x" * 1_000_000)
        finally:
            await rig.close()

    assert run(turn()).split() == ["1000005", "y"]
