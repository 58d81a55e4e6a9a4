"""Run many short turns over many threads, and fail if anything grows that should not.

The real gateway talks to the Telegram stand-in, in the topics of 100 groups. Each round gives
every thread one turn, group by group. The first two rounds fill the caches, and the rest are
compared.
"""

import argparse
import sqlite3
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import uvloop

from bench import probes, report
from bench.load import threads_of_a_channel
from bench.rig import Run, serving

GROUPS = 100
WARM_UP = 2
MOST_BYTES_PER_TURN = 2000
# How far the last third of the rounds may lie above the first: a factor, and then a margin.
FLAT = {
    "memory_mib": (1.05, 3),
    "descriptors": (1.25, 10),
    "children": (1.25, 4),
    "cpu_per_turn_ms": (1.25, 0),
}


async def soak(run, turns, threads):
    rounds = []
    async with serving(run, "telegram") as (gateway, on):
        size = threads // GROUPS
        groups = [threads_of_a_channel(on.standin, on.bot, size) for _ in range(GROUPS)]
        seats = [seat for group in groups for seat in group]
        for number in range(1, turns // len(seats) + 1):
            with probes.cost(gateway.pid) as used:
                await on.load.once_each(seats)
            on.standin.posts.clear()
            rounds.append(_figures(gateway, used, len(seats), number * len(seats)))
            print(f"round {number}: {report.in_a_line(rounds[-1])}", flush=True)
    return rounds


def _figures(gateway, used, turns, turns_so_far):
    process = psutil.Process(gateway.pid)
    with closing(sqlite3.connect(gateway.state / "laneway.db")) as database:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        (database_bytes,) = database.execute(size).fetchone()
    return {
        "memory_mib": probes.memory_mib([process]),
        "descriptors": process.num_fds(),
        "children": len(process.children(recursive=True)),
        "cpu_per_turn_ms": used.cpu / turns * 1000,
        "turns_per_s": turns / used.seconds,
        "database_bytes_per_turn": database_bytes // turns_so_far,
    }


def faults(rounds):
    warm = rounds[WARM_UP:]
    third = len(warm) // 3
    for name, (factor, margin) in FLAT.items():
        values = [figures[name] for figures in warm]
        early, late = statistics.median(values[:third]), statistics.median(values[-third:])
        if late > early * factor + margin:
            yield f"{name} grew from {report.rounded(early)} to {report.rounded(late)}"
    if (size := rounds[-1]["database_bytes_per_turn"]) >= MOST_BYTES_PER_TURN:
        yield f"a turn takes {size:,} bytes of the database"


def main():
    parser = argparse.ArgumentParser("python -m bench.soak", description=__doc__)
    parser.add_argument("--turns", type=int, default=200_000)
    parser.add_argument("--threads", type=int, default=10_000)
    options = parser.parse_args()
    if options.threads < GROUPS or options.turns < (WARM_UP + 3) * options.threads:
        parser.error(f"it takes at least {GROUPS} threads, and {WARM_UP + 3} turns for each")
    with tempfile.TemporaryDirectory(prefix="soak-") as scratch:
        run = Run(Path(scratch), False, [], [])
        rounds = uvloop.run(soak(run, options.turns, options.threads))
    return "\n".join(faults(rounds)) or print("Nothing grew.")


if __name__ == "__main__":
    sys.exit(main())
