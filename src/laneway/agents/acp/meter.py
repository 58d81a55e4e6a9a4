"""What each turn used, from agents that report cost as a running total. No I/O."""

from laneway.agents.acp.rpc import Json, table
from laneway.domain.work import Usage

# More than any turn can use, and small enough that a day's sum fits the database.
_ABSURD = 10**12


class Meter:
    """`billed` and `banked` are as in `Saved`, and carry the count across a resume."""

    def __init__(self, billed: float = 0.0, banked: float = 0.0) -> None:
        self.billed = billed
        self.banked = banked
        self._total: float | None = None

    def count(self, cost: Json) -> None:
        total = cost.get("amount")
        if cost.get("currency") != "USD" or not isinstance(total, int | float):
            return
        if not 0 <= total < _ABSURD:
            return
        if total < self.billed:
            # Claude stores its total when it exits, so after a kill it goes on from the total
            # that it was loaded with. Any other drop is a count begun afresh.
            if total < self.banked:
                self.banked = 0.0
            self.billed = self.banked
        elif self._total is None:
            self.banked = self.billed
        self._total = total

    def bill(self, result: Json) -> Usage:
        """A turn that failed or was stopped is never billed, so its cost lands on the next."""
        cost = 0.0
        if self._total is not None:
            cost, self.billed = round(self._total - self.billed, 9), self._total
        tokens = table(result, "usage")
        return Usage(_count(tokens.get("inputTokens")), _count(tokens.get("outputTokens")), cost)


def _count(tokens: object) -> int:
    return tokens if isinstance(tokens, int) and 0 < tokens < _ABSURD else 0
