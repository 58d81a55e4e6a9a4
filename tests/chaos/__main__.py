"""Kill the gateway again and again under load, and check what people are left with."""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.disk import enter_private_mounts
from tests.chaos.storm import OUTLIVES_AT_MOST, Storm


def judge(storm):
    """Print the figures, and give what broke a promise."""
    print(", ".join(f"{trouble}: {count}" for trouble, count in storm.troubles.items()))
    log = storm.served.whole_log
    runs = storm.runs
    twice = [mark for mark, count in runs.items() if count > 1]
    broken = [f"run twice: {mark}" for mark in twice] if runs else ["no turn reached an agent"]
    for crowd in storm.crowds:
        name, found = crowd.standin.platform, crowd.look()
        faults = {"lost": found.lost, "misplaced": found.misplaced}
        repeats = {"repeated": found.repeated, "left open": found.left_open}
        figures = {**found.outcomes, **{what: len(s) for what, s in (faults | repeats).items()}}
        posts = f"{crowd.messages} messages, {len(crowd.standin.posts)} posts"
        print(f"{name}: {posts};", ", ".join(f"{n} {what}" for what, n in figures.items()))
        # Telegram can't say whether a post arrived, nor give the id of the first of two copies.
        if name != "telegram":
            faults |= repeats
        faults["against its rules"] = crowd.standin.violations
        broken += [f"{name}, {what}: {one}" for what, stories in faults.items() for one in stories]

    longest, refused = max(storm.outlived, default=0), log.count("can't be used")
    print(
        f"{len(runs)} turns run, {len(twice)} of them twice; {refused} writes refused by the disk"
    )
    print(f"{len(storm.outlived)} processes orphaned; the last ended after {longest:.1f} s")
    if longest > OUTLIVES_AT_MOST:
        broken.append(f"a process outlived the gateway by {longest:.1f} s")
    if "Traceback" in log:
        broken.append("the log holds a traceback")
    return broken


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    enter_private_mounts()
    # Or the gateway, which has a session of its own, would be left running.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))

    folder = Path(tempfile.mkdtemp(prefix="laneway-chaos-"))
    storm = Storm(folder, arguments.seed)
    asyncio.run(storm.run(arguments.kills))
    if broken := judge(storm):
        sys.exit("\n".join([*broken, f"The logs are in {folder}."]))
    shutil.rmtree(folder)


main()
