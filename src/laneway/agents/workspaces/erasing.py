"""Removing the folders of lanes whose history is deleted. A clone that is still there stays."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from laneway.agents.workspaces import disk, layout
from laneway.domain.keys import LaneKey


def erase(state_dir: Path, agent: str, folders: Mapping[LaneKey, Path]) -> list[Path]:
    """Gives the clones that stay. A session's folder goes once no other lane lives in it."""
    kept: list[Path] = []
    for lane, folder in folders.items():
        beside = layout.clone_folder(folder)
        for path in (folder, beside):
            disk.refuse_links(path)
        if clones := layout.clones_in(beside):
            _remove(folder.iterdir())
        else:
            ours = (layout.drafts_folder, layout.exports_folder)
            _remove([folder, beside, *(find(state_dir, folder.name) for find in ours)])
            layout.forget_folder(state_dir, lane)
        kept += clones

    emptied = set(folders.values())
    for lanes in {folder.parent for folder in emptied}:
        session, remaining = lanes.parent, set(lanes.iterdir())
        if not remaining <= emptied:
            continue
        if remaining:
            # These are empty, and stay only because their clones are found through them.
            _remove(set(session.iterdir()) - {lanes})
        else:
            disk.remove(session)
            _remove_from_audience(layout.clones_of(session))
        if not layout.is_home_in_use(session, agent):
            _remove_from_audience(layout.home_of(session, agent))
    return kept


def _remove_from_audience(folder: Path) -> None:
    disk.remove(folder)
    # The audience's folder stays while another agent has something there.
    with suppress(OSError):
        folder.parent.rmdir()


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        disk.remove(path)
