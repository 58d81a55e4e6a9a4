"""What laneway knows about particular agents."""

import shutil
import sys
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Preset:
    command: tuple[str, ...]


PRESETS = {
    "claude": Preset(("claude-agent-acp",)),
    "codex": Preset(("codex-acp",)),
    "gemini": Preset(("gemini", "--acp")),
    "opencode": Preset(("opencode", "acp")),
    "demo": Preset((sys.executable, "-m", "laneway.agents.demo")),
}


def installed() -> list[str]:
    """The presets of real agents whose command is on PATH."""
    return [name for name, p in PRESETS.items() if name != "demo" and shutil.which(p.command[0])]
