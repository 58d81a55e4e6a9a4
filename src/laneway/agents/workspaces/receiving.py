"""Taking commits out of a lane, whose repository can't be trusted.

The lane's git packs them in its sandbox. Nothing else of the clone is read, and the pack is checked
in a repository of its own before any of it goes further.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from laneway.agents.git import Git, GitError
from laneway.agents.workspaces import disk, gitdir, objects
from laneway.agents.workspaces.parts import Part

MAX_BYTES = 2**30
"""For the pack, and for each LFS file."""


def receive(part: Part, lane: Git, revisions: Iterable[str], scratch: Path) -> Git:
    """Make `scratch` a bare repository with these commits. Their pack stays as `scratch/pack`."""
    mirror, revisions, pack = part.mirror, list(revisions), scratch / "pack"
    objects.pack(lane, revisions, pack, "--revs", limit=MAX_BYTES)

    # With only the mirror beside it, the pack can't lean on another lane's commits.
    gitdir.initialise(scratch, mirror.source.object_format, {"core.bare": "true"})
    gitdir.write_shallow(scratch, mirror.contents.shallow)
    disk.write(scratch / "HEAD", "ref: refs/heads/main\n")
    disk.write(scratch / "objects/info/alternates", f"{mirror.path / 'objects'}\n")
    apart = Git(scratch, {"GIT_DIR": str(scratch)})
    apart.run("index-pack", "--stdin", "--fsck-objects", stdin=pack)
    gaps = "--missing=allow-any" if mirror.source.is_partial else "--missing=error"
    apart.run("rev-list", "--objects", "--quiet", gaps, "--stdin", stdin=revisions)
    return apart


def receive_large_file(part: Part, lane: Git, oid: str, store: Path) -> None:
    """Put one of the lane's LFS files in another store, if the lane has it."""
    theirs, received = objects.large_file(part.git_dir / "lfs", oid), objects.large_file(store, oid)
    if received.exists() or not theirs.exists():
        return
    received.parent.mkdir(parents=True, exist_ok=True)
    with received.open("w+b") as file:
        lane.stream(["cat", theirs], file, limit=MAX_BYTES)
        file.seek(0)
        if hashlib.file_digest(file, "sha256").hexdigest() != oid:
            raise GitError(f"The LFS file {oid} is damaged.")
