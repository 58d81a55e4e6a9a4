"""What `doctor` says of an agent's sandbox."""

import json

from laneway.cli.doctor.agents import check_agent
from laneway.config.load import load_config
from tests.support import scripted_agent
from tests.support.repositories import make_repository, write
from tests.support.sandboxes import needs_sandbox

pytestmark = needs_sandbox


async def findings(folder, more):
    (folder / "home").mkdir(exist_ok=True)
    table = f"command = {json.dumps(scripted_agent.command())}\nenv.HOME = '{folder}/home'\n{more}"
    write(folder, {"config/laneway.toml": f"state_dir = 'state'\n[agents.coder]\n{table}"})
    found = await check_agent(load_config(folder / "config/laneway.toml"), "coder", ask=False)
    return [f"{one.level}: {one.text}" for one in found]


async def test_it_names_what_an_agent_cannot_reach(tmp_path):
    home = tmp_path / "home"
    servers = {"a": {"url": "https://mcp.example.com/x"}, "b": {"command": f"{home}/mcp/run"}}
    write(home, {".ssh/id": "", ".npmrc": "", "mcp/run": "", "data/set": "", "key.json": ""})
    write(home, {".claude.json": json.dumps({"mcpServers": servers})})
    more = f"""
        preset = "claude"
        hosts = ["docs.example.com"]
        read = ["../home/.npmrc", "../home/data"]
        env.DATA = "{home}/data/set"
        env.CREDENTIALS = "{home}/key.json"
        env.DATABASE_URL = "postgres://localhost:5432/app"
    """
    assert await findings(tmp_path, more) == [
        "ok: it starts, and opens a session",
        "ok: of the network it reaches only api.anthropic.com, docs.example.com, "
        "platform.claude.com",
        f"ok: it can't see {home}/.ssh, unless `read` lists them",
        f"warning: its settings name {home}/key.json, {home}/mcp/run, which it can't see",
        "warning: its settings name localhost:5432, mcp.example.com, which it can't reach",
    ]


async def test_it_says_when_and_why_auto_asks(tmp_path):
    app, acts = make_repository(tmp_path / "app"), 'warning: "auto" acts as "ask", because'
    auto = f'permissions = "auto"\ncwd = "{app}"\n'
    assert acts not in str(await findings(tmp_path, auto))
    for more, cause in (
        ('workspace = "shared"', f"it can change your own files in {app}"),
        ('hosts = ["*"]', "it can reach any host"),
        ('sandbox = "none"', "it has no sandbox"),
    ):
        assert f"{acts} {cause}" in await findings(tmp_path, auto + more)


async def test_it_finds_a_cwd_that_holds_the_config(tmp_path):
    assert "holds laneway's config or state" in (await findings(tmp_path, 'cwd = "."'))[-1]
