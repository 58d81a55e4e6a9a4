"""Sharing a fresh context's budget between the latest entries and those that match its request."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from laneway.domain.history import DIGEST_ENTRY_CHARS, Background, Budget, Entry
from laneway.domain.timetable import day_of
from laneway.domain.turns import Turn

# Recall never displaces this many of a lane's own latest turns, nor of the other lanes'.
_LATEST = 4


def with_recalled(
    turn: Turn, recent: Background, found: Iterable[Entry], chars: int, *, is_strong: bool
) -> Background:
    """Spend the budget again: on what the request may simply continue, then on what it matches,
    and what is left on the rest of the recent entries. Strong matches get more of it.
    """
    own = [entry for entry in recent.here if entry.agent == turn.agent]
    around = [entry for entry in recent.here if entry.agent != turn.agent]
    visits = [entry for entry in recent.elsewhere if entry.visiting]
    latest = [entry for entry in recent.elsewhere if not entry.visiting][:_LATEST]
    budget = Budget(chars, turn, lambda entry: day_of(entry.at))

    budget.take([*own[:_LATEST], *visits[:_LATEST]], chars // 2, chars)
    # A thread that is too long to be given whole is better given by its matching parts.
    share = budget.left - chars // 4
    if is_strong and sum(map(budget.cost, around)) > share:
        share = min(share, chars // 6)
    budget.take(around, share, chars)
    # One of the latest that also matches is better shown by its matching part, so they come after.
    wanted = sum(min(budget.cost(entry), DIGEST_ENTRY_CHARS) for entry in latest)
    kept_back = min(wanted, max(DIGEST_ENTRY_CHARS // 2, chars // (24 if is_strong else 8)))
    if not (recalled := budget.take(found, budget.left - kept_back, chars)):
        return recent
    budget.take(latest, chars, DIGEST_ENTRY_CHARS)
    budget.take([*recent.here, *recent.elsewhere], chars, chars)
    rest = budget.chosen.keys() - {entry.id for entry in recalled}

    def still(entries: Sequence[Entry]) -> list[Entry]:
        return [budget.chosen[entry.id] for entry in entries if entry.id in rest]

    return replace(
        recent, here=still(recent.here), elsewhere=still(recent.elsewhere), recalled=recalled
    )
