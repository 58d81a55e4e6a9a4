"""`laneway open`: from a thread to the agent's own terminal interface, and back."""

import asyncio
import json
import os
import pty
import re
import shlex
import signal
import termios
from pathlib import Path

import psutil
import pytest

from tests.agents.rig import alive, until
from tests.cli.harness import Tty, eventually, finish
from tests.support import real_agents, sandboxes, scripted_agent
from tests.support.model_stub import ModelStub
from tests.support.repositories import make_repository

ASK = ("ask", "--thread", "work")
UP = "\x1b[A"


@pytest.fixture
def desk(home):
    """An agent whose interface shows its folder and arguments, and ends at the first line."""
    agent = scripted_agent.command("--state", home.path / "agent", "--log", home.path / "log")
    interface = 'echo "$PWD $* ready"; read line; echo "$line" > typed'
    script = f'if [ "$1" = --resume ]; then {interface}; else exec {shlex.join(agent)}; fi'
    table = {"preset": "gemini", "sandbox": "none", "command": ["/bin/sh", "-c", script, "sh"]}
    keys = "\n".join(f"agents.coder.{key} = {json.dumps(value)}" for key, value in table.items())
    config = home.path / "laneway.toml"
    config.write_text(re.sub(r"agents.coder.command = .*", lambda _: keys, config.read_text()))
    return home


def test_the_lane_waits_for_the_terminal_and_then_loads_its_context_again(desk):
    desk.serve()
    folder = desk.run(*ASK, "do: cwd").stdout.strip()
    with Tty(desk, "open", "1") as terminal:
        assert f"{folder} --resume " in terminal.expect("ready")
        assert len(scripted_agent.requests(desk.path / "log", "session/prompt")) == 1
        with Tty(desk, "open", "1") as second:
            second.expect("open in another terminal")

        asking = desk.start(*ASK, "do: read typed ; usage 1 1 9")
        eventually(lambda: desk.json("status")["load"]["waiting"] == 1)
        terminal.type("at the desk\n")
        assert finish(asking).stdout.strip() == "at the desk"
        assert terminal.process.wait() == 0
    assert len(scripted_agent.requests(desk.path / "log", "session/resume")) == 1
    costs = {row["person"]: row["cost"] for row in desk.json("usage", "--by", "person")}
    assert (costs.pop(""), *costs.values()) == (9, 0)
    assert not any((desk.state / "desks").iterdir())


def test_a_turn_that_never_reaches_the_agent_leaves_the_desks_cost_to_nobody_else(desk):
    desk.serve()
    desk.run(*ASK, "hello")
    with Tty(desk, "open", "1") as terminal:
        terminal.expect("ready")
        terminal.type("at the desk\n")
        assert terminal.process.wait() == 0
    desk.run(*ASK, "!stpo")
    desk.run(*ASK, "do: usage 1 1 9 ; say back")
    costs = {row["person"]: row["cost"] for row in desk.json("usage", "--by", "person")}
    assert (costs.pop(""), *costs.values()) == (9, 0)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP], ids=["killed", "hung up"])
def test_it_waits_for_a_running_turn_and_frees_the_lane_however_it_ends(desk, ending):
    desk.serve()
    held = desk.start_held(*ASK)
    with Tty(desk, "open", "1") as terminal:
        terminal.expect("Waiting for turn 1 to end.")
        desk.gate.touch()
        finish(held)
        terminal.expect("ready")
        interface = psutil.Process(terminal.process.pid).children(recursive=True)[-1]
        terminal.process.send_signal(ending)
        assert desk.run(*ASK, "do: say free").stdout == "free\n"
        eventually(lambda: not alive(interface.pid))


def test_the_checkout_comes_back_for_the_terminal_and_stays_while_it_is_open(desk):
    config, repository = desk.path / "laneway.toml", make_repository(desk.path / "app")
    config.write_text(f'{config.read_text()}\nagents.coder.cwd = "{repository}"')
    desk.env["PATH"] = os.environ["PATH"]
    desk.serve()
    notes = Path(desk.run(*ASK, "do: cwd").stdout.strip(), "notes.txt")
    desk.run(*ASK, "!done")
    assert not notes.exists()
    with Tty(desk, "open", "1") as terminal:
        terminal.expect("--resume")
        assert "open in a terminal" in desk.run(*ASK, "!done", code=1).stderr
        desk.run("workspaces", "prune")
        assert notes.exists()


def test_what_cannot_be_opened_says_why(home):
    assert "needs a terminal" in home.run("open", "1", code=2).stderr
    home.run("ask", "hello")
    for turn, why in (("2", "no record of turn 2"), ("1", "no terminal interface")):
        with Tty(home, "open", turn) as terminal:
            terminal.expect(why)


class Screen:
    """A terminal that answers the question that full-screen programs ask of one."""

    def __init__(self, home, *args):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        self.process = home.start(*args, stdin=theirs, stdout=theirs, stderr=theirs)
        self._theirs, self._raw = theirs, b""
        asyncio.get_running_loop().add_reader(self._ours, self._read)

    def _read(self):
        self._raw += (more := os.read(self._ours, 2**16))
        if b"\x1b[6n" in more:
            os.write(self._ours, b"\x1b[1;1R")

    @property
    def text(self):
        """Without spaces, since a program may move the cursor instead."""
        return re.sub(r"\x1b\[[0-9;?<>]*[a-zA-Z]|\s", "", self._raw.decode(errors="replace"))

    async def shows(self, text):
        try:
            await until(lambda: text.replace(" ", "") in self.text, 60)
        except TimeoutError:
            pytest.fail(f"{text!r} isn't in {self.text[-2000:]!r}")

    async def enter(self, text):
        """With pauses, or it would be taken for a paste."""
        for keys in (text, "\r"):
            await asyncio.sleep(1)
            os.write(self._ours, keys.encode())

    def close(self):
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self._theirs)


@pytest.mark.real_agent
@sandboxes.needs_sandbox
@pytest.mark.parametrize("name", real_agents.NAMES)
async def test_a_real_agent_goes_on_at_the_desk_and_then_in_the_thread(home, name):
    home.env["PATH"] = os.environ["PATH"]
    async with ModelStub() as model:
        config = home.path / "laneway.toml"
        settings = re.sub(r"agents.coder.command = .*", "", config.read_text())
        config.write_text(settings + real_agents.toml(name, model.url, home.path / name))
        await asyncio.to_thread(home.serve)
        await asyncio.to_thread(home.run, *ASK, "do: say the word is heron")

        screen = Screen(home, "open", "1")
        try:
            if name == "claude":
                await screen.shows("use this API key?")
                await screen.enter(UP)
            await screen.shows("the word is heron")
            await screen.enter("said at the desk")
            assert "the word is heron" in (await model.arrival("said at the desk")).text
            await screen.shows("echo: said at the desk")
            await screen.enter("/quit" if name == "gemini" else "/exit")
            await screen.shows("The thread goes on from here.")
        finally:
            screen.close()
        await asyncio.to_thread(home.run, *ASK, "and back")
        assert "echo: said at the desk" in (await model.arrival("and back")).text
