"""The open database: one writer thread that commits operations in groups."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar, TypeVarTuple

from filelock import FileLock
from sqlalchemy import Connection, text
from sqlalchemy.exc import DatabaseError, IntegrityError, InterfaceError

from laneway.domain.errors import FencedError, StoreError
from laneway.store import engines, migrate
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

T = TypeVar("T")
Args = TypeVarTuple("Args")

_LARGEST_GROUP = 200
# The row can't be deleted until this transaction ends, nor locked once it has been.
_FENCE = text("SELECT true FROM nodes WHERE host = :host FOR KEY SHARE")


@dataclass(slots=True)
class _Job:
    operation: Callable[..., Any]
    args: tuple[Any, ...]
    done: asyncio.Future[Any]
    result: Any = None
    effects: list[Callable[[], object]] | None = None
    error: Exception | None = None


class Database:
    def __init__(self, state_dir: Path, url: str | None) -> None:
        self.clock: Callable[[], float] = lambda: time.time() + self._ahead
        self.failures = 0
        """How many writes have failed for want of the database."""
        self.written = asyncio.Event()
        """Set by every write, for background work that sleeps while nothing happens."""
        self._ahead = 0.0
        self._host: str | None = None
        self._state_dir = state_dir
        self._url = url
        self._urgent = ThreadPoolExecutor(1, "store-urgent")
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write_forever, name="store", daemon=True)

    def __enter__(self) -> Self:
        try:
            self._state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._engine = engines.connect(self._state_dir, self._url)
            # Terminals and nodes that start together must not each create the tables.
            with FileLock(self._state_dir / "migrate.lock"), self._connect(writing=True) as link:
                Tx(link, 0).lock("migrate")
                if not migrate.is_current(link):
                    migrate.upgrade(link)
        except OSError as error:
            raise StoreError(f"can't use state_dir {self._state_dir}: {error.strerror}") from error
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._jobs.put(None)
        # A connection that was cut can block for longer than anyone should wait for an exit.
        self._writer.join(timeout=5 if self._url else None)
        self._urgent.shutdown(wait=False)
        self._engine.dispose()

    def fence_as(self, host: str) -> None:
        """From now on, commit a write only while this host has not been expelled."""
        self._host = host

    def set_time(self, now: float) -> None:
        """Follow the server's clock, so that all nodes store the same times."""
        self._ahead = now - time.time()

    @contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[Tx]:
        """A transaction in the calling thread, for commands that have no event loop."""
        with self._connect(writing=writing) as connection:
            yield Tx(connection, self.clock())

    def write(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> asyncio.Future[T]:
        """Run an operation after all those asked for earlier. The future ends once it is durable.

        Cancelling the future stops neither the operation nor its effects.
        """
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(operation, args, done))
        self.written.set()
        return done

    async def insist(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """Write what must not be lost, however long the disk stays full or the server away."""
        while True:
            try:
                return await self.write(operation, *args)
            except StoreError as error:
                log.error("%s; trying again", error)
                await asyncio.sleep(2)

    async def read(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """Run a query beside the writer, so that a slow one holds up no message."""
        return await asyncio.to_thread(self._run, False, operation, args)

    async def beside(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """Write at once, outside the writer's order and its fence, and with no effects."""
        return await asyncio.get_running_loop().run_in_executor(
            self._urgent, self._run, True, operation, args
        )

    def _run(self, writing: bool, operation: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self.transaction(writing=writing) as tx:
            return operation(tx, *args)

    @contextmanager
    def _connect(self, *, writing: bool) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                engines.begin(connection, writing=writing)
                yield connection
        except IntegrityError:
            raise
        except (DatabaseError, InterfaceError) as error:
            where, why = self._engine.url.database, " ".join(str(error.orig).split())
            raise StoreError(f"the database {where} can't be used: {why}") from error

    def _write_forever(self) -> None:
        closing = False
        while not closing:
            taken = [self._jobs.get()]
            # On PostgreSQL a group would hold its row locks for too long.
            while not self._url and len(taken) < _LARGEST_GROUP and not self._jobs.empty():
                taken.append(self._jobs.get())
            group = [job for job in taken if job]
            closing = len(group) < len(taken)
            if group:
                self._commit(group)
                if not (loop := group[0].done.get_loop()).is_closed():
                    loop.call_soon_threadsafe(_settle, group)

    def _commit(self, group: list[_Job]) -> None:
        try:
            with self._connect(writing=True) as connection:
                if self._host and not connection.scalar(_FENCE, {"host": self._host}):
                    raise FencedError("this node has lost its lease")
                for job in group:
                    tx = Tx(connection, self.clock())
                    job.result, job.effects = job.operation(tx, *job.args), tx.effects
        except Exception as error:
            self.failures += isinstance(error, StoreError)
            if len(group) == 1:
                group[0].error = error
            else:
                # Savepoints would tax every operation for the sake of this rare case.
                for job in group:
                    self._commit([job])


def _settle(group: list[_Job]) -> None:
    loop = asyncio.get_running_loop()
    for job in group:
        if job.error is None:
            for effect in job.effects or ():
                loop.call_soon(effect)
        if job.done.cancelled():
            continue
        if job.error is None:
            job.done.set_result(job.result)
        else:
            job.done.set_exception(job.error)
