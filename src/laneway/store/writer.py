"""The one thread that writes. Operations run in the order in which they were asked for."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any


@dataclass(slots=True)
class Job:
    operation: Callable[..., Any]
    args: tuple[Any, ...]
    done: asyncio.Future[Any]
    changes_nothing: bool = False
    result: Any = None
    effects: list[Callable[[], object]] | None = None
    """Set once the operation has run to its end, so that only the commit is left."""
    error: Exception | None = None


class Writer:
    def __init__(self, commit: Callable[[list[Job]], None], largest_group: int) -> None:
        """Jobs that wait together go to `commit` together."""
        self._commit = commit
        self._largest_group = largest_group
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write_forever, name="store", daemon=True)
        self._thread.start()

    def add(self, job: Job) -> None:
        self._jobs.put(job)

    def close(self, timeout: float | None) -> None:
        self._jobs.put(None)
        self._thread.join(timeout)

    def _write_forever(self) -> None:
        closing = False
        while not closing:
            taken = [self._jobs.get()]
            while len(taken) < self._largest_group and not self._jobs.empty():
                taken.append(self._jobs.get())
            group = [job for job in taken if job]
            closing = len(group) < len(taken)
            if group:
                self._write(group)
                if not (loop := group[0].done.get_loop()).is_closed():
                    loop.call_soon_threadsafe(_settle, group)

    def _write(self, group: list[Job]) -> None:
        try:
            self._commit(group)
        except Exception as error:
            if len(group) == 1:
                group[0].error = error
            else:
                # Savepoints would tax every operation for the sake of this rare case.
                for job in group:
                    self._write([job])


def _settle(group: list[Job]) -> None:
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
