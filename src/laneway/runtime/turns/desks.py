"""A desk is a terminal in which `laneway open` has a lane's context. The lane waits meanwhile.

It holds the lock on a file, which the kernel frees however it ends. The file stays until the
lane's next turn, which so learns that a context still in memory is out of date.
"""

import asyncio
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

from laneway.domain.keys import LaneKey, parse_session_key
from laneway.domain.work import Seat
from laneway.runtime.registry import Registry

_FOLDER = "desks"
_LOOK_EVERY = 0.25


# Every turn looks for its lane's file.
@lru_cache(maxsize=1024)
def _file_of(state_dir: Path, lane: LaneKey) -> Path:
    return state_dir / _FOLDER / hashlib.sha256(lane.encode()).hexdigest()[:24]


class Desk:
    def __init__(self, state_dir: Path, lane: LaneKey) -> None:
        self._path = _file_of(state_dir, lane)

    @property
    def was_opened(self) -> bool:
        return os.access(self._path, os.F_OK)

    @property
    def is_taken(self) -> bool:
        with suppress(FileNotFoundError), self._path.open() as file:
            return not self._lock(file)
        return False

    @contextmanager
    def taken(self, seat: Seat) -> Iterator[bool]:
        """False if a turn or another terminal has it."""
        self._path.parent.mkdir(0o700, exist_ok=True)
        with self._path.open("a+") as file:
            # A turn may have removed the file since it was opened here.
            if not self._lock(file) or os.fstat(file.fileno()).st_nlink == 0:
                yield False
                return
            file.truncate(0)
            print(json.dumps([seat.session, seat.lane]), file=file, flush=True)
            try:
                yield True
            finally:
                file.truncate(0)

    async def vacated(self) -> None:
        while self.is_taken:
            await asyncio.sleep(_LOOK_EVERY)

    def forget(self) -> None:
        """Once the lane has let go of what it had in memory."""
        with suppress(FileNotFoundError), self._path.open() as file:
            if self._lock(file):
                self._path.unlink()

    def _lock(self, file: IO[str]) -> bool:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


async def let_go(registry: Registry) -> None:
    """Close the contexts that desks have asked for: no two processes may hold one."""
    for path in (registry.config.state_dir / _FOLDER).glob("*"):
        with suppress(OSError, ValueError):
            seat = Seat(*json.loads(path.read_text()))
            name, _ = parse_session_key(seat.session)
            former = [agent for agent, its_name in registry.retiring.items() if its_name == name]
            for agent in filter(None, [registry.agents.get(name), *former]):
                await agent.release(seat)
