"""Runs the real `laneway` command in a home of its own."""

import json
import os
import pty
import re
import select
import subprocess
import sys
import termios
import time

from tests.support import scripted_agent

PATIENCE = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Home:
    def __init__(self, path):
        self.path = path
        self.state = path / "state"
        self.gate = path / "gate"
        self.env = {"HOME": str(path), "PATH": str(path / "bin"), "USER": "alice"}
        self.env |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.names_config = True
        self._started = []
        self.configure()

    def configure(self, more=""):
        agent = scripted_agent.command("--state", self.path / "agent", "--log", self.path / "log")
        (self.path / "laneway.toml").write_text(
            f'state_dir = "{self.state}"\npool.spare = false\nserver.listen = "127.0.0.1:0"\n'
            f"agents.coder.command = {json.dumps(agent)}\n{more}"
        )

    def prompts(self):
        return [one["text"] for one in scripted_agent.requests(self.path / "log", "session/prompt")]

    def start(self, *args, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        config = self.path / "laneway.toml"
        named = {"LANEWAY_CONFIG": str(config)} if self.names_config and config.exists() else {}
        process = subprocess.Popen(
            [sys.executable, "-m", "laneway", *args],
            cwd=self.path,
            env=named | self.env,
            encoding="utf-8",
            start_new_session=True,
            **streams,
        )
        self._started.append(process)
        return process

    def run(self, *args, stdin="", code=0):
        return finish(self.start(*args), stdin, code)

    def json(self, *args, code=0):
        return json.loads(self.run(*args, "--json", code=code).stdout)

    def serve(self):
        process = self.start("serve")
        read_until(process.stderr, "serving")
        return process

    def start_held(self, *args):
        """Run a command whose turn waits for `gate`, and return once the agent has it."""
        before = len(self.prompts())
        process = self.start(*args, f"do: wait {self.gate} ; say released")
        eventually(lambda: len(self.prompts()) > before)
        return process

    def close(self):
        self.gate.touch()
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.wait()


def finish(process, stdin="", code=0):
    stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
    assert process.returncode == code, stderr
    assert "Traceback" not in (stderr or "")
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)


def read_until(stream, text):
    """Reads a byte at a time, so that what follows stays in the stream."""
    seen = b""
    while not seen.endswith(text.encode()):
        ready, _, _ = select.select([stream], [], [], PATIENCE)
        byte = (
            os.read(ready[0] if isinstance(stream, int) else stream.fileno(), 1) if ready else b""
        )
        assert byte, f"{text!r} never came after {seen!r}"
        seen += byte
    return seen.decode()


class Tty:
    """A command on a terminal of its own."""

    def __init__(self, home, *args):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 100))
        self.process = home.start(*args, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.raw = ""

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        os.close(self._ours)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def expect(self, text):
        """What is shown up to this text, without its styles."""
        self.raw += (seen := read_until(self._ours, text))
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", seen)
