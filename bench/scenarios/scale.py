"""Many of one thing, each beside fewer: a turn should cost the same."""

from functools import partial
from itertools import cycle, islice
from uuid import uuid4

from bench import probes
from bench.load import direct_chats
from bench.rig import STANDINS, laneway, restart, serving, settled_memory, stage, standard_figures
from tests.support.served import eventually


async def history(run):
    """A Slack channel grows to 100,000 turns, in 50 threads, all through the gateway."""
    async with serving(run, "slack") as (gateway, on):
        threads = on.chats()
        for step in _steps(run.size([1000, 10_000, 100_000], [300, 3000])):
            seats = islice(cycle(threads), len(step))
            yield f"{step.stop:,} turns", await _grow(run, gateway, on, seats, step, threads[0])


async def lanes(run):
    """A Slack channel grows to 10,000 lanes, each opened by a top-level message."""
    async with serving(run, "slack") as (gateway, on):
        (oldest,) = on.chats(1)
        await on.load.ask(oldest)
        for step in _steps(run.size([1000, 10_000], [100, 1000])):
            seats = [oldest._replace(thread=None)] * len(step)
            yield f"{step.stop:,} lanes", await _grow(run, gateway, on, seats, step, oldest)


async def erasure(run):
    """`!forget` of a Slack message that 300 and 3,000 threads have since been told of.

    The CPU time counts until the agent's transcripts, one for each thread, are gone and the gateway
    is at rest. Before that, `!remember` keeps a note and `!memory` lists it.
    """
    for count in run.size([300, 3000], [100]):
        async with serving(run, "slack") as (gateway, on):
            (seat,) = on.chats(1)
            said = await on.standin.say(on.bot, seat.chat, seat.user, "ping 0")
            await on.standin.post_with("pong 0")
            await on.load.once_each([seat._replace(thread=None)] * count)
            (transcripts,) = gateway.state.glob("transcripts/*")
            for _ in range(count):
                (transcripts / f"{uuid4()}.jsonl").touch()
            command = partial(on.load.command, seat)
            figures = {"remember_ms": await command("!remember Tuesdays", "Kept") * 1000}
            figures["memory_ms"] = await command("!memory", "Tuesdays") * 1000
            link = f"https://team.slack.com/archives/{seat.chat}/p{said.id.replace('.', '')}"
            with probes.cost(gateway.pid) as used:
                figures["forget_ms"] = await command(f"!forget {link}", "Forgotten") * 1000
                await eventually(lambda folder=transcripts: not any(folder.iterdir()), 600)
                while await probes.idle_cpu_percent(gateway.pid, 0.5) > 5:
                    pass
            yield f"{count:,} threads", figures | {"cpu_s": used.cpu}


def _steps(totals):
    return map(range, [0, *totals], totals)


async def _grow(run, gateway, on, seats, step, old_thread):
    with probes.cost(gateway.pid) as used:
        await on.load.once_each(seats)
    figures = {
        "turns_per_s": len(step) / used.seconds,
        "cpu_per_turn_ms": used.cpu / len(step) * 1000,
        "memory_mib": await settled_memory(run, gateway),
        # The rest is the helpers around each of the agent's processes, which the pool bounds.
        "main_process_mib": probes.memory_mib(probes.tree(gateway.pid)[:1]),
    }
    for name, seat in (("old", old_thread), ("new", old_thread._replace(thread=None))):
        latency = await on.load.latency([seat], run.size(2, 0.5))
        figures[f"{name}_thread_ms"] = latency["median_ms"]
    return figures | {"start_s": await restart(gateway, on.standin, [on.bot])}


async def bindings(run):
    """The Telegram load of `platforms`, with a binding for each of 100 and of 1,000 people."""
    for count in (100, 1000):
        async with stage("telegram") as on:
            people = map(on.standin.user, range(count, 0, -1))
            bound = [{"account": on.bot.name, "peer": p, "agents": ["instant"]} for p in people]
            gateway = laneway(run, on.bot, bindings=bound)
            yield f"{count:,} bindings", await standard_figures(run, gateway, on, on.chats())


async def accounts(run):
    """As `platforms`, with 50 accounts that have one direct chat each."""
    for platform in run.among(STANDINS):
        async with stage(platform) as on:
            bots = [on.standin.add_bot(f"bench{number}") for number in range(50)]
            seats = [seat for bot in bots for seat in direct_chats(on.standin, bot, 1)]
            yield platform, await standard_figures(run, laneway(run, *bots), on, seats)


async def schedules(run):
    """A gateway at rest with up to 10,000 cron schedules in its config, none of them due."""
    for count in (0, 1000, 10_000):
        listed = [
            {"name": f"s{n}", "cron": f"{n % 60} {n % 24} 29 2 *", "timezone": "Asia/Seoul"}
            | {"prompt": "Report.", "to": f"telegram:bench:{n + 1}"}
            for n in range(count)
        ]
        async with serving(run, "telegram", schedules=listed) as (gateway, on):
            figures = {"start_s": await restart(gateway, on.standin, [on.bot])}
            figures["memory_mib"] = await settled_memory(run, gateway)
            figures["idle_cpu_percent"] = await probes.idle_cpu_percent(
                gateway.pid, run.size(65, 2)
            )
            yield f"{count:,} schedules", figures | await on.load.latency(on.chats(1), 1)
