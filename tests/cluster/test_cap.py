import asyncio
import threading
from contextlib import suppress

import pytest
from msgspec import json

from laneway.store.cluster.signals import MissedSome, SlotGranted
from laneway.store.cluster.slots import Claims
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


@pytest.mark.parametrize("news", [SlotGranted(1), MissedSome()], ids=["heard", "missed"])
async def test_a_grant_that_overtakes_the_commit_of_the_wait_still_starts_the_turn(
    nodes, monkeypatch, news
):
    nodes.settings = {"turns": {"progress": "quiet", "max_concurrent": 1}}
    gateway = (await nodes.add("a")).gateway
    nodes.sql("INSERT INTO slots SELECT 900, worker, 1, true FROM nodes")
    finish, asked, heard = Claims.finish, [], threading.Event()
    hear = gateway.hear

    def note(signal):
        hear(signal)
        if signal == news and len(asked) == 3:
            asyncio.get_running_loop().call_soon(heard.set)

    def hand_on_first(claims, tx):
        asked.append(claims)
        # The message finds no room, its start gets in line, and the third commit waits there.
        if len(asked) == 3:
            nodes.sql("DELETE FROM slots WHERE held")
            nodes.sql("UPDATE slots SET held = true")
            grant = json.encode(news).decode()
            nodes.sql("SELECT pg_notify('laneway_' || worker, %s) FROM nodes", grant)
            heard.wait(3)
        finish(claims, tx)

    monkeypatch.setattr(gateway, "hear", note)
    monkeypatch.setattr(Claims, "finish", hand_on_first)
    await nodes.answered("heron")
