import asyncio
from contextlib import suppress

from tests.runtime.rig import until


async def test_a_wait_that_is_cancelled_at_once_gets_back_in_line_for_the_cap(nodes):
    nodes.settings = {"turns": {"progress": "quiet", "max_concurrent": 2}}
    lifecycle = (await nodes.add("a")).gateway.lifecycle
    await nodes.hold("first")
    (live,) = lifecycle.queue.open_turns()
    # As another node's would: one turn has the other slot, and one is in line.
    others = "SELECT n, worker, 1, n = 900 FROM slots, generate_series(900, 901) AS n"
    nodes.sql(f"INSERT INTO slots {others}")

    async def wait():
        async with lifecycle.waiting(live, "nothing"):
            await asyncio.Future()

    waiting = asyncio.create_task(wait())
    await asyncio.sleep(0)
    waiting.cancel()
    with suppress(asyncio.CancelledError):
        await waiting
    await until(lambda: nodes.sql("SELECT 1 FROM slots WHERE turn_id = 1 AND NOT held"))
    await asyncio.sleep(0.2)
    assert (live.phase, nodes.states()) == ("resuming", ["waiting"])
