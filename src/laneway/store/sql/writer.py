"""The one thread that writes. Operations run in the order in which they were asked for."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby, islice
from queue import Empty, SimpleQueue
from typing import Any

from msgspec import Struct

from laneway.domain.errors import LeaseLostError

log = logging.getLogger(__name__)

_LARGEST_GROUP = 200
_LARGEST_BATCH = 64
_SECONDS_FOR_COMPANY = 0.003


class Job(Struct, eq=False):
    operation: Callable[..., Any]
    args: tuple[Any, ...]
    done: asyncio.Future[Any]
    changes_nothing: bool = False
    batched: bool = False
    """It may share a commit with other such jobs, even where jobs commit one by one."""
    patient: bool = False
    """It may wait a moment for company, and so spare the disk a sync."""
    result: Any = None
    effects: list[Callable[[], object]] | None = None
    """Set once all of its group have run to their end, so that only the commit is left."""
    error: Exception | None = None


class Writer:
    def __init__(self, commit: Callable[[list[Job]], None], *, one_by_one: bool) -> None:
        """Jobs that wait together go to `commit` together, or with `one_by_one` only a batch."""
        self._commit = commit
        self._one_by_one = one_by_one
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write_forever, name="store", daemon=True)
        self._thread.start()

    def add(self, job: Job) -> None:
        self._jobs.put(job)

    def close(self, timeout: float | None) -> bool:
        """False if the thread is still waiting for the database."""
        self._jobs.put(None)
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _write_forever(self) -> None:
        closing = False
        while not closing:
            taken = [self._jobs.get()]
            if taken[0] and taken[0].patient:
                with suppress(Empty):
                    taken.append(self._jobs.get(timeout=_SECONDS_FOR_COMPANY))
            while len(taken) < _LARGEST_GROUP and not self._jobs.empty():
                taken.append(self._jobs.get())
            jobs = [job for job in taken if job]
            closing = len(jobs) < len(taken)
            for group in self._groups(jobs):
                self._write(group)
                if not (loop := group[0].done.get_loop()).is_closed():
                    loop.call_soon_threadsafe(_settle, group)

    def _groups(self, jobs: list[Job]) -> Iterator[list[Job]]:
        for size, run in groupby(jobs, self._largest_group_for):
            while group := list(islice(run, size)):
                yield group

    def _largest_group_for(self, job: Job) -> int:
        if not self._one_by_one:
            return _LARGEST_GROUP
        return _LARGEST_BATCH if job.batched else 1

    def _write(self, group: list[Job]) -> None:
        try:
            self._commit(group)
        except Exception as error:
            if len(group) == 1 or isinstance(error, LeaseLostError):
                for job in group:
                    job.error = error
            else:
                # Each runs again alone, to find the one that fails. Savepoints would slow all.
                for job in group:
                    self._write([job])


def _settle(group: list[Job]) -> None:
    for job in group:
        if job.error is None:
            for effect in job.effects or ():
                try:
                    effect()
                except Exception:
                    log.exception("an effect of a commit failed")
        if job.done.cancelled():
            continue
        if job.error is None:
            job.done.set_result(job.result)
        else:
            job.done.set_exception(job.error)
