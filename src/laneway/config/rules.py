"""Turns a config into the rules that routing and access read."""

from collections.abc import Iterator, Mapping, Sequence
from zoneinfo import ZoneInfo

from laneway.config import sections
from laneway.config.platforms import DESCRIPTORS
from laneway.domain.access import EVERYONE
from laneway.domain.conversation import TERMINAL_ACCOUNT, TERMINAL_PLATFORM
from laneway.domain.patterns import Pattern
from laneway.domain.rules import (
    Account,
    Binding,
    Rules,
    Split,
    Threads,
    Traits,
    Watch,
    identity,
)
from laneway.platforms import descriptor

_WITH_TEAMS = frozenset(name for name, one in DESCRIPTORS.items() if one.has_teams)


def build_rules(
    agents: tuple[str, ...],
    sessions: sections.Sessions,
    account_tables: Mapping[str, descriptor.Account],
    binding_tables: Sequence[sections.Binding],
    people: Mapping[str, Sequence[str]],
    teams: Mapping[str, Sequence[str]],
) -> Rules:
    """`teams` has those that the config knows on each platform."""
    accounts = {name: _account(account) for name, account in account_tables.items()}
    # Each terminal serves its own threads, so two of them must never share a lane.
    terminal_threads: Threads = "separate" if sessions.threads == "separate" else "shared"
    accounts[TERMINAL_ACCOUNT] = Account(
        TERMINAL_PLATFORM,
        threads=terminal_threads if sessions.threads == "serial" else None,
        # Only the owner of the state folder can reach the terminal.
        admins=frozenset({EVERYONE}),
        traits=Traits(on_every_node=True, operator_only=True, takes_schedules=False),
    )
    bindings = [_binding(number, binding) for number, binding in enumerate(binding_tables, 1)]
    return Rules(
        agents=agents,
        dm_scope=sessions.dm_scope,
        threads=sessions.threads,
        share_main=sessions.share_main,
        accounts=accounts,
        bindings=(*_terminal_exceptions(bindings, terminal_threads), *bindings),
        people={
            who: name
            for name, entries in people.items()
            for entry in entries
            if (who := parse_identity(entry, teams.get(entry.partition(":")[0], ())))
        },
        platforms_with_teams=_WITH_TEAMS,
    )


def parse_identity(entry: str, teams: Sequence[str]) -> str | None:
    """The identity that a `[people]` entry stands for. None if its team can't be told."""
    platform, _, sender = entry.partition(":")
    if platform not in _WITH_TEAMS:
        return identity(platform, None, sender)
    team, _, sender = sender.rpartition("/")
    if not team and len(teams) != 1:
        return None
    return identity(platform, team or teams[0], sender)


def _account(account: descriptor.Account) -> Account:
    return Account(
        platform=account.platform,
        team=account.team if isinstance(account, descriptor.TeamAccount) else None,
        dm_scope=account.dm_scope,
        threads=account.threads,
        allow=frozenset(account.allow),
        admins=frozenset(account.admins),
    )


def _binding(number: int, binding: sections.Binding) -> Binding:
    split = None
    if binding.split == "daily":
        split = Split(timezone=ZoneInfo(binding.timezone) if binding.timezone else None)
    elif binding.split is not None:
        split = Split(pause=binding.split)
    return Binding(
        number=number,
        platform=binding.platform,
        account=binding.account,
        chat=binding.chat,
        thread=binding.thread,
        peer=binding.peer,
        agents=binding.agents,
        on_call=binding.on_call,
        projects=binding.projects,
        threads=binding.threads,
        listen=binding.listen,
        split=split,
        watch=_watch(binding.watch) if binding.watch else None,
        allow=None if binding.allow is None else frozenset(binding.allow),
        admins=frozenset(binding.admins),
    )


def _watch(watch: sections.Watch) -> Watch:
    pattern = Pattern(watch.pattern) if watch.pattern else None
    return Watch(frozenset(watch.mentions), pattern, watch.agent, watch.prompt)


def _terminal_exceptions(bindings: list[Binding], threads: Threads) -> Iterator[Binding]:
    """For each serial binding that reaches the terminal, a narrower one that overrules it there."""
    for binding in bindings:
        if (
            binding.threads == "serial"
            and binding.platform in (None, TERMINAL_PLATFORM)
            and binding.account in (None, TERMINAL_ACCOUNT)
            and binding.peer is None
        ):
            yield Binding(
                number=binding.number,
                platform=TERMINAL_PLATFORM,
                account=TERMINAL_ACCOUNT,
                chat=binding.chat,
                thread=binding.thread,
                threads=threads,
            )
