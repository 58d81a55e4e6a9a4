"""Who may talk to the agents, and who may act for others."""

from enum import IntEnum

from laneway.domain.conversation import Conversation
from laneway.domain.rules import Rules

EVERYONE = "*"


class Standing(IntEnum):
    BARRED = 0
    """Kept out in a way that pairing can't change."""
    STRANGER = 1
    """Not allowed, unless the operator has paired them."""
    MEMBER = 2
    ADMIN = 3


def standing(
    rules: Rules, conversation: Conversation, *, bot: bool = False, anonymous: bool = False
) -> Standing:
    """What the config says of a sender. The nearest `allow` list decides; `admins` add up."""
    account = rules.account_of(conversation)
    bindings = rules.bindings_for(conversation)
    narrowed = next((binding.allow for binding in bindings if binding.allow is not None), None)
    allow = account.allow if narrowed is None else narrowed

    if anonymous:
        return Standing.BARRED
    admins = account.admins.union(*(binding.admins for binding in bindings))
    if rules.is_listed(conversation, admins) or (EVERYONE in admins and not bot):
        return Standing.ADMIN
    # Two bots that answer each other never stop, so a bot must be let in by its id.
    if rules.is_listed(conversation, allow) or (EVERYONE in allow and not bot):
        return Standing.MEMBER

    joins_main = conversation.direct and (account.dm_scope or rules.dm_scope) == "main"
    if bot or narrowed is not None or (joins_main and not rules.share_main):
        return Standing.BARRED
    return Standing.STRANGER
