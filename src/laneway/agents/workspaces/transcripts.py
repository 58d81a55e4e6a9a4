"""Removing an agent's own record of a context, which most agents name after the context's id."""

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

# An agent picks its ids, and a short one could be part of any name.
_SHORTEST_ID = 16
# Gemini names a transcript after the start of the id.
_SHORT_NAME = re.compile(r"session-.*-([0-9a-f]{8})\.jsonl?")
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def remove(folder: Path, dropped: Collection[str], current: Collection[str], before: float) -> None:
    """Those of the `dropped` contexts, and of former ones. One erasure can drop thousands."""
    ids, starts = _former(folder, current, before)
    usable = {one for one in dropped if len(one) >= _SHORTEST_ID}
    if usable or ids or starts:
        _remove_named(folder, ids | usable, starts | {one[:8] for one in usable})


def _former(folder: Path, current: Collection[str], before: float) -> tuple[set[str], set[str]]:
    """The ids, and starts of ids, of those last written before then.

    The `current` contexts and their subagents are left out.
    """
    ids, starts = set[str](), set[str]()
    kept, kept_starts = set(current), {one[:8] for one in current}
    for path, _, files, parent in os.fwalk(folder) if folder.is_dir() else ():
        for name in files:
            if not kept.isdisjoint(_UUID.findall(f"{path}/{name}")):
                continue
            short = _SHORT_NAME.fullmatch(name)
            named = _UUID.findall(name) if name.endswith(".jsonl") else []
            if (short or named) and os.lstat(name, dir_fd=parent).st_mtime < before:
                ids.update(named)
                starts.update(short.groups() if short else ())
    return ids, starts - kept_starts


def _remove_named(folder: Path, ids: set[str], starts: Collection[str]) -> None:
    """An agent may be changing the folder at that moment, so no link is followed."""
    lengths = set(map(len, ids))

    def holds_an_id(name: str) -> bool:
        parts = (name[at : at + size] for size in lengths for at in range(len(name) - size + 1))
        return not ids.isdisjoint(parts)

    for _, folders, files, parent in os.fwalk(folder) if folder.is_dir() else ():
        for name in files:
            short = _SHORT_NAME.fullmatch(name)
            if holds_an_id(name) or (short and short[1] in starts):
                os.unlink(name, dir_fd=parent)
        gone = set(filter(holds_an_id, folders))
        folders[:] = set(folders) - gone
        for name in gone:
            shutil.rmtree(name, dir_fd=parent, ignore_errors=True)
