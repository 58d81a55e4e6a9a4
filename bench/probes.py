"""What a gateway's processes cost, read from outside."""

import asyncio
import statistics
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil

from bench import agent

MIB = 2**20


def tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def without_agent(pid):
    """A gateway's own processes, its helpers included."""
    own = []
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            if process.cmdline() != agent.COMMAND:
                own.append(process)
    return own


def memory_mib(processes, kind="rss"):
    """`pss` counts a page that processes share once among them, and `rss` once for each."""
    return _total(processes, lambda process: getattr(process.memory_full_info(), kind)) / MIB


def cpu_seconds(processes):
    """By each process's own clock, as in clock_getcpuclockid(3). psutil counts in 10 ms ticks."""
    return _total(processes, lambda process: time.clock_gettime(~process.pid << 3 | 2))


@contextmanager
def cost(pid):
    """Afterwards, what is given holds the `seconds` that passed, and the gateway's `cpu` time."""
    processes, used = without_agent(pid), SimpleNamespace()
    cpu, began = cpu_seconds(processes), time.monotonic()
    yield used
    used.seconds, used.cpu = time.monotonic() - began, cpu_seconds(processes) - cpu


async def idle_cpu_percent(pid, seconds):
    """Of one core."""
    with cost(pid) as used:
        await asyncio.sleep(seconds)
    return used.cpu / used.seconds * 100


def spread(seconds):
    """The median of these times and, where there are enough, the 99th percentile."""
    figures = {"median_ms": statistics.median(seconds) * 1000}
    if len(seconds) >= 100:
        figures["p99_ms"] = statistics.quantiles(seconds, n=100, method="inclusive")[-1] * 1000
    return figures


async def repeated(action, seconds):
    """The spread of the times that an action takes, one run after another."""
    times, end = [], time.monotonic() + seconds
    while (began := time.monotonic()) < end or not times:
        await action()
        times.append(time.monotonic() - began)
    return spread(times)


async def flood(actions, seconds, pid):
    """Each action is one turn, and is done again as soon as it ends. All that began count."""

    async def keep_going(action):
        turns = 0
        while time.monotonic() < end:
            await action()
            turns += 1
        return turns

    with cost(pid) as used:
        own_cpu, end = time.process_time(), time.monotonic() + seconds
        turns = sum(await asyncio.gather(*map(keep_going, actions)))
    return {
        "turns_per_s": turns / used.seconds,
        "cpu_per_turn_ms": used.cpu / turns * 1000,
        "load_cpu_per_turn_ms": (time.process_time() - own_cpu) / turns * 1000,
    }


def _total(processes, read):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess, OSError):
            total += read(process)
    return total
