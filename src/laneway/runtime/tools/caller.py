"""Who is calling a tool."""

from dataclasses import dataclass

from laneway.domain.access import may_use
from laneway.domain.conversation import Conversation
from laneway.domain.errors import LanewayError
from laneway.domain.keys import LaneKey
from laneway.domain.turns import Turn
from laneway.runtime.core import Core
from laneway.runtime.ticket import Ticket


class ToolError(LanewayError):
    """The call did nothing, for the reason that the agent is given."""


@dataclass(frozen=True, slots=True)
class Caller:
    core: Core
    ticket: Ticket

    @classmethod
    def in_lane(cls, core: Core, lane: LaneKey) -> "Caller":
        """Between turns there is no owner whose rights a call could use."""
        ticket = next(iter(core.scheduler.lane(lane)), None)
        if ticket is None or ticket.outcome or not ticket.context.done():
            raise ToolError("These tools work only while your turn is running.")
        return cls(core, ticket)

    @property
    def turn(self) -> Turn:
        return self.ticket.turn

    def reachable_agents(self) -> list[str]:
        """Those that the turn's owner may use, narrowed by the calling agent's `send_to`."""
        config, turn, at = self.core.config, self.turn, self.turn.address
        send_to = config.agents[turn.agent].send_to
        owner = Conversation(at.platform, at.account, at.chat, turn.sender, thread=at.thread)
        return [
            name
            for name in config.agents
            if name == turn.agent
            or (
                (send_to is None or name in send_to)
                and (not turn.sender or may_use(config.rules, owner, name))
            )
        ]

    def require_reachable(self, agent: str) -> None:
        if agent not in (reachable := self.reachable_agents()):
            others = ", ".join(name for name in reachable if name != self.turn.agent)
            raise ToolError(f"You can't send to {agent!r}. You can send to: {others or 'nobody'}.")
