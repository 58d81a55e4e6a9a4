"""Faults that show only when parts of a config are compared with each other."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from pydantic import SecretStr

from laneway.config.automation import check_automation
from laneway.config.platforms import DESCRIPTORS, LABELS, PLATFORMS, IdKind, either, id_fault
from laneway.config.problems import Key, Problem, dotted, quoted, unknown
from laneway.config.rules import parse_identity
from laneway.config.schema import Agent, Config
from laneway.config.sections import Binding
from laneway.domain.access import EVERYONE
from laneway.domain.conversation import TERMINAL_ACCOUNT, TERMINAL_PLATFORM
from laneway.domain.spelling import did_you_mean

_NAME = re.compile(r"\w[\w.-]{0,63}")
_SERVER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
_SELECTORS: dict[str, IdKind] = {"chat": "chat", "thread": "thread", "peer": "sender"}


def cross_check(config: Config) -> Iterator[Problem]:
    yield from _names(config)
    yield from _agents(config)
    yield from _projects(config)
    yield from _tokens(config)
    if config.node.model_fields_set and not config.database:
        yield Problem(("node",), "is only for machines that share PostgreSQL. Set `database` first")
    for index, binding in enumerate(config.bindings):
        for field, text in _binding_faults(config, binding):
            yield Problem(("bindings", index, field), text)
    yield from _people(config)
    yield from _senders(config)
    yield from _bare_ids(config)
    if not config.sessions.share_main:
        yield from crowded_main(config)
    yield from check_automation(config)


def listed_senders(config: Config) -> Iterator[tuple[Key, str]]:
    """Every entry that should be a sender's id or a name in `[people]`."""
    for name, account in config.accounts.items():
        yield from ((("accounts", name, "allow"), entry) for entry in account.allow)
        yield from ((("accounts", name, "admins"), entry) for entry in account.admins)
    for index, binding in enumerate(config.bindings):
        yield from ((("bindings", index, "allow"), entry) for entry in binding.allow or ())
        yield from ((("bindings", index, "admins"), entry) for entry in binding.admins)
        if binding.peer:
            yield ("bindings", index, "peer"), binding.peer


def _names(config: Config) -> Iterator[Problem]:
    # Each of these already means something at the place that such a name takes in a key.
    reserved_in: dict[str, Collection[str]] = {
        "agents": (),
        "accounts": ("direct", TERMINAL_ACCOUNT),
        "people": {account.platform for account in config.rules.accounts.values()},
        "projects": ("default",),
        "webhooks": (),
    }
    for table, reserved in reserved_in.items():
        for name in getattr(config, table):
            if name in reserved:
                yield Problem((table, name), "this name is reserved. Choose another")
            elif not _NAME.fullmatch(name):
                fix = "Use up to 64 letters, digits, dots, dashes and underscores"
                yield Problem((table, name), f"this can't be a name. {fix}")


def _agent_options(key: Key, agent: Agent) -> Iterator[Problem]:
    if agent.protocol == "plain":
        for option in (one for one in ("model", "effort", "mcp") if getattr(agent, one)):
            yield Problem((*key, option), "can't reach a plain agent. Put it in the command")
    for name, server in agent.mcp.items():
        at = (*key, "mcp", name)
        # Some agents name a tool SERVER_TOOL, and laneway's own tools need no approval.
        if name.lower().startswith("laneway") or not _SERVER_NAME.fullmatch(name):
            fix = 'Use letters, digits, dashes and underscores, and don\'t begin with "laneway"'
            yield Problem(at, f"this can't be a server's name. {fix}")
        elif bool(server.url) == bool(server.command):
            yield Problem(at, "needs either a url or a command")
        elif server.env if server.url else server.headers:
            yield Problem(at, "takes headers with a url, and env with a command")


def _agents(config: Config) -> Iterator[Problem]:
    for name, agent in config.agents.items():
        key = ("agents", name)
        yield from _agent_options(key, agent)
        if agent.protocol == "plain" and (agent.preset or not agent.command):
            yield Problem(key, 'protocol = "plain" takes a command, and no preset')
        elif not agent.preset and not agent.command:
            fix = 'Add preset = "claude" (or "codex", "gemini", "opencode"), or command = [...]'
            yield Problem(key, f"names nothing to run. {fix}")
        for variable in agent.env:
            if not variable or "=" in variable or "\0" in variable:
                yield Problem((*key, "env", variable), "this can't be a variable's name")


def _projects(config: Config) -> Iterator[Problem]:
    for name, project in config.projects.items():
        yield from (Problem(("projects", name), fault) for fault in project.faults())
    for name in config.authors:
        if name not in config.people:
            fix = did_you_mean(name, config.people) or "Add them there, with their ids"
            yield Problem(("authors", name), f"is nobody in [people]. {fix}")


def _tokens(config: Config) -> Iterator[Problem]:
    first_use: dict[SecretStr, Key] = {}
    for name, account in config.accounts.items():
        for field, token in account:
            if isinstance(token, SecretStr):
                key = ("accounts", name, field)
                if (other := first_use.setdefault(token, key)) != key:
                    fix = "Each account needs a bot of its own, with its own tokens"
                    yield Problem(key, f"is the same as {dotted(other)}. {fix}")
        yield from (Problem(("accounts", name), fault) for fault in account.faults())


def _binding_faults(config: Config, binding: Binding) -> Iterator[tuple[str, str]]:
    account = config.rules.accounts.get(binding.account or "")
    if binding.account and not account:
        yield "account", unknown("account", binding.account, list(config.rules.accounts))
    if binding.platform and binding.platform not in PLATFORMS:
        yield "platform", unknown("platform", binding.platform, PLATFORMS)
    elif account and binding.platform not in (None, account.platform):
        yield "platform", f"account {binding.account} is on {account.platform}. Remove this key"
    if binding.thread and not binding.chat:
        yield "thread", "a thread's id means something only in its chat. Add chat"
    yield from _selector_faults(config, binding, account.platform if account else binding.platform)
    if binding.agents == ():
        yield "agents", "is empty. Name an agent, or keep everyone out with allow = []"
    for field, agents in (("agents", binding.agents or ()), ("on_call", binding.on_call or ())):
        for agent in dict.fromkeys(agents):
            if agent not in config.agents:
                yield field, unknown("agent", agent, list(config.agents))
            elif agents.count(agent) > 1:
                yield field, f"names {agent} twice. Remove one"
    if binding.projects == ():
        yield "projects", "is empty. Name a project, or remove this key"
    for project in binding.projects or ():
        if project not in config.projects:
            yield "projects", unknown("project", project, list(config.projects))
    if binding.timezone and binding.split != "daily":
        yield "timezone", 'has no effect without split = "daily". Add that, or remove this key'
    if binding.threads == "serial" and (
        binding.account == TERMINAL_ACCOUNT or binding.platform == TERMINAL_PLATFORM
    ):
        yield "threads", 'terminals never share a lane. Use "shared" or "separate"'


def _selector_faults(
    config: Config, binding: Binding, platform: str | None
) -> Iterator[tuple[str, str]]:
    """One that matches nothing would leave open the very place that it was meant to close."""
    for field, kind in _SELECTORS.items():
        text = getattr(binding, field)
        if text == EVERYONE:
            yield field, "takes one id. To select all, remove this key"
        elif field == "peer" and text and (text in config.people or _has_platform(text)):
            continue
        elif text and (fault := id_fault(kind, text, platform)):
            hint = did_you_mean(text, config.people) if field == "peer" else ""
            yield field, f"{fault}. {hint}" if hint else fault


def _has_platform(entry: str) -> bool:
    """`_senders` has a better fix for such an entry."""
    return entry.partition(":")[0] in PLATFORMS and ":" in entry


def _people(config: Config) -> Iterator[Problem]:
    teams_on = {platform: config.teams_on(platform) for platform in PLATFORMS}
    owners: dict[str, str] = {}
    for name, entries in config.people.items():
        key = ("people", name)
        for entry in entries:
            platform, _, sender = entry.partition(":")
            teams = teams_on.get(platform, [])
            who = parse_identity(entry, teams)
            if not re.fullmatch(r"\S*[^\s/]", sender):
                yield Problem(key, f'{quoted(entry)} must be PLATFORM:ID, as in "telegram:42"')
            elif platform not in PLATFORMS and (fitting := _platforms_of_id(entry)):
                fix = either(quoted(f"{one}:{entry}") for one in fitting)
                yield Problem(key, f"{quoted(entry)} lacks its platform. Write {fix}")
            elif platform not in PLATFORMS:
                yield Problem(key, unknown("platform", platform, PLATFORMS))
            elif who is None and teams:
                fix = f'Write "{platform}:TEAM/{sender}", where TEAM is one of: {", ".join(teams)}'
                fault = f"{quoted(entry)} could be in any {LABELS[platform]} team"
                yield Problem(key, f"{fault}. {fix}")
            elif (owner := owners.setdefault(who or entry, name)) != name:
                yield Problem(key, f"{quoted(entry)} is also {owner}. Keep it under one name")


def _platforms_of_id(text: str) -> list[str]:
    return [name for name, one in DESCRIPTORS.items() if re.fullmatch(one.sender_id, text)]


def _senders(config: Config) -> Iterator[Problem]:
    for key, entry in listed_senders(config):
        platform, _, sender = entry.partition(":")
        if sender and platform in PLATFORMS:
            if platform in config.rules.platforms_with_teams:
                sender = sender.rpartition("/")[2]
            fix = f"Write {quoted(sender)}, or a name from [people]"
            yield Problem(key, f"{quoted(entry)} would match nobody. {fix}")


def _bare_ids(config: Config) -> Iterator[Problem]:
    """The same id on another platform is another person."""
    platforms = sorted({account.platform for account in config.accounts.values()})
    if len(platforms) < 2:
        return
    for key, entry in listed_senders(config):
        if isinstance(key[1], int) and entry != EVERYONE and entry not in config.people:
            binding = config.bindings[key[1]]
            if not (binding.account or binding.platform):
                yield Problem(
                    key,
                    f"{quoted(entry)} would match that id on {' and on '.join(platforms)}. "
                    "Give this binding an account or a platform, or use a name from [people]",
                )


def crowded_main(config: Config) -> Iterator[Problem]:
    writers: dict[Key, set[str]] = defaultdict(set)
    for name, account in config.accounts.items():
        if (account.dm_scope or config.sessions.dm_scope) == "main":
            table = ("accounts", name) if account.dm_scope else ("sessions",)
            writers[*table, "dm_scope"].update(who_may_write(config, name))
    for key, people in writers.items():
        if EVERYONE in people or len(people) > 1:
            who = "everyone" if EVERYONE in people else ", ".join(sorted(people))
            yield Problem(
                key,
                f'"main" would put the direct messages of {who} in one session. Choose another '
                "scope, link one person's ids in [people], or set sessions.share_main = true",
            )


def who_may_write(config: Config, name: str) -> Iterator[str]:
    """Who may write to an account. Ids are opaque, so any bound chat may be a direct one."""
    account = config.rules.accounts[name]
    entries = {*account.allow, *account.admins}
    for binding in config.bindings:
        if binding.account in (None, name) and binding.platform in (None, account.platform):
            listed = {*(binding.allow or ()), *binding.admins}
            entries |= {binding.peer} if binding.peer and listed else listed
    for entry in entries:
        if entry == EVERYONE or entry in config.people:
            yield entry
        else:
            who = config.rules.identity_on(account.platform, name, entry)
            yield config.rules.people.get(who, who)
