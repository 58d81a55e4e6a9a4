"""Runs the tests in `walled/`, where nothing can reach the machine's own network."""

from pathlib import Path

import pytest

from tests.support import island, sandboxes

pytestmark = sandboxes.needs_sandbox

WALLED = Path(__file__).with_name("walled")


@pytest.mark.parametrize("user", island.USERS)
def test_the_network_and_the_limit_on_processes(user):
    island.run(user, WALLED / "network.py")
