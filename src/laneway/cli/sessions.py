"""`laneway sessions`."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, checked_id, existing_state, read_config_offline
from laneway.cli.output import UsageError
from laneway.config.problems import unknown
from laneway.domain.text import duration

if TYPE_CHECKING:
    from laneway.config.schema import Config
    from laneway.domain.access import Standing
    from laneway.domain.conversation import Conversation
    from laneway.domain.routing import Route

app = typer.Typer(no_args_is_help=True, help="See which history a conversation belongs to.")

# Stands for the id that the platform would give the thread.
_NEW_THREAD = "NEW"
_ACCESS = {
    "admin": "may use the agents, and act on other people's turns",
    "member": "may use the agents",
    "stranger": "is ignored until listed in `allow`, or paired",
    "barred": "is ignored, and pairing wouldn't change that",
}


def _id_option(help: str, metavar: str = "ID") -> object:
    return typer.Option(metavar=metavar, callback=checked_id, help=help)


@app.command()
def resolve(
    ref: Annotated[str, _id_option("Who writes, to which bot.", "PLATFORM:ACCOUNT:PEER")],
    chat: Annotated[str | None, _id_option("The channel. Default: a direct message.")] = None,
    thread: Annotated[str | None, _id_option("The thread. Default: the top level.")] = None,
    category: Annotated[str | None, _id_option("The channel's Discord category.")] = None,
    private: Annotated[bool, typer.Option("--private", help="The thread is private.")] = False,
    agent: Annotated[str | None, _id_option("Show this agent's keys.", "NAME")] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Show where a message would go, and why."""
    from laneway.domain.conversation import Conversation

    config = read_config_offline(config_path)
    platform, account, peer = _parse_ref(ref, config)
    if private and not (chat and thread):
        raise UsageError("--private describes a thread in a channel. Add --chat and --thread.")
    # A Telegram bot can't open a topic by answering.
    opens = _NEW_THREAD if chat and not thread and platform != "telegram" else None
    conversation = Conversation(
        platform, account, chat or peer, peer, chat is None, thread, opens, private, category
    )
    route, standing = _route(config, conversation)

    first, *others = (agent,) if agent else route.agents
    why_agent = "asked for with --agent" if agent else route.why_agent
    if first not in config.agents:
        why_agent += ", though the config has no such agent"
    access = standing.name.lower()
    found = {
        "agent": (first, why_agent),
        "session": (route.session(first), route.placement.why_session),
        "lane": (route.lane(first), route.placement.why_lane),
        "address": (str(route.address), route.why_address),
        "access": (access, f"{peer} {_ACCESS[access]}"),
    }
    also = [{"agent": a, "session": route.session(a), "lane": route.lane(a)} for a in others]
    if as_json:
        values = {name: value for name, (value, _) in found.items()}
        why = {name: why for name, (_, why) in found.items()}
        output.say_json({**values, "scope": route.placement.scope, "also": also, "why": why})
        return
    for name, (value, reason) in found.items():
        output.say(f"{name:<9}{value}\n{'':<11}{reason}")
    for other in also:
        output.say(f"{'also':<9}{'  '.join(other.values())}")


@app.command("list")
def list_sessions(
    scope: Annotated[
        str | None, _id_option("Only those of this dm_scope or threads value.", "SCOPE")
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """List the sessions, the most recently active first."""
    from laneway.domain.rules import DmScope, Threads

    scopes = (*get_args(DmScope), *get_args(Threads))
    if scope and scope not in scopes:
        raise UsageError(unknown("scope", scope, scopes))
    found = []
    with existing_state(read_config_offline(config_path)) as tx:
        if tx:
            from laneway.store import sessions

            found = sessions.listing(tx, scope)
    if as_json:
        output.say_json([asdict(session) for session in found])
    elif found:
        now = time.time()
        rows = [
            (s.key, s.scope, s.lanes, s.turns, f"{duration(max(0, now - s.last_active))} ago")
            for s in found
        ]
        output.say_table([("SESSION", "SCOPE", "LANES", "TURNS", "ACTIVE"), *rows])
    else:
        output.say(f"No sessions have the scope {scope}." if scope else "No sessions yet.")


def _parse_ref(ref: str, config: Config) -> list[str]:
    from laneway.config.checks import PLATFORMS

    parts = ref.split(":", 2)
    if len(parts) < 3 or not all(parts):
        raise UsageError("--ref must be PLATFORM:ACCOUNT:PEER, as in slack:work:U024BE7LH.")
    platform, name, _ = parts
    if platform not in PLATFORMS:
        raise UsageError(unknown("platform", platform, PLATFORMS))
    if (account := config.rules.accounts.get(name)) and account.platform != platform:
        raise UsageError(f"account {name} is on {account.platform}, not on {platform}.")
    return parts


def _route(config: Config, conversation: Conversation) -> tuple[Route, Standing]:
    from laneway.config.rules import build_rules
    from laneway.domain.access import standing
    from laneway.domain.routing import route

    rules = build_rules(config, assumed_team=conversation.account)
    with existing_state(config) as tx:
        if tx is None:
            return route(rules, conversation, {}), standing(rules, conversation)
        from laneway.runtime import directory

        found = directory.resolve(tx, rules, conversation)
        return found.route, directory.standing_of(tx, rules, found.conversation)
