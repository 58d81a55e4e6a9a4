"""What a scenario is given, and the gateway that most of them measure."""

import asyncio
import gc
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import agent, probes
from bench.load import Load, direct_chats, threads_of_a_channel
from tests.standins.base import Bot, StandIn
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support import sandboxes
from tests.support.served import Served

STANDINS = {"slack": SlackStandIn, "telegram": TelegramStandIn, "discord": DiscordStandIn}
CHATS = 50
INSTANT = {"command": agent.COMMAND, "lanes_per_process": 64, "sandbox": sandboxes.KIND}


@dataclass(frozen=True)
class Run:
    scratch: Path
    quick: bool
    only: list[str]
    launchers: list[Path]

    def size(self, full, quick):
        return quick if self.quick else full

    def among(self, cases):
        """The cases that `--only` names, or all if it names none of them."""
        return [case for case in cases if case in self.only] or list(cases)

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @property
    def seconds(self):
        """How long each figure is measured for."""
        return self.size(15, 2)


@dataclass(frozen=True)
class Stage:
    standin: StandIn
    bot: Bot
    load: Load

    def chats(self, count=CHATS):
        """Direct chats on Telegram, and elsewhere the threads of one channel."""
        seating = direct_chats if self.standin.platform == "telegram" else threads_of_a_channel
        return seating(self.standin, self.bot, count)


@asynccontextmanager
async def stage(platform, pause=0):
    # A stand-in keeps every message, and a collection among them would pass for latency.
    gc.disable()
    try:
        async with STANDINS[platform](strict=False) as standin:
            yield Stage(standin, standin.add_bot("bench"), Load(standin, pause))
    finally:
        gc.enable()
    assert not standin.violations, standin.violations[:5]


@asynccontextmanager
async def serving(run, platform, **settings):
    """A stand-in, and laneway connected to it."""
    async with stage(platform) as on, laneway(run, on.bot, **settings) as gateway:
        await gateway.connected(on.bot)
        yield gateway, on


def laneway(run, *bots, **settings):
    """Only pacing and the limits on concurrency differ from the defaults."""
    accounts = {bot.name: bot.config | {"allow": ["*"], "pace": False} for bot in bots}
    config = {"turns": {"max_concurrent": CHATS}, "agents": {"instant": INSTANT}}
    return Served(run.folder(), config | {"accounts": accounts} | settings)


async def restart(gateway, standin, bots):
    """The seconds from launch until the platform sees every bot."""
    if gateway.running:
        await gateway.stop()
        await standin.drop_connections()
    gateway.launch()
    await standin.until(
        lambda: all(map(standin.is_connected, bots)) or not gateway.running, timeout=120
    )
    assert gateway.running, gateway.log
    return time.monotonic() - gateway.launched_at


async def standard_figures(run, gateway, on, seats):
    """The same measurements for any gateway. It is started here, and left stopped."""
    load, first = on.load, seats[0]
    bots = list({seat.bot.name: seat.bot for seat in seats}.values())
    try:
        await restart(gateway, on.standin, bots)
        await load.ask(first)
        starts = [await restart(gateway, on.standin, bots) for _ in range(run.size(5, 1))]
        figures = {"start_s": statistics.median(starts)}

        await load.ask(first)
        figures["memory_mib"] = await settled_memory(run, gateway)
        if isinstance(gateway, Served):
            await load.ask(first, "call sessions_list {}")
            figures["memory_with_tools_mib"] = await settled_memory(run, gateway)

        figures |= await load.latency([first], run.seconds)
        print(f"  loading process {gateway.pid}", file=sys.stderr)
        figures |= await load.throughput(seats, run.seconds, gateway.pid)
        figures["memory_after_load_mib"] = await settled_memory(run, gateway)
        # The median leaves out the daily check of the database, a minute after the start.
        idle = [await probes.idle_cpu_percent(gateway.pid, run.seconds / 3) for _ in range(3)]
        figures["idle_cpu_percent"] = statistics.median(idle)
        return figures
    except (AssertionError, TimeoutError) as error:
        error.add_note(gateway.log[-2000:])
        raise
    finally:
        await gateway.__aexit__()


async def settled_memory(run, gateway):
    await asyncio.sleep(run.size(5, 0.5))
    return probes.memory_mib(probes.without_agent(gateway.pid))
