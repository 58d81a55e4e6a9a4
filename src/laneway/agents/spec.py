"""One agent, as the config describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from laneway.domain.work import Permissions


@dataclass(frozen=True, slots=True)
class AgentSpec:
    name: str
    preset: str | None = None
    command: tuple[str, ...] | None = None
    """Replaces the preset's command. One of the two is required."""
    protocol: Literal["acp", "plain"] = "acp"
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    permissions: Permissions = "ask"
    lanes_per_process: int | None = None
    sandboxed: bool = True
    """It holds where the pool has a sandbox."""
