"""A program's process tree in a sandbox, where the kernel does most of a warden's work.

Bubblewrap leaves a first process in the pid namespace, and when that dies, so do all the others.
"""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from laneway.agents.program import Program
from laneway.agents.tree import spawn
from laneway.agents.warden import GRACE

# Bubblewrap's `--die-with-parent` misses a gateway that dies while the sandbox is being built,
# and leaves an agent's children no time to finish. This kills the first process, by its group.
_LOOKOUT = ("/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"')
_POLL = 0.005
_SIGNALLED = 128


class SandboxedTree:
    def __init__(
        self, bwrap: str, options: Sequence[str | Path], program: Program, cwd: Path
    ) -> None:
        loop = asyncio.get_running_loop()
        self._init: asyncio.Future[psutil.Process | None] = loop.create_future()
        self._ending: asyncio.Future[None] = loop.create_future()
        self._built = False
        self._reports, theirs = socket.socketpair()
        with theirs, ExitStack() as undo:
            undo.enter_context(self._reports)
            fd = str(theirs.fileno())
            reading, writing = os.pipe()
            with os.fdopen(reading, "rb"), os.fdopen(writing, "wb") as orders:
                command = [bwrap, "--args", str(reading), "--"]
                self.leader = spawn([*command, *program.command], program, cwd, reading, int(fd))
                self._lookout = subprocess.Popen(
                    [*_LOOKOUT, str(self.leader.pid)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={},
                    start_new_session=True,
                )
                # Only now: without its options, bubblewrap has an empty root and runs nothing.
                # Nor may it report before: dying of a closed socket, it would strand its child.
                options = ["--json-status-fd", fd, *options]
                orders.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            undo.pop_all()
        self._reports.setblocking(False)

    def end(self) -> None:
        if not self._ending.done():
            self._ending.set_result(None)

    def abandon(self) -> None:
        self._reports.close()
        self._lookout.communicate()

    async def init_pid(self) -> int | None:
        """The first process's id, once the sandbox is built. None if the tree is gone."""
        init = await asyncio.shield(self._init)
        if init and not self._built:
            # Only once, since this reads every process on the machine.
            self._built = bool(await _members(init))
        return init.pid if init and _is_alive(init) else None

    async def wait(self) -> int | None:
        exited = asyncio.create_task(self._hear_reports())
        await asyncio.wait([exited, self._ending], return_when=asyncio.FIRST_COMPLETED)
        if init := await self._init:
            await _end(init)
        await exited
        self._lookout.kill()
        status = await asyncio.to_thread(self._reap)
        # Like a shell, bubblewrap reports a signal as a status above 128.
        return _SIGNALLED - status if 0 < status - _SIGNALLED <= signal.SIGSYS else status

    async def _hear_reports(self) -> None:
        """Return once bubblewrap exits, which it does with the program."""
        loop, heard, init = asyncio.get_running_loop(), b"", None
        with self._reports:
            while b"\n" not in heard and (more := await loop.sock_recv(self._reports, 4096)):
                heard += more
            with suppress(ValueError, psutil.NoSuchProcess):
                init = psutil.Process(json.loads(heard.partition(b"\n")[0])["child-pid"])
            self._init.set_result(init)
            while await loop.sock_recv(self._reports, 4096):
                pass

    def _reap(self) -> int:
        self._lookout.communicate()
        return self.leader.wait()


async def _end(init: psutil.Process) -> None:
    for member in await _members(init):
        with suppress(psutil.Error):
            member.terminate()
    if not await _is_gone_within(init, GRACE):
        with suppress(psutil.Error):
            init.kill()
        await _is_gone_within(init, GRACE)


async def _members(init: psutil.Process) -> list[psutil.Process]:
    """Waits for the program to start, since the first process has no child until then."""
    with suppress(psutil.NoSuchProcess):
        while _is_alive(init):
            if members := await asyncio.to_thread(init.children, recursive=True):
                return members
            await asyncio.sleep(_POLL)
    return []


async def _is_gone_within(init: psutil.Process, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while _is_alive(init):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_POLL)
    return True


def _is_alive(init: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess, ChildProcessError):
        if init.is_running():
            if init.status() != psutil.STATUS_ZOMBIE:
                return True
            # It is an orphan by now, and so ours if the gateway is a container's first process.
            os.waitpid(init.pid, os.WNOHANG)
    return False
