"""OpenClaw's session, queue and identity settings."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from laneway.config.openclaw.accounts import NARROWEST_SCOPE, PLATFORMS, Table
from laneway.config.openclaw.names import free_name, id_in
from laneway.config.openclaw.source import Node
from laneway.config.platforms import PLATFORMS as RESERVED_NAMES
from laneway.domain.rules import DmScope
from laneway.domain.turns import MidRun


def dm_scope(root: Node) -> tuple[str, bool]:
    """The scope, and whether each account keeps it to itself."""
    scopes, older = get_args(DmScope), root["conversationRuntime"]
    if scope := root["session"]["dmScope"].choice(scopes):
        return scope, False
    if not (scope := older["dmScope"].choice(scopes)):
        if root["channels"]:
            root["session"]["dmScope"].note(
                "is unset, which in OpenClaw is one session for all. Here each person has their own"
            )
        return NARROWEST_SCOPE, False
    binding = older["sessionBinding"]
    if binding["enabled"].value is True:
        binding["enabled"].use()
    if not binding["accountScoped"].flag(True):
        return scope, False
    # Inside one account, every scope but main comes to the same.
    return ("main", True) if scope == "main" else (NARROWEST_SCOPE, False)


def limits(root: Node) -> tuple[Table, Table]:
    """More keys for [sessions], and those for [turns]."""
    session, defaults = root["session"], root["agents"]["defaults"]
    mode = root["messages"]["queue"]["mode"]
    if session["groupScope"].value == "per-group":
        session["groupScope"].use()
    hours = session["threadBindings"]["idleHours"].count()
    seconds = defaults["timeoutSeconds"].count()
    turns = {
        "max_concurrent": defaults["maxConcurrent"].count(),
        "timeout": seconds and f"{seconds}s",
        "mid_run": mode.value in get_args(MidRun) and mode.text(),
    }
    return {"idle_after": f"{hours}h"} if hours else {}, {k: v for k, v in turns.items() if v}


def splits(root: Node) -> Iterator[Table]:
    session = root["session"]
    if split := _split(session["reset"] or session):
        yield split
    for platform in PLATFORMS:
        if split := _split(session["resetByChannel"][platform]):
            yield {"platform": platform, **split}


def people(root: Node, slack_accounts: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    linked = set()
    for name, entries in root["session"]["identityLinks"].entries():
        ids = []
        for entry in entries.items():
            platform, _, sender = entry.text().partition(":")
            platform = platform.lower()
            if platform not in PLATFORMS or not (id_ := id_in(sender, platform)):
                entry.note("is not an id on Slack, Telegram, Discord or Matrix, so it was left out")
            elif platform == "slack" and len(slack_accounts) > 1:
                entry.note('could be in any Slack team. Add it to [people] as "slack:ACCOUNT/ID"')
            elif (platform, id_) in linked:
                entry.note("is linked already, so it was left out")
            else:
                linked.add((platform, id_))
                ids.append(f"{platform}:{id_}")
        # In an `allow` list, a name that looks like an id would stand for that person instead.
        safe = f"person-{name}" if re.fullmatch(r"[\W_]*[A-Z0-9]+", name) else name
        if ids:
            found[free_name(safe, {*found, *RESERVED_NAMES})] = ids
    return found


def _split(reset: Node) -> dict[str, Any]:
    mode = reset["mode"].choice(("none", "daily", "idle"))
    if mode == "daily":
        if reset["atHour"].use().value != 0:
            reset["atHour"].note("a daily split happens at midnight")
        zone = reset.source.root["agents"]["defaults"]["userTimezone"].text()
        return {"split": "daily"} | ({"timezone": zone} if zone else {})
    minutes = None if mode == "none" else reset["idleMinutes"].count()
    return {"split": f"{minutes}m"} if minutes else {}
