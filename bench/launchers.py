"""Other gateways, and the instant model for those that bring their own agent loop.

A launcher takes STATE_DIR TELEGRAM_URL BOT_TOKEN MODEL_URL and runs its gateway in the foreground.
It is told in `PEERS` where the gateways are installed, in `PEER_AGENT` the ACP agent's command
line, in `PEER_USERS` who may write, and by `PEER_UNCAP=1` to lift its throttles.
"""

import asyncio
import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from bench import agent
from tests.support.model_stub import stream
from tests.support.model_stub_formats import ChatCompletions

_SECONDS_TO_STOP = 30


class Launched:
    """Started and stopped as a `Served` is."""

    def __init__(self, command, folder, bot, model_url, users):
        self._command = [*command, folder, bot.config["api_url"], bot.config["token"], model_url]
        self._env = {"HOME": str(folder), "PATH": os.defpath, "PEERS": os.environ.get("PEERS", "")}
        self._env |= {"PEER_AGENT": shlex.join(agent.COMMAND), "PEER_USERS": ",".join(users)}
        self._env["PEER_UNCAP"] = "1"
        self._log_path = folder / "launcher.log"
        self._process = self.pid = self.launched_at = None

    async def __aexit__(self, *exc_info):
        if self._process:
            await self.stop()

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def launch(self):
        self.launched_at = time.monotonic()
        with self._log_path.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen(
                self._command, env=self._env, start_new_session=True, **streams
            )
        self.pid = self._process.pid

    async def stop(self):
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._process.wait, _SECONDS_TO_STOP)
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._process = None


@asynccontextmanager
async def instant_model():
    """Gives the URL of a chat-completions server that answers `ping N` with `pong N`."""
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", _complete)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _complete(request):
    body = await request.read()
    # Some gateways put older messages after the new one.
    text = f"pong {max(map(int, re.findall(rb'ping ([0-9]+)', body)), default=0)}"
    if re.search(rb'"stream": ?true', body):
        return stream(ChatCompletions().events(text, None))
    *_, last, _ = ChatCompletions().events(text, None)
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    whole = {"object": "chat.completion", "choices": [choice | {"finish_reason": "stop"}]}
    return web.json_response(last | whole)
