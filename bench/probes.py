"""What a gateway's processes cost, read from outside."""

import asyncio
import statistics
import time
from contextlib import suppress
from pathlib import Path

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
    return _total(processes, lambda process: sum(process.cpu_times()[:2]))


async def idle_cpu_percent(pid, seconds):
    """Of one core. The scheduler's own count sees what is far below a clock tick."""

    def nanoseconds(process):
        threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads)

    processes = without_agent(pid)
    before = _total(processes, nanoseconds)
    await asyncio.sleep(seconds)
    # A thread that has ended takes its count with it.
    return max(0, _total(processes, nanoseconds) - before) / 1e9 / seconds * 100


def spread(seconds):
    """The median of these times and, where there are enough, the 99th percentile."""
    figures = {"median_ms": statistics.median(seconds) * 1000}
    if len(seconds) >= 100:
        figures["p99_ms"] = statistics.quantiles(seconds, n=100, method="inclusive")[-1] * 1000
    return figures


async def timed(awaitable):
    began = time.monotonic()
    await awaitable
    return time.monotonic() - began


def _total(processes, read):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            total += read(process)
    return total
