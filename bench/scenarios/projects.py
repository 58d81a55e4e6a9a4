"""New threads on a large repository, and the room that finished ones take."""

import asyncio
import random
import statistics
import subprocess
import time

from bench.rig import INSTANT, serving
from laneway.agents.workspaces.disk import size_of
from tests.support.repositories import git
from tests.support.served import eventually

# It installs a tenth as many files as the repository has, and leaves an ignored file behind.
SETUP = "mkdir -p node_modules && cp -r src/1? node_modules && touch .coverage"


async def checkouts(run):
    """A project of 50,000 files with a setup step, in 20 threads of a Slack channel that only ask.

    Each thread writes once the reserve has a spare, and is timed until its answer. Between them, a
    plain `git clone --shared` of the same repository is timed, with no setup. The disk is measured
    once the agent has closed.
    """
    remote, threads = large_repository(run), run.size(20, 3)
    settings = {
        "projects": {"app": {"url": str(remote), "setup": SETUP}},
        "agents": {"instant": INSTANT | {"lanes_per_process": threads}},
    }
    async with serving(run, "slack", **settings) as (gateway, on):
        clones = gateway.state / "worktrees"
        waits, plain = [], []
        for number, seat in enumerate(on.chats(threads)):
            await until_reserve_has(1, gateway)
            waits.append(await on.load.ask(seat))
            if number % 4 == 0:
                await until_reserve_has(1, gateway)
                plain.append(await asyncio.to_thread(_plain_checkout, remote, run.folder()))
        wait, checkout = statistics.median(waits), statistics.median(plain)
        yield (
            "start",
            {"new_thread_s": wait, "plain_checkout_s": checkout, "ratio": wait / checkout},
        )

        def lanes_mb():
            return size_of(*clones.glob("[0-9a-f]*")) / 1e6

        (audience,) = clones.glob("[0-9a-f]*")
        each = size_of(next(audience.glob("*/*/*/src")).parent) / 1e6
        await gateway.run("config", "set", "pool.close_after", "1s")
        await eventually(lambda: not any(audience.glob("*/*/*/src")), timeout=1800)
        await eventually(lambda: len([*clones.glob(".reserve/*/*/*.git")]) == 1, timeout=600)
        await eventually(lambda: not any(clones.glob(".trash/*")), timeout=3600)
        kept = size_of(clones, gateway.state / "mirrors", gateway.state / "repositories") / 1e6
        figures = {"checkouts_mb": each * threads, "lanes_mb": lanes_mb(), "with_shared_mb": kept}
        yield "disk", figures | {"ratio": kept / (each * threads)}


async def until_reserve_has(spares, gateway):
    notes = "worktrees/.reserve/*/*.note"
    await eventually(lambda: len([*gateway.state.glob(notes)]) >= spares, timeout=600)


def large_repository(run):
    """Files of about 1 KB, in 100 folders."""
    folder, files, chance = run.folder(), run.size(50_000, 2_000), random.Random(1)
    stream = [b"commit refs/heads/main\ncommitter a <a@example.com> 1 +0000\ndata 0\n"]
    contents = {".gitignore": "node_modules/\n.coverage\n"}
    contents |= {f"src/{n % 100}/{n}.txt": chance.randbytes(512).hex() for n in range(files)}
    stream += [
        f"M 644 inline {path}\ndata {len(text)}\n{text}\n".encode()
        for path, text in contents.items()
    ]
    git(folder, "init", "--bare", "--initial-branch=main")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=folder, input=b"".join(stream), check=True
    )
    return folder


def _plain_checkout(remote, folder):
    began = time.monotonic()
    git(folder, "clone", "--shared", remote, "app")
    return time.monotonic() - began
