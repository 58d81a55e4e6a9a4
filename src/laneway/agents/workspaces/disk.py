"""Writing and removing files in folders that agents use too."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from laneway import atomic
from laneway.agents.git import TIMEOUT

if TYPE_CHECKING:
    from filelock import FileLock


def lock(path: Path, timeout: float = TIMEOUT) -> "FileLock":
    """Keeps out other processes, and the thread of a call that was cancelled."""
    from filelock import FileLock  # Slow to import, and only repositories need it.

    return FileLock(path, timeout=timeout, poll_interval=0.01)


def refuse_links(path: Path) -> None:
    """An agent could replace one of its folders with a link to files that aren't its own."""
    if os.path.realpath(path) != str(path):
        raise OSError(f"{path} leads through a symbolic link")


def read(path: Path) -> str:
    """The file's text, or nothing if there is no such file."""
    return os.fsdecode(path.read_bytes()) if path.is_file() else ""


def holds(path: Path, text: str) -> bool:
    """Unlike `read`, this is safe on a file of any size that an agent has put there."""
    content = os.fsencode(text)
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def write(path: Path, text: str) -> None:
    """Never through a link. A new file isn't synced, since a new thread waits for a dozen."""
    content = os.fsencode(text)
    refuse_links(path.parent)
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    elif not holds(path, text):
        atomic.write(path, content)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        # Some tools make their caches read only, as Go does.
        for parent, names, _ in os.walk(path):
            for folder in (Path(parent, name) for name in names):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def throw_away(path: Path, trash: Path) -> None:
    """Deleting a large checkout can take a minute, which nobody should wait for."""
    if os.path.lexists(path):
        trash.mkdir(0o700, parents=True, exist_ok=True)
        path.rename(trash / secrets.token_hex(8))


def empty(trash: Path) -> None:
    if trash.is_dir():
        with lock(trash.with_suffix(".lock"), timeout=-1):
            for path in trash.iterdir():
                remove(path)


def is_inside(folder: Path, name: str) -> bool:
    """Whether there is such a file, with no link on the way to it."""
    path = folder / name
    return os.path.lexists(path) and os.path.realpath(path.parent) == str(path.parent)


def is_free(path: Path) -> bool:
    """Whether nothing is there, and neither a file nor a link is on the way to it."""
    nearest = next(parent for parent in path.parents if os.path.lexists(parent))
    return not os.path.lexists(path) and nearest.is_dir() and nearest.resolve() == nearest


def link_into(target: Path, source: Path, names: Iterable[str]) -> None:
    """Give `target` these files and folders of `source`, in the place of any that it has.

    An agent may be changing `source`, and may have put links in either. None is followed.
    """
    _link(target, str(source), None, set(names))


def _link(target: Path, name: str, parent: int | None, inside: set[str]) -> None:
    """`inside` are the wanted paths below `name`. An empty one stands for all."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    if not stat.S_ISDIR(mode):
        remove(target)
        os.link(name, target, src_dir_fd=parent, follow_symlinks=False)
        return
    if target.is_symlink() or not target.is_dir():
        remove(target)
        target.mkdir(stat.S_IMODE(mode) | stat.S_IRWXU)
    folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        wanted = os.listdir(folder) if "" in inside else inside  # noqa: PTH208
        for child, below in _by_first_name(wanted).items():
            _link(target / child, child, folder, below)
    finally:
        os.close(folder)


def _by_first_name(paths: Iterable[str]) -> dict[str, set[str]]:
    grouped: dict[str, set[str]] = {}
    for path in paths:
        first, _, rest = path.partition("/")
        grouped.setdefault(first, set()).add(rest)
    return grouped


def size_of(*folders: Path) -> int:
    """In bytes on the disk."""
    blocks = 0
    for parent, names, files in (step for folder in folders for step in os.walk(folder)):
        for name in (*names, *files):
            with suppress(OSError):
                blocks += os.lstat(f"{parent}/{name}").st_blocks
    return blocks * 512
