"""What every store function is given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal, Protocol, Self, TypeVar, TypeVarTuple, overload

from sqlalchemy import Connection, CursorResult, Executable, Row, text
from sqlalchemy.exc import DBAPIError

from laneway.domain.errors import StoreError
from laneway.store.sql.prepared import Prepared, Rows, SqlitePlan

Args = TypeVarTuple("Args")
AnyRow = Row[*tuple[Any, ...]]
Result = CursorResult[*tuple[Any, ...]]
Values = Mapping[str, Any] | None

_LOCK = Prepared(text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))"))
_SHARED_LOCK = Prepared(text("SELECT pg_advisory_xact_lock_shared(hashtextextended(:name, 0))"))
_HURRY = Prepared(text("SET LOCAL lock_timeout = '10ms'"))
_STOP_HURRYING = Prepared(text("SET LOCAL lock_timeout = DEFAULT"))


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

    def __init__(self, connection: Connection, now: float, *, is_batch: bool = False) -> None:
        """A batch runs ahead of PostgreSQL, so a later statement may raise an earlier's error."""
        self._connection = connection
        self._is_batch = is_batch
        self._pipeline = None
        self._new_plan: Callable[[Prepared, Connection, list[str]], Any] = SqlitePlan
        if connection.dialect.name == "postgresql":
            from laneway.store.sql.pipeline import Pipeline, PostgresqlPlan

            self._pipeline, self._new_plan = Pipeline(connection), PostgresqlPlan
        # SQLAlchemy empties `info` when it reconnects, so no plan outlives its cursor.
        self._plans: dict[object, Any] = connection.info
        self._locked: dict[str, Literal["shared", "exclusive"]] = {}
        self._last_steps: dict[object, Any] = {}
        self._required: list[tuple[Rows, str]] = []
        self.now = now
        self.effects: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Leave nothing to do but to commit, or to roll back."""
        try:
            if not failure:
                self._finish()
        finally:
            # Answers are left only after an error, which theirs must not hide.
            with suppress(DBAPIError):
                self._catch_up()

    @overload
    def run(self, statement: Prepared, values: Values = None, /, **more: Any) -> Rows: ...

    @overload
    def run(self, statement: Executable, values: Values = None, /, **more: Any) -> Result: ...

    def run(
        self, statement: Prepared | Executable, values: Values = None, /, **more: Any
    ) -> Rows | Result:
        given = {**values, **more} if values else more
        if not isinstance(statement, Prepared):
            self._catch_up()
            return self._connection.execute(statement, given)
        if (plan := self._plans.get(key := (statement, *given))) is None:
            plan = self._plans[key] = self._new_plan(statement, self._connection, list(given))
        rows: Rows = plan.run(self._pipeline or self._connection, given)
        if not self._is_batch:
            self._catch_up()
        return rows

    def run_each(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._catch_up()
            self._connection.execute(statement, rows)

    def require_change(self, rows: Rows, otherwise: str) -> None:
        """Commit only if that statement has changed a row. Asking now would wait for the server."""
        self._required.append((rows, otherwise))

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Until the commit, keep out other nodes that ask for this name. SQLite has one writer."""
        if self._connection.dialect.name == "sqlite":
            return
        # Two batches that shared a lock would deadlock if each then wanted it for itself.
        shared = shared and not self._is_batch
        have = self._locked.get(name)
        if not (have == "exclusive" or (have and shared)):
            self.run(_SHARED_LOCK if shared else _LOCK, name=name)
            self._locked[name] = "shared" if shared else "exclusive"

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Meanwhile, fail rather than wait more than a moment for any lock, a row's too."""
        if self._pipeline:
            self.run(_HURRY)
        yield
        if self._pipeline:
            self.run(_STOP_HURRYING)

    def last_step(self, make: Callable[[], Step]) -> Step:
        """Where operations leave what is done once for all of them, just before the commit."""
        if make not in self._last_steps:
            self._last_steps[make] = make()
        step: Step = self._last_steps[make]
        return step

    def after(self, effect: Callable[[*Args], object], *args: *Args) -> None:
        """Call this on the event loop once the commit is durable, in the order of commits."""
        self.effects.append(partial(effect, *args))

    def _finish(self) -> None:
        for rows, otherwise in self._required:
            if not rows.rowcount:
                raise OvertakenError(otherwise)
        for step in self._last_steps.values():
            step.finish(self)
        self._catch_up()

    def _catch_up(self) -> None:
        if self._pipeline:
            self._pipeline.catch_up()
