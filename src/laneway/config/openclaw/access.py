"""Whom one OpenClaw account lets in, and where."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from laneway.config.openclaw.names import id_in, senders
from laneway.config.openclaw.source import Node, first
from laneway.domain.access import EVERYONE

Senders = frozenset[str]

NOBODY: Senders = frozenset()
ANYONE: Senders = frozenset({EVERYONE})
_GROUP_POLICIES = ("open", "allowlist", "disabled")
_DM_POLICIES = ("pairing", *_GROUP_POLICIES)


class Login(Struct, frozen=True):
    """One account. Its own settings come before those of its platform."""

    platform: str
    id: str
    own: Node
    shared: Node
    is_default: bool

    def __getitem__(self, name: str) -> Node:
        return first(self.own[name], self.shared[name])


class Room(Struct, frozen=True):
    chat: str
    topic: str | None = None


class RoomRules(Struct, frozen=True):
    allow: Senders
    listens: bool = False
    guild: str | None = None
    agent: Node | None = None


@dataclass(slots=True)
class Access:
    pairs: bool
    direct: Senders
    unlisted: Senders = NOBODY
    """In a room that the file doesn't name."""
    rooms: dict[Room, RoomRules] = field(default_factory=dict)


def both(one: Senders, other: Senders) -> Senders:
    return other if EVERYONE in one else one if EVERYONE in other else one & other


def read_access(login: Login) -> Access:
    older = login["dm"]
    policy = first(login["dmPolicy"], older["policy"]).choice(_DM_POLICIES, "pairing")
    entries = first(login["allowFrom"], older["allowFrom"])
    listed = senders(entries, login.platform)
    if EVERYONE in listed and policy != "open":
        entries.note('"*" was left out, because dmPolicy is not "open"')
        listed -= ANYONE
    closed = policy == "disabled" or not older["enabled"].flag(True)
    access = Access(pairs=policy == "pairing" and not closed, direct=NOBODY if closed else listed)

    defaults = login.own.source.root["channels"]["defaults"]
    group_policy = first(login["groupPolicy"], defaults["groupPolicy"]).choice(_GROUP_POLICIES)
    if group_policy != "disabled":
        read = _telegram_groups if login.platform == "telegram" else _channels
        read(login, access, listed - ANYONE, is_open=group_policy == "open")
    return access


def _telegram_groups(login: Login, access: Access, known: Senders, *, is_open: bool) -> None:
    groups = login["groups"]
    members = senders(login["groupAllowFrom"], "telegram") if login["groupAllowFrom"] else known

    def allow(*levels: Node) -> Senders:
        policy = first(*(level["groupPolicy"] for level in levels)).choice(_GROUP_POLICIES)
        if policy == "disabled" or not all(map(_is_enabled, levels)):
            return NOBODY
        if own := first(*(level["allowFrom"] for level in levels)):
            return senders(own, "telegram")
        return ANYONE if policy == "open" or (is_open and not policy) else members

    if groups["*"] or (is_open and not groups.entries()):
        access.unlisted = allow(groups["*"])
    for chat, group in _by_id(groups, "telegram"):
        levels = group, groups["*"]
        access.rooms[Room(chat)] = RoomRules(allow(*levels), _listens(*levels))
        for number, topic in _by_id(group["topics"], "telegram"):
            rules = allow(topic, *levels), _listens(topic, *levels)
            access.rooms[Room(chat, number)] = RoomRules(*rules, agent=topic["agentId"] or None)
        if group["topics"]["*"]:
            group["topics"]["*"].note("can't be carried over, so only the named topics are open")
            access.rooms[Room(chat)] = RoomRules(NOBODY)


def _channels(login: Login, access: Access, known: Senders, *, is_open: bool) -> None:
    def allow(*levels: Node) -> Senders:
        if not all(map(_is_enabled, levels)):
            return NOBODY
        if (users := first(*(level["users"] for level in levels))).items():
            return senders(users, login.platform)
        if roles := first(*(level["roles"] for level in levels)):
            roles.note("laneway has no roles. List those people in this channel's allow")
            return NOBODY
        if not is_open:
            fix = 'allow = ["*"] opens it to all who are there'
            levels[0].remark(f"names no users, so only the ids in allowFrom are let in. {fix}")
        return ANYONE if is_open else known

    named: list[tuple[str, str | None, tuple[Node, Node]]]
    if login.platform == "slack":
        listing = login["channels"]
        named = [(chat, None, (node, listing["*"])) for chat, node in _by_id(listing, "slack")]
        # A channel that is listed by name can't be told from the unlisted ones.
        by_name = len(named) < sum(name != "*" for name, _ in listing.entries())
        if not by_name and (is_open or listing["*"]):
            access.unlisted = allow(listing["*"])
    else:
        named = []
        for guild_id, guild in login["guilds"].entries():
            found = list(_by_id(guild["channels"], "discord"))
            named += [(chat, id_in(guild_id, "discord"), (node, guild)) for chat, node in found]
            if not found or guild["channels"]["*"]:
                guild.note("laneway can't select a whole server. Bind its channels or categories")
        if is_open and not login["guilds"].entries():
            access.unlisted = ANYONE
    for chat, server, levels in named:
        access.rooms[Room(chat)] = RoomRules(allow(*levels), _listens(*levels), server)


def _by_id(listing: Node, platform: str) -> Iterator[tuple[str, Node]]:
    for name, node in listing.entries():
        if found := id_in(name, platform):
            yield found, node
        elif name != "*":
            node.note("is a name, and laneway needs the id. Add a binding for it")


def _is_enabled(level: Node) -> bool:
    return level["enabled"].flag(True) and level["allow"].flag(True)


def _listens(*levels: Node) -> bool:
    return not first(*(level["requireMention"] for level in levels)).flag(True)
