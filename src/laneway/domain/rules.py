"""The part of the config that routing and access read."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, tzinfo
from functools import cached_property
from itertools import product
from typing import Literal

from msgspec import Struct

from laneway.domain import keys
from laneway.domain.conversation import Address, Conversation
from laneway.domain.patterns import Pattern

DmScope = Literal["main", "per-peer", "per-channel-peer", "per-account-channel-peer"]
Threads = Literal["shared", "separate", "serial"]
Listen = Literal["mention", "all"]


class Traits(Struct, frozen=True):
    """How a platform differs from a chat service. The terminal does in each way."""

    on_every_node: bool = False
    """No one node holds its connection, so a turn runs and posts where it was asked for."""
    operator_only: bool = False
    """Only the operator can reach it, so every agent is on offer."""
    takes_schedules: bool = True
    """Someone will be there to read a post that comes later."""


class Account(Struct, frozen=True):
    platform: str
    team: str | None = None
    dm_scope: DmScope | None = None
    threads: Threads | None = None
    allow: frozenset[str] = frozenset()
    admins: frozenset[str] = frozenset()
    traits: Traits = Traits()


class Split(Struct, frozen=True):
    """Start a new session after `pause` seconds of silence, or else at midnight."""

    pause: float | None = None
    timezone: tzinfo | None = None

    def is_due(self, last_active: float, now: float) -> bool:
        if self.pause is not None:
            return now - last_active >= self.pause
        then, today = (datetime.fromtimestamp(t, self.timezone).date() for t in (last_active, now))
        return then != today


class Watch(Struct, frozen=True):
    """What makes a message worth a turn although it doesn't address the bot."""

    mentions: frozenset[str]
    """Ids, handles and names from `[people]`."""
    pattern: Pattern | None
    agent: str | None
    prompt: str


class Binding(Struct, frozen=True):
    """Settings for the conversations that it selects. What it leaves unset, a wider one gives."""

    number: int
    """Its position in the config, from 1."""
    platform: str | None = None
    account: str | None = None
    chat: str | None = None
    thread: str | None = None
    peer: str | None = None

    agents: tuple[str, ...] | None = None
    on_call: tuple[str, ...] | None = None
    projects: tuple[str, ...] | None = None
    threads: Threads | None = None
    listen: Listen | None = None
    split: Split | None = None
    watch: Watch | None = None
    allow: frozenset[str] | None = None
    admins: frozenset[str] = frozenset()

    def __str__(self) -> str:
        names = ("platform", "account", "chat", "thread", "peer")
        selectors = ", ".join(f"{n} {getattr(self, n)}" for n in names if getattr(self, n))
        return f"binding {self.number} ({selectors or 'everything'})"


class Rules(Struct, frozen=True, dict=True, eq=False):
    agents: tuple[str, ...]
    """The first is the default."""
    projects: tuple[str, ...] = ()
    dm_scope: DmScope = "per-account-channel-peer"
    threads: Threads = "shared"
    share_main: bool = False
    accounts: Mapping[str, Account] = {}
    bindings: tuple[Binding, ...] = ()
    people: Mapping[str, str] = {}
    """The name of each linked `identity`."""
    platforms_with_teams: frozenset[str] = frozenset()
    """Their user ids are unique only inside one team."""

    def account_of(self, conversation: Conversation) -> Account:
        account = self.accounts.get(conversation.account)
        if account and account.platform == conversation.platform:
            return account
        return Account(conversation.platform)

    def traits_at(self, address: Address) -> Traits:
        account = self.accounts.get(address.account)
        return account.traits if account else Traits()

    def identity_of(self, conversation: Conversation) -> str:
        return self.identity_on(conversation.platform, conversation.account, conversation.sender)

    def identity_on(self, platform: str, account: str, sender: str) -> str:
        if platform not in self.platforms_with_teams:
            return identity(platform, None, sender)
        known = self.accounts.get(account)
        team = known.team if known and known.platform == platform else None
        return identity(platform, team or account, sender)

    def person_of(self, conversation: Conversation) -> str:
        """The sender's name in `[people]`, or else their identity. Ready for use in a key."""
        who = self.identity_of(conversation)
        name = self.people.get(who)
        return who if name is None else keys.encode(name)

    def bindings_for(self, conversation: Conversation) -> list[Binding]:
        """The bindings that select a conversation, most specific first."""
        if not self.bindings:
            return []
        chats = {conversation.chat, conversation.former_chat, conversation.category, None}
        peers = {None}.union(self._names_of(conversation) if conversation.direct else ())
        found = [
            binding
            for target in product(chats, {conversation.thread, None}, peers)
            for binding in self._bindings_by_target.get(target, ())
            if binding.platform in (None, conversation.platform)
            and binding.account in (None, conversation.account)
        ]

        def breadth(binding: Binding) -> tuple[int, ...]:
            by_category = binding.chat is not None and binding.chat == conversation.category
            by_chat_or_peer = bool(binding.chat or binding.peer) and not by_category
            hits = (binding.thread, by_chat_or_peer, by_category, binding.account, binding.platform)
            return (*(not hit for hit in hits), binding.number)

        return sorted(found, key=breadth)

    def is_listed(self, conversation: Conversation, entries: frozenset[str]) -> bool:
        """Whether the sender is among the entries, by id or by name."""
        return not entries.isdisjoint(self._names_of(conversation))

    def _names_of(self, conversation: Conversation) -> list[str]:
        # An entry that names a person means that person, never a stranger with the same id.
        names = [] if conversation.sender in self._people_names else [conversation.sender]
        if name := self.people.get(self.identity_of(conversation)):
            names.append(name)
        return names

    @cached_property
    def _people_names(self) -> frozenset[str]:
        return frozenset(self.people.values())

    @cached_property
    def _bindings_by_target(self) -> Mapping[tuple[str | None, ...], list[Binding]]:
        index: dict[tuple[str | None, ...], list[Binding]] = defaultdict(list)
        for binding in self.bindings:
            index[binding.chat, binding.thread, binding.peer].append(binding)
        return index


def identity(platform: str, team: str | None, sender: str) -> str:
    """`PLATFORM:ID`, or `PLATFORM:TEAM/ID`: one user of one platform, whichever bot they use."""
    if team is not None:
        return f"{keys.encode(platform)}:{keys.encode(team)}/{keys.encode(sender)}"
    return keys.join(platform, sender)
