"""Who is calling a tool, and whom they can reach."""

from msgspec import Struct

from laneway.config.schema import Config
from laneway.domain import keys
from laneway.domain.access import may_use
from laneway.domain.conversation import TERMINAL_PLATFORM, Conversation
from laneway.domain.errors import LanewayError
from laneway.domain.keys import LaneKey
from laneway.domain.text import one_line
from laneway.domain.turns import Turn
from laneway.runtime.core import Core
from laneway.runtime.running.ticket import Ticket


class ToolError(LanewayError):
    """The call did nothing, for the reason that the agent is given."""


class Caller(Struct, frozen=True):
    core: Core
    ticket: Ticket

    @classmethod
    def in_lane(cls, core: Core, lane: LaneKey) -> "Caller":
        """Between turns there is no owner whose rights a call could use."""
        ticket = _head(core, lane)
        if ticket is None or ticket.outcome or not ticket.context.done():
            raise ToolError("These tools work only while your turn is running.")
        return cls(core, ticket)

    @property
    def turn(self) -> Turn:
        return self.ticket.turn

    def require_reachable(self, agent: str) -> None:
        others = _others(self.core.config, self.turn.agent, self.turn)
        if agent != self.turn.agent and agent not in others:
            choice = ", ".join(others) or "nobody"
            raise ToolError(f"You can't send to {one_line(agent)!r}. You can send to: {choice}.")


def colleagues_of(core: Core, lane: LaneKey) -> str:
    """Whom a lane can send to, in words for its model."""
    ticket, agents = _head(core, lane), core.config.agents
    others = _others(core.config, keys.split(lane)[1], ticket.turn if ticket else None)
    lines = [f"- {name}: {agents[name].description or ''}".removesuffix(": ") for name in others]
    return "\n".join(["Agents that you can send to:", *(lines or ["none"])])


def _head(core: Core, lane: LaneKey) -> Ticket | None:
    return next(iter(core.scheduler.lane(lane)), None)


def _others(config: Config, agent: str, turn: Turn | None) -> list[str]:
    """The agents in `send_to`, or else all, as far as the turn's owner may use them."""
    send_to = config.agents[agent].send_to if agent in config.agents else ()
    others = [n for n in config.agents if n != agent and (send_to is None or n in send_to)]
    # A turn from the config or the terminal is the operator's.
    if turn is None or not turn.sender or turn.address.platform == TERMINAL_PLATFORM:
        return others
    at = turn.address
    owner = Conversation(at.platform, at.account, at.chat, turn.sender, thread=at.thread)
    return [name for name in others if may_use(config.rules, owner, name)]
