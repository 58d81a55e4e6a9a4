import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from laneway.agents.sandbox.network import PROXY_URL
from laneway.domain.errors import AgentError
from tests.agents.rig import Lane, alive, gone, until, working_in
from tests.support.sandboxes import needs_sandbox

PROJECT = Path(__file__).parents[2]
SET_IN_A_SANDBOX = ("GIT_CONFIG_SYSTEM", "NODE_USE_ENV_PROXY", "PWD", "TMPDIR")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
either_way = pytest.mark.parametrize("sandboxed", [False, pytest.param(True, marks=needs_sandbox)])

GATEWAY = """
import asyncio, pathlib, sys, uvloop
from tests.agents.rig import Lane, Rig

async def main(root, sandboxed, script, *flags):
    agent = Rig(pathlib.Path(root)).agent(*flags, sandboxed=sandboxed == "True")
    print(await Lane(agent).run(script), flush=True)
    await asyncio.sleep(120)

uvloop.run(main(*sys.argv[1:]))
"""


def family(*steps):
    return " ; say , ; ".join(steps)


def numbers(text):
    return [int(number) for number in text.split(",")]


@pytest.fixture
async def gateway(rig):
    """Starts another process on the same state, and gives it with the pids that its agent said."""
    started = []

    async def start(script, *flags, sandboxed=False):
        process = subprocess.Popen(
            [sys.executable, "-c", GATEWAY, rig.root, str(sandboxed), script, *flags],
            cwd=PROJECT,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process, numbers(await asyncio.to_thread(process.stdout.readline))

    yield start
    for process in started:
        process.kill()
        process.communicate()
    await gone(*rig.started())


@linux_only
@either_way
async def test_closing_an_agent_ends_its_whole_tree(rig, sandboxed):
    lane = Lane(rig.agent("--linger", sandboxed=sandboxed))
    tree = numbers(await lane.run(family("pid", "child", "daemon")))
    assert all(map(alive, tree))
    await lane.agent.release(lane.seat)
    assert not any(map(alive, tree))


@linux_only
@either_way
async def test_an_agent_that_dies_takes_its_children_along(rig, sandboxed):
    lane = Lane(rig.agent(sandboxed=sandboxed))
    with pytest.raises(AgentError, match="status 3"):
        await lane.run(family("child", "daemon") + " ; exit")
    assert not any(map(alive, numbers(lane.ears.text)))


@linux_only
@either_way
async def test_nothing_outlives_a_gateway_whose_process_group_is_killed(gateway, sandboxed):
    process, tree = await gateway(family("pid", "child", "daemon"), "--linger", sandboxed=sandboxed)
    warden = psutil.Process(tree[0]).ppid()
    os.killpg(process.pid, signal.SIGKILL)
    await gone(warden, *tree)


SHORT_LIVED = """
import asyncio, os, pathlib, sys
from laneway.agents.launch import Launch, Mount
from tests.support import sandboxes

async def main(root):
    launch = Launch(("/bin/sleep", "60"), pathlib.Path(root), {}, (Mount(pathlib.Path(root)),))
    trees = [sandboxes.launcher().start(launch) for _ in range(12)]
    os.kill(os.getpid(), 9)

asyncio.run(main(sys.argv[1]))
"""


@needs_sandbox
async def test_nothing_outlives_a_gateway_that_dies_while_sandboxes_are_being_built(tmp_path):
    done = subprocess.run([sys.executable, "-c", SHORT_LIVED, tmp_path], cwd=PROJECT)
    assert done.returncode == -signal.SIGKILL
    await until(lambda: not working_in(tmp_path))


@either_way
async def test_children_get_time_to_finish_after_their_parent_has_gone(rig, sandboxed):
    child = "trap 'sleep 0.2; touch tidied; exit' TERM; touch up; while :; do sleep 0.01; done"
    script = f"({child}) & until [ -e up ]; do sleep 0.01; done"
    agent = rig.agent(command=("sh", "-c", script), protocol="plain", sandboxed=sandboxed)
    await Lane(agent).run("")
    assert (rig.root / "work/a/tidied").exists()


@needs_sandbox
async def test_a_sandbox_whose_bubblewrap_is_killed_is_ended_by_the_gateway(rig):
    lane = Lane(rig.agent("--linger"))
    tree = numbers(await lane.run(family("pid", "daemon")))
    task = await lane.begin("hang")
    psutil.Process(tree[0]).parent().parent().kill()
    with pytest.raises(AgentError, match="signal 9"):
        await task
    assert not any(map(alive, tree))


async def test_a_tree_whose_warden_is_killed_is_ended_by_the_gateway(rig):
    lane = Lane(rig.agent("--linger", sandboxed=False))
    tree = numbers(await lane.run(family("pid", "child")))
    task = await lane.begin("hang")
    psutil.Process(tree[0]).parent().kill()
    with pytest.raises(AgentError, match="was killed"):
        await task
    await gone(*tree)


@pytest.mark.parametrize("flags", [(), ("--linger",)])
async def test_a_start_reaps_the_leftovers_of_the_dead_and_spares_the_living(rig, gateway, flags):
    _, living = await gateway(family("pid", "child"))
    dead, leftovers = await gateway(family("pid", "child"), *flags)
    warden = psutil.Process(leftovers[0]).parent()
    warden.suspend()
    dead.kill()
    dead.wait()
    warden.kill()
    await gone(warden.pid)
    assert alive(leftovers[1])

    await rig.new_pool().start()
    await gone(*leftovers)
    assert all(map(alive, living))
    assert len(list((rig.root / "state/processes").glob("*.json"))) == 1


async def test_a_stale_record_kills_no_stranger_that_has_its_pid(rig):
    records = rig.root / "state/processes"
    records.mkdir(parents=True)
    with subprocess.Popen(["sleep", "60"], cwd=records, start_new_session=True) as stranger:
        facts = [stranger.pid, time.time() - 3600, [str(records)], None]
        (records / "stale.json").write_text(json.dumps(facts))
        (records / "torn.json").write_text("[1")
        await rig.new_pool().start()
        stranger.terminate()
    assert stranger.returncode == -signal.SIGTERM
    assert not list(records.iterdir())


@either_way
async def test_the_environment_is_an_allowlist(rig, monkeypatch, sandboxed):
    for name in list(os.environ):
        if name != "PATH":
            monkeypatch.delenv(name)
    passed = {"HOME": str(rig.root), "LC_ALL": "C.UTF-8", "https_proxy": "http://proxy.invalid"}
    passed["ANTHROPIC_API_KEY"] = "for-claude"
    withheld = {"DISCORD_BOT_TOKEN": "bot", "OPENAI_API_KEY": "for-codex", "PYTHONPATH": "x"}
    for name, value in (passed | withheld).items():
        monkeypatch.setenv(name, value)

    agent = rig.agent(preset="claude", env={"MINE": "1"}, sandboxed=sandboxed)
    env = json.loads(await Lane(agent).run("env"))
    env.pop("__CF_USER_TEXT_ENCODING", None)  # macOS adds it to every process.
    expected = passed | {"PATH": os.environ["PATH"], "MINE": "1"}
    expected |= dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1")
    if sandboxed:
        proxies = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
        expected |= dict.fromkeys(proxies, PROXY_URL) | {"HOME": "/sandbox/home"}
        expected["PATH"] += ":/sandbox/home/.local/bin"
        expected |= {name: env[name] for name in SET_IN_A_SANDBOX}
    else:
        # This operator has no git identity.
        assert env.pop("GIT_CONFIG_SYSTEM").endswith("nobody.gitconfig")
    assert env == expected


async def test_an_acp_agent_starts_in_an_empty_folder(rig):
    assert not os.listdir(psutil.Process(await Lane(rig.agent()).pid()).cwd())  # noqa: PTH208


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"command": ("no-such-agent",)}, "no program `no-such-agent` was found. Check its"),
        ({"command": None, "preset": "opencode"}, "npm install -g opencode-ai"),
        ({"command": ("/bin/sh", "-c", "echo usage >&2; exit 2")}, "status 2.\n```\nusage"),
        ({"command": ("/bin/sh", "a\0b")}, "can't start: embedded null"),
    ],
)
async def test_an_agent_that_cannot_start_says_why(rig, spec, message):
    with pytest.raises(AgentError, match=message):
        await Lane(rig.agent(env={"PATH": str(rig.root)}, **spec)).run("nothing")


async def test_a_script_whose_interpreter_is_missing_says_so(rig):
    script = rig.root / "agent"
    script.write_text("#!/no/such/shell\n")
    script.chmod(0o755)
    with pytest.raises(AgentError, match="agent: No such file or directory"):
        await Lane(rig.agent(command=(str(script),))).run("nothing")
