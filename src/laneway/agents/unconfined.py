"""The `Launcher` that runs a program as it is, with the machine's files and network."""

import asyncio
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from laneway.agents.launch import Launch, Mount, Tree, spawn

_WARDEN = (sys.executable, "-I", "-S", str(Path(__file__).with_name("warden.py")))
_LIBRARIES = str(Path(psutil.__file__).parent.parent)


class Unconfined:
    confines = False

    def start(self, launch: Launch) -> Tree:
        return _WardedTree(launch)

    def command_line(self, launch: Launch) -> list[str]:
        variables = [f"{name}={value}" for name, value in launch.env.items()]
        in_folder = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(launch.cwd)]
        return ["/usr/bin/env", "-i", *variables, *in_folder, *launch.command]


class _WardedTree:
    def __init__(self, launch: Launch) -> None:
        self._lifeline, theirs = socket.socketpair()
        with theirs, ExitStack() as undo:
            undo.enter_context(self._lifeline)
            command = [*_WARDEN, str(theirs.fileno()), _LIBRARIES, *launch.command]
            self.leader = spawn(command, launch, theirs.fileno())
            undo.pop_all()
        self._lifeline.setblocking(False)

    async def add(self, mounts: Sequence[Mount]) -> None:
        """It sees every folder already."""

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
