"""Moving git's objects, and the large files that Git LFS keeps beside them, between repositories.

A fetch would need a transport, which config can turn into any command, and it fails on a shallow
or partial repository. A pack holds exactly what was asked for.
"""

import math
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from laneway.agents.git import Git

_EMPTY_PACK_BYTES = 44
_SMALL_BLOBS = ("--filter=blob:limit=400", "--filter=object:type=blob", "--filter-provided-objects")
_POINTER = re.compile(r"^oid sha256:([0-9a-f]{64})\nsize \d+$", re.MULTILINE)
_BLOBS_AT_ONCE = 50_000


def excluding(commits: Iterable[str]) -> list[str]:
    return [f"^{commit}" for commit in commits]


def walk(git: Git, revisions: Iterable[str], *options: str) -> list[str]:
    """The objects that these revisions lead to, as far as the repository has them."""
    present = ("--objects", "--no-object-names", "--ignore-missing", "--missing=allow-any")
    return git.lines("rev-list", *present, *options, "--stdin", stdin=revisions)


def missing(git: Git, ids: Iterable[str]) -> set[str]:
    answers = git.lines("cat-file", "--batch-check=%(objectname)", "--buffer", stdin=ids)
    return {answer.removesuffix(" missing") for answer in answers if answer.endswith(" missing")}


def pack(git: Git, wanted: Iterable[str], file: Path, *options: str, limit: float) -> None:
    """`wanted` are objects, or with the option `--revs`, revisions."""
    command = ["git", "pack-objects", "--quiet", "--stdout", "--delta-base-offset", *options]
    with file.open("wb") as output:
        git.stream([*command, "--missing=allow-any"], output, stdin=wanted, limit=limit)


def copy(source: Git, wanted: Iterable[str], target: Git, *options: str, partial: bool) -> None:
    """The pack passes through `target.cwd`. A `partial` one may refer to absent objects."""
    file = target.cwd / "incoming.pack"
    try:
        pack(source, wanted, file, *options, limit=math.inf)
        if file.stat().st_size > _EMPTY_PACK_BYTES:
            target.run("index-pack", "--stdin", *(["--promisor"] if partial else []), stdin=file)
    finally:
        file.unlink(missing_ok=True)


def large_files(git: Git, revisions: Iterable[str], *options: str) -> set[str]:
    """The ids of the LFS files that these revisions point to."""
    blobs, found = walk(git, revisions, *_SMALL_BLOBS, *options), set()
    for start in range(0, len(blobs), _BLOBS_AT_ONCE):
        some = blobs[start : start + _BLOBS_AT_ONCE]
        found.update(_POINTER.findall(git.run("cat-file", "--batch", "--buffer", stdin=some)))
    return found


def large_file(store: Path, oid: str) -> Path:
    return store / "objects" / oid[:2] / oid[2:4] / oid


def copy_large_files(oids: Iterable[str], source: Path, target: Path, *, link: bool) -> bool:
    """Put these files in another LFS store, by `link` if it can be. False if some are absent."""
    complete = True
    for oid in oids:
        original, copied = large_file(source, oid), large_file(target, oid)
        if not original.is_file() or original.is_symlink():
            complete &= copied.exists()
            continue
        copied.parent.mkdir(parents=True, exist_ok=True)
        if link:
            with suppress(OSError):
                os.link(original, copied)
        if not copied.exists():
            shutil.copyfile(original, copied.with_suffix(".part")).replace(copied)
    return complete
