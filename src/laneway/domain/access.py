"""Who may talk to the agents, and who may act for others."""

from enum import IntEnum
from functools import lru_cache
from urllib.parse import unquote

from msgspec.structs import replace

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


@lru_cache(maxsize=1024)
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


def may_use(rules: Rules, owner: Conversation, agent: str) -> bool:
    """Whether an allowed person's turn may reach an agent.

    An agent that bindings name is kept for those whom one of them lets in.
    """
    naming = [b for b in rules.bindings if agent in (b.agents or ()) + (b.on_call or ())]
    for binding in naming:
        there = replace(owner, chat=binding.chat or owner.chat, thread=binding.thread)
        there = replace(there, direct=binding.peer is not None)
        # Someone with a running turn whom the config doesn't list must have been paired.
        if binding in rules.bindings_for(there) and standing(rules, there) > Standing.BARRED:
            return True
    return not naming


def admin_ids(rules: Rules, account: str) -> list[str]:
    """The ids, on an account, of its admins."""
    if (found := rules.accounts.get(account)) is None:
        return []
    prefix = rules.identity_on(found.platform, account, "")
    linked = [
        unquote(who.removeprefix(prefix))
        for who, name in rules.people.items()
        if name in found.admins and who.startswith(prefix)
    ]
    return sorted({*linked, *found.admins.difference(rules.people.values(), [EVERYONE])})


def source_of_allow(rules: Rules, conversation: Conversation) -> str:
    """Which `allow` list decides for a conversation."""
    narrowing = (b for b in rules.bindings_for(conversation) if b.allow is not None)
    return str(next(narrowing, None) or f"account {conversation.account}")
