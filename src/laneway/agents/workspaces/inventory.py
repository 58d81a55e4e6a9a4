"""What the clones in a state folder are, and how much room they take. It runs no git."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from laneway.agents.workspaces import disk, layout, notes
from laneway.domain.keys import LaneKey
from laneway.domain.work import Seat


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    state: Literal["checked out", "released"]
    bytes: int
    lane: LaneKey | None
    """Unknown, like the rest, for a clone that has had no turn since laneway 0.1."""
    project: str | None
    branch: str | None
    used_at: float

    @property
    def audience(self) -> str:
        """As `layout.audience_of` gives it."""
        return self.path.parents[2].name


def clones(state_dir: Path, size_of: Callable[..., int] = disk.size_of) -> list[Entry]:
    """The latest used first."""
    return sorted(_clones(state_dir, size_of), key=lambda entry: -entry.used_at)


def seats(state_dir: Path) -> list[Seat]:
    """Those that have had a clone."""
    return [seat for path in layout.notes_of(state_dir) if (seat := notes.read(path).seat)]


def shared_sizes(state_dir: Path, size_of: Callable[..., int] = disk.size_of) -> dict[str, int]:
    """The bytes that belong to no one lane."""
    return {
        "reserve": size_of(layout.reserves_folder(state_dir)),
        "mirrors": size_of(state_dir / "mirrors", state_dir / "repositories"),
        "homes": size_of(state_dir / "homes"),
    }


def _clones(state_dir: Path, size_of: Callable[..., int]) -> Iterator[Entry]:
    for folder in state_dir.glob("worktrees/[0-9a-f]*/*/*"):
        for found in layout.clones_in(folder):
            root = found.with_suffix("")
            path = layout.exports_folder(state_dir, folder.name) / f"{root.name}.note"
            note = notes.read(path)
            yield Entry(
                root,
                "checked out" if root.exists() and not note.thin else "released",
                size_of(root, root.with_suffix(".git")),
                note.seat.lane if note.seat else None,
                note.label or None,
                note.branch or None,
                (path if path.exists() else found).lstat().st_mtime,
            )
