"""A whole OpenClaw config as a laneway document."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from laneway.config.checks import crowded_main
from laneway.config.dotted import look_up
from laneway.config.load import parse_config, with_an_agent
from laneway.config.openclaw import sessions
from laneway.config.openclaw.accounts import (
    NARROWEST_SCOPE,
    PLATFORMS,
    Conversion,
    Table,
    logins,
    tokens,
)
from laneway.config.openclaw.agents import Agents
from laneway.config.openclaw.names import free_name
from laneway.config.openclaw.routes import read_routes
from laneway.config.openclaw.secrets import Secrets
from laneway.config.openclaw.source import Node, Source
from laneway.config.problems import ConfigError, Problem
from laneway.domain.conversation import TERMINAL_ACCOUNT


class Imported(Struct, frozen=True):
    document: Table
    secrets: dict[str, str]
    left_over: list[Problem]


def convert(path: Path, target: Path, fallback_preset: str) -> Imported:
    """`target` is where the document will lie."""
    source = Source(path)
    root, secrets = source.root, Secrets(source)
    agents = Agents(source, secrets, fallback_preset)
    accounts, bindings = _accounts(root, agents, secrets)

    scope, per_account = sessions.dm_scope(root)
    for account in accounts.values() if per_account else ():
        account.setdefault("dm_scope", scope)
    if per_account and not accounts:
        root["conversationRuntime"].note('give each account that you add dm_scope = "main"')
    more, turns = sessions.limits(root)
    on_slack = [name for name, account in accounts.items() if account["platform"] == "slack"]
    document: Table = {
        "sessions": {"dm_scope": NARROWEST_SCOPE if per_account else scope, **more},
        "turns": turns,
        "agents": agents.finished(),
        "accounts": accounts,
        "people": sessions.people(root, on_slack),
        "bindings": [*sessions.splits(root), *bindings],
    }
    _narrow_crowded_main(document, root, target, secrets)
    return Imported(document, secrets.values, source.left_over())


def _accounts(root: Node, agents: Agents, secrets: Secrets) -> tuple[dict[str, Table], list[Table]]:
    accounts: dict[str, Table] = {}
    bindings: list[Table] = []
    for platform in PLATFORMS:
        found = list(logins(root["channels"][platform], platform))
        routes = read_routes(root["bindings"], platform, agents) if found else []
        for route in routes:
            if not any(map(route.reaches, found)):
                route.node.note("matches no account that was carried over")
        for login in found:
            taken = {*accounts, "direct", TERMINAL_ACCOUNT}
            wanted = platform if login.id == "default" else login.id
            name = free_name(f"{platform}-{wanted}" if wanted in taken else wanted, taken)
            if (own := tokens(login, name, secrets)) is None:
                continue
            if _repeats_a_token(own, accounts.values(), secrets):
                login.own.note("has the token of an earlier account, so it was left out")
                continue
            reaching = [route for route in routes if route.reaches(login)]
            settings, more = Conversion(login, name, agents, reaching).tables()
            accounts[name] = {"platform": platform, **own, **settings}
            bindings += more
    return accounts, bindings


def _repeats_a_token(account: Table, others: Iterable[Table], secrets: Secrets) -> bool:
    def values(table: Table) -> set[str]:
        references = (value for key, value in table.items() if key.endswith("token"))
        return {secrets.values.get(reference[2:-1], reference) for reference in references}

    return any(values(account) & values(other) for other in others)


def _narrow_crowded_main(document: Table, root: Node, target: Path, secrets: Secrets) -> None:
    """Several people in one session is a choice that the operator has to make again."""
    permissive = document | {"sessions": document["sessions"] | {"share_main": True}}
    try:
        config = parse_config(
            with_an_agent(permissive, lambda: "demo"), target, ["accounts"], secrets.values
        )
    except ConfigError as error:
        if error.path != target:
            raise
        faults = [Problem((), f"would give a config with a fault in {p}") for p in error.problems]
        raise ConfigError(root.source.path, faults) from None
    for problem in crowded_main(config):
        look_up(document, problem.key[:-1])["dm_scope"] = NARROWEST_SCOPE
        root["session"]["dmScope"].note(
            '"main" would let several people read one session, so each has their own. '
            'To share it, set sessions.share_main = true and then dm_scope = "main"'
        )
