"""The main figures: every platform, and both databases."""

from bench.load import direct_chats, threads_of_a_channel
from bench.rig import CHATS, STANDINS, laneway, stage, standard_figures
from tests.support.postgres import Postgres


async def platforms(run):
    """50 busy threads of a Slack or Discord channel, and 50 direct chats on Telegram.

    Start is from launch to connected, on existing state. Memory is the RSS of the gateway's
    processes without the agent, 5 s after a turn. Latency is from message to answer, one at a
    time. For throughput, each chat writes again when it is answered.
    """
    for platform in run.among(STANDINS):
        yield platform, await _measure(run, platform)


async def postgresql(run):
    """As `platforms`, on a PostgreSQL on this machine. The server's own cost isn't counted."""
    with Postgres() as server:
        yield "telegram", await _measure(run, "telegram", database=server.new_database())


async def _measure(run, platform, **settings):
    async with stage(platform) as on:
        seating = direct_chats if platform == "telegram" else threads_of_a_channel
        seats = seating(on.standin, on.bot, CHATS)
        return await standard_figures(run, laneway(run, on.bot, **settings), on, seats)
