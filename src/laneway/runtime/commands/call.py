"""What a chat command's handler is given."""

from collections.abc import Mapping

from msgspec import Struct

from laneway.config.schema import Config
from laneway.domain.conversation import Address, Message
from laneway.domain.errors import LanewayError
from laneway.domain.history import speaker_label
from laneway.domain.keys import lane_key
from laneway.domain.projects import USUAL_TOPIC
from laneway.domain.turns import visitors_place
from laneway.domain.work import Seat
from laneway.runtime.directory import Resolution
from laneway.runtime.questions import Answerer
from laneway.store.transaction import Tx
from laneway.store.work import background, turns
from laneway.store.work.background import Left
from laneway.store.work.turns import Record


class CommandError(LanewayError):
    """The command did nothing, for the reason given in Markdown."""


class Reply(Struct, frozen=True):
    text: str
    files: Mapping[str, bytes]
    """They are posted after the text, under these names."""


class Call(Struct, frozen=True):
    config: Config
    message: Message
    found: Resolution
    argument: str
    admin: bool

    @property
    def person(self) -> str:
        return self.config.rules.person_of(self.found.conversation)

    @property
    def speaker(self) -> str:
        return speaker_label(self.message.sender_name, self.message.conversation.sender)

    @property
    def answerer(self) -> Answerer:
        return Answerer(self.person, self.speaker, self.admin)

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

    @property
    def place(self) -> str:
        session, place = self.message.session, self.found.route.placement.place
        return visitors_place(session, place) if session else place

    def seat(self, agent: str) -> Seat:
        session = self.message.session or self.found.route.session(agent)
        return Seat(session, lane_key(agent, self.place), topic=self.found.topic or USUAL_TOPIC)

    def open_turns(self, tx: Tx) -> list[Record]:
        """Those that the command is about."""
        if not (self.in_thread or self.found.conversation.direct):
            return turns.open_in_chat(tx, self.target)
        found = turns.open_at(tx, self.address)
        if self.found.conversation.direct:
            # A person's lane may be running what they asked on another platform.
            for record in turns.open_in_place(tx, self.found.route.placement.place):
                if record.turn.owner == self.person and record.turn.address != self.address:
                    found.append(record)
        return found

    def background(self, tx: Tx) -> list[Left]:
        """What the turns that the command is about have left running."""
        threads = not (self.in_thread or self.found.conversation.direct)
        return background.at(tx, self.target, threads=threads)

    def require_admin_for_channel(self, what: str, *, whole: bool) -> None:
        if whole and not self.found.conversation.direct and not self.admin:
            raise CommandError(f"Only an admin can change {what} for a whole channel.")
