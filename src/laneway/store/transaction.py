"""What every store function is given."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Protocol, TypeVar, TypeVarTuple, overload

from sqlalchemy import Connection, CursorResult, Executable, Row, text

from laneway.domain.errors import StoreError
from laneway.store.sql.prepared import Plan, Prepared, Rows

Args = TypeVarTuple("Args")
AnyRow = Row[*tuple[Any, ...]]
Result = CursorResult[*tuple[Any, ...]]
Values = Mapping[str, Any] | None

_LOCK = Prepared(text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))"))
_SHARED_LOCK = Prepared(text("SELECT pg_advisory_xact_lock_shared(hashtextextended(:name, 0))"))


class PassingError(StoreError):
    """A lost connection, or a race with another node: the same operation may work next time."""


class OvertakenError(PassingError):
    """Another node has committed what this transaction counted on. It runs again at once."""


class LastStep(Protocol):
    def finish(self, tx: "Tx") -> None: ...


Step = TypeVar("Step", bound=LastStep)


class Tx:
    """A transaction, which several operations may share, one after the other.

    An operation runs off the event loop, and may run again if its transaction fails. So it
    changes nothing but the database, and leaves all else to `after`.
    """

    __slots__ = ("_connection", "_last_steps", "_locked", "_plans", "effects", "now")

    def __init__(self, connection: Connection, now: float) -> None:
        self._connection = connection
        # SQLAlchemy empties `info` when it reconnects, so no plan outlives its cursor.
        self._plans: dict[object, Plan] = connection.info
        self._locked: dict[str, Literal["shared", "exclusive"]] = {}
        self._last_steps: dict[object, Any] = {}
        self.now = now
        self.effects: list[Callable[[], object]] = []

    @overload
    def run(self, statement: Prepared, values: Values = None, /, **more: Any) -> Rows: ...

    @overload
    def run(self, statement: Executable, values: Values = None, /, **more: Any) -> Result: ...

    def run(
        self, statement: Prepared | Executable, values: Values = None, /, **more: Any
    ) -> Rows | Result:
        given = {**values, **more} if values else more
        if not isinstance(statement, Prepared):
            return self._connection.execute(statement, given)
        if (plan := self._plans.get(key := (statement, *given))) is None:
            plan = self._plans[key] = Plan(statement, self._connection, list(given))
        return plan.run(self._connection, given)

    def run_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._connection.execute(statement, rows)

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Until the commit, keep out other nodes that ask for this name. SQLite has one writer."""
        if self._connection.dialect.name == "sqlite":
            return
        have = self._locked.get(name)
        if not (have == "exclusive" or (have and shared)):
            self.run(_SHARED_LOCK if shared else _LOCK, name=name)
            self._locked[name] = "shared" if shared else "exclusive"

    def last_step(self, make: Callable[[], Step]) -> Step:
        """Where operations leave what is done once for all of them, just before the commit."""
        if make not in self._last_steps:
            self._last_steps[make] = make()
        step: Step = self._last_steps[make]
        return step

    def finish(self) -> None:
        for step in self._last_steps.values():
            step.finish(self)

    def after(self, effect: Callable[[*Args], object], *args: *Args) -> None:
        """Call this on the event loop once the commit is durable, in the order of commits."""
        self.effects.append(partial(effect, *args))
