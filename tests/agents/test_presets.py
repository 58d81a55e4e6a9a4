import json
import shlex

import pytest

from laneway.agents.presets import PRESETS, Preset, installed, preset_for
from laneway.agents.program import program_for
from laneway.agents.spec import AgentSpec


def env_of(preset, **spec):
    return program_for(AgentSpec("a", command=("/bin/sh",), **spec), PRESETS[preset]).env


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("opencode acp", "opencode"),
        ("/opt/bin/opencode.exe acp", "opencode"),
        ("bunx opencode-ai@latest acp", "opencode"),
        ("npx -y @agentclientprotocol/claude-agent-acp@0.117.1", "claude"),
        ("/usr/bin/npx @zed-industries/codex-acp", "codex"),
        ("node /x/node_modules/@agentclientprotocol/codex-acp/dist/index.js", "codex"),
        ("pnpm dlx @google/gemini-cli --acp", "gemini"),
        ("env A=1 gemini --acp", "gemini"),
        ("my-agent --model gemini", None),
        ("/home/gemini/bin/agent", None),
        ("npx my-agent --model gemini", None),
        ("node agent.js --like opencode", None),
    ],
)
def test_a_known_agent_is_recognised_by_its_command(command, name):
    preset = preset_for(AgentSpec("a", command=tuple(shlex.split(command))))
    assert preset == PRESETS.get(name, Preset())


def test_installed_lists_real_agents_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert installed() == []
    (tmp_path / "opencode").touch(0o755)
    assert installed() == ["opencode"]


@pytest.mark.parametrize("permissions", ["ask", "deny"])
def test_opencode_asks_and_has_no_subagents_to_hang(permissions):
    rules = json.loads(env_of("opencode", permissions=permissions)["OPENCODE_PERMISSION"])
    assert (rules["bash"], rules["edit"], rules["task"]) == ("ask", "ask", "deny")


def test_each_opencode_process_has_its_own_password():
    assert len({env_of("opencode")["OPENCODE_SERVER_PASSWORD"] for _ in range(2)}) == 2


def test_codex_is_told_to_use_a_key_only_if_it_has_one(monkeypatch):
    for name in PRESETS["codex"].variables:
        monkeypatch.delenv(name, raising=False)
    assert "DEFAULT_AUTH_REQUEST" not in env_of("codex")
    assert "api-key" in env_of("codex", env={"CODEX_API_KEY": "k"})["DEFAULT_AUTH_REQUEST"]


@pytest.mark.parametrize(
    ("preset", "own", "permissions", "mode"),
    [
        ("claude", "auto", "ask", "default"),
        ("claude", "auto", "allow", "default"),
        ("claude", "bypassPermissions", "deny", "default"),
        ("codex", "read-only", "ask", "read-only"),
        ("codex", "agent-full-access", "ask", "workspace-write"),
        ("codex", "agent-full-access", "allow", "agent-full-access"),
        ("gemini", "yolo", "ask", "default"),
        ("demo", "any", "ask", "any"),
    ],
)
def test_an_agents_own_mode_stays_only_if_it_obeys_permissions(preset, own, permissions, mode):
    assert PRESETS[preset].usual_mode(own, permissions) == mode
