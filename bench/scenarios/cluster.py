"""Several nodes on one PostgreSQL. All of them, and the server, share this machine."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

import psutil
import psycopg

from bench import probes
from bench.rig import CHATS, laneway, stage
from tests.support.postgres import Postgres

_SLOTS = 8
_WAIT = 1


async def cluster(run):
    """Direct chats on Telegram, with one node and with three, each with its own agent process.

    Waiting: the agent takes 1 s, each node may run 8 turns, and 48 chats write again when
    answered. Instant: as `platforms`, with the CPU of all nodes and of the database. Latency: one
    message at a time.
    """
    cases = run.among(("waiting", "instant"))
    with Postgres() as server:
        if "waiting" in cases:
            one, three = [await _waiting(run, server, count) for count in (1, 3)]
            yield "waiting, 1 node", {"turns_per_s": one}
            yield "waiting, 3 nodes", {"turns_per_s": three, "times_one_node": three / one}
        if "instant" not in cases:
            return
        async with _nodes(run, server, 3, CHATS) as (url, nodes, on):
            seats = on.chats()
            await on.load.once_each(seats)
            yield "instant, 3 nodes", await _instant(run, url, nodes, on, seats)
            yield "latency, 3 nodes", await on.load.latency(seats, run.seconds)


@asynccontextmanager
async def _nodes(run, server, count, slots):
    url = server.new_database()
    turns = {"max_concurrent": 3 * slots, "progress": "quiet"}
    async with stage("telegram") as on, AsyncExitStack() as stack:
        nodes = [
            laneway(run, on.bot, database=url, turns=turns, node={"max_concurrent": slots})
            for _ in range(count)
        ]
        for node in nodes:
            await stack.enter_async_context(node)
        await nodes[0].connected(on.bot)
        yield url, nodes, on


async def _waiting(run, server, count):
    async with _nodes(run, server, count, _SLOTS) as (_, _, on):
        seats = on.chats(48)
        # All at once, so that the lanes spread as they do under load.
        await asyncio.gather(*(on.load.ask(seat, f"sleep {_WAIT}") for seat in seats))
        return await _turns_per_second(on, seats, run.size(15, 4), f"sleep {_WAIT}")


async def _instant(run, url, nodes, on, seats):
    with psycopg.connect(url) as connection:
        backend = psutil.Process(connection.info.backend_pid)
        server = backend.parent()
    groups = {
        "nodes": [process for node in nodes for process in probes.without_agent(node.pid)],
        "database": probes.tree(server.pid),
    }
    before = {name: probes.cpu_seconds(group) for name, group in groups.items()}
    posts, rate = len(on.standin.posts), await _turns_per_second(on, seats, run.seconds)
    turns = len(on.standin.posts) - posts
    return {"turns_per_s": rate} | {
        f"{name}_cpu_per_turn_ms": (probes.cpu_seconds(group) - before[name]) / turns * 1000
        for name, group in groups.items()
    }


async def _turns_per_second(on, seats, seconds, order=""):
    """Those that end in time count."""
    end = time.monotonic() + seconds

    async def keep_asking(seat):
        turns = -1
        while time.monotonic() < end:
            await on.load.ask(seat, order)
            turns += 1
        return turns

    return sum(await asyncio.gather(*map(keep_asking, seats))) / seconds
