"""A program with all that it starts, held so that none of it outlives the gateway."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

import psutil

from laneway.agents.program import Program

_WARDEN = (sys.executable, "-I", "-S", str(Path(__file__).with_name("warden.py")))
_PSUTIL_HOME = str(Path(psutil.__file__).parent.parent)


class Tree(Protocol):
    leader: subprocess.Popen[bytes]
    """It has the program's standard streams, and leads a session of its own."""

    def end(self) -> None:
        """Have `wait` end the tree: by SIGTERM, and soon after by SIGKILL."""

    def abandon(self) -> None:
        """End a tree that nobody will wait for."""

    async def wait(self) -> int | None:
        """The exit status, once the tree is gone. None if some of it may have got away."""


def spawn(
    command: Sequence[str], program: Program, cwd: Path, *fds: int
) -> subprocess.Popen[bytes]:
    """With plain pipes, because uvloop's subprocesses get sockets, where `> /dev/stderr` fails."""
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=cwd,
        env=program.env,
        pass_fds=fds,
        # A signal to the gateway's process group must not reach the leader.
        start_new_session=True,
    )


class WardedTree:
    """A tree outside any sandbox, under a warden."""

    def __init__(self, program: Program, cwd: Path) -> None:
        self._lifeline, theirs = socket.socketpair()
        with theirs, ExitStack() as undo:
            undo.enter_context(self._lifeline)
            command = [*_WARDEN, str(theirs.fileno()), _PSUTIL_HOME, *program.command]
            self.leader = spawn(command, program, cwd, theirs.fileno())
            undo.pop_all()
        self._lifeline.setblocking(False)

    def end(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def abandon(self) -> None:
        self._lifeline.close()

    async def wait(self) -> int | None:
        with self._lifeline:
            status = await asyncio.get_running_loop().sock_recv(self._lifeline, 16)
        await asyncio.to_thread(self.leader.wait)
        return int(status) if status else None
