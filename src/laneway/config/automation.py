"""Faults in the parts of a config that start turns by themselves."""

import re
from collections.abc import Iterator

from laneway.config.platforms import DESCRIPTORS, IdKind, id_fault
from laneway.config.problems import Key, Problem, unknown
from laneway.config.schema import Config, Trigger
from laneway.domain.conversation import Address

_LIKE_AN_ID = re.compile(r"[A-Z]*[0-9][A-Z0-9]*")


def check_automation(config: Config) -> Iterator[Problem]:
    for key, agent in _named_agents(config):
        if agent is not None and agent not in config.agents:
            yield Problem(key, unknown("agent", agent, list(config.agents)))
    yield from _forward_cycles(config)
    for key, trigger in _triggers(config):
        if fault := address_fault(config, trigger.address):
            yield Problem((*key, "to"), fault)
    yield from _schedules(config)
    for index, binding in enumerate(config.bindings):
        if binding.watch and not (binding.watch.mentions or binding.watch.pattern):
            yield Problem(("bindings", index, "watch"), "sees nothing. Add mentions or a pattern")


def address_fault(config: Config, address: Address) -> str | None:
    if (account := config.rules.accounts.get(address.account)) is None:
        return unknown("account", address.account, list(config.rules.accounts))
    if account.platform != address.platform:
        return f"must start with {account.platform}:{address.account}"
    alias = address.platform in DESCRIPTORS and DESCRIPTORS[address.platform].chat_alias
    ids: dict[IdKind, str | None] = {"chat": address.chat, "thread": address.thread}
    if alias and re.fullmatch(alias, address.chat):
        del ids["chat"]
    # The platform itself refuses a wrong id at the first post, so only a name is refused here.
    names = ((kind, text) for kind, text in ids.items() if text and not _LIKE_AN_ID.fullmatch(text))
    return next(
        filter(None, (id_fault(kind, text, address.platform) for kind, text in names)), None
    )


def _triggers(config: Config) -> Iterator[tuple[Key, Trigger]]:
    yield from ((("schedules", index), entry) for index, entry in enumerate(config.schedules))
    yield from ((("webhooks", name), entry) for name, entry in config.webhooks.items())


def _named_agents(config: Config) -> Iterator[tuple[Key, str | None]]:
    yield from ((("node", "agents"), name) for name in config.node.agents or ())
    for name, agent in config.agents.items():
        yield ("agents", name, "forward_to"), agent.forward_to
        yield from ((("agents", name, "send_to"), other) for other in agent.send_to or ())
    for index, binding in enumerate(config.bindings):
        yield ("bindings", index, "watch", "agent"), binding.watch.agent if binding.watch else None
    yield from (((*key, "agent"), trigger.agent) for key, trigger in _triggers(config))


def _forward_cycles(config: Config) -> Iterator[Problem]:
    walked: set[str] = set()
    for first in config.agents:
        path: list[str] = []
        name: str | None = first
        while name is not None and name in config.agents and name not in walked:
            walked.add(name)
            path.append(name)
            name = config.agents[name].forward_to
        if name is not None and name in path:
            cycle = " → ".join([*path[path.index(name) :], name])
            yield Problem(("agents", path[-1], "forward_to"), f"makes a cycle, {cycle}. Remove it")


def _schedules(config: Config) -> Iterator[Problem]:
    names: set[str] = set()
    for index, schedule in enumerate(config.schedules):
        if schedule.name in names:
            yield Problem(("schedules", index, "name"), "is taken by an earlier one. Rename it")
        names.add(schedule.name)
        if (schedule.cron is None) == (schedule.every is None):
            yield Problem(("schedules", index), 'needs either cron = "0 9 * * *" or every = "30m"')
            continue
        if schedule.timezone and not schedule.cron:
            yield Problem(("schedules", index, "timezone"), "has no effect without cron. Remove it")
        try:
            _ = schedule.timetable
        except ValueError as error:
            yield Problem(("schedules", index), str(error))
