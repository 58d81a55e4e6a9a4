"""These files test the sandbox's walls. `test_walls.py` runs them, on an island."""

import pytest

from tests.support import island


@pytest.fixture(autouse=True)
def only_on_an_island():
    assert island.is_here(), "run tests/agents/test_walls.py instead"
