"""The file system that a sandbox shows: the system, toolchains, and what a launch is given."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from laneway.agents.launch import Launch, Mount
from laneway.agents.sandbox import toolchains


class SandboxError(OSError):
    """Its text is a clause that names the cause."""


class Cover(NamedTuple):
    """An empty folder, or a file that can't be opened, in the place of a real one."""

    path: Path
    is_folder: bool = True


class Link(NamedTuple):
    path: Path
    target: Path


class OutOfSight(NamedTuple):
    """What must stay out of sight where it lies inside something that a sandbox shows."""

    private: tuple[Path, ...] = ()
    """The folders of laneway's config and state. Nothing opens them."""
    operators: tuple[Path, ...] = ()
    """The operator's home and checkouts, which a launch can be given."""


def plan(launch: Launch, out_of_sight: OutOfSight) -> list[Mount | Cover | Link]:
    """What to mount, outermost first."""
    private = {folder.resolve() for folder in out_of_sight.private if folder.is_dir()}
    operators = {folder.resolve() for folder in out_of_sight.operators if folder.is_dir()}
    shown: dict[Path, Mount | Cover] = {cover.path: cover for cover in for_root_alone()}

    def show(mount: Mount, hidden: Iterable[Path]) -> None:
        shown[mount.path], real = mount, _real(mount)
        for folder in hidden:
            if real in folder.parents:
                inside = mount.path / folder.relative_to(real)
                shown.setdefault(inside, Cover(inside))

    for folder in toolchains.SYSTEM:
        if folder.is_dir() and not folder.is_symlink():
            show(_unless_private(Mount(folder), private), private | operators)
    for mount in launch.mounts:
        show(_unless_private(mount, private), private)
    for path in sorted(_tools(launch)):
        if not _is_shown(path, shown) and path.resolve() not in private | operators:
            show(Mount(path), private | operators)
    links = [Link(path, to) for path, to in launch.links.items() if not _is_shown(path, shown)]
    links += [Link(path, path.readlink()) for path in _system_links()]
    entries: list[Mount | Cover | Link] = [*shown.values(), *_pins(shown), *links]
    return sorted(entries, key=lambda one: len(one.path.parts))


@cache
def _system_links() -> list[Path]:
    """Such as /bin, which leads into /usr on most systems."""
    return [folder for folder in toolchains.SYSTEM if folder.is_symlink()]


def _tools(launch: Launch) -> frozenset[Path]:
    """No link is followed from a place where the program could have put it."""
    writable = [mount.path for mount in launch.mounts if mount.writable and not mount.source]

    def fixed(words: Iterable[str]) -> list[str]:
        return [word for word in words if not any(map(Path(word).is_relative_to, writable))]

    search_path = launch.env.get("PATH", "").split(os.pathsep)
    return toolchains.on_path(fixed(search_path)) | toolchains.named_in(fixed(launch.command))


def _real(mount: Mount) -> Path:
    return (mount.source or mount.path).resolve()


def _unless_private(mount: Mount, private: set[Path]) -> Mount:
    """Covering single files would not do: Linux drops the cover when an editor saves one."""
    if (real := _real(mount)) in private:
        raise SandboxError(
            f"it would see {real}, which holds laneway's config or state. "
            "Move those to a folder of their own."
        )
    return mount


def _around(path: Path, shown: dict[Path, Mount | Cover]) -> Mount | Cover | None:
    return next((shown[one] for one in (path, *path.parents) if one in shown), None)


def _is_shown(path: Path, shown: dict[Path, Mount | Cover]) -> bool:
    if any(map(path.is_relative_to, _system_links())):
        return True
    around = _around(path, shown)
    return isinstance(around, Mount) and around.source is None


def _pins(shown: dict[Path, Mount | Cover]) -> set[Mount]:
    """Mount each writable folder above a cover on itself, since a mount point can't be renamed.

    Renaming one would take the secret to a path that the next sandbox doesn't cover.
    """
    covers = (one for one in shown.values() if isinstance(one, Cover) or one.source)
    return {
        Mount(folder, writable=True)
        for cover in covers
        for folder in cover.path.parents
        if folder not in shown
        and isinstance(around := _around(folder, shown), Mount)
        and around.writable
        and around.source is None
    }


def for_root_alone() -> list[Cover]:
    """Root owns /etc/shadow and the machine's keys, and so needs no capability to read them.

    Only the first call searches for them.
    """
    covers = _closed_in_etc() if os.geteuid() == 0 else []
    return [cover for cover in covers if cover.path.exists()]


@cache
def _closed_in_etc() -> list[Cover]:
    return list(_closed_to_others("/etc"))


def _closed_to_others(folder: str) -> Iterator[Cover]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in (one for one in entries if not one.is_symlink()):
            mode = entry.stat(follow_symlinks=False).st_mode
            if not mode & stat.S_IROTH:
                yield Cover(Path(entry), stat.S_ISDIR(mode))
            elif stat.S_ISDIR(mode):
                yield from _closed_to_others(entry.path)
