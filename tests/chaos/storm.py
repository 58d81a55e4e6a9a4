"""The real gateway and four platforms, with everything going wrong while people keep writing."""

import asyncio
import itertools
import random
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack, closing, suppress
from functools import partial

import psutil

from tests.chaos.disk import disk_for
from tests.chaos.people import MARK, People
from tests.standins.base import Fault
from tests.standins.discord import DiscordStandIn
from tests.standins.matrix import MatrixStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support import sandboxes, scripted_agent
from tests.support.served import Served, eventually
from tests.support.synapse import Synapse

OUTLIVES_AT_MOST = 5
_BETWEEN_MESSAGES = 0.3
_CALMS_WITHIN = 120
_SEND_FAULTS = ("rate_limit", "server_error", "lost_reply", "lost_reply")


class Storm:
    def __init__(self, folder, seed):
        self.troubles = Counter()
        self.outlived = []
        """For how long each process outlived the gateway that had started it."""
        self._folder, self._seed = folder, seed
        self._dice = random.Random(seed)
        self._agent_log = folder / "agent.log"
        self._posted = asyncio.Event()
        self._kill_on_post = False
        self._wakes = []

    async def run(self, kills):
        async with AsyncExitStack() as stack:
            marks = (f"mark{number}x" for number in itertools.count())
            self.crowds = []
            matrix = partial(MatrixStandIn, stack.enter_context(Synapse()), encrypted=True)
            for kind in (SlackStandIn, TelegramStandIn, DiscordStandIn, matrix):
                standin = await stack.enter_async_context(kind(strict=False))
                standin.on_post = self._on_post
                dice = random.Random(f"{self._seed} {standin.platform}")
                self.crowds.append(People(standin, dice, marks))
            self.served = Served(self._folder, self._config())
            self.disk = stack.enter_context(closing(disk_for(self.served)))
            stack.push_async_callback(self._stop)
            await self._connect()
            for crowd in self.crowds:
                await crowd.open_direct_chats()
            await eventually(lambda: not any(map(_is_waiting, self.crowds)))

            writing = asyncio.create_task(self._keep_writing())
            for life in range(kills):
                await self._live_and_die(life)
            writing.cancel()
            with suppress(asyncio.CancelledError):
                await writing
            await self._calm_down()

    @property
    def runs(self):
        prompts = scripted_agent.requests(self._agent_log, "session/prompt")
        runs, resumed = Counter(), set()
        for prompt in prompts:
            marks = MARK.findall(prompt["text"].rpartition("\n")[2])
            runs.update(marks)
            if "and stopped to ask" in prompt["text"]:
                resumed.update(marks)
        # A turn here asks at most once, and the answer may then come by one more prompt.
        return runs - Counter(resumed)

    def _config(self):
        files = ("--state", self._folder / "agent", "--log", self._agent_log)
        agent = {"command": scripted_agent.command(*files), "lanes_per_process": 4}
        agent |= {"sandbox": sandboxes.KIND, "write": [str(self._folder)]}
        access = {"allow": ["*"], "pace": False}
        return {
            "turns": {"max_concurrent": 8, "silence_timeout": "3s", "approval_timeout": "3s"},
            "agents": {"coder": agent},
            "accounts": {crowd.bot.name: crowd.bot.config | access for crowd in self.crowds},
        }

    async def _connect(self):
        await self.served.start(*(crowd.bot for crowd in self.crowds))

    async def _keep_writing(self):
        for crowd in itertools.cycle(self.crowds):
            await asyncio.shield(crowd.act())
            await asyncio.sleep(_BETWEEN_MESSAGES)

    async def _live_and_die(self, life):
        dice, served = self._dice, self.served
        moment = (
            dice.choices(["starting", "working", "sending"], [1, 4, 4])[0] if life else "working"
        )
        span, crowd, fault = dice.random(), dice.choice(self.crowds), dice.choice(_SEND_FAULTS)
        if not served.running:
            served.launch()
        if moment == "starting":
            await asyncio.sleep(span)
        else:
            await served.logged("serving;")
            crowd.standin.faults.append(Fault(fault, retry_after=1))
            self.troubles[fault] += 1
            await asyncio.sleep(1.5 * span)
            if life % 4 == 1:
                self.troubles["dropped sockets"] += 1
                await crowd.standin.drop_connections()
                await asyncio.sleep(span)
            if life % 10 == 2:
                await self._fill_disk(recover=life % 20 == 2)
        assert served.running, f"the gateway ended by itself:\n{served.log}"

        family = psutil.Process(served.pid).children(recursive=True)
        if moment == "sending":
            self._kill_on_post = True
            self._posted.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._posted.wait(), 1)
            self._kill_on_post = False
        await served.kill()
        self.disk.free()
        self.troubles["SIGKILL"] += 1
        self._wakes.append(asyncio.create_task(self._see_off(family)))

    def _on_post(self, _):
        """The post has taken effect, and the gateway will never hear so."""
        if self._kill_on_post and self.served.running:
            self.served.signal(signal.SIGKILL)
            self.troubles["of these, just after a send"] += not self._posted.is_set()
            self._posted.set()

    async def _fill_disk(self, *, recover):
        self.troubles[self.disk.name] += 1
        self.disk.fill()
        await asyncio.sleep(1.5)
        if recover:
            self.disk.free()
            await asyncio.sleep(2.5)

    async def _see_off(self, family):
        died = time.monotonic()
        while family:
            await asyncio.sleep(0.05)
            waited = time.monotonic() - died
            alive = list(filter(_is_alive, family))
            self.outlived += [waited] * (len(family) - len(alive))
            family = alive
            if waited > 2 * OUTLIVES_AT_MOST:
                for process in family:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()

    async def _calm_down(self):
        for crowd in self.crowds:
            crowd.standin.faults.clear()
        await self._connect()
        deadline = time.monotonic() + _CALMS_WITHIN
        while time.monotonic() < deadline:
            posts = [crowd.standin.posts[:] for crowd in self.crowds]
            await asyncio.sleep(2)
            quiet = posts == [crowd.standin.posts for crowd in self.crowds]
            if quiet and not any(map(_is_waiting, self.crowds)):
                return

    async def _stop(self):
        await self.served.__aexit__()
        await eventually(lambda: all(wake.done() for wake in self._wakes))


def _is_waiting(crowd):
    found = crowd.look()
    return found.lost or (found.left_open and crowd.standin.platform != "telegram")


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
