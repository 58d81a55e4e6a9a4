"""What to run for an agent: its command, and an environment that holds nothing else of ours."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from laneway.agents import documents
from laneway.agents.presets import Preset
from laneway.agents.spec import AgentSpec
from laneway.domain.errors import AgentError
from laneway.domain.masking import SHORTEST_SECRET

PROXY_VARIABLE = re.compile(r"(HTTP|HTTPS|ALL|NO)_PROXY", re.IGNORECASE)
CA_VARIABLES = (
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
)

_BASIC = re.compile(
    "|".join(("PATH|HOME|LANG|LANGUAGE|LC_[A-Z]+|NO_PROXY|no_proxy", *CA_VARIABLES))
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Program(Struct, frozen=True):
    name: str
    """The agent's name in the config."""
    command: tuple[str, ...]
    env: Mapping[str, str]
    secrets: frozenset[str]

    def __repr__(self) -> str:
        """Without the secrets."""
        return f"Program({self.name!r}, {self.command!r})"

    def mask(self, text: str, tokens: Iterable[str] = ()) -> str:
        """Make something that the program wrote fit for a log or a chat."""
        for secret in sorted(self.secrets.union(tokens), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def program_for(spec: AgentSpec, preset: Preset) -> Program:
    """Look the agent up afresh, so that installing it needs no restart."""
    passwords = {name: secrets.token_urlsafe() for name in preset.passwords}
    given = passwords | environment_for(spec, preset)
    env = dict(preset.settings(spec.permissions, given)) | given

    word, *arguments = spec.command or preset.command
    found = shutil.which(os.path.expanduser(word), path=env.get("PATH"))  # noqa: PTH111
    if found is None:
        fix = "Check its `command`." if spec.command else f"Run `npm install -g {preset.package}`."
        raise AgentError(f"Agent {spec.name} can't start: no program `{word}` was found. {fix}")

    hidden = frozenset(
        value
        for name, value in given.items()
        if len(value) >= SHORTEST_SECRET and not _BASIC.fullmatch(name)
    )
    hidden |= documents.secrets_of(spec.mcp)
    return Program(spec.name, (str(Path(found).absolute()), *arguments), env, hidden)


def environment_for(spec: AgentSpec, preset: Preset) -> dict[str, str]:
    """What the agent inherits from the gateway, and its own `env`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in preset.variables or _BASIC.fullmatch(name) or PROXY_VARIABLE.fullmatch(name)
    }
    tools = [spec.tools_host] if spec.tools_host else []
    return with_direct_hosts(inherited | dict(spec.env), *tools)


def with_direct_hosts(env: dict[str, str], *hosts: str) -> dict[str, str]:
    """Keep the loopback and these hosts away from any proxy, which would see each lane's token."""
    named = f"{env.get('no_proxy', '')},{env.get('NO_PROXY', '')}".replace(",", " ").split()
    direct = "*" if "*" in named else ",".join(dict.fromkeys([*named, *_LOOPBACK, *hosts]))
    return env | {"NO_PROXY": direct, "no_proxy": direct}


def settings_of(preset: Preset, env: Mapping[str, str]) -> list[documents.Document]:
    """The operator's settings for this agent."""
    paths = [file.operators(env) for file in preset.belongings.settings()]
    named = [Path(env[name]) for name in preset.settings_variables if env.get(name)]
    return [document for path in (*paths, *named) if (document := documents.read(path))]
