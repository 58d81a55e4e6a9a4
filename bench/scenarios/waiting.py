"""What a person waits for, besides the agent."""

import asyncio
import json
import re
import statistics

from bench.load import PROGRESS, threads_of_a_channel
from bench.rig import INSTANT, STANDINS, serving, stage
from tests.support.served import Served

READY = re.compile(r"ready at (\d+\.\d+)")


async def behind(run):
    """A quick question in one Slack thread, a second after a three-minute turn began in another."""
    for mode in ("shared", "serial"):
        async with serving(run, "slack", sessions={"threads": mode}) as (_, on):
            busy, other = on.chats(2)
            await on.load.once_each([busy, other])
            long_turn = asyncio.create_task(on.load.ask(busy, f"sleep {run.size(180, 3)}"))
            await asyncio.sleep(1)
            waited = await on.load.ask(other)
            long_turn.cancel()
            yield mode, {"answer_ms": waited * 1000}


async def hops(run):
    """What a second agent adds to a turn on Telegram, by `forward_to` and by `sessions_send`.

    `sessions_send` waits for the result, over an MCP connection that is already open.
    """
    agents = {"first": INSTANT, "second": INSTANT}
    send = f"call sessions_send {json.dumps({'agent': 'second', 'message': 'ping 0'})}"
    cases = {
        "no hop": (agents, ""),
        "forward_to": (agents | {"first": INSTANT | {"forward_to": "second"}}, ""),
        "sessions_send": (agents, send),
    }
    alone = None
    for name, (team, order) in cases.items():
        async with serving(run, "telegram", agents=team) as (_, on):
            seats = on.chats(1)
            await on.load.ask(seats[0], order)
            figures = await on.load.latency(seats, run.seconds, order)
        alone = alone or figures["median_ms"]
        yield name, figures | {"added_ms": figures["median_ms"] - alone}


async def paced(run):
    """30 people write at once, each in a thread of one channel, with pacing on and 4 slots.

    Each turn streams for 20 s. Every fifth asks for permission halfway, which is given 2 s after
    it is shown. The stand-in enforces its platform's limits. A post is late by the time from when
    the agent had it ready until the chat showed it.
    """
    for platform in run.among(STANDINS):
        async with stage(platform) as on:
            standin = on.standin
            standin.enforce_rates = True
            config = {"agents": {"instant": INSTANT}, "turns": {"max_concurrent": 4}}
            config["accounts"] = {on.bot.name: on.bot.config | {"allow": ["*"]}}
            seats = threads_of_a_channel(standin, on.bot, run.size(30, 2))
            late = {"answer": [], "approval": []}
            async with Served(run.folder(), config) as gateway:
                await gateway.connected(on.bot)
                await asyncio.gather(
                    *(
                        _work(on, seat, run.size(20, 2), n % 5 == 0, late)
                        for n, seat in enumerate(seats)
                    )
                )
            figures = {}
            for kind, seconds in late.items():
                figures[f"{kind}_median_s"] = statistics.median(seconds)
                figures[f"{kind}_worst_s"] = max(seconds)
            yield platform, figures


async def _work(on, seat, seconds, asks, late):
    async def shown(kind):
        def is_it(post):
            is_here = post.thread == seat.thread and not post.text.startswith(PROGRESS)
            return (
                is_here and READY.search(post.text) and bool(post.buttons) == (kind == "approval")
            )

        (post, *_) = await on.standin.until(lambda: [*filter(is_it, on.standin.posts[after:])], 900)
        late[kind].append(post.at - float(READY.search(post.text)[1]))
        return post

    text, after = f"ping 0 work {seconds} {int(asks)}", 0
    await on.standin.say(seat.bot, seat.chat, seat.user, text, thread=seat.thread)
    if asks:
        card = await shown("approval")
        after = on.standin.posts.index(card) + 1
        await asyncio.sleep(2)
        await on.standin.press(seat.bot, card, seat.user, next(iter(card.buttons.values())))
    await shown("answer")
