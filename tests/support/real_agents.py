"""The four real agents, set up to talk to the model stub and to nothing else.

They are looked for in `$LANEWAY_TEST_AGENTS`, by default `.tools/node_modules/.bin`. Nothing
here makes an agent ask for permission: that is the job of laneway's presets.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from laneway.agents.presets import PRESETS
from laneway.agents.spec import AgentSpec

NAMES = ("opencode", "codex", "claude", "gemini")
KEY = "dummy-model-key"


def find(name):
    """The agent's program. Skips the test if it is not installed."""
    default = Path(__file__).resolve().parents[2] / ".tools/node_modules/.bin"
    folder = Path(os.environ.get("LANEWAY_TEST_AGENTS") or default).absolute()
    program = shutil.which(PRESETS[name].command[0], path=folder)
    if program is None:
        pytest.skip(f"needs {name} in {folder}: `make tools` installs it")
    return Path(program)


def table(name, model_url, folder):
    """The keys of `[agents.NAME]`. The agent's own home and settings go into `folder`."""
    home, temporary = Path(folder, "home"), Path(folder, "tmp")
    env = {
        "PATH": os.pathsep.join([str(find(name).parent), os.environ["PATH"]]),
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "STARTED_BY": str(folder),
        "DO_NOT_TRACK": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "METADATA_SERVER_DETECTION": "none",
        # The stub refuses to be a proxy, so nothing that an agent tries leaves the loopback.
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), model_url),
    }
    for made in (home, temporary):
        made.mkdir(parents=True, exist_ok=True)
    # The preset would pass on the real keys of whoever runs the tests.
    for variable in os.environ.keys() & PRESETS[name].variables:
        env[variable] = KEY if variable.endswith(("_KEY", "_TOKEN")) else ""
    return {"preset": name, "env": env | _SETUPS[name](model_url, home)}


def toml(name, model_url, folder, agent=None):
    """The same table as text. More of its keys may follow."""
    keys = table(name, model_url, folder)
    env = ", ".join(f"{variable} = {json.dumps(value)}" for variable, value in keys["env"].items())
    return f'[agents.{agent or name}]\npreset = "{name}"\nenv = {{ {env} }}\n'


def spec(name, model_url, folder, **more):
    return AgentSpec(name, **table(name, model_url, folder), **more)


def add_server(name, home, url):
    """Put an MCP server in the operator's own settings for the agent."""
    if name == "codex":
        with (home / ".codex/config.toml").open("a") as config:
            config.write(f'[mcp_servers.tracker]\nurl = "{url}"\n')
        return
    file, key, kind = {
        "claude": (".claude/.claude.json", "mcpServers", "http"),
        "gemini": (".gemini/settings.json", "mcpServers", "http"),
        "opencode": (".config/opencode/opencode.json", "mcp", "remote"),
    }[name]
    (path := home / file).parent.mkdir(parents=True, exist_ok=True)
    settings = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(settings | {key: {"tracker": {"type": kind, "url": url}}}))


def _opencode(url, home):
    model = {"limit": {"context": 100_000, "output": 4000}, "cost": {"input": 1, "output": 5}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"m": model, "other": model},
    }
    config = {
        "model": "stub/m",
        "small_model": "stub/m",
        "enabled_providers": ["stub"],
        "share": "disabled",
        "provider": {"stub": provider},
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_PURE": "1",
        "npm_config_offline": "true",
        **{f"OPENCODE_DISABLE_{feature}": "1" for feature in off},
    }


def _codex(url, home):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(f"""\
model = "stub-model"
model_provider = "stub"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.stub]
name = "stub"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "STUB_KEY"
""")
    return {"CODEX_HOME": str(home / ".codex"), "STUB_KEY": KEY}


def _claude(url, home):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
        "ENABLE_TOOL_SEARCH": "false",
    }


def _gemini(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    (home / ".gemini").mkdir(exist_ok=True)
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    return {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": KEY,
        "GEMINI_MODEL": "gemini-2.5-flash",
    }


_SETUPS = {"opencode": _opencode, "codex": _codex, "claude": _claude, "gemini": _gemini}
