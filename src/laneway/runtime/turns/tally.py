"""Running totals of the turns that this process has ended, cheap enough to keep always."""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict

from msgspec import Struct, field

from laneway.domain.turns import EndState, Turn
from laneway.domain.work import Usage

log = logging.getLogger(__name__)

BUCKET_SECONDS = (0.1, 1, 5, 15, 30, 60, 120, 300, 900, 3600, float("inf"))


class Totals(Struct):
    outcomes: Counter[EndState] = field(default_factory=Counter)
    durations: Counter[int] = field(default_factory=Counter)
    """By the index of the first bucket that is long enough."""
    seconds: float = 0
    tokens: int = 0
    cached: int = 0
    cost: float = 0


class Tally:
    def __init__(self) -> None:
        self.by_agent: defaultdict[str, Totals] = defaultdict(Totals)

    def add(self, turn: Turn, outcome: EndState, used: Usage, ended_at: float) -> None:
        totals, seconds = self.by_agent[turn.agent], max(0.0, ended_at - turn.created_at)
        totals.outcomes[outcome] += 1
        totals.durations[bisect_left(BUCKET_SECONDS, seconds)] += 1
        totals.seconds += seconds
        totals.tokens += used.tokens
        totals.cached += used.cached_tokens
        totals.cost += used.cost
        if log.isEnabledFor(logging.DEBUG):
            facts = {"turn": turn.id, "agent": turn.agent, "outcome": outcome, "seconds": seconds}
            log.debug("turn %(turn)d of %(agent)s: %(outcome)s after %(seconds).3f s", facts)
