"""One life of the gateway's process, advanced a step at a time, on a clock of its own.

Nothing here uses a thread or real time, so the same steps always give the same result. The code
runs until it can only wait; then the outside world takes one step, or the process is killed.
"""

import asyncio
import math
from functools import cache, partial

from sqlalchemy import StaticPool, create_engine

from laneway.domain.errors import StoreError
from laneway.store import database, migrate
from laneway.store.sql import writer
from laneway.store.tables import metadata

EPOCH = 1_800_000_000


@cache
def _engine():
    engine = create_engine(
        "sqlite://", poolclass=StaticPool, connect_args={"isolation_level": None}
    )
    with engine.begin() as connection:
        migrate.upgrade(connection)
    return engine


def empty_disk():
    with _engine().begin() as connection:
        for table in metadata.sorted_tables:
            connection.execute(table.delete())
        connection.exec_driver_sql("DELETE FROM sqlite_sequence")
    return _engine()


class Process(asyncio.SelectorEventLoop):
    def __init__(self, now):
        super().__init__()
        self.now = now
        self.steps = []
        """What the outside world owes this process."""

    def time(self):
        return self.now

    def call(self, effect):
        """A request that takes effect in one step, and is answered in another.

        As on a network, giving up on the answer doesn't take the request back.
        """
        reply = self.create_future()

        def answer(settle, value):
            if not reply.done():
                settle(value)

        def take_effect():
            try:
                self.steps.append(partial(answer, reply.set_result, effect()))
            except AssertionError:
                raise
            except Exception as error:
                self.steps.append(partial(answer, reply.set_exception, error))

        self.steps.append(take_effect)
        return reply

    def run_until_idle(self):
        while True:
            self.call_soon(self.stop)
            self.run_forever()
            if not self._ready:
                return

    def next_alarm(self):
        return min((t.when() for t in self._scheduled if not t.cancelled()), default=math.inf)

    def kill(self):
        """No step is taken from here on, so nothing that the dying code does has any effect."""
        self.set_exception_handler(lambda *_: None)
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self.run_until_idle()
        self.close()


class Writer(writer.Writer):
    """The real group commit, with its thread replaced by two steps: commit, and report."""

    def __init__(self, commit, process, on_commit):
        self._commit, self._process, self._on_commit = commit, process, on_commit
        self._waiting, self._busy = [], False

    def add(self, job):
        self._waiting.append(job)
        self._wake()

    def _wake(self):
        if self._waiting and not self._busy:
            self._busy = True
            self._process.steps.append(self._commit_waiting)

    def _commit_waiting(self):
        group, self._waiting = self._waiting, []
        self._write(group)
        for job in group:
            if job.error is None:
                self._on_commit(*job.args)
        self._process.steps.append(partial(self._report, group))

    def _report(self, group):
        self._process.call_soon(writer._settle, group)
        self._busy = False
        self._wake()


class Database(database.Database):
    def __init__(self, process, engine, on_commit):
        super().__init__(None, None)
        self.clock = lambda: EPOCH + process.now
        self.refusals = 0
        """How many of the next transactions find the disk full."""
        self.refused_at = -math.inf
        self._process, self._engine = process, engine
        self._writer = Writer(self._commit, process, on_commit)

    async def read(self, operation, *args):
        return self._run(False, operation, args)

    def _connect(self, *, writing, kept=False):
        if writing and self.refusals:
            self.refusals, self.refused_at = self.refusals - 1, self._process.now
            raise StoreError("database or disk is full")
        return super()._connect(writing=writing)
