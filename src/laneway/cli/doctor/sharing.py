"""Who can share a session with whom, in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from laneway.config.checks import who_may_write
from laneway.config.schema import Config
from laneway.domain import keys
from laneway.domain.access import EVERYONE
from laneway.domain.conversation import Conversation
from laneway.domain.routing import placement_of
from laneway.store.chats.pairing import Pairing

_MOST_NAMED = 8
_ANYONE = "anyone who writes"
_IN_CHANNELS = {
    "shared": "all who are let into a channel share its session, across its threads",
    "separate": "each thread has its own session, shared by those who are let in there",
    "serial": "all who are let into a channel share its session, and wait in one lane",
}


def sharing(config: Config, pairings: Sequence[Pairing]) -> list[str]:
    lines = [*_direct(config, pairings)]
    for name, account in config.accounts.items():
        lines.append(
            f"channels on {name}: {_IN_CHANNELS[account.threads or config.sessions.threads]}"
        )
    lines += [f"{b}: {_IN_CHANNELS[b.threads]}" for b in config.rules.bindings if b.threads]
    for name, agent in config.agents.items():
        if agent.reads:
            lines.append(
                f"whoever uses agent {name} can read the sessions {', '.join(agent.reads)}"
            )
    return [*dict.fromkeys(lines), "the terminal and the console can read every session"]


def _direct(config: Config, pairings: Sequence[Pairing]) -> Iterator[str]:
    rest = "direct messages"
    for members in _by_session(config, pairings):
        names, scope = [who for who, _ in members], members[0][1]
        # Only "main" puts two strangers together. Other scopes join one stranger's several bots.
        if scope != "main" and all(who.startswith(_ANYONE) for who in names):
            names = [who.replace(_ANYONE, "one person") for who in names]
        if len(names) > 1 or names[0].startswith(_ANYONE):
            rest, more = "all other direct messages", len(names) - _MOST_NAMED
            listed = ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
            yield f'direct messages, in one session by dm_scope = "{scope}": {listed}'
    if config.accounts:
        yield f"{rest}: each person has a session of their own with each bot"


def _by_session(config: Config, pairings: Sequence[Pairing]) -> list[Sequence[tuple[str, str]]]:
    """Each sender and their scope, grouped as the gateway would route their direct messages."""
    rules, groups = config.rules, defaultdict(list)
    for name, account in config.accounts.items():
        paired = [one.sender for one in pairings if one.account == name and one.accepted_at]
        for sender in dict.fromkeys([*_senders(config, name), *paired]):
            where = Conversation(account.platform, name, sender, sender, direct=True)
            known = rules.people.get(rules.identity_of(where))
            who = _ANYONE if sender == EVERYONE else f"{known} ({sender})" if known else sender
            placement = placement_of(rules, where)
            groups[placement.audience].append((f"{who} on {name}", placement.scope))
    return list(groups.values())


def _senders(config: Config, name: str) -> Iterator[str]:
    """The ids, on an account, of those whom the config lets in."""
    account = config.rules.accounts[name]
    prefix = config.rules.identity_on(account.platform, name, "")
    admitted = set(who_may_write(config, name))
    linked = [who for who, person in config.rules.people.items() if {person, EVERYONE} & admitted]
    for who in sorted({*admitted, *linked}):
        if who == EVERYONE or who.startswith(prefix):
            yield keys.split(who.removeprefix(prefix))[0]
