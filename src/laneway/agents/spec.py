"""One agent, as the config describes it."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from laneway.domain.work import Permissions


class AgentSpec(Struct, frozen=True):
    name: str
    preset: str | None = None
    command: tuple[str, ...] | None = None
    """Replaces the preset's command. One of the two is required."""
    protocol: Literal["acp", "plain"] = "acp"
    env: Mapping[str, str] = {}
    permissions: Permissions = "ask"
    lanes_per_process: int | None = None
    sandboxed: bool = True
    """It holds where the pool has a sandbox."""

    def __repr__(self) -> str:
        """Without `env`, which holds secrets."""
        return f"AgentSpec({self.name!r})"
