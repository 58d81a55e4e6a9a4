"""A record of each running process tree, so that one whose warden was killed can be ended.

A record stays locked for as long as the laneway process that wrote it lives. Several of those
may share the folder, and each leaves the others' locked records alone.
"""

import fcntl
import json
import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

# A start time is derived from the time of boot, which is given in whole seconds and can wobble.
_CLOCK_SLACK = 2.0


class Record:
    """One tree, known by its warden, which leads a session of its own."""

    def __init__(self, folder: Path, warden: int, cwd: Path) -> None:
        self._path = folder / f"{warden}-{time.time_ns()}.json"
        self._facts = (warden, time.time(), [str(folder.parent), str(cwd)])
        self._file = self._path.open("wb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._file.write(json.dumps(self._facts).encode())

    def end_tree(self) -> None:
        _end_tree(*self._facts)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


def reap(folder: Path) -> None:
    """End the trees of laneway processes that are no longer alive."""
    for path in folder.glob("*.json"):
        with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
            # An empty record may be one that its writer is about to lock.
            if text := file.read():
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with suppress(ValueError):
                    _end_tree(*json.loads(text))
                path.unlink()


def _end_tree(warden: int, started: float, folders: list[str]) -> None:
    doomed: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == warden and _is_ours(psutil.Process(pid), warden, started, folders):
                doomed.update([member := psutil.Process(pid)], member.children(recursive=True))
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()


def _is_ours(member: psutil.Process, warden: int, started: float, folders: list[str]) -> bool:
    """Process ids are reused, so being in the warden's session is not enough."""
    with suppress(psutil.NoSuchProcess):
        return abs(psutil.Process(warden).create_time() - started) < _CLOCK_SLACK
    cwd = Path(member.cwd())
    works_for_us = any(cwd.is_relative_to(Path(folder).resolve()) for folder in folders)
    return works_for_us and member.create_time() > started - _CLOCK_SLACK
