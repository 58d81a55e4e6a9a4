"""The port through which every program is started for a lane: in a sandbox, or with none."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct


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


class Launcher(Protocol):
    """Calls fail with an `OSError` whose text names the cause."""

    @property
    def confines(self) -> bool:
        """False if a program can reach whatever the gateway can."""

    def command_line(self, launch: Launch) -> list[str]:
        """A command that runs a short job from any folder and environment, with no network.

        Other users of the machine can read a command line, so `env` must hold no secret.
        """


class Unconfined:
    """Runs a program as it is, with the machine's files and network."""

    confines = False

    def command_line(self, launch: Launch) -> list[str]:
        variables = [f"{name}={value}" for name, value in launch.env.items()]
        in_folder = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(launch.cwd)]
        return ["/usr/bin/env", "-i", *variables, *in_folder, *launch.command]
