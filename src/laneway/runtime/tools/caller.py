"""Who is calling a tool, and whom they can reach."""

from msgspec import Struct

from laneway.config.schema import Config
from laneway.domain.access import may_use
from laneway.domain.conversation import Conversation
from laneway.domain.errors import LanewayError
from laneway.domain.text import one_line
from laneway.domain.turns import Turn
from laneway.runtime.turns.open_turn import OpenTurn, Prompted


class ToolError(LanewayError):
    """The call did nothing, for the reason that the agent is given."""


class Caller(Struct, frozen=True):
    live: OpenTurn
    prompted: Prompted
    config: Config

    @property
    def turn(self) -> Turn:
        return self.live.turn

    def require_reachable(self, agent: str) -> None:
        others = _others(self.config, self.turn.agent, self.turn)
        if agent != self.turn.agent and agent not in others:
            choice = ", ".join(others) or "nobody"
            raise ToolError(f"You can't send to {one_line(agent)!r}. You can send to: {choice}.")


def colleagues(config: Config, agent: str, turn: Turn | None) -> str:
    """Whom an agent can send to, in words for its model."""
    others, agents = _others(config, agent, turn), config.agents
    lines = [f"- {name}: {agents[name].description or ''}".removesuffix(": ") for name in others]
    return "\n".join(["Agents that you can send to:", *(lines or ["none"])])


def _others(config: Config, agent: str, turn: Turn | None) -> list[str]:
    """The agents in `send_to`, or else all, as far as the turn's owner may use them."""
    send_to = config.agents[agent].send_to if agent in config.agents else ()
    others = [n for n in config.agents if n != agent and (send_to is None or n in send_to)]
    # A turn with no sender comes from the config, and so is the operator's.
    if turn is None or not turn.sender or config.rules.traits_at(turn.address).operator_only:
        return others
    at = turn.address
    owner = Conversation(at.platform, at.account, at.chat, turn.sender, thread=at.thread)
    return [name for name in others if may_use(config.rules, owner, name)]
