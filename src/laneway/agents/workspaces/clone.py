"""What is done with a lane's clone. Every call blocks, and belongs in a worker thread."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from laneway.agents.git import GitError
from laneway.agents.workspaces import (
    changes,
    disk,
    following,
    restoring,
    unsaved,
)
from laneway.agents.workspaces.clone_dirs import CloneDirs
from laneway.agents.workspaces.following import Standing
from laneway.agents.workspaces.notes import Prepared
from laneway.agents.workspaces.parts import Part, set_author
from laneway.agents.workspaces.pushing import Pusher
from laneway.agents.workspaces.remote import FRESH_FOR, Fetched, Remote
from laneway.agents.workspaces.reserve import Spare
from laneway.domain.authors import Author
from laneway.domain.projects import Kept
from laneway.domain.pushes import Naming, Push, PushError
from laneway.domain.text import literal
from laneway.domain.work import Diff


class Clone(CloneDirs):
    @property
    def remote(self) -> Remote | None:
        return self.codebase.remote

    def fetch(self, max_age: float = FRESH_FOR) -> Fetched | None:
        return self.codebase.fetch(max_age)

    def wants_spare(self) -> bool:
        """Raises if there is nothing to start from, before a spare is made in vain."""
        if self.is_checked_out:
            return False
        if self.git_dir.exists():
            return bool(self.project.setup)
        restoring.start_of(self, self.main())
        return bool(self.project.setup or not self.topic.branch)

    def restore(self, spare: Spare | None = None) -> bool:
        """Make whatever is missing, and say if that was the checkout. No file is overwritten."""
        with self._locked() as main:
            made = restoring.restore(self, main, spare)
            self.amend(seat=self.seat, label=self.codebase.label, branch=self.branch)
            self.paths.note.touch()
            return made

    def follow(self) -> Standing:
        """Move it to the newest commit of the branch that it follows, if it has no work."""
        with self._locked() as main:
            contents, note = main.mirror.contents, self.note()
            follows = self.topic.branch or contents.base_branch
            tip = self.target(main)
            standing = Standing(
                self.codebase.label, self.branch, follows, tip or "", contents.held_back
            )
            if not tip:
                # The branch is gone, as after a merge.
                return replace(standing, follows=None, tip=self.git(main).find("HEAD") or "")
            if note.followed == contents.seen and not note.moving_to:
                return standing
            git = self.tamed(main)
            following.update_refs(main, git, self.topic.branch)
            if note.moving_to:
                with suppress(GitError):
                    self._move(main, note.moving_to, force=True)
            if git.find("HEAD") != tip and self._may_move(main, tip):
                with suppress(GitError):
                    # What `setup` has changed, such as a lock file, would make git refuse.
                    by_setup = unsaved.Files([*note.prepared.made]).changed
                    self._move(main, tip, force=bool(by_setup))
                    standing = replace(standing, moved=True)
            behind = following.count_behind(git, tip)
            self.amend(moving_to=None, followed="" if behind else contents.seen)
            return replace(standing, behind=behind)

    def needs_setup(self) -> bool:
        prepared = self.note().prepared
        return not prepared.commit or prepared.recipe != self.codebase.recipe

    def own_files(self) -> unsaved.Files:
        with self._locked() as main:
            return self._own_files(main)

    def note_setup(self, own: unsaved.Files, failure: str | None) -> None:
        """`own` is what the agent had in the checkout before `setup` ran there."""
        with self._locked() as main:
            after = unsaved.in_files(main, lambda part: self.git(part, part.root))
            # By path, since `setup` may have staged or ignored a file of the agent's.
            new = [entry for entry in after.entries if not own.overlaps(entry[3:])]
            made = unsaved.Files([] if own.is_opaque else new)
            head = self.git(main).find("HEAD") or "unborn"
            self.amend(
                prepared=Prepared(head, self.codebase.recipe, made.fingerprints(self.root), failure)
            )

    def note_fault(self, fault: str | None) -> bool:
        """Whether the thread has yet to be told of it."""
        told = self.note().told_fault
        if fault != told:
            self.amend(told_fault=fault)
        return told is None

    def convert(self) -> None:
        """Make it a clone if it is still a worktree."""
        if (self.codebase.repository.common_dir / "worktrees" / self.name).exists():
            with self._locked():
                pass

    def set_author(self, author: Author | None) -> None:
        if self.git_dir.exists():
            set_author(self.git_dir, author)

    def diff(self, path: str) -> Diff:
        with self._locked() as main:
            picked = bool(self.topic.branch)
            if self.root.exists():
                restoring.restore(self, main)
                git = self.tamed(main)
                return changes.of_checkout(git, self.git_dir, self.drafts, path, picked=picked)
            if not self._find_commits(main):
                return changes.NO_CHANGES
            return changes.of_commits(self.git(main), path, picked=picked)

    def plan_push(self, naming: Naming) -> Push:
        with self._pushing() as (main, pusher):
            is_there = self.is_checked_out
            changed = len(self._own_files(main).changed) if is_there else self.note().kept.changed
            return pusher.plan(naming, changed)

    def push(self, push: Push) -> None:
        # Once the mirror has these commits, they would no longer count as the lane's own.
        with suppress(GitError):
            self.export()
        with self._pushing() as (_, pusher):
            pusher.push(push)
        self.fetch(0)

    def note_merged(self, commit: str, into: str) -> None:
        """From now on these commits are no work of its own, so it can move on to the base."""
        # First, or it could move to a base from before the merge.
        fetched = self.fetch(0)
        with self._locked() as main:
            is_in_base = fetched and not fetched.fault and into == main.mirror.contents.base_branch
            if is_in_base and not self.topic.branch and self.paths.note.exists():
                self.amend(merged=(commit,), followed="")

    def export(self) -> None:
        """It takes no lock that a turn needs, and writes nothing in the clone."""
        with disk.lock(self.paths.export_lock):
            if self.git_dir.exists():
                for part in self.main().made():
                    self._export(part)
                    part.mirror.compact()

    def reclaim(
        self, unless_at_work: bool = False, unused_since: float | None = None
    ) -> Kept | None:
        """Give up all that git and `setup` can restore. What they can't stays where it is."""
        self.convert()
        if not self.git_dir.exists():
            return self.note().kept if self.root.exists() else None
        with self._locked() as main, disk.lock(self.paths.export_lock):
            note = self.paths.note
            if unused_since and note.exists() and note.stat().st_mtime > unused_since:
                return Kept(whole=True)
            for part in main.made():
                part.follow_mirror()
                self._export(part)
            if self.note().thin:
                return self.note().kept
            files = self._own_files(main)
            merged = self.note().merged
            has_history = any(unsaved.in_history(one, self.git(one), merged) for one in main.made())
            commits = has_history or self._has_own_commits(main)
            changed = len(files.changed)
            kept = Kept(False, changed, len(files.entries) - changed, commits)
            if (
                files.is_opaque
                or self.note().moving_to
                or (unless_at_work and (changed or commits))
            ):
                return replace(kept, whole=True)
            keeps_git_dir = commits or self._has_work(main, files)
            if files.entries:
                self._thin(files, kept)
            else:
                self.discard(self.root)
            if not keeps_git_dir:
                self._discard_git_dir()
            return kept

    def erase(self) -> None:
        """Remove it whole, unless it holds something of which the operator has no copy."""
        self.convert()
        if not self.git_dir.exists():
            return
        with self._locked() as main, disk.lock(self.paths.export_lock):
            parts = [*main.made()]
            for part in parts:
                part.follow_mirror()
            exported = [self._export(part) for part in parts]
            if self.note().thin or (files := self._own_files(main)).entries or files.is_opaque:
                return
            for part, commits in zip(parts, exported, strict=True):
                # For a project with a url, nobody would ever look at what was exported.
                elsewhere = (*(commits if self.project.path else ()), *self.note().merged)
                if unsaved.in_history(part, self.git(part), elsewhere):
                    return
            self.discard(self.root)
            self._discard_git_dir()

    @contextmanager
    def _locked(self) -> Iterator[Part]:
        with disk.lock(self.paths.lock):
            if self.paths.former.exists() and not os.path.lexists(self.root):
                self.paths.former.rename(self.root)
            for path in (self.root, self.git_dir):
                disk.refuse_links(path)
            self.discard(self.paths.former)
            disk.remove(self.drafts)
            self.drafts.mkdir(parents=True)
            try:
                main = self.main()
                restoring.convert(self, main)
                yield main
            finally:
                disk.remove(self.drafts)

    @contextmanager
    def _pushing(self) -> Iterator[tuple[Part, Pusher]]:
        if (remote := self.remote) is None:
            raise PushError(f"{literal(self.codebase.label)} has no `origin` to push to.")
        fetched, scratch = self.fetch(0), self.paths.exports / "pushing"
        with self._locked() as main:
            if not self._find_commits(main):
                raise PushError("Nothing has been committed here yet.")
            disk.remove(scratch)
            scratch.mkdir(parents=True)
            try:
                if (there := fetched or remote.look(scratch)).fault:
                    raise PushError(f"Nothing was pushed. {there.fault}")
                lane, records = self.git(main, writes=False), self.paths.exports / "pushed"
                yield main, Pusher(main, lane, remote, there, records, scratch)
            finally:
                disk.remove(scratch)

    def _find_commits(self, main: Part) -> bool:
        """Have the git directory ready, without a checkout. False if there is no work to find."""
        if not self.git_dir.exists():
            if not (main.mirror.source.tip(self.branch_ref) or self.topic.branch):
                return False
            restoring.create(self, main)
        main.follow_mirror()
        return True

    def _own_files(self, main: Part) -> unsaved.Files:
        found = unsaved.in_files(main, lambda part: self.git(part, part.root))
        return found.beyond(self.root, self.note().prepared.made)

    def _has_own_commits(self, main: Part) -> bool:
        return following.has_own_commits(self.git(main), self.target(main), self.note().merged)

    def _has_work(self, main: Part, files: unsaved.Files) -> bool:
        if files.is_opaque or files.changed or self.git(main).branch() != self.branch:
            return True
        return self._has_own_commits(main)

    def _may_move(self, main: Part, target: str) -> bool:
        """This is settled first, because a move that was cut off is finished by force."""
        own = self._own_files(main)
        if self._has_work(main, own):
            return False
        added = following.added_by(main, self.tamed, target) if own.entries else ()
        return not any(own.overlaps(path) and not disk.is_free(self.root / path) for path in added)

    def _move(self, main: Part, target: str, *, force: bool) -> None:
        self.amend(moving_to=target)
        following.move(main, self.tamed, target, self.branch, force=force)
        self.amend(moving_to=None, prepared=replace(self.note().prepared, commit=""))

    def _thin(self, files: unsaved.Files, kept: Kept) -> None:
        there = {name for name in files.paths if disk.is_inside(self.root, name)}
        (draft := self.drafts / "kept").mkdir()
        disk.link_into(draft, self.root, there)
        self.amend(thin=True, kept=kept, deleted=sorted(files.paths - there))
        self.replace_root(draft)

    def _discard_git_dir(self) -> None:
        self.discard(self.git_dir)
        disk.remove(self.paths.exports)

    def _export(self, part: Part) -> set[str]:
        scratch = self.paths.exports / "scratch"
        disk.remove(scratch)
        scratch.mkdir(parents=True)
        try:
            return self.exporter(part).export(scratch)
        finally:
            disk.remove(scratch)
