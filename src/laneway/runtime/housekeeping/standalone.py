"""Terminals that run their own turns, and how one that was killed is told from a live one."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from laneway.runtime.peers import TERMINAL_PREFIX


@contextmanager
def new_host(state_dir: Path) -> Iterator[str]:
    """A name for this process's work. Only a kill leaves its file behind, and unlocked."""
    host = TERMINAL_PREFIX + secrets.token_hex(8)
    with _file_of(state_dir, host).open("x") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield host
        finally:
            forget(state_dir, host)


def killed(state_dir: Path) -> list[str]:
    hosts = []
    for path in (state_dir / "terminals").glob(f"{TERMINAL_PREFIX}*"):
        with suppress(OSError), path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            hosts.append(path.name)
    return hosts


def forget(state_dir: Path, host: str) -> None:
    _file_of(state_dir, host).unlink(missing_ok=True)


def _file_of(state_dir: Path, host: str) -> Path:
    return state_dir / "terminals" / host
