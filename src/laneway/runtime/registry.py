"""The config in force, and the agents and outlets that it names: all that a reload changes."""

import math
from time import monotonic

from msgspec import Struct, field

from laneway.config.schema import Config
from laneway.domain.errors import AgentError
from laneway.domain.masking import Mask
from laneway.domain.text import literal
from laneway.domain.turns import Turn
from laneway.ports import Agent, Workspaces
from laneway.runtime.outbound.outlet import Outlet
from laneway.values import secrets_in

# A login is renewed without our knowing, and looking at it means reading files.
_SECONDS_BETWEEN_LOOKS = 1
_MOST_FORMER_SECRETS = 100


class Registry(Struct, eq=False):
    config: Config
    outlets: dict[str, Outlet] = field(default_factory=dict)
    agents: dict[str, Agent] = field(default_factory=dict)
    workspaces: dict[str, Workspaces] = field(default_factory=dict)
    retiring: dict[Agent, str] = field(default_factory=dict)
    """Agents that a reload has replaced or removed, with their names, until their turns end."""
    _secrets: dict[str, None] = field(default_factory=dict)
    """Oldest first. One that has been replaced may still be valid, and in an agent's context."""
    _mask: Mask = field(default_factory=Mask)
    _mask_expires_at: float = -math.inf

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise AgentError(f"The config has no agent named {literal(name)}.")
        if name not in self.config.agents_here:
            raise AgentError(f"No machine that can run agent {literal(name)} is available.")
        return self.agents[name]

    def mask(self) -> Mask:
        """For the gateway's own secrets, and every agent's keys and login."""
        if monotonic() > self._mask_expires_at:
            self._mask_expires_at = monotonic() + _SECONDS_BETWEEN_LOOKS
            # An agent's `env` also holds ordinary values, so the agent says which are secret.
            now = {*secrets_in(dict(self.config) | {"agents": None})}
            now.update(*(agent.secrets() for agent in self.agents.values()))
            if not now <= self._secrets.keys():
                former = [secret for secret in self._secrets if secret not in now]
                self._secrets = dict.fromkeys([*former[-_MOST_FORMER_SECRETS:], *now])
                self._mask = Mask(self._secrets)
        return self._mask

    def next_stage(self, turn: Turn) -> str | None:
        """The agent that gets this turn's answer instead of the thread."""
        agent = self.config.agents.get(turn.agent)
        return agent.forward_to if agent and not turn.options.awaited else None
