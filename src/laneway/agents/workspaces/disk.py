"""Writing and removing files in folders that agents use too."""

import os
import shutil
import stat
from pathlib import Path

from filelock import FileLock

from laneway import atomic
from laneway.agents.git import TIMEOUT


def lock(path: Path, timeout: float = TIMEOUT) -> FileLock:
    """Keeps out other processes, and the thread of a call that was cancelled."""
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
