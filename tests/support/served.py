"""The real `laneway serve` process, with a home of its own and nothing of this environment.

    async with TelegramStandIn() as telegram:
        bot = telegram.add_bot("home")
        config = {"agents": {...}, "accounts": {"home": bot.config | {"allow": ["*"]}}}
        async with Served(tmp_path, config) as served:
            await served.connected(bot)

The log is a file, so a gateway never waits for a reader.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import tomli_w

PATIENCE = 60


async def eventually(condition, timeout=PATIENCE, describe=str):
    """The first true value of `condition()`. `describe()` explains a failure."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s\n{describe()}"
        await asyncio.sleep(0.02)
    return result


class Served:
    """Entering starts it, and leaving stops it. `config` may be changed between starts."""

    def __init__(self, folder, config, *, env=None):
        self.folder = Path(folder)
        self.config = config
        self.config_path = self.folder / "config/laneway.toml"
        self.env = {"HOME": str(self.folder / "home"), "PATH": os.defpath, "USER": "alice"}
        self.env |= {"LANG": "C.UTF-8", "LANEWAY_CONFIG": str(self.config_path), **(env or {})}
        self.process = None
        self.launched_at = None
        """By `time.monotonic()`."""
        self._log_path = self.folder / "serve.log"
        self._log_start = 0
        Path(self.env["HOME"]).mkdir(parents=True, exist_ok=True)
        self.config_path.parent.mkdir(exist_ok=True)
        self._log_path.touch()
        self.write_config()

    async def __aenter__(self):
        try:
            return await self.start()
        except BaseException:
            await self.kill()
            raise

    async def __aexit__(self, *exc_info):
        if self.running:
            self.thaw()
            self.signal(signal.SIGTERM)
            try:
                # The second signal cuts the drain short.
                await eventually(lambda: "stopping" in self.log or not self.running, 10)
                await self.stop(timeout=20)
            finally:
                await self.kill()

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def state(self):
        return self.folder / self.config.get("state_dir", "state")

    @property
    def url(self):
        return (self.state / "url").read_text().strip()

    @property
    def headers(self):
        """What the API asks for."""
        token = self.config.get("server", {}).get("token") or (self.state / "token").read_text()
        return {"Authorization": f"Bearer {token.strip()}"}

    @property
    def log(self):
        """Since the latest start."""
        return self._log_path.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def whole_log(self):
        return self._log_path.read_text(errors="replace")

    def write_config(self):
        server = {"listen": "127.0.0.1:0", **self.config.get("server", {})}
        text = tomli_w.dumps({**self.config, "state_dir": str(self.state), "server": server})
        self.config_path.write_text(text)

    def launch(self):
        """Start the process, without waiting for it."""
        self.write_config()
        self._log_start = self._log_path.stat().st_size
        self.launched_at = time.monotonic()
        with self._log_path.open("ab") as log:
            self.process = self._spawn(["serve"], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    async def start(self, *bots):
        """Start it, or start it again, and wait until it serves and these bots are connected."""
        self.launch()
        await self.logged("serving;")
        await self.connected(*bots)
        return self

    async def connected(self, *bots):
        """Each account has the name of its bot."""
        for bot in bots:
            await self.logged(f"account {bot.name} is connected")

    async def logged(self, text, timeout=PATIENCE):
        await eventually(lambda: text in self.log or not self.running, timeout, lambda: self.log)
        assert text in self.log, f"it ended without logging {text!r}:\n{self.log}"

    def signal(self, number):
        self.process.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    async def stop(self, timeout=PATIENCE):
        """SIGTERM. Gives the exit status."""
        self.signal(signal.SIGTERM)
        return await self.ended(timeout)

    async def kill(self):
        """SIGKILL, for the gateway alone: what it started is left to notice."""
        if self.running:
            self.signal(signal.SIGKILL)
            await self.ended()

    async def ended(self, timeout=PATIENCE):
        await eventually(lambda: not self.running, timeout, lambda: self.log)
        return self.process.returncode

    async def run(self, *args, stdin="", code=0, timeout=PATIENCE):
        """Run another `laneway` command on the same config."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self._spawn(args, encoding="utf-8", **pipes) as process:
            try:
                stdout, stderr = await asyncio.to_thread(process.communicate, stdin, timeout)
            finally:
                process.kill()
        assert process.returncode == code, stderr
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    async def json(self, *args, code=0):
        return json.loads((await self.run(*args, "--json", code=code)).stdout)

    def _spawn(self, args, **streams):
        command = [sys.executable, "-m", "laneway", *map(str, args)]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, start_new_session=True, **streams
        )
