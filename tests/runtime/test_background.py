"""What a turn leaves running, such as a dev server."""

import pytest

from tests.agents.rig import alive, gone, working_in
from tests.runtime.rig import until
from tests.support import sandboxes


async def start(rig, lanes_per_process=50, **settings):
    seen_from_here = {"read": [str(sandboxes.PIDS)], "lanes_per_process": lanes_per_process}
    await rig.start(
        agents={"coder": rig.agent(*sandboxes.pid_flags(), **seen_from_here)}, **settings
    )


async def left_running(rig, step="daemon", to=None, **more):
    message = await rig.ask(f"do: tool serve ; {step}", to, **more)
    return message, int(rig.texts(message, "answer")[-1])


@pytest.mark.parametrize("step", ["child", "daemon"])
async def test_status_lists_it_and_its_owners_stop_ends_it(rig, step):
    await start(rig)
    message, pid = await left_running(rig, step)
    other, others_pid = await left_running(rig, step)
    assert "In the background" in (status := await rig.reply_to("!status", message))
    assert status.count("sleep") == 1
    assert "Only" in await rig.reply_to("!stop", message, by="bob")
    assert (await rig.reply_to("!stop", message)).startswith("Ended `")
    await gone(pid)
    assert alive(others_pid)
    assert "In the background" not in await rig.reply_to("!status", message)
    assert "In the background" in await rig.reply_to("!status", other)
    assert await rig.reply_to("!stop", message) == "Nothing is running here."


async def test_a_process_that_audiences_share_shows_none_the_work_of_another(rig):
    await start(rig)
    other = await rig.say(f"do: tool build ; wait {rig.folder / 'built'}", by="bob", chat="C2")
    await until(rig.prompts)
    await left_running(rig, "child")
    rig.release("built")
    await rig.settle(other)
    assert "In the background" not in await rig.reply_to("!status", other, by="bob")


async def test_a_lane_with_it_is_closed_last_and_its_thread_is_told(rig):
    await start(rig, 1, turns={"max_concurrent": 1}, pool={"max_idle": 1})
    message, pid = await left_running(rig, "child")
    for _ in range(3):
        await rig.ask("hello", by="bob")
    await left_running(rig, "child", by="bob")
    assert alive(pid)
    await rig.ask("hello", by="bob")
    await gone(pid)
    await until(lambda: "other conversations needed the room" in rig.texts(message)[-1])


async def test_it_ends_with_its_idle_lane_in_a_process_that_stays(rig):
    await start(rig, pool={"close_after": 1})
    await rig.hold("busy", by="bob")
    message = await rig.ask("do: tool serve ; sh sleep 300 >/dev/null 2>&1 & echo started")
    await until(lambda: "pool.close_after" in rig.texts(message)[-1])
    assert rig.texts(message)[-1].startswith("I ended `sleep 300`")
    await until(lambda: "sleep" not in working_in(rig.folder))
    rig.release("busy")


@pytest.mark.parametrize("crash", [False, True])
async def test_a_restart_is_reported_once(rig, crash):
    await start(rig)
    message, _ = await left_running(rig, "child")
    await rig.restart(crash=crash)
    await until(lambda: rig.texts(message, "notice"))
    assert "In the background" not in await rig.reply_to("!status", message)
    assert sum("because I was shut down" in text for text in rig.texts(message)) == 1


async def test_nothing_is_said_of_work_that_has_finished(rig):
    await start(rig)
    job = f"(until [ -e {rig.folder}/done ]\ndo sleep 0.1\ndone) <&- >&- 2>&- &"
    (rig.folder / "job").write_text(job)
    message = await rig.ask(f"do: tool serve ; sh . {rig.folder}/job ; say started")
    assert "In the background" in await rig.reply_to("!status", message)
    rig.release("done")
    await until(lambda: not rig.gateway._watch._watched)
    assert "In the background" not in await rig.reply_to("!status", message)
    assert not any("I ended" in text for text in rig.texts(message))
