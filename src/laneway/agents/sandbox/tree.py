"""A program's process tree in a sandbox, where the kernel does most of a warden's work.

Bubblewrap leaves a first process in the pid namespace, and when that dies, so do all the others.
"""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from laneway.agents.launch import Launch, Mount, spawn
from laneway.agents.sandbox.files import SandboxError
from laneway.agents.warden import GRACE

TIMEOUT = 30

_ENTER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("enter.py")))
# Bubblewrap's `--die-with-parent` misses a gateway that dies while the sandbox is being built,
# and leaves an agent's children no time to finish. This kills the first process, by its group.
_LOOKOUT = ("/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"')
_POLL = 0.005
_SIGNALLED = 128


class SandboxedTree:
    def __init__(self, bwrap: str, options: Sequence[str], launch: Launch) -> None:
        loop = asyncio.get_running_loop()
        self._launch = launch
        self._init: asyncio.Future[psutil.Process | None] = loop.create_future()
        self._ending: asyncio.Future[None] = loop.create_future()
        self._servers: list[asyncio.Server] = []
        self._built = False
        self._reports, theirs = socket.socketpair()
        # Bubblewrap builds the sandbox, but starts the program only once `_go` is closed.
        self._go, held_back = socket.socketpair()
        with theirs, held_back, ExitStack() as undo:
            undo.enter_context(self._reports)
            undo.enter_context(self._go)
            reading, writing = os.pipe()
            with os.fdopen(reading, "rb"), os.fdopen(writing, "wb") as orders:
                command = [bwrap, "--args", str(reading), "--", *launch.command]
                status, block = theirs.fileno(), held_back.fileno()
                self.leader = spawn(command, launch, reading, status, block)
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
                options = ["--json-status-fd", str(status), "--block-fd", str(block), *options]
                orders.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            undo.pop_all()
        self._reports.setblocking(False)

    async def add(self, mounts: Sequence[Mount]) -> None:
        """With no mounts, this only waits until the sandbox is built."""
        init = await asyncio.shield(self._init)
        if init and not self._built:
            # Only once, since this reads every process on the machine.
            self._built = bool(await _members(init))
        if mounts and init and _is_alive(init):
            await asyncio.to_thread(mount, init.pid, mounts)

    def end(self) -> None:
        if not self._ending.done():
            self._ending.set_result(None)

    def abandon(self) -> None:
        self._lookout.communicate()
        self._reports.close()
        self._go.close()

    async def wait(self) -> int | None:
        """Raises a `SandboxError` if the program was never let run."""
        exited = asyncio.create_task(self._hear_reports())
        init = await self._init
        with self._go:
            failure = await self._prepare(init) if init else None
        await asyncio.wait([exited, self._ending], return_when=asyncio.FIRST_COMPLETED)
        if init:
            await _end(init)
        await exited
        for server in self._servers:
            server.close()
        self._lookout.kill()
        status = await asyncio.to_thread(self._reap)
        if failure:
            raise failure
        # Like a shell, bubblewrap reports a signal as a status above 128.
        return _SIGNALLED - status if 0 < status - _SIGNALLED <= signal.SIGSYS else status

    async def _prepare(self, init: psutil.Process) -> OSError | None:
        """Limit the processes and serve the ports. If that fails, the program must not start."""
        try:
            listeners = await asyncio.to_thread(_listeners_in, init.pid, self._launch)
        except OSError as error:
            with suppress(psutil.Error):
                init.kill()
            return error
        for listener, service in zip(listeners, self._launch.ports.values(), strict=True):
            self._servers.append(await asyncio.start_server(service, sock=listener))
        return None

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


def mount(init: int, mounts: Iterable[Mount]) -> None:
    """Add mounts to the running sandbox whose first process this is. This blocks."""
    words: list[object] = []
    for one in sorted(mounts, key=lambda one: len(one.path.parts)):
        words += ["write" if one.writable else "read", one.source or one.path, one.path]
    _enter(init, "mount", *words)


def _listeners_in(init: int, launch: Launch) -> list[socket.socket]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        fd = theirs.fileno()
        _enter(init, "prepare", fd, launch.max_processes or 0, *launch.ports, pass_fds=[fd])
        return [socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) for _ in launch.ports]


def _enter(*words: object, pass_fds: Sequence[int] = ()) -> None:
    try:
        done = subprocess.run(
            [*_ENTER, *map(str, words)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={},
            timeout=TIMEOUT,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"setting up the sandbox took more than {TIMEOUT} s") from None
    if done.returncode:
        raise SandboxError(done.stderr.decode(errors="replace").strip())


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
