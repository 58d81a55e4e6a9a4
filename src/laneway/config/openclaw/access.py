"""Whom one OpenClaw account lets in, and where."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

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
    def dm(name: str) -> Node:
        """Only on Matrix is an account's `dm` merged with its platform's, key by key."""
        if login.platform == "matrix":
            return first(login.own["dm"][name], login.shared["dm"][name])
        return login["dm"][name]

    lists_only = login.platform == "matrix" and login["allowlistOnly"].flag(False)
    policy = first(login["dmPolicy"], dm("policy")).choice(_DM_POLICIES, "pairing")
    if lists_only and policy != "disabled":
        policy = "allowlist"
    entries = first(login["allowFrom"], dm("allowFrom"))
    listed = senders(entries, login.platform)
    if EVERYONE in listed and policy != "open":
        entries.note('"*" was left out, because dmPolicy is not "open"')
        listed -= ANYONE
    closed = policy == "disabled" or not dm("enabled").flag(True)
    access = Access(pairs=policy == "pairing" and not closed, direct=NOBODY if closed else listed)

    defaults = login.own.source.root["channels"]["defaults"]
    group_policy = first(login["groupPolicy"], defaults["groupPolicy"]).choice(_GROUP_POLICIES)
    if group_policy != "disabled":
        readers = {"telegram": _telegram_groups, "matrix": _matrix_rooms}
        read = readers.get(login.platform, _channels)
        read(login, access, listed - ANYONE, is_open=group_policy == "open" and not lists_only)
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


def _matrix_rooms(login: Login, access: Access, known: Senders, *, is_open: bool) -> None:
    members, key = login["groupAllowFrom"], "groups" if login["groups"] else "rooms"
    # An account's rooms are added to its platform's, which may each name one account.
    entries = {
        name: room
        for name, room in [*login.shared[key].entries(), *login.own[key].entries()]
        if room["account"].text().lower() in ("", login.id.lower())
    }
    any_room = entries.pop("*", None)

    def rules(room: Node) -> RoomRules:
        if _is_enabled(room) and members.items() and not room["users"].items():
            allow = senders(members, "matrix")
        else:
            allow = _users(login, known, is_open, room)
        return RoomRules(allow, room["autoReply"].flag(_listens(room)))

    named = dict(_with_ids(entries.items(), "matrix"))
    access.rooms |= {Room(chat): rules(room) for chat, room in named.items()}
    # A room that is listed by an alias can't be told from the unlisted ones.
    if len(named) < len(entries) or not (is_open or any_room):
        return
    access.unlisted = rules(any_room or Node(login.own.source, login.own.key, None)).allow
    if EVERYONE in access.unlisted and login["autoJoin"].text() != "always":
        login.own.remark(
            "laneway's bot joins whoever is let in, so only the listed ids may use the rooms "
            'that the file doesn\'t name. allow = ["*"] opens it to all of Matrix'
        )
        access.unlisted = known


def _users(login: Login, known: Senders, is_open: bool, *levels: Node) -> Senders:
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


def _channels(login: Login, access: Access, known: Senders, *, is_open: bool) -> None:
    allow = partial(_users, login, known, is_open)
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
    return _with_ids(listing.entries(), platform)


def _with_ids(entries: Iterable[tuple[str, Node]], platform: str) -> Iterator[tuple[str, Node]]:
    for name, node in entries:
        if found := id_in(name, platform):
            yield found, node
        elif name != "*":
            node.note("is a name, and laneway needs the id. Add a binding for it")


def _is_enabled(level: Node) -> bool:
    return level["enabled"].flag(True) and level["allow"].flag(True)


def _listens(*levels: Node) -> bool:
    return not first(*(level["requireMention"] for level in levels)).flag(True)
