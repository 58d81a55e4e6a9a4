"""Before a change is written: which conversations it would merge, split or delete."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from heapq import nlargest

from laneway.cli.options import existing_state
from laneway.config.schema import Config
from laneway.domain.keys import Audience
from laneway.domain.regrouping import Regrouping, regroup
from laneway.domain.rules import Rules
from laneway.domain.text import counted

_GROUPS_SHOWN = 5
_MEMBERS_SHOWN = 4


def regrouping(old: Config, new: Config) -> Regrouping:
    if _shape(old.rules) != _shape(new.rules):
        with existing_state(old) as tx:
            if tx:
                from laneway.store.chats import conversations

                # A removed account's conversations go nowhere.
                kept = (c for c in conversations.known(tx) if c.account in new.rules.accounts)
                return regroup(old.rules, new.rules, kept)
    return Regrouping({}, {}, {}, 0)


def losses(old: Config | None, new: Config) -> dict[str, int]:
    """What a shorter `keep_for` would delete. None is for an old config that can't be read."""
    before, keep_for = old and old.sessions.keep_for, new.sessions.keep_for
    if keep_for and not (before and before <= keep_for):
        with existing_state(new) as tx:
            if tx:
                from laneway.store.upkeep import retention

                return retention.losses(tx, keep_for)
    return {}


def describe_losses(found: Mapping[str, int]) -> str:
    lines = [f"  {counted(count, what)}" for what, count in found.items()]
    if "lane" in found:
        lines[-1] += ", with any folder that holds no unsaved work"
    return "\n".join(
        [
            "With this keep_for, the gateway's next sweep deletes for good:",
            *lines,
            "`laneway db backup` keeps a copy of all but the folders.",
        ]
    )


def as_data(found: Regrouping) -> dict[str, object]:
    return {field.name: getattr(found, field.name) for field in fields(found)}


def describe(found: Regrouping) -> str:
    lines = []
    if found.merges:
        before = counted(sum(map(len, found.merges.values())), "session")
        lines.append(f"This merges the conversations of {before} into {len(found.merges):,}:")
        lines += _groups(found.merges, "from")
    if found.splits:
        after = sum(map(len, found.splits.values()))
        lines.append(f"This splits {counted(len(found.splits), 'session')} into {after:,}:")
        lines += _groups(found.splits, "into")
    if found.moves:
        lines.append(f"This moves the conversations of {counted(len(found.moves), 'session')}:")
        lines += _groups({at: [to] for at, to in found.moves.items()}, "to")
    if found.new_lanes:
        lines.append(f"This changes the lane of {counted(found.new_lanes, 'conversation')}.")
    lines.append(
        "It applies to new messages. History stays in the session where it was said, "
        "and changing back returns to it."
    )
    return "\n".join(lines)


def _groups(groups: Mapping[Audience, Sequence[Audience]], word: str) -> Iterator[str]:
    for key, members in nlargest(_GROUPS_SHOWN, groups.items(), key=lambda group: len(group[1])):
        yield f"  {key}"
        yield from (f"    {word} {member}" for member in members[:_MEMBERS_SHOWN])
        if len(members) > _MEMBERS_SHOWN:
            yield f"    and {len(members) - _MEMBERS_SHOWN:,} more"
    if len(groups) > _GROUPS_SHOWN:
        yield f"  and {len(groups) - _GROUPS_SHOWN:,} more, which --json lists"


def _shape(rules: Rules) -> object:
    """All that decides a conversation's session and lane."""
    accounts = {name: (a.team, a.dm_scope, a.threads) for name, a in rules.accounts.items()}
    bindings = [
        (b.platform, b.account, b.chat, b.thread, b.threads) for b in rules.bindings if b.threads
    ]
    return rules.dm_scope, rules.threads, rules.people, accounts, bindings
