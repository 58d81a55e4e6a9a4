"""Which hosts a project's `setup` reaches. The server is the test's own."""

import pytest
from aiohttp import web
from msgspec.structs import replace

from laneway.domain.projects import Topic
from tests.support.projects import team_in
from tests.support.repositories import commit, git, seat, write

INSTALL = """
mkdir -p node_modules
test -e node_modules/plugin && sh node_modules/plugin
test -e node_modules/$(cat needs) || curl -sfm 20 -o node_modules/$(cat needs) docs.example.com/$(cat needs)
"""  # noqa: E501


@pytest.fixture
async def asked():
    async def handle(request):
        paths.append(request.path)
        return web.Response(text="a package")

    paths = []
    await (runner := web.ServerRunner(web.Server(handle))).setup()
    await web.TCPSite(runner, "0.0.0.0", 80).start()
    yield paths
    await runner.cleanup()


@pytest.fixture
async def team(tmp_path):
    async with team_in(tmp_path) as team:
        commit(team.remote, {"needs": "first", "install.sh": INSTALL})
        team.configure(setup="sh install.sh")
        yield team


async def test_the_bases_own_code_reaches_public_hosts_and_the_agents_does_not(team, asked):
    cwd = await team.turn(seat())
    write(cwd, {"node_modules/plugin": "curl -sm 20 docs.example.com/secret", "run.log": "kept"})
    commit(team.remote, {"needs": "second"})
    team.let_a_minute_pass()
    await team.turn(seat())

    assert asked == ["/first", "/second"]
    assert (team.readied.remade, team.readied.notices) == (True, ())
    assert await team.sh(seat(), "cat run.log node_modules/second") == "kepta package"


async def test_another_branch_gets_the_bases_packages_and_only_the_lanes_hosts(team, asked):
    git(team.remote, "switch", "-c", "fix")
    commit(team.remote, {"needs": "other"})
    git(team.remote, "switch", "main")
    cwd = await team.turn(replace(seat(), topic=Topic("app", "fix")))
    assert asked == ["/first"]
    assert (cwd / "node_modules/first").exists()
    assert "setup exited with status 22" in team.readied.notices[0]

    await team.turn(replace(seat("2"), topic=Topic("app", "fix")), ["docs.example.com"])
    assert (asked[-1], team.readied.notices) == ("/other", ())
