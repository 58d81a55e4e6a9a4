"""Terminals that run their own turns, and how one that was killed is told from a live one."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "terminal-"
SHELF = f"{_PREFIX}away"
"""Not a process: it holds a dead node's terminal threads until one is opened again, anywhere."""


def is_standalone(worker: str) -> bool:
    return worker.startswith(_PREFIX)


@contextmanager
def new_worker(state_dir: Path) -> Iterator[str]:
    """A name for this process's work. Only a kill leaves its file behind, and unlocked."""
    worker = _PREFIX + secrets.token_hex(8)
    with _file_of(state_dir, worker).open("x") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield worker
        finally:
            forget(state_dir, worker)


def killed(state_dir: Path) -> list[str]:
    workers = []
    for path in (state_dir / "terminals").glob(f"{_PREFIX}*"):
        with suppress(OSError), path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            workers.append(path.name)
    return workers


def forget(state_dir: Path, worker: str) -> None:
    _file_of(state_dir, worker).unlink(missing_ok=True)


def _file_of(state_dir: Path, worker: str) -> Path:
    return state_dir / "terminals" / worker
