"""Routing and access, with what the database knows added to what the config says."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain.access import Standing, standing
from laneway.domain.conversation import Address, Conversation, Message
from laneway.domain.projects import USUAL_TOPIC, Topic
from laneway.domain.routing import Route, route
from laneway.domain.rules import Rules
from laneway.store.chats import addresses, pairing
from laneway.store.chats.addresses import Known
from laneway.store.talk import chapters
from laneway.store.talk.chapters import Chapters
from laneway.store.transaction import Tx


class Resolution(Struct, frozen=True):
    conversation: Conversation
    base: Route
    """The route of the session's first chapter."""
    here: Known
    chat: Known
    session_chapters: Chapters
    lane_chapters: Chapters

    @property
    def route(self) -> Route:
        return self.base.in_chapter(self.session_chapters.current)

    @property
    def chapters(self) -> Chapters:
        """Those that decide the lane's context. A thread outlives its channel's fresh start."""
        return self.lane_chapters if self.base.placement.threaded else self.session_chapters

    @property
    def is_unread(self) -> bool:
        """Whether the thread holds messages from before the bot was brought in."""
        joining = self.here.last_turn_at is None and self.conversation.thread is not None
        return joining or self.here.unread_before is not None

    @property
    def lane_address(self) -> Address:
        """Where the choices are kept that decide what its lane works on."""
        address = self.conversation.address
        return address if self.base.placement.threaded else address.whole_chat

    @property
    def topic(self) -> Topic | None:
        """None where all is as usual. A project that is no longer on offer here doesn't count."""
        route = self.base
        chosen = (self.here if route.placement.threaded else self.chat).choices or {}
        if not (chosen or route.usual_project):
            return None
        project = chosen.get("project")
        project = project if project in route.projects else route.usual_project
        topic = Topic(project, None, int(chosen.get("chapter", 1)))
        topic = replace(topic, branch=chosen.get(topic.name_of_branch_choice))
        return None if topic == USUAL_TOPIC else topic

    @property
    def choices(self) -> Mapping[str, str]:
        return addresses.choices(self.here, self.chat)


def resolve(
    tx: Tx, rules: Rules, conversation: Conversation, *, overheard: bool = False
) -> Resolution:
    address = conversation.address
    here, chat = addresses.find(tx, address)
    if chat.former_chat:
        conversation = replace(conversation, former_chat=chat.former_chat)
    base = _route(rules, conversation, chat.agent, here.agent, overheard)
    of_session, of_lane = chapters.find(tx, base.placement.audience, base.placement.place)
    return Resolution(conversation, base, here, chat, of_session, of_lane)


@lru_cache(maxsize=1024)
def _route(
    rules: Rules, where: Conversation, of_chat: str | None, of_thread: str | None, overheard: bool
) -> Route:
    """With the agents that were chosen there. A thread's messages mostly have the same route."""
    chosen = ((where.address.whole_chat, of_chat), (where.address, of_thread))
    return route(rules, where, {at: agent for at, agent in chosen if agent}, overheard=overheard)


def standing_of(
    tx: Tx, rules: Rules, conversation: Conversation, message: Message | None = None
) -> Standing:
    bot, anonymous = (message.from_bot, message.anonymous) if message else (False, False)
    found = standing(rules, conversation, bot=bot, anonymous=anonymous)
    paired = found is Standing.STRANGER and pairing.is_paired(
        tx, conversation.account, conversation.sender
    )
    return Standing.MEMBER if paired else found


def is_still_allowed(tx: Tx, rules: Rules, where: Conversation, *, bot: bool = False) -> bool:
    """For someone who was. An account that has been removed still finishes what it owes."""
    if where.account not in rules.accounts:
        return True
    found = standing(rules, where, bot=bot)
    if found is Standing.STRANGER:
        return pairing.is_paired(tx, where.account, where.sender)
    return found >= Standing.MEMBER


def split_if_due(tx: Tx, found: Resolution) -> Resolution:
    """Apply a binding's rule for starting afresh, as a turn is admitted."""
    rule, session = found.base.split, found.session_chapters
    if rule is None:
        return found
    due = session.last_active is not None and rule.is_due(session.last_active, tx.now)
    number = session.latest + 1 if due else session.current
    chapters.turn_to(tx, session, number)
    return replace(found, session_chapters=replace(session, current=number))
