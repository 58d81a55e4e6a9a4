"""A clone's two folders: the checkout, `root`, and its git directory beside it.

Each is made in a drafts folder that no agent can reach and then renamed, and is renamed to the
trash to be deleted. So each is whole or absent, and after a crash the next call finishes the job.

An agent can write anything into both. So git runs on them only in the agent's own sandbox.
"""

import os
import time
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from laneway import atomic
from laneway.agents.git import Git
from laneway.agents.launch import Launcher, Mount
from laneway.agents.workspaces import (
    disk,
    filters,
    gitdir,
    layout,
    notes,
)
from laneway.agents.workspaces.codebase import Codebase
from laneway.agents.workspaces.exporting import Exporter
from laneway.agents.workspaces.notes import Note
from laneway.agents.workspaces.parts import Part
from laneway.agents.workspaces.source import LANE_BRANCHES
from laneway.domain.work import Seat


class CloneDirs:
    def __init__(
        self, codebase: Codebase, seat: Seat, lane_folder: Path, launcher: Launcher
    ) -> None:
        self.codebase = codebase
        self.project = codebase.project
        self.topic = topic = seat.topic
        self.seat = Seat(seat.session, seat.lane, topic=replace(topic, project=self.project.name))
        self._launcher = launcher
        suffix = f".{topic.chapter}" if topic.chapter > 1 else ""
        if topic.branch or codebase.variant:
            suffix += f".{layout.digest(f'{codebase.variant} {topic.branch}', 6)}"
        paths = layout.clone_paths(lane_folder, codebase.repository, codebase.mirror_folder, suffix)
        self.paths = paths
        self.name = lane_folder.name + suffix
        self.branch_ref = LANE_BRANCHES + self.name
        self.branch = self.branch_ref.removeprefix("refs/heads/")
        self.root, self.git_dir, self.drafts = paths.root, paths.git_dir, paths.drafts
        self.cwd = self.root / codebase.within

    def note(self) -> Note:
        return notes.read(self.paths.note)

    @property
    def is_checked_out(self) -> bool:
        return self.root.exists() and not self.note().thin

    def main(self) -> Part:
        return Part(self.codebase.mirror(), self.root, self.git_dir)

    def amend(self, **changes: Any) -> None:
        old = self.note()
        if (new := replace(old, **changes)) != old:
            # Only a turn advances the note's time. A worktree of laneway 0.1 has just its own.
            dated = next(filter(Path.exists, (self.paths.note, self.root)), None)
            last_turn = dated.stat().st_mtime if dated else time.time()
            # A new thread shouldn't wait for a sync. Only a thin checkout depends on its note.
            notes.write(self.paths.note, new, durable=old.thin or new.thin)
            os.utime(self.paths.note, (last_turn, last_turn))

    def git(self, part: Part, files: Path | None = None, *, writes: bool = True) -> Git:
        """Git in the lane's sandbox, on a part's git directory and on a checkout of it."""
        # With no checkout named, a submodule's git would insist on its own, which may be gone.
        cwd = files or part.git_dir
        variables = {"GIT_DIR": str(part.git_dir), "GIT_WORK_TREE": str(cwd)}
        # The clone's own folders would not do: an agent could swap one for a link at any moment.
        mounts = [Mount(self.paths.writable, writes), Mount(self.paths.mirror)]
        mounts += [Mount(self.drafts, writable=True)] if writes else []
        return Git(cwd, variables, {}, self._launcher, tuple(mounts))

    def tamed(self, part: Part) -> Git:
        return filters.tamed(self.git(part, part.root), part.git_dir)[0]

    def target(self, main: Part) -> str | None:
        contents = main.mirror.contents
        return contents.branches.get(self.topic.branch) if self.topic.branch else contents.base

    def replace_root(self, draft: Path) -> None:
        """After a crash between the two renames, `_locked` puts the former one back."""
        if self.root.exists():
            self.root.rename(self.paths.former)
        draft.rename(self.root)
        self.discard(self.paths.former)

    def link(self, root: Path, git_dir: Path) -> None:
        """Write a checkout's `.git` file, unless the agent has made a repository of its own."""
        link, text = root / ".git", gitdir.link_text(root, git_dir)
        disk.refuse_links(root)
        if root.is_dir() and not link.is_dir() and not disk.holds(link, text):
            # A draft among the lane's files would stay there after a crash.
            disk.write(self.drafts / "link", text)
            atomic.move(self.drafts / "link", link)

    def discard(self, folder: Path) -> None:
        disk.throw_away(folder, self.paths.trash)

    def exporter(self, part: Part) -> Exporter:
        record = self.paths.exports / layout.digest(str(part.git_dir.relative_to(self.git_dir)))
        return Exporter(part, self.git(part, writes=False), self.name, record)
