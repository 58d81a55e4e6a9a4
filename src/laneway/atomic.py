"""Changing a file so that a reader, also after a power cut, finds all of the old or the new."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile


def write(path: Path, content: bytes, *, durable: bool = True) -> None:
    """A file that is there keeps its owner and its mode. A new one is for its owner alone.

    A link at `path` is replaced, and never followed. A file that need not outlast a power cut is
    written faster without `durable`, and is then never opened by its name.
    """
    with NamedTemporaryFile(dir=path.parent, prefix=".laneway-", delete=False) as draft:
        try:
            with suppress(FileNotFoundError):
                if stat.S_ISREG((old := path.lstat()).st_mode):
                    os.fchown(draft.fileno(), old.st_uid, old.st_gid)
                    os.fchmod(draft.fileno(), stat.S_IMODE(old.st_mode))
            draft.write(content)
            draft.flush()
            (move if durable else Path.replace)(Path(draft.name), path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def move(draft: Path, path: Path) -> None:
    """Put a finished file in the place of another, on the same file system."""
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
