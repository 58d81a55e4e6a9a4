"""Lending a login, and knowing an agent's secrets. `walled/logins.py` has the real agents."""

import asyncio
import json
import time

import pytest

from laneway.agents.belongings import CLAUDE
from laneway.agents.sandbox import login as logins
from laneway.agents.spec import McpServer
from laneway.domain.errors import AgentError
from tests.agents.rig import until
from tests.agents.site import Thread
from tests.support.repositories import write
from tests.support.sandboxes import needs_sandbox


def claude_login(token, left=3600):
    expiry = (time.time() + left) * 1000
    oauth = {"accessToken": token, "refreshToken": f"refresh-{token}", "expiresAt": expiry}
    return json.dumps({"claudeAiOauth": oauth, "mcpOAuth": {"accessToken": "for-a-tracker"}})


class Operator:
    def __init__(self, folder):
        self.file, self.copy = folder / "login.json", folder / "sandbox/login.json"
        self.copy.parent.mkdir()
        self.renewals, self.revoked = 0, False
        self.login = logins.Login(CLAUDE.login, self.file, folder / "lock", self.renew)

    async def renew(self, renewed):
        self.renewals += 1
        await asyncio.sleep(0.01)
        if self.revoked:
            raise AgentError("Log in again.")
        self.file.write_text(claude_login("renewed"))
        assert renewed()


@pytest.fixture
async def operator(tmp_path):
    operator = Operator(tmp_path)
    yield operator
    operator.login.take_back(operator.copy)


async def test_turns_that_start_together_share_one_renewal(operator):
    operator.file.write_text(claude_login("old", left=100))
    operator.login.lend(operator.copy)
    await asyncio.gather(*(operator.login.freshen() for _ in range(5)))
    assert operator.renewals == 1
    lent = json.loads(operator.copy.read_text())
    assert lent.keys() == {"claudeAiOauth"}
    assert (lent["claudeAiOauth"]["accessToken"], lent["claudeAiOauth"]["refreshToken"]) == (
        "renewed",
        "",
    )


async def test_a_login_is_renewed_during_a_long_turn(operator, monkeypatch):
    monkeypatch.setattr(logins, "SECONDS_BETWEEN_LOOKS", 0.01)
    operator.file.write_text(claude_login("old", left=CLAUDE.login.renews_at + 0.1))
    operator.login.lend(operator.copy)
    await until(lambda: "renewed" in operator.copy.read_text())


async def test_a_dead_login_holds_up_one_turn_and_a_new_one_is_taken_up(operator, caplog):
    operator.revoked = True
    operator.file.write_text(claude_login("dead", left=-100))
    operator.login.lend(operator.copy)
    for _ in range(3):
        await operator.login.freshen()
    assert (operator.renewals, caplog.text.count("Log in again.")) == (1, 1)
    for text, lent in (('{"half', "dead"), ("[]", "dead"), (claude_login("new"), "new")):
        operator.file.write_text(text)
        await operator.login.freshen()
        assert f'"{lent}"' in operator.copy.read_text()


@needs_sandbox
async def test_a_login_reaches_a_running_sandbox_and_cannot_be_changed_from_there(site):
    lane, login = Thread(site.agent(preset="claude")), claude_login("access-token")
    assert not await lane.can("cat ~/.claude/.credentials.json")
    write(site.home, {".claude/.credentials.json": login})
    assert "access-token" in await lane.sh("cat ~/.claude/.credentials.json")
    await lane.sh("echo spoilt > ~/.claude/.credentials.json")
    assert (site.home / ".claude/.credentials.json").read_text() == login

    with_a_key = Thread(site.agent("other", preset="claude", env={"ANTHROPIC_API_KEY": "key"}))
    assert not await with_a_key.can("cat ~/.claude/.credentials.json")


async def test_secrets_are_keys_and_tokens_but_not_other_settings(site, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    settings = {"env": {"ANTHROPIC_AUTH_TOKEN": "from-settings"}, "model": "a-long-model-name"}
    write(site.home, {".claude/settings.json": json.dumps(settings)})
    write(site.home, {".claude/.credentials.json": claude_login("access-token")})
    env = {
        "MY_KEY": "from-the-config",
        "DB": "postgres://ann:a-password@db/x",
        "MODE": "production",
    }
    assert site.agent(preset="claude", env=env).secrets() == {
        *("from-settings", "from-the-config", "a-password"),
        *("access-token", "refresh-access-token", "for-a-tracker"),
    }


async def test_a_servers_secrets_are_known_wherever_the_config_puts_them(site):
    headers = {"X-API-Key": "in-a-header", "Authorization": "Basic a-basic-pair"}
    command = (
        "server",
        "--token",
        "after-option",
        "--api-key=in-an-option",
        "--log",
        "a-path/x",
    )
    servers = (
        McpServer("a", "https://a.example/mcp?apiKey=in-a-query&team=not-a-secret", headers),
        McpServer("b", command=command, env={"DB_TOKEN": "in-a-variable"}),
        McpServer("c", command=("server", "postgres://ann:a-password@db/x?sslmode=require")),
    )
    agent = site.agent(mcp=servers)
    assert agent.secrets() == {
        *("in-a-header", "a-basic-pair", "in-a-query", "a-password"),
        *("after-option", "in-an-option", "in-a-variable"),
    }
