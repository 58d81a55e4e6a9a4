"""What to run for an agent: its command, and an environment that holds nothing else of ours."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from laneway.agents.presets import Preset
from laneway.agents.spec import AgentSpec
from laneway.domain.errors import AgentError

_BASIC = re.compile(r"PATH|HOME|LANG|LANGUAGE|LC_[A-Z]+|NO_PROXY|no_proxy")
_PROXY = re.compile(r"(HTTP|HTTPS|ALL)_PROXY", re.IGNORECASE)
# Masking a value such as `1` or `true` would garble a message and protect nothing.
_SHORTEST_SECRET = 8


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
    basic = {name: value for name, value in os.environ.items() if _BASIC.fullmatch(name)}
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in preset.variables or _PROXY.fullmatch(name)
    }
    passwords = {name: secrets.token_urlsafe() for name in preset.passwords}
    private = inherited | passwords | dict(spec.env)
    env = basic | dict(preset.settings(spec.permissions, private)) | private

    word, *arguments = spec.command or preset.command
    found = shutil.which(os.path.expanduser(word), path=env.get("PATH"))  # noqa: PTH111
    if found is None:
        fix = "Check its `command`." if spec.command else f"Run `npm install -g {preset.package}`."
        raise AgentError(f"Agent {spec.name} can't start: no program `{word}` was found. {fix}")

    hidden = frozenset(
        value
        for name, value in private.items()
        if len(value) >= _SHORTEST_SECRET and not _BASIC.fullmatch(name)
    )
    return Program(spec.name, (str(Path(found).absolute()), *arguments), env, hidden)
