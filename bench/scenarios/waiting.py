"""What a person waits for, besides the agent."""

import asyncio
import json

from bench.rig import INSTANT, serving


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
