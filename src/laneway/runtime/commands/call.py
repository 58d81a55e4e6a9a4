"""What a chat command's handler is given."""

from dataclasses import dataclass

from laneway.domain.conversation import Address, Message
from laneway.domain.errors import LanewayError
from laneway.domain.history import speaker_label
from laneway.domain.work import Seat
from laneway.runtime.approvals import Approvals
from laneway.runtime.core import Core
from laneway.runtime.directory import Resolution
from laneway.runtime.ticket import Ticket


class CommandError(LanewayError):
    """The command did nothing, for the reason given in Markdown."""


@dataclass(frozen=True, slots=True)
class Call:
    core: Core
    approvals: Approvals
    message: Message
    found: Resolution
    argument: str
    admin: bool
    at: float

    @property
    def person(self) -> str:
        return self.core.config.rules.person_of(self.found.conversation)

    @property
    def speaker(self) -> str:
        return speaker_label(self.message.sender_name, self.message.conversation.sender)

    @property
    def address(self) -> Address:
        return self.message.conversation.address

    @property
    def in_thread(self) -> bool:
        return self.message.conversation.thread is not None

    @property
    def target(self) -> Address:
        """What the command is about: its thread, or from the top level the whole chat."""
        return self.address if self.in_thread else self.address.whole_chat

    @property
    def agents(self) -> tuple[str, ...]:
        return (self.message.agent,) if self.message.agent else self.found.route.agents

    def seat(self, agent: str) -> Seat:
        return Seat(self.found.route.session(agent), self.found.route.lane(agent))

    def tickets(self) -> list[Ticket]:
        """The open turns that the command is about. Later messages are not its business."""
        where, route = self.found.conversation, self.found.route

        def concerns(ticket: Ticket) -> bool:
            turn = ticket.turn
            if where.direct and turn.place == route.placement.place and turn.owner == self.person:
                return True
            if where.direct or self.in_thread:
                return turn.address == self.address
            return turn.address.whole_chat == self.target

        tickets = self.core.scheduler.tickets()
        return [
            t for t in tickets if (t.turn.chain or t.turn.created_at <= self.at) and concerns(t)
        ]

    def require_admin_for_channel(self, what: str, *, whole: bool) -> None:
        if whole and not self.found.conversation.direct and not self.admin:
            raise CommandError(f"Only an admin can change {what} for a whole channel.")
