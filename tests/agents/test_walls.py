"""Runs the tests in `walled/`, where nothing can reach the machine's own network."""

from pathlib import Path

import pytest

from tests.support import island, real_agents, sandboxes

pytestmark = sandboxes.needs_sandbox

WALLED = Path(__file__).with_name("walled")


@pytest.mark.parametrize("user", island.USERS)
def test_the_network_and_the_limit_on_processes(user):
    island.run(user, WALLED / "network.py")


@pytest.mark.real_agent
@pytest.mark.parametrize("user", island.USERS)
@pytest.mark.parametrize("agent", real_agents.NAMES)
def test_two_people_keep_their_work_apart(agent, user):
    real_agents.find(agent)
    island.run(user, WALLED / "two_people.py", "-k", agent)


@pytest.mark.real_agent
@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_a_login_outlasts_its_tokens(agent):
    real_agents.find(agent)
    island.run("ordinary", WALLED / "logins.py", "-k", agent)


@pytest.mark.real_agent
def test_an_agent_asks_for_a_host_in_the_chat():
    real_agents.find("claude")
    island.run("ordinary", WALLED / "access.py")


def test_the_hosts_of_a_projects_setup():
    island.run("ordinary", WALLED / "setup.py")
