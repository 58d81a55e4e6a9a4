"""The mounts that turn the machine's file system into the one that an agent sees."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["hide", "read", "write", "pin"]


class Mount(NamedTuple):
    kind: Kind
    target: Path
    source: Path | None = None
    """Unset, the target itself: inside and outside, a file has one path."""

    @property
    def origin(self) -> Path:
        return self.source or self.target

    def arguments(self) -> list[str | Path]:
        if self.kind == "hide" and self.target.is_dir():
            return ["--tmpfs", self.target]
        if self.kind == "hide":
            # Unlike an empty file, this can't be committed in the real one's place.
            return ["--ro-bind", os.devnull, self.target]
        option = {"read": "--ro-bind", "write": "--bind", "pin": "--dev-bind"}[self.kind]
        return [option, self.origin, self.target]


def plan(hidden: Iterable[Path], needed: Iterable[Mount]) -> dict[Path, Mount]:
    """Hide these paths, except for what is needed from within them."""
    mounts: dict[Path, Mount] = {}
    for mount in outermost_first([*needed, *(Mount("hide", path) for path in hidden)]):
        if is_hidden(mount.target, mounts) != (mount.kind == "hide"):
            mounts[mount.target] = mount
    # Moving a folder aside would take a secret to a path that the next sandbox doesn't hide.
    # A mount point can't be moved.
    for secret in [target for target, mount in mounts.items() if mount.kind == "hide"]:
        for folder in secret.parents:
            if _is_movable(folder) and _kind_at(folder, mounts) in (None, "write", "pin"):
                mounts.setdefault(folder, Mount("pin", folder))
    return mounts


def outermost_first(mounts: Iterable[Mount]) -> list[Mount]:
    return sorted(mounts, key=lambda mount: len(mount.target.parts))


def is_hidden(path: Path, mounts: Mapping[Path, Mount]) -> bool:
    return _kind_at(path, mounts) == "hide"


def _kind_at(path: Path, mounts: Mapping[Path, Mount]) -> Kind | None:
    return next((mounts[one].kind for one in (path, *path.parents) if one in mounts), None)


def _is_movable(folder: Path) -> bool:
    return os.access(folder.parent, os.W_OK) and not folder.is_mount()
