"""Where a message would go, and why, for a conversation that someone describes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote

from laneway.config.platforms import DESCRIPTORS, PLATFORMS, IdKind, as_typed, id_fault
from laneway.config.problems import unknown
from laneway.config.schema import Config
from laneway.domain.access import Standing, standing
from laneway.domain.conversation import Conversation
from laneway.domain.routing import Route, route

if TYPE_CHECKING:
    from laneway.store.transaction import Tx

# Stands for the id that the platform would give the thread.
_NEW_THREAD = "NEW"
_ACCESS = {
    Standing.ADMIN: "may use the agents, and act on other people's turns",
    Standing.MEMBER: "may use the agents",
    Standing.STRANGER: "is ignored until listed in `allow`, or paired",
    Standing.BARRED: "is ignored, and pairing wouldn't change that",
}


@dataclass(frozen=True, slots=True)
class Directions:
    """`why` has the reason for each of the first five. `also` has further agents that answer."""

    agent: str
    session: str
    lane: str
    address: str
    access: str
    scope: str
    also: list[dict[str, str]]
    why: dict[str, str]


def imagine(
    config: Config,
    platform: str,
    account: str,
    peer: str,
    chat: str | None,
    thread: str | None,
    category: str | None,
    private: bool,
) -> Conversation:
    """With no chat, a direct message. What can't be is a `ValueError` that says why."""
    if platform not in PLATFORMS:
        raise ValueError(unknown("platform", platform, PLATFORMS))
    if (known := config.rules.accounts.get(account)) and known.platform != platform:
        raise ValueError(f"account {account} is on {known.platform}, not on {platform}.")
    typed: dict[IdKind, str | None] = {"sender": peer, "chat": chat}
    for kind, text in typed.items():
        if text and text.startswith(("#", "@")) and (fault := id_fault(kind, text, platform)):
            raise ValueError(f"{fault}.")
    can_open = platform not in DESCRIPTORS or DESCRIPTORS[platform].opens_threads
    opens = _NEW_THREAD if chat and not thread and can_open else None
    return Conversation(
        platform, account, chat or peer, peer, chat is None, thread, opens, private, category
    )


def directions(
    tx: Tx | None, config: Config, conversation: Conversation, agent: str | None = None
) -> Directions:
    """With a transaction, what was chosen in chats and who was paired count too."""
    found, access = _route(tx, config, conversation)
    first, *others = (agent,) if agent else found.agents
    why_agent = "asked for with --agent" if agent else found.why_agent
    if first not in config.agents:
        why_agent += ", though the config has no such agent"
    # A peer's id only stands in for a direct chat's, so that address need not parse.
    address = unquote(str(found.address)) if conversation.direct else as_typed(found.address)
    return Directions(
        agent=first,
        session=found.session(first),
        lane=found.lane(first),
        address=address,
        access=access.name.lower(),
        scope=found.placement.scope,
        also=[{"agent": a, "session": found.session(a), "lane": found.lane(a)} for a in others],
        why={
            "agent": why_agent,
            "session": found.placement.why_session,
            "lane": found.placement.why_lane,
            "address": found.why_address,
            "access": f"{conversation.sender} {_ACCESS[access]}",
        },
    )


def _route(tx: Tx | None, config: Config, conversation: Conversation) -> tuple[Route, Standing]:
    rules = config.rules
    if conversation.account not in rules.accounts:
        rules = config.rules_assuming(conversation.account)
    if tx is None:
        return route(rules, conversation, {}), standing(rules, conversation)
    # Late, so that a look at the config alone loads no database library.
    from laneway.runtime import directory

    found = directory.resolve(tx, rules, conversation)
    return found.route, directory.standing_of(tx, rules, found.conversation)
