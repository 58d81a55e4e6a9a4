"""One agent, as the config describes it."""

from collections.abc import Mapping
from pathlib import Path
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
    cwd: Path | None = None
    """The operator's folder, which a lane works in or has a clone of."""
    hosts: tuple[str, ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    max_processes: int | None = None
    tools_host: str | None = None
    """Where the gateway serves its tools, which no proxy may come between."""

    @property
    def across_sessions(self) -> bool:
        return self.lanes_per_process is not None and self.protocol == "acp"

    def __repr__(self) -> str:
        """Without `env`, which holds secrets."""
        return f"AgentSpec({self.name!r})"
