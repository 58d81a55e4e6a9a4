"""A record of each running process tree, so that one whose guard was killed can be ended.

A record stays locked for as long as the laneway process that wrote it lives. Several of those
may share the folder, and each leaves the others' locked records alone.
"""

import fcntl
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from laneway.agents.workspaces import disk

# A start time is derived from the time of boot, which is given in whole seconds and can wobble.
_CLOCK_SLACK = 2.0


class _Facts(NamedTuple):
    leader: int
    """The process that leads the tree's session."""
    started: float
    folders: list[str]
    """Where the tree's processes are expected to work."""
    scratch: str | None
    """A folder that is removed with the record."""


class Record:
    def __init__(self, folder: Path, leader: int, cwd: Path, scratch: Path | None) -> None:
        folders = [str(folder.parent), str(cwd)]
        self._facts = _Facts(leader, time.time(), folders, str(scratch) if scratch else None)
        self._path = folder / f"{leader}-{time.time_ns()}.json"
        self._file = self._path.open("wb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._file.write(json.dumps(self._facts).encode())

    def end_tree(self) -> None:
        _end_tree(self._facts)

    def remove(self) -> None:
        remove_scratch(self._facts.scratch)
        self._path.unlink(missing_ok=True)
        self._file.close()


def reap(folder: Path) -> None:
    """End the trees of laneway processes that are no longer alive."""
    for path in folder.glob("*.json"):
        with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
            # An empty record may be one that its writer is about to lock.
            if text := file.read():
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with suppress(ValueError, TypeError):
                    facts = _Facts(*json.loads(text))
                    _end_tree(facts)
                    remove_scratch(facts.scratch)
                path.unlink()


def remove_scratch(folder: str | Path | None) -> None:
    if folder:
        with suppress(OSError):
            disk.remove(Path(folder))


def _end_tree(tree: _Facts) -> None:
    doomed: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == tree.leader and _belongs(member := psutil.Process(pid), tree):
                doomed.update([member, *member.children(recursive=True)])
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()


def _belongs(member: psutil.Process, tree: _Facts) -> bool:
    """Process ids are reused, so being in the leader's session is not enough."""
    with suppress(psutil.NoSuchProcess):
        return abs(psutil.Process(tree.leader).create_time() - tree.started) < _CLOCK_SLACK
    cwd = Path(member.cwd())
    works_for_us = any(cwd.is_relative_to(Path(folder).resolve()) for folder in tree.folders)
    return works_for_us and member.create_time() > tree.started - _CLOCK_SLACK
