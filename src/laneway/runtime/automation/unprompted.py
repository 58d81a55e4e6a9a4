"""Turns that nobody addressed to the bot: from a schedule, a webhook or a watch."""

from msgspec.structs import replace

from laneway.domain.conversation import Address, Conversation
from laneway.domain.errors import RefusedError
from laneway.domain.projects import Topic
from laneway.domain.rules import Rules
from laneway.domain.turns import Options, Origin, Turn
from laneway.ports import Locates
from laneway.runtime import directory
from laneway.runtime.directory import Resolution
from laneway.runtime.registry import Registry
from laneway.store.transaction import Tx


async def locate(registry: Registry, address: Address) -> Conversation:
    """Only the platform knows whether an address is direct or private, and so whose it is."""
    account = registry.config.rules.accounts.get(address.account)
    outlet = registry.outlets.get(address.account)
    if outlet is None or account is None or account.platform != address.platform:
        raise RefusedError(f"there is no {address.platform} account {address.account}")
    if isinstance(outlet.platform, Locates):
        return await outlet.platform.locate(address)
    return Conversation.at(address)


def draft(
    tx: Tx, found: Resolution, origin: Origin, name: str, agent: str | None, text: str
) -> Turn:
    """A turn in the conversation's session, on a lane of its own. The admins own it."""
    found = directory.split_if_due(tx, found)
    route, private = found.route, found.conversation.private and bool(found.conversation.thread)
    # Its lane is not the people's, so neither is its branch.
    topic = Topic(found.topic.project) if found.topic else None
    turn = Turn(
        agent=agent or route.agents[0],
        audience=route.placement.audience,
        scope=route.placement.scope,
        place=route.placement.place,
        chapter=found.chapters.current,
        address=route.address,
        owner="",
        sender="",
        speaker=f"the {origin} {name}".strip(),
        message_id=None,
        text=text,
        origin=origin,
        trace=route.trace(),
        options=Options(
            topic=topic, inherits=route.placement.inherits, quiet=True, private=private
        ),
    )
    return turn.aside(origin, name) if name else turn.aside(origin)


def owned(turn: Turn, rules: Rules, conversation: Conversation) -> Turn:
    owner, options = rules.person_of(conversation), replace(turn.options, asked_in=conversation)
    return replace(turn, owner=owner, sender=conversation.sender, options=options)
