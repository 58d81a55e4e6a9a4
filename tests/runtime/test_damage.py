"""A damaged page of the database shows, in the chat and to whatever watches the gateway."""

import aiohttp
import pytest

from laneway.domain.errors import DamagedStoreError
from laneway.store.sql import direct
from laneway.store.upkeep import integrity
from tests.runtime.rig import until
from tests.support.damage import damage

sqlite_only = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


async def health(rig):
    async with aiohttp.request("GET", f"{rig.url}/healthz") as response:
        return response.status


@sqlite_only
@pytest.mark.parametrize("table", ["messages", "turns", "history", "outbox"])
async def test_each_turn_fails_in_its_thread_and_the_gateway_is_unhealthy(rig, table, caplog):
    await rig.start()
    # A message that can't be stored would be told twice, if catching up brought it too.
    await until(lambda: rig.room.caught_up)
    damage(rig.folder / "state", table)
    for _ in range(2):
        assert len(rig.texts(await rig.ask("do: say hi"), "failure")) == 1
    assert rig.texts(await rig.ask("do: say hi", by="stranger")) == []
    assert await health(rig) == 503
    await rig.stop()
    assert "the database is damaged" in caplog.text
    caplog.clear()


@sqlite_only
async def test_damage_that_no_turn_meets_is_found_too(rig):
    await rig.start()
    await rig.gateway.upkeep.verify()
    assert await health(rig) == 200
    damage(rig.folder / "state", "files")
    await rig.gateway.upkeep.verify()
    assert await health(rig) == 503


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_a_damaged_page_of_postgresql_is_found(rig, database_url):
    await rig.start()
    await rig.db.read(integrity.verify, True)
    with direct.postgresql(database_url) as server:
        # The table is empty, so the server has no page of it cached.
        ((file,),) = server.execute("SELECT pg_relation_filepath('files')")
        ((folder,),) = server.execute("SHOW data_directory")
    with open(f"{folder}/{file}", "wb") as pages:  # noqa: PTH123
        pages.write(b"\xff" * 8192)
    with pytest.raises(DamagedStoreError, match="invalid page"):
        await rig.db.read(integrity.verify, True)
    assert await health(rig) == 503
