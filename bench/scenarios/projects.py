"""New threads on a large repository, and the room that finished ones take."""

import asyncio
import random
import statistics
import subprocess
import time
from functools import partial

from bench.rig import INSTANT, serving
from laneway.agents.workspaces.disk import size_of
from tests.support.repositories import git
from tests.support.served import eventually

# It installs a tenth as many files as the repository has, and leaves an ignored file behind.
SETUP = "mkdir -p node_modules && cp -r src/1? node_modules && touch .coverage"
_COMMITTER = "committer a <a@example.com> 1 +0000\ndata 0\n"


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


async def changes(run):
    """Turns and commands in one Slack thread on the project of `checkouts`, until their replies.

    `!diff` finds some files changed and as many added. `!pr` pushes them, as one commit, to a
    remote on this machine. Then the base moves, and another thread's turn follows it.
    """
    for files, branches in run.size([(500, 200), (5000, 2000)], [(100, 20)]):
        remote = large_repository(run, branches)
        project = {"url": str(remote), "setup": SETUP}
        async with serving(run, "slack", projects={"app": project}) as (gateway, on):
            seat, other = on.chats(2)
            command = partial(on.load.command, seat)
            await until_reserve_has(1, gateway)
            figures = {"new_thread_s": await on.load.ask(seat)}
            (clone,) = (src.parent for src in gateway.state.glob("worktrees/[0-9a-f]*/*/*/*/src"))
            await on.load.ask(other)
            await until_reserve_has(2, gateway)
            figures["turn_s"] = statistics.median([await on.load.ask(seat) for _ in range(5)])
            figures["empty_diff_s"] = await command("!diff", "Nothing has changed")
            for path in list(clone.glob("src/*/*.txt"))[:files]:
                path.with_suffix(".new").write_text(text := path.read_text())
                path.write_text(text[::-1])
            figures["diff_s"] = await command("!diff", "files")
            git(clone, "add", "--all")
            git(clone, "commit", "--message", "Change")
            figures["push_s"] = await command("!pr", "Pushed")
            git(remote, "update-ref", "refs/heads/main", git(clone, "rev-parse", "HEAD"))
            # Naming a branch has the gateway fetch at once.
            await command("!project app topic/0", "topic/0")
            figures["turn_on_new_base_s"] = await on.load.ask(other)
            figures["picked_branch_s"] = await on.load.ask(seat)
            figures["done_s"] = await on.load.command(other, "!done", "I released")
            began = time.monotonic()
            await gateway.run("workspaces", "list")
            figures["workspaces_list_s"] = time.monotonic() - began
            yield f"{files:,} files, {branches:,} branches", figures


async def until_reserve_has(spares, gateway):
    notes = "worktrees/.reserve/*/*.note"
    await eventually(lambda: len([*gateway.state.glob(notes)]) >= spares, timeout=600)


def large_repository(run, branches=0):
    """Files of about 1 KB, in 100 folders. Each branch has one commit of its own."""
    folder, files, chance = run.folder(), run.size(50_000, 2_000), random.Random(1)
    stream = [f"commit refs/heads/main\n{_COMMITTER}".encode()]
    contents = {".gitignore": "node_modules/\n.coverage\n"}
    contents |= {f"src/{n % 100}/{n}.txt": chance.randbytes(512).hex() for n in range(files)}
    stream += [
        f"M 644 inline {path}\ndata {len(text)}\n{text}\n".encode()
        for path, text in contents.items()
    ]
    stream += [
        f"commit refs/heads/topic/{n}\n{_COMMITTER}from refs/heads/main\n"
        f"M 644 inline src/{n % 100}/topic.txt\ndata <<END\n{n}\nEND\n".encode()
        for n in range(branches)
    ]
    git(folder, "init", "--bare", "--initial-branch=main")
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=folder, input=b"".join(stream), check=True
    )
    git(folder, "pack-refs", "--all")
    return folder


def _plain_checkout(remote, folder):
    began = time.monotonic()
    git(folder, "clone", "--shared", remote, "app")
    return time.monotonic() - began
