"""The settings that all nodes must share, or one conversation would be routed in two ways."""

import hashlib
import json
from collections.abc import Sequence

from laneway.config.schema import Config
from laneway.store.cluster.nodes import Node

DIFFERENCE = (
    "its routing settings (sessions, accounts, bindings, people, schedules, agents or "
    "max_concurrent) differ from those of"
)
# How long an operator has to bring new settings to every node, before lanes start to move.
SECONDS_TO_AGREE = 60

_ROUTING = {
    "sessions": {"dm_scope", "threads", "share_main"},
    "turns": {"max_concurrent"},
    "accounts": {"__all__": {"platform", "team", "dm_scope", "threads", "allow", "admins"}},
    "agents": {"__all__": {"forward_to", "send_to", "reads"}},
    "bindings": True,
    "people": True,
    "schedules": True,
}


def digest(config: Config) -> str:
    settings = config.model_dump(mode="json", include=_ROUTING, exclude_defaults=True)  # type: ignore[arg-type]
    text = json.dumps([next(iter(config.agents), None), settings], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def working(roster: Sequence[Node]) -> list[Node]:
    """The nodes that take new work: those that agree with the longest-serving one."""
    staying = [node for node in roster if not node.draining]
    return [node for node in staying if node.settings == staying[0].settings]


def due_back(roster: Sequence[Node]) -> list[Node]:
    """The nodes that take no work now, but whose lanes should wait for them."""
    changing = any(node.settled_for < SECONDS_TO_AGREE for node in roster)
    at_work = working(roster)
    return [node for node in roster if node not in at_work and (node.draining or changing)]
