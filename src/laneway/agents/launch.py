"""The port through which every program is started for a lane: in a sandbox, or with none."""

import asyncio
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

Service = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class Mount(NamedTuple):
    """A file or folder that a program is given. It must exist."""

    path: Path
    writable: bool = False
    source: Path | None = None
    """Where it lies on the machine, if not at `path`."""


class Launch(Struct, frozen=True):
    """A program, and all that it gets beside the system and the toolchains on its PATH."""

    command: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str]
    mounts: tuple[Mount, ...] = ()
    """One may lie inside another. The inner one then decides what can be written."""
    links: Mapping[Path, Path] = {}
    """Symbolic links and their targets. One is left out where a mount shows the real thing."""
    ports: Mapping[int, Service] = {}
    """What the gateway serves on the program's own loopback. It has no other network."""
    max_processes: int | None = None
    on_terminal: bool = False
    """It has this process's standard streams, and no pipes."""


class Tree(Protocol):
    """A program with all that it starts, held so that none of it outlives the gateway."""

    leader: subprocess.Popen[bytes]
    """It has the program's standard streams, and leads a session of its own."""

    async def add(self, mounts: Sequence[Mount]) -> None:
        """Give the running program more folders, each on or inside one that it can write to."""

    def end(self) -> None:
        """Have `wait` end the tree: by SIGTERM, and soon after by SIGKILL."""

    def abandon(self) -> None:
        """End a tree that nobody will wait for."""

    async def wait(self) -> int | None:
        """The exit status, once the tree is gone. None if some of it may have got away."""


class Launcher(Protocol):
    """Calls fail with an `OSError` whose text names the cause."""

    @property
    def confines(self) -> bool:
        """False if a program can reach whatever the gateway can."""

    def start(self, launch: Launch) -> Tree:
        """Start an agent. It may not run until its tree is waited for."""

    def command_line(self, launch: Launch) -> list[str]:
        """A command that runs a short job from any folder and environment, with no ports.

        Other users of the machine can read a command line, so `env` must hold no secret.
        """


def spawn(command: Sequence[str], launch: Launch, *fds: int) -> subprocess.Popen[bytes]:
    """With plain pipes, because uvloop's subprocesses get sockets, where `> /dev/stderr` fails."""
    stream = None if launch.on_terminal else subprocess.PIPE
    return subprocess.Popen(
        command,
        stdin=stream,
        stdout=stream,
        stderr=stream,
        cwd=launch.cwd,
        env=launch.env,
        pass_fds=fds,
        # A signal to the gateway's process group must not reach the leader.
        start_new_session=True,
    )
