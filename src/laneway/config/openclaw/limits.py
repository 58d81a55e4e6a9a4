"""What OpenClaw keeps from running: plugins that are off, and tools that an agent is denied."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from laneway.config.openclaw.source import Node, first

# The tools that a coding agent can't work without, each with the other names that cover it.
_WORK = {
    "exec": ("exec", "bash", "group:runtime"),
    "write": ("write", "group:fs"),
    "edit": ("edit", "group:fs"),
    "read": ("read", "group:fs"),
}
_PROFILES = ("minimal", "messaging", "coding", "full")
_EXEC_MODES = ("deny", "allowlist", "ask", "auto", "full")


def plugin_switch(root: Node, platform: str) -> Node | None:
    """The setting that keeps a platform's plugin from loading, and so all its accounts off."""
    plugins = root["plugins"]
    for switch in (plugins["enabled"], plugins["entries"][platform]["enabled"]):
        if not switch.flag(True):
            return switch
    if platform in _names(plugins["deny"]):
        return plugins["deny"]
    allowed = _names(plugins["allow"])
    # A channel that is switched on in so many words needs no place on the list.
    if (
        allowed
        and platform not in allowed
        and not root["channels"][platform]["enabled"].flag(False)
    ):
        return plugins["allow"]
    return None


def work_stoppers(root: Node, agent: Node, *, over_acp: bool) -> Iterator[Node]:
    """The settings that keep an agent from running commands, or from using files."""
    shared, own = root["tools"], agent["tools"]

    profile = first(own["profile"], shared["profile"])
    if profile.choice(_PROFILES) in ("minimal", "messaging"):
        added = _names(first(own["alsoAllow"], shared["alsoAllow"]))
        if _covered(added) != set(_WORK):
            yield profile
    for tools in (shared, own):
        yield from _limiting_lists(tools)
        # laneway can't tell which model or sender a rule would meet, so each one counts.
        for _, rules in (*tools["byProvider"].entries(), *tools["toolsBySender"].entries()):
            yield from _limiting_lists(rules)
            if rules["profile"].choice(_PROFILES) in ("minimal", "messaging"):
                yield rules["profile"]

    commands = first(*(t["exec"] for t in (own, shared) if _has_policy(t["exec"])), own["exec"])
    policy = first(commands["mode"], commands["security"])
    mode, asks = policy.choice(_EXEC_MODES), commands["ask"].text() != "off"
    if mode == "deny" or (mode == "allowlist" and (commands["mode"] or not asks)):
        yield policy

    answers = root["plugins"]["entries"]["acpx"]["config"]["permissionMode"]
    if over_acp and answers.value == "deny-all":
        yield answers


def _has_policy(commands: Node) -> bool:
    return bool(commands["mode"] or commands["security"])


def _limiting_lists(tools: Node) -> Iterator[Node]:
    if (allowed := _names(tools["allow"])) and _covered(allowed) != set(_WORK):
        yield tools["allow"]
    if _covered(_names(tools["deny"])):
        yield tools["deny"]


def _covered(patterns: list[str]) -> set[str]:
    return {
        tool
        for tool, names in _WORK.items()
        if any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
    }


def _names(listing: Node) -> list[str]:
    """They aren't marked as used, so a list that has no effect here is reported as left over."""
    return [str(item.value).strip().lower() for item in listing.items()]
