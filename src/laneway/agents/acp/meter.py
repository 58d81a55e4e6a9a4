"""What each turn used, from agents that report cost as a running total. No I/O."""

from laneway.agents.acp.rpc import Json, table
from laneway.domain.work import Fill, Usage

# More than any turn can use, and small enough that a day's sum fits the database.
_ABSURD = 10**12


class Meter:
    """`billed` and `banked` are as in `Saved`, and carry the count across a resume."""

    def __init__(self, billed: float = 0.0, banked: float = 0.0) -> None:
        self.billed = billed
        self.banked = banked
        self.fill: Fill | None = None
        self._total: float | None = None
        self._calls = [0]
        """The context's size at each of this turn's calls to the model."""
        self._is_in_prompt = False

    @property
    def has_background_cost(self) -> bool:
        """The agent has worked by itself since its last prompt was billed."""
        return not self._is_in_prompt and (self._total or 0) > self.billed

    def begin(self) -> None:
        self._calls, self._is_in_prompt = [0], True

    def note(self, update: Json) -> None:
        used, size = _count(update.get("used")), _count(update.get("size"))
        if used and size:
            self.fill = Fill(used, size)
            # Claude repeats the last figure as its turn ends.
            self._calls[-1] = 0 if used in self._calls[-2:-1] else used
        self._count_cost(table(update, "cost"))

    def note_tool_result(self) -> None:
        """The model is called again after each."""
        if self._calls[-1]:
            self._calls.append(0)

    def _count_cost(self, cost: Json) -> None:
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
        """`result` is empty for a turn that failed or was ended by force, and for later work."""
        calls, self._calls, self._is_in_prompt = self._calls, [0], False
        cost = 0.0
        if self._total is not None:
            cost, self.billed = round(self._total - self.billed, 9), self._total
        if not (tokens := table(result, "usage")):
            # Each call to the model takes in the whole context, so this is close.
            return Usage(sum(calls), cost=cost)
        fresh, out, read, written, thought, total = (
            _count(tokens.get(f"{kind}Tokens"))
            for kind in ("input", "output", "cachedRead", "cachedWrite", "thought", "total")
        )
        cached = read + written
        # Agents differ on whether input includes the cached tokens, and output the thoughts.
        if 0 < total < fresh + out + cached:
            fresh = max(0, fresh - cached)
        if fresh + out + cached + thought <= total:
            out += thought
        return Usage(fresh, out, cost, cached)


def _count(tokens: object) -> int:
    return tokens if isinstance(tokens, int) and 0 < tokens < _ABSURD else 0
