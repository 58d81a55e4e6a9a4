"""Removing the folders of lanes whose history is deleted. A worktree that is still there stays."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from laneway.agents.workspaces import layout
from laneway.domain.keys import LaneKey

_WORKTREE_NAME = "*-" + "[0-9a-f]" * 6


def erase(state_dir: Path, folders: Mapping[LaneKey, Path]) -> list[Path]:
    """Gives the worktrees that stay. A session's home goes once no other lane lives in it."""
    kept: list[Path] = []
    for lane, folder in folders.items():
        beside = layout.worktree_folder(folder)
        for path in (folder, beside):
            layout.refuse_links(path)
        if worktrees := list(beside.glob(_WORKTREE_NAME)):
            _remove(folder.iterdir())
        else:
            _remove([folder, beside])
            layout.forget_folder(state_dir, lane)
        kept += worktrees

    emptied = set(folders.values())
    for lanes in {folder.parent for folder in emptied}:
        home, remaining = lanes.parent, set(lanes.iterdir())
        if not remaining:
            _remove_home(home)
        elif remaining <= emptied:
            # These are empty, and stay only because their worktrees are found through them.
            _remove(set(home.iterdir()) - {lanes})
    return kept


def _remove_home(home: Path) -> None:
    worktrees = layout.worktrees_of(home)
    _remove([home, worktrees])
    # The audience's folder stays while another agent has worktrees there.
    with suppress(OSError):
        worktrees.parent.rmdir()


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
