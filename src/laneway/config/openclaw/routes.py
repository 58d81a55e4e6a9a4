"""OpenClaw's bindings, and which of them answers at a target."""

from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import Struct

from laneway.config.openclaw.access import Login, Room
from laneway.config.openclaw.agents import Agents
from laneway.config.openclaw.names import id_in
from laneway.config.openclaw.source import Node
from laneway.domain.rules import DmScope

Target = Room | str
"""A room, or the direct messages of a sender."""


class Route(Struct, frozen=True):
    node: Node
    agent: str | None
    """None where laneway can't tell who would answer, and so lets nobody in."""
    account: str
    target: Target | None
    every: str | None
    """`direct` or `room`, for a wildcard peer."""
    guild: str
    dm_scope: str
    rank: int

    def reaches(self, login: Login) -> bool:
        return self.account in ("*", login.id.lower()) or (not self.account and login.is_default)


def read_routes(bindings: Node, platform: str, agents: Agents) -> list[Route]:
    """The best first. Among equals, the file's order stands."""
    return sorted(_routes(bindings, platform, agents), key=lambda route: route.rank)


def answering(
    routes: Sequence[Route], default: str | None, target: Target | None, guild: str | None = None
) -> str | None:
    """The agent at a target. With no target: the one for all that no narrower route selects."""
    kind = None if target is None else "room" if isinstance(target, Room) else "direct"
    targets = (target, Room(target.chat)) if isinstance(target, Room) else (target,)
    for route in routes:
        if route.target is not None:
            if route.target in targets and (not (route.guild and guild) or route.guild == guild):
                return route.agent
        elif route.every or route.guild:
            if (route.every or "room") != kind:
                continue
            if route.guild and not guild:
                return None
            if route.guild in ("", guild):
                return route.agent
        else:
            return route.agent
    return default


def _routes(bindings: Node, platform: str, agents: Agents) -> Iterator[Route]:
    for binding in bindings.items():
        match, peer = binding["match"], binding["match"]["peer"]
        if str(match["channel"].value).strip().lower() != platform:
            continue
        match["channel"].use()
        binding["type"].choice(("route", "acp"))
        agent = agents.named(binding["agentId"], binding["acp"]["cwd"])
        account, guild = match["accountId"].text().lower(), match["guildId"].text()

        target: Target | None = None
        every = None
        if peer:
            direct = peer["kind"].choice(("direct", "dm", "group", "channel")) in ("direct", "dm")
            chat, _, topic = peer["id"].text().partition(":topic:")
            if chat == "*":
                every = "direct" if direct else "room"
            elif found := id_in(chat, platform):
                target = found if direct else Room(found, topic or None)
            else:
                binding.note("its peer is not an id, so it was left out")
                continue
        # A chat's id belongs to one team, but nothing here tells which team an account is in.
        by_team, by_role = bool(match["teamId"].text()) and not target, bool(match["roles"].items())
        if by_team or by_role:
            binding.note(
                "laneway can't match a team or a role, so nobody is let in where it applies"
            )
            agent, every = None, every or ("room" if by_role and not target else None)

        # OpenClaw's order of precedence: a binding ranks by the first of these that it has.
        tiers = (
            isinstance(target, Room) and target.topic,
            target,
            peer and every,
            by_role,
            guild,
            by_team,
            account != "*",
            True,
        )
        rank = next(number for number, hit in enumerate(tiers) if hit)
        scope = binding["session"]["dmScope"].choice(get_args(DmScope))
        yield Route(binding, agent, account, target, every, guild, scope, rank)
