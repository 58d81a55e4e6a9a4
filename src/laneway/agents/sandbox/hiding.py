"""What all of a gateway's sandboxes hide, and what they must leave in sight."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path

import laneway
from laneway.agents.sandbox.bubblewrap import Bubblewrap, maps_users
from laneway.agents.sandbox.mounts import Mount

Stamp = tuple[int, int] | None
"""Changes when a path is deleted, or comes to name another file or folder."""

_SSH_INCLUDES = Path("/etc/ssh/ssh_config.d")


def stamp(path: Path) -> Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    # A new file often gets the number of one that was just deleted.
    return found.st_ino, 0 if stat.S_ISDIR(found.st_mode) else found.st_ctime_ns


class Sandbox:
    def __init__(
        self, bwrap: Bubblewrap, state_dir: Path, private: Callable[[], Iterable[Path]]
    ) -> None:
        """`private` is asked again and again, since a link may come to lead elsewhere."""
        self.bwrap = bwrap
        self.state_dir = state_dir.resolve()
        self._private = private
        self._ever_private = {self.state_dir}

    def private(self) -> dict[Path, Stamp]:
        """The private paths that exist now."""
        self._ever_private.update(path.resolve() for path in self._private())
        return {path: found for path in self._ever_private if (found := stamp(path))}

    def stamps(self) -> dict[Path, Stamp]:
        """They change when `private` would, and are far cheaper to get than resolved links."""
        return {path: stamp(path) for path in self._ever_private.union(self._private())}

    def hidden(self, used: Collection[Path]) -> dict[Path, Stamp]:
        """The private paths, and any folder that holds only those: no rename can uncover that."""
        private = self.private()
        folders = {path.parent for path in private}.difference(used)
        return private | {one: stamp(one) for one in folders if _is_only_for(one, private)}

    @cached_property
    def installation(self) -> list[Mount]:
        """The demo agent needs Python and laneway, which may be installed in a hidden folder."""
        folders = (sys.prefix, sys.base_prefix, *laneway.__path__)
        return [Mount("read", Path(folder).resolve()) for folder in folders]

    @cached_property
    def ssh_config(self) -> list[Mount]:
        """Copies of root's files, which ssh refuses where a user namespace makes them nobody's."""
        mounts = []
        for included in _SSH_INCLUDES.glob("*.conf") if maps_users() else ():
            if os.access(included, os.R_OK):
                copy = self.state_dir / "processes" / f"ssh-{included.name}"
                shutil.copyfile(included, copy)
                copy.chmod(0o600)
                mounts.append(Mount("read", included.resolve(), copy))
        return mounts


def _is_only_for(folder: Path, private: Iterable[Path]) -> bool:
    if folder.name != "laneway" or not os.access(folder, os.R_OK):
        return False
    # An editor's backup and swap files have the original's name in their own.
    names = [path.name for path in private if path.parent == folder]
    return all(any(name in entry.name for name in names) for entry in folder.iterdir())
