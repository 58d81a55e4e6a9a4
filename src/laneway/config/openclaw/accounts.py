"""One OpenClaw account as laneway's account table and its bindings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from laneway.config.openclaw.access import (
    ANYONE,
    NOBODY,
    Access,
    Login,
    Room,
    RoomRules,
    Senders,
    both,
    read_access,
)
from laneway.config.openclaw.agents import Agents
from laneway.config.openclaw.limits import plugin_switch
from laneway.config.openclaw.routes import Route, answering
from laneway.config.openclaw.secrets import Secrets
from laneway.config.openclaw.source import VARIABLE, Node
from laneway.config.platforms import DESCRIPTORS
from laneway.config.problems import dotted
from laneway.config.writing import literal

Table = dict[str, Any]

NARROWEST_SCOPE = "per-account-channel-peer"
_TOKEN_KEYS = {
    "telegram": {"token": "botToken"},
    "slack": {"bot_token": "botToken", "app_token": "appToken"},
    "discord": {"token": "token"},
    "matrix": {"token": "accessToken"},
}
PLATFORMS = tuple(_TOKEN_KEYS)


def logins(channel: Node, platform: str) -> Iterator[Login]:
    if channel and (switch := plugin_switch(channel.source.root, platform)):
        channel.note(f"is switched off by {dotted(switch.use().key)}, so it was left out")
        return
    own = dict(channel["accounts"].entries())
    secrets = (*_TOKEN_KEYS[platform].values(), "tokenFile", "password")
    if "default" not in own and (any(channel[key] for key in secrets) or (channel and not own)):
        own = {"default": channel} | own
    default = channel["defaultAccount"].text().lower() or "default"
    for id_, node in own.items():
        if channel["enabled"].flag(True) and node["enabled"].flag(True):
            yield Login(platform, id_, node, channel, id_.lower() == default)
        else:
            node.note("is switched off, so it was left out")


def tokens(login: Login, name: str, secrets: Secrets) -> Table | None:
    """Only the account called default may use the platform's token, or the usual variable.

    None for an account that can't be carried over.
    """
    inherits = login.id == "default"
    where = login if inherits else login.own
    if login.platform == "matrix":
        return _matrix_login(login, where["accessToken"], where["password"], name, secrets)
    variables = {one.key: one.variable for one in DESCRIPTORS[login.platform].questions}
    table = {
        ours: secrets.token(
            where[theirs],
            where["tokenFile"] if login.platform == "telegram" else where[f"{theirs}File"],
            usual=variables[ours] if inherits else None,
            owner=f"{name}_{ours}",
        )
        for ours, theirs in _TOKEN_KEYS[login.platform].items()
    }
    if login.platform == "telegram" and (root := login["apiRoot"].text()):
        table["api_url"] = literal(root)
    return table


def _matrix_login(
    login: Login, token: Node, password: Node, name: str, secrets: Secrets
) -> Table | None:
    source, owner = login.own.source, f"{name}_token"
    # In the name of an account's variables, a dash is written _X2D_.
    escaped = re.sub("[^A-Z0-9]", lambda found: f"_X{ord(found[0]):X}_", login.id.upper())
    scope = "" if login.id == "default" else f"{escaped}_"
    homeserver = login["homeserver"].text() or source.variable(f"MATRIX_{scope}HOMESERVER")
    if not homeserver or VARIABLE.search(homeserver):
        login.own.note("has no homeserver, or one in an unset variable, so it was left out")
        return None
    # The token tells the user and the device.
    for key in ("userId", "deviceId", "deviceName"):
        login[key].use()
    password.use()
    usual, again = f"MATRIX_{scope}ACCESS_TOKEN", "Log the bot in, as docs/matrix.md shows"
    if login["encryption"].flag(False):
        why = f"OpenClaw holds the encryption keys of this token's device. {again}"
        reference = secrets.missing(token, owner, why)
    elif password and not (token or source.variable(usual)):
        reference = secrets.missing(password, owner, f"laneway keeps no password. {again}")
    else:
        reference = secrets.token(token, login.own["tokenFile"], usual=usual, owner=owner)
    return {"api_url": literal(homeserver), "token": reference}


@dataclass(slots=True)
class Conversion:
    """laneway's `allow` holds in direct messages and in every chat, and OpenClaw has two lists.

    So the account gets those who are on both, and each other permission becomes a binding.
    """

    login: Login
    name: str
    agents: Agents
    routes: Sequence[Route]

    def tables(self) -> tuple[Table, list[Table]]:
        access = read_access(self.login)
        self._obey_send_policy(access)
        agent = self._agent(None)
        # Targets that can't be listed get the account's agent, so it must be the right one.
        uniform = agent is not None and all(
            route.agent == agent
            for route in self.routes
            if route.every or (route.guild and not route.target)
        )
        everywhere = both(access.direct, access.unlisted) if uniform else NOBODY
        self._note_losses(access, everywhere, agent)

        whole: Table = {"agents": [agent]} if agent not in (None, self.agents.default) else {}
        if not (access.pairs and uniform):
            # A binding's list also turns pairing off.
            whole["allow"] = sorted(everywhere)
        bindings = [whole, *self._people(access, everywhere), *self._rooms(access)]
        account: Table = {"allow": sorted(everywhere)}
        if scopes := {route.dm_scope for route in self.routes if route.dm_scope}:
            widest = next((r for r in self.routes if not (r.target or r.every or r.guild)), None)
            account["dm_scope"] = (
                scopes.pop() if widest and {widest.dm_scope} == scopes else NARROWEST_SCOPE
            )
        return account, [{"account": self.name, **binding} for binding in bindings if binding]

    def _agent(self, target: Room | str | None, guild: str | None = None) -> str | None:
        return answering(self.routes, self.agents.default, target, guild)

    def _people(self, access: Access, everywhere: Senders) -> Iterator[Table]:
        bound = {route.target for route in self.routes if isinstance(route.target, str)}
        unlisted = NOBODY if everywhere == ANYONE else access.direct - everywhere - ANYONE
        for peer in sorted(bound | unlisted):
            allow = both(access.direct, frozenset({peer}))
            yield {"peer": peer} | self._served(self._agent(peer), allow)

    def _rooms(self, access: Access) -> Iterator[Table]:
        bound = [route.target for route in self.routes if isinstance(route.target, Room)]
        for room in dict.fromkeys([*access.rooms, *bound]):
            rules = access.rooms.get(room) or access.rooms.get(Room(room.chat))
            rules = rules or RoomRules(access.unlisted)
            if rules.agent:
                agent = self.agents.named(rules.agent)
            else:
                agent = self._agent(room, rules.guild)
            table: Table = {"chat": room.chat} | ({"thread": room.topic} if room.topic else {})
            if rules.listens or room.topic:
                table["listen"] = "all" if rules.listens else "mention"
            yield table | self._served(agent, rules.allow)

    def _served(self, agent: str | None, allow: Senders) -> Table:
        if agent is None:
            return {"allow": []}
        return {"agents": [agent], "allow": sorted(allow)}

    def _obey_send_policy(self, access: Access) -> None:
        """Where the agent may not answer, it is not asked."""
        policy = self.login.own.source.root["session"]["sendPolicy"]
        denied = [policy["match"]] if policy["default"].value == "deny" else []
        denied += [r["match"] for r in policy["rules"].items() if r["action"].value == "deny"]
        for match in denied:
            if match["channel"].value in (None, self.login.platform):
                policy.note("has no match, so nobody is let in wherever it might deny an answer")
                kind = match["chatType"].value
                if kind not in ("group", "channel"):
                    access.direct, access.pairs = NOBODY, False
                if kind not in ("direct", "dm"):
                    access.unlisted = NOBODY
                    access.rooms = dict.fromkeys(access.rooms, RoomRules(NOBODY))

    def _note_losses(self, access: Access, everywhere: Senders, agent: str | None) -> None:
        note, allow = self.login.own.remark, f"accounts.{self.name}.allow"
        if agent is None:
            note("no binding covers this whole account, so only the bound targets let anyone in")
        elif access.direct - everywhere >= ANYONE:
            note(f'direct messages are no longer open to all: "*" in {allow} opens every chat too')
        if agent and access.unlisted - everywhere and everywhere != ANYONE:
            note("chats that the file doesn't name let fewer people in. Add a binding for each")
        if access.pairs:
            note("people who were paired in OpenClaw are not in this file. Let them in again")
