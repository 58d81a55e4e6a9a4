"""What the gateway remembers of a clone. It is kept where no agent can read or change it."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from laneway import atomic
from laneway.agents.workspaces import disk
from laneway.domain.projects import Kept
from laneway.domain.work import Seat


class Prepared(Struct, frozen=True):
    """What `copy` and `setup` have done to a checkout."""

    commit: str = ""
    """Empty while `setup` is due."""
    recipe: str = ""
    """A digest of the line that was run."""
    made: dict[str, str] = {}
    """Each entry of `git status` that is theirs, with a fingerprint of its files."""
    failure: str | None = None
    """As Markdown."""


class Note(Struct, frozen=True):
    """The file's time is that of the lane's latest turn."""

    seat: Seat | None = None
    label: str = ""
    branch: str = ""
    followed: str = ""
    """`Contents.seen` of the mirror that the lane was last level with."""
    moving_to: str | None = None
    """Set while the checkout is between two commits."""
    merged: tuple[str, ...] = ()
    """The tip of its last pull request that was merged. After a squash, git can't tell that."""
    prepared: Prepared = Prepared()
    told_fault: str | None = None
    """What its thread was last told about a remote that is away."""
    thin: bool = False
    """The checkout holds only what git can't restore."""
    kept: Kept = Kept()
    deleted: list[str] = []
    """The tracked files that the agent had deleted from a checkout that is now thin."""


def read(path: Path) -> Note:
    # The standard library's JSON can hold a file name that isn't UTF-8.
    with suppress(ValueError):
        return msgspec.convert(json.loads(disk.read(path)), Note)
    return Note()


def write(path: Path, note: Struct, *, durable: bool = True) -> None:
    path.parent.mkdir(exist_ok=True)
    atomic.write(path, json.dumps(msgspec.to_builtins(note)).encode(), durable=durable)
