"""The main figures: every platform, and both databases."""

from bench.rig import STANDINS, laneway, stage, standard_figures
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
        return await standard_figures(run, laneway(run, on.bot, **settings), on, on.chats())
