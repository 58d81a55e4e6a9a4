"""One agent, as the config describes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from laneway.domain.work import Permissions


class McpServer(Struct, frozen=True):
    """One at a URL, or else a command that the agent starts."""

    name: str
    url: str | None = None
    headers: Mapping[str, str] = {}
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = {}


class AgentSpec(Struct, frozen=True):
    name: str
    preset: str | None = None
    command: tuple[str, ...] | None = None
    """Replaces the preset's command. One of the two is required."""
    protocol: Literal["acp", "plain"] = "acp"
    env: Mapping[str, str] = {}
    permissions: Permissions = "ask"
    lanes_per_process: int | None = None
    hosts: tuple[str, ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    max_processes: int | None = None
    tools_host: str | None = None
    """Where the gateway serves its tools, which no proxy may come between."""
    model: str | None = None
    effort: str | None = None
    instructions: str | None = None
    mcp: tuple[McpServer, ...] = ()

    @property
    def across_sessions(self) -> bool:
        return self.lanes_per_process is not None and self.protocol == "acp"

    def instructed(self, prompt: str) -> str:
        """For an agent whose system prompt can't take the instructions."""
        if not self.instructions:
            return prompt
        return f"Your instructions, from this bot's operator:\n{self.instructions}\n\n{prompt}"

    def __repr__(self) -> str:
        """Without `env`, which holds secrets."""
        return f"AgentSpec({self.name!r})"
