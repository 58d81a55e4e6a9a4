"""The open database: reads, and writes that are durable and in order."""

import asyncio
import fcntl
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, TypeVarTuple

from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError, DataError, IntegrityError, InterfaceError

from laneway.domain.errors import BrokenStoreError, DamagedStoreError, LeaseLostError, StoreError
from laneway.store import migrate
from laneway.store.cluster import receipts
from laneway.store.sql import direct, engines
from laneway.store.sql.writer import Job, Writer
from laneway.store.transaction import OvertakenError, PassingError, Tx

log = logging.getLogger(__name__)

T = TypeVar("T")
Args = TypeVarTuple("Args")

# Longer than a lease, so that it is the lease that decides when an outage has been too long.
_SECONDS_TO_RETRY = 15


class Database:
    def __init__(self, state_dir: Path, url: str | None, *, backs_up: bool = True) -> None:
        """Opening upgrades an older format, after a backup if `backs_up`."""
        self.clock: Callable[[], float] = lambda: time.time() + self._ahead
        self.written = asyncio.Event()
        """Set by every write, for background work that sleeps while nothing happens."""
        self.is_damaged = False
        """Once any statement has met damage. Others may still work, but nothing mends it."""
        self._ahead = 0.0
        self._state_dir = state_dir
        self._url = url
        self._backs_up = backs_up
        self._worker: str | None = None
        self._kept: Connection | None = None
        self._write_numbers = itertools.count(1)
        self._abandoned = threading.Event()
        self._urgent = ThreadPoolExecutor(1, "store-urgent")

    def __enter__(self) -> Self:
        try:
            self._state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._engine = engines.connect(self._state_dir, self._url)
            self._hang_up = engines.watch_connections(self._engine)
            # Terminals and nodes that start together must not each create the tables.
            with (self._state_dir / "migrate.lock").open("a") as lock, ExitStack() as on_failure:
                fcntl.flock(lock, fcntl.LOCK_EX)
                on_failure.callback(self._engine.dispose)
                self._migrate()
                on_failure.pop_all()
        except OSError as error:
            raise StoreError(f"can't use state_dir {self._state_dir}: {error.strerror}") from error
        # On PostgreSQL, one slow operation in a group would prolong the locks of all the others.
        self._writer = Writer(self._commit, one_by_one=bool(self._url))
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer.close(timeout=2 if self._url else None) and self._kept:
            self._kept.close()
        self.abandon()
        self._urgent.shutdown(wait=False)
        self._engine.dispose()

    def write_as(self, worker: str, on_lease_lost: Callable[[], object]) -> None:
        """From now on, write only while this worker is a node, and wait out a short outage."""
        loop = asyncio.get_running_loop()
        self._on_lease_lost = partial(loop.call_soon_threadsafe, on_lease_lost)
        self._worker = worker

    def abandon(self) -> None:
        """Fail all work from now on, also what is waiting on a connection that was cut."""
        self._abandoned.set()
        self._hang_up()

    def set_time(self, now: float) -> None:
        """Follow the server's clock, so that all nodes store the same times."""
        self._ahead = now - time.time()

    @contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[Tx]:
        """A transaction in the calling thread, for commands that have no event loop."""
        with self._connect(writing=writing) as connection:
            if writing:
                engines.allow_pauses(connection)
            with Tx(connection, self.clock()) as tx:
                yield tx

    def write(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> asyncio.Future[T]:
        """Run an operation after all those asked for earlier. The future ends once it is durable.

        Cancelling the future stops neither the operation nor its effects.
        """
        return self._queue(operation, args)

    def write_in_batch(
        self, operation: Callable[[Tx, *Args], T], *args: *Args
    ) -> asyncio.Future[T]:
        """As `write`, for a short operation of which many come at once. They share a commit."""
        return self._queue(operation, args, batched=True)

    async def insist(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """Write what must not be lost, however long the disk stays full or the server away.

        It raises a `BrokenStoreError`, since no wait would mend that.
        """
        return await self._insist(operation, args)

    async def insist_in_batch(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """As `insist`, for a short operation of which many come at once."""
        return await self._insist(operation, args, batched=True)

    async def insist_soon(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """As `insist`, for what can wait a moment to share the commit of the next write."""
        return await self._insist(operation, args, batched=True, patient=True)

    async def read_in_order(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """As `insist`, for an operation that has effects but only reads. It waits for no disk."""
        return await self._insist(operation, args, changes_nothing=True)

    def glance(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> asyncio.Future[T]:
        """Run a query on the writer, where it is so brief that `read` would cost more."""
        return self._queue(operation, args, changes_nothing=True)

    async def read(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """Run a query beside the writer, so that a slow one holds up no message."""
        return await asyncio.to_thread(self._persist, partial(self._run, False, operation, args))

    async def write_at_once(self, operation: Callable[[Tx, *Args], T], *args: *Args) -> T:
        """It skips the writer's queue and its check of the lease, and can have no effects."""
        attempt = partial(self._run, True, operation, args)
        return await asyncio.get_running_loop().run_in_executor(
            self._urgent, self._persist, attempt
        )

    def _migrate(self) -> None:
        """It looks without the write lock first, so that a command that only reads never waits."""
        with self._connect(writing=False) as link:
            version = migrate.stored_format(link)
        if version == migrate.HEAD:
            return
        if version and not self._url:
            # Our own connection must not count.
            self._engine.dispose()
            if direct.is_open_elsewhere(self._state_dir / engines.SQLITE_FILE):
                raise migrate.refusal(version)
        with self._connect(writing=True) as link:
            # The backup takes as long as the database is large.
            engines.allow_pauses(link, "1d")
            Tx(link, 0).lock("migrate")
            if (version := migrate.stored_format(link)) == migrate.HEAD:
                return
            if version and self._url and migrate.is_postgresql_in_use(link):
                raise migrate.refusal(version)
            if version and self._backs_up:
                from laneway.store.upkeep import backups

                backups.before_upgrade(self._state_dir, self._url, version)
            migrate.upgrade(link)

    def _queue(
        self, operation: Callable[..., T], args: tuple[Any, ...], **traits: Any
    ) -> asyncio.Future[T]:
        job = Job(operation, args, asyncio.Future(), **traits)
        if not job.changes_nothing:
            self.written.set()
        self._writer.add(job)
        return job.done

    async def _insist(self, operation: Callable[..., T], args: tuple[Any, ...], **traits: Any) -> T:
        while True:
            try:
                return await self._queue(operation, args, **traits)
            except LeaseLostError as error:
                # The caller's work is another node's now.
                raise asyncio.CancelledError from error
            except BrokenStoreError:
                raise
            except StoreError as error:
                log.error("%s; trying again", error)
                await asyncio.sleep(2)

    def _run(self, writing: bool, operation: Callable[..., T], args: tuple[Any, ...]) -> T:
        with self._connect(writing=writing) as connection, Tx(connection, self.clock()) as tx:
            return operation(tx, *args)

    def _commit(self, group: list[Job]) -> None:
        number, last = next(self._write_numbers), group[-1]
        last.effects = None

        def attempt() -> None:
            unconfirmed = last.effects
            try:
                self._try_commit(group, number)
            except LeaseLostError:
                raise
            except StoreError as error:
                # A commit was cut off, and now a standby, say, won't tell whether it went through.
                if unconfirmed is not None and last.effects is unconfirmed:
                    raise PassingError(str(error)) from error
                raise

        try:
            self._persist(attempt)
        except StoreError as error:
            # A node that can't learn whether it has committed no longer knows what work it has.
            in_doubt = isinstance(error, PassingError) and last.effects is not None
            if self._worker and (in_doubt or isinstance(error, LeaseLostError)):
                if not self._abandoned.is_set():
                    self._on_lease_lost()
                raise LeaseLostError from error
            raise

    def _try_commit(self, group: list[Job], number: int) -> None:
        writing = not all(job.changes_nothing for job in group)
        with self._connect(writing=writing, kept=True) as connection:
            first, *others = group
            worker = self._worker if writing else None
            with Tx(connection, 0, is_batch=first.batched) as tx:
                if worker and not receipts.enter(tx, worker, number):
                    return
                for job in group:
                    job.effects = None
                effects = [self._perform(first, tx)]
                if others:
                    # They ask for locks in any order while the batch holds those of the earlier
                    # ones. Rather than deadlock, it fails, and each job then runs alone.
                    with tx.impatient():
                        effects += [self._perform(job, tx) for job in others]
            for job, its_effects in zip(group, effects, strict=True):
                job.effects = its_effects

    def _perform(self, job: Job, tx: Tx) -> list[Callable[[], object]]:
        tx.now, tx.effects = self.clock(), []
        job.result = job.operation(tx, *job.args)
        return tx.effects

    def _persist(self, attempt: Callable[[], T]) -> T:
        """A node tries again in place, so that its writes stay in order through an outage."""
        deadline, pause = time.monotonic() + _SECONDS_TO_RETRY, 0.0
        while True:
            try:
                return attempt()
            except PassingError as error:
                if not self._worker or time.monotonic() > deadline:
                    raise
                log.debug("%s; trying again", error)
                if not isinstance(error, OvertakenError):
                    self._abandoned.wait(pause)
                    pause = 0.25

    def _writers_connection(self) -> AbstractContextManager[Connection]:
        """It stays open, because going to the pool for each commit slows a lone message."""
        self._kept = self._kept or self._engine.connect()
        return nullcontext(self._kept)

    @contextmanager
    def _connect(self, *, writing: bool, kept: bool = False) -> Iterator[Connection]:
        if self._worker and self._abandoned.is_set():
            raise LeaseLostError
        try:
            lent = self._writers_connection() if kept else self._engine.connect()
            with lent as connection, connection.begin():
                engines.begin(connection, writing=writing)
                yield connection
        except DamagedStoreError:
            self.is_damaged = True
            raise
        except (IntegrityError, DataError):
            # The fault lies in the values, so waiting for the database would never end.
            raise
        except (DatabaseError, InterfaceError) as error:
            if kept and self._kept:
                # A failed COMMIT can leave its transaction open, and the pool rolls that back.
                self._kept.close()
                self._kept = None
            where, why = self._engine.url.database, " ".join(str(error.orig).split())
            if engines.is_damage(error.orig):
                self.is_damaged = True
                raise DamagedStoreError(why) from error
            raise engines.kind_of(error)(f"the database {where} can't be used: {why}") from error
