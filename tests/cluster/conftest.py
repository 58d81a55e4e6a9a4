import asyncio
import logging

import pytest

from tests.cluster.proxy import Proxy
from tests.cluster.rig import Nodes


@pytest.fixture
async def nodes(tmp_path, postgres, caplog):
    nodes = Nodes(tmp_path, postgres.new_database(migrated=True))
    yield nodes
    await asyncio.gather(*map(nodes.remove, nodes.nodes))
    records = caplog.get_records("call") + caplog.get_records("teardown")
    assert not [r.message for r in records if r.exc_info and r.levelno >= logging.ERROR]


@pytest.fixture
async def proxy(nodes):
    with Proxy(nodes.database_url) as proxy:
        yield proxy
        await asyncio.gather(*map(nodes.remove, nodes.nodes))
