"""The real agents, on a git repository, against a model that answers at once."""

import asyncio
import secrets
import statistics
import time
from contextlib import asynccontextmanager

import psutil

from bench import probes
from bench.load import Seat
from bench.rig import serving
from bench.scenarios import projects
from tests.support import real_agents, sandboxes
from tests.support.model_stub import ModelStub
from tests.support.repositories import make_repository

MOST_MIB = 12 * 10**9 / probes.MIB
AT_ONCE = 4


async def new_thread(run):
    """With real agents: from a new Slack thread's message to the model, and to the first word.

    `cold` starts a process. `spare` is a new channel, which takes the warm spare. `same channel`
    may join its session's process. Each is a median, after one run that fills the disk caches.
    """
    for name in run.among(real_agents.NAMES):
        cold = None
        for spare, cases in ((False, ["cold"]), (True, ["spare", "same channel"])):
            async with _real(run, name, pool={"spare": spare}) as (gateway, on, stub):
                chat = on.standin.channel()
                await _first_turn(gateway, on, stub, chat)
                for case in cases:
                    times = []
                    for _ in range(run.size(3, 1)):
                        chat = chat if case == "same channel" else on.standin.channel()
                        times.append(await _first_turn(gateway, on, stub, chat))
                    to_model, to_word = map(statistics.median, zip(*times, strict=True))
                    cold = cold or to_model
                    figures = {"to_model_s": to_model, "first_word_s": to_word}
                    yield f"{name}, {case}", figures | {"share_of_cold": to_model / cold}


async def first_request(run):
    """With real agents, on the project of `checkouts`: from a Slack message to the model's request.

    The gateway has filled its reserve, and is at rest before each case. `first` is its first
    turn, `later` another thread of that channel, and `direct` a direct chat. In a `burst`, three
    threads of the channel begin a second apart, and the figure is that of the slowest. A fourth
    comes a second later still, and finds the reserve `empty`.
    """
    project = {"url": str(projects.large_repository(run)), "setup": projects.SETUP}
    for name in run.among(real_agents.NAMES):
        async with _real(run, name, projects={"app": project}) as (gateway, on, stub):
            channel, direct = on.standin.channel(), on.standin.direct(on.bot, on.standin.user(1))
            figures, cases = {}, {"first": channel, "later": channel, "direct": direct}
            for threads, (case, chat) in enumerate(cases.items()):
                await projects.until_reserve_has(max(1, threads), gateway)
                figures[f"{case}_s"], _ = await _first_turn(gateway, on, stub, chat)
            await projects.until_reserve_has(3, gateway)
            await _until_quiet(gateway)
            asked = (_to_model(on, stub, channel, after) for after in range(4))
            *burst, empty = (wait for wait, _ in await asyncio.gather(*asked))
            figures |= {"burst_s": max(burst), "empty_s": empty}
            yield name, figures


async def _first_turn(gateway, on, stub, chat):
    await _until_quiet(gateway)
    return await _to_model(on, stub, chat)


async def _to_model(on, stub, chat, after=0):
    """The seconds until the model is asked, and until the first word shows."""
    await asyncio.sleep(after)
    word, user = f"word{secrets.token_hex(4)}", on.standin.user(1)
    began = time.time()
    await on.standin.say(on.bot, chat, user, f"do: say {word}")
    request = await stub.arrival(word, timeout=120)
    await on.standin.post_with(word, timeout=120)
    return request.time - began, time.time() - began


async def open_threads(run):
    """With real agents: the PSS of all processes, with 20 and 100 threads of a channel open.

    Every thread has had a turn. By default a thread's context may be closed, to be resumed on its
    next turn. `one process each` keeps them all. A case that would need over 12 GB is skipped.
    """
    counts = run.size([AT_ONCE, 20, 100], [2, AT_ONCE])
    variants = {
        "default": ({}, {}),
        "one process each": ({"lanes_per_process": 1}, {"max_idle": counts[-1]}),
    }
    for name in run.among(real_agents.NAMES):
        for variant, (keys, pool) in variants.items():
            async with _real(run, name, keys, pool=pool) as (gateway, on, _):
                async for count, figures in _open(gateway, on, counts):
                    yield f"{name}, {variant}, {count} threads", figures


async def _open(gateway, on, counts):
    top_level = Seat(on.bot, on.standin.channel(), on.standin.user(1))
    limit = min(MOST_MIB, psutil.virtual_memory().available / probes.MIB)
    opened, used, for_each = 0, 0, 0
    for count in counts:
        if (expected := used + for_each * (count - opened)) > limit:
            yield count, {"skipped": f"it would need about {expected / 1024:.0f} GiB"}
            return
        await on.load.once_each([top_level] * (count - opened), AT_ONCE)
        await _until_quiet(gateway)
        processes = probes.tree(gateway.pid)
        now = probes.memory_mib(processes, "pss")
        opened, used, for_each = count, now, (now - used) / (count - opened)
        yield count, {"pss_mib": used, "processes": len(processes)}


@asynccontextmanager
async def _real(run, name, keys=None, **settings):
    folder = run.folder()
    async with ModelStub() as stub:
        table = real_agents.table(name, stub.url, folder) | (keys or {})
        table |= {"sandbox": sandboxes.KIND}
        if "projects" not in settings:
            table |= {"cwd": str(make_repository(folder / "app"))}
        settings |= {"agents": {name: table}, "turns": {}}
        async with serving(run, "slack", **settings) as (gateway, on):
            yield gateway, on, stub


async def _until_quiet(gateway):
    """Until a second passes in which all its processes together use under a tenth of a core."""
    for _ in range(30):
        processes = probes.tree(gateway.pid)
        before = probes.cpu_seconds(processes)
        await asyncio.sleep(1)
        if abs(probes.cpu_seconds(processes) - before) < 0.1:
            return
