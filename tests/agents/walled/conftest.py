"""These files test the sandbox's walls. `test_walls.py` runs them, on an island."""

import pytest
import uvloop

from tests.support import island


def pytest_asyncio_loop_factories():
    """The gateway's own loop, whose connections close differently from asyncio's."""
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def only_on_an_island():
    assert island.is_here(), "run tests/agents/test_walls.py instead"
