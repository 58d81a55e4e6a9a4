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


def remove(folder: Path, context_id: str) -> None:
    if len(context_id) >= _SHORTEST_ID:
        _remove_named(folder, [context_id], {context_id[:8]})


def remove_former(folder: Path, current: Collection[str], before: float) -> None:
    """Those last written before then, but for the `current` contexts and their subagents."""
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
    if ids or starts - kept_starts:
        _remove_named(folder, ids, starts - kept_starts)


def _remove_named(folder: Path, ids: Collection[str], starts: Collection[str]) -> None:
    """An agent may be changing the folder at that moment, so no link is followed."""
    for _, folders, files, parent in os.fwalk(folder) if folder.is_dir() else ():
        for name in files:
            short = _SHORT_NAME.fullmatch(name)
            if any(one in name for one in ids) or (short and short[1] in starts):
                os.unlink(name, dir_fd=parent)
        for name in [name for name in folders if any(one in name for one in ids)]:
            folders.remove(name)
            shutil.rmtree(name, dir_fd=parent, ignore_errors=True)
