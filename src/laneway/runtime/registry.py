"""The config in force, and the agents and outlets that it names: all that a reload changes."""

from dataclasses import dataclass, field

from laneway.config.schema import Config
from laneway.domain.errors import AgentError
from laneway.domain.text import literal
from laneway.domain.turns import Turn
from laneway.ports import Agent, Workspaces
from laneway.runtime.outbound.outlet import Outlet


@dataclass(slots=True)
class Registry:
    config: Config
    outlets: dict[str, Outlet] = field(default_factory=dict)
    agents: dict[str, Agent] = field(default_factory=dict)
    workspaces: dict[str, Workspaces] = field(default_factory=dict)
    retiring: dict[Agent, str] = field(default_factory=dict)
    """Agents that a reload has replaced or removed, with their names, until their turns end."""

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise AgentError(f"The config has no agent named {literal(name)}.")
        if name not in self.config.agents_here:
            raise AgentError(f"No machine that can run agent {literal(name)} is available.")
        return self.agents[name]

    def next_stage(self, turn: Turn) -> str | None:
        """The agent that gets this turn's answer instead of the thread."""
        agent = self.config.agents.get(turn.agent)
        return agent.forward_to if agent and not turn.options.awaited else None
