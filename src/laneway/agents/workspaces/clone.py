"""One lane's clone. Every call blocks, and belongs in a worker thread.

A clone is a checkout, `root`, and its git directory beside it. Each is made in a drafts folder that
no agent can reach and then renamed, and is renamed to the trash to be deleted. So each is whole or
absent, and after a crash the next call finishes the job.

An agent can write anything into both. So git runs on them only in the agent's own sandbox.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from laneway import atomic
from laneway.agents.git import Git, GitError
from laneway.agents.launch import Launcher, Mount
from laneway.agents.workspaces import (
    changes,
    disk,
    filters,
    following,
    gitdir,
    layout,
    notes,
    unsaved,
    upgrade,
)
from laneway.agents.workspaces.codebase import Codebase
from laneway.agents.workspaces.exporting import Exporter
from laneway.agents.workspaces.following import Standing
from laneway.agents.workspaces.notes import Note, Prepared
from laneway.agents.workspaces.parts import Part, set_author
from laneway.agents.workspaces.pushing import Pusher
from laneway.agents.workspaces.remote import FRESH_FOR, Fetched, Remote
from laneway.agents.workspaces.reserve import Spare, copy_ignored
from laneway.agents.workspaces.source import LANE_BRANCHES
from laneway.domain.authors import Author
from laneway.domain.projects import Kept
from laneway.domain.pushes import Naming, Push, PushError
from laneway.domain.text import literal
from laneway.domain.work import Diff, Seat


class Clone:
    def __init__(
        self, codebase: Codebase, seat: Seat, lane_folder: Path, launcher: Launcher
    ) -> None:
        self.codebase = codebase
        self.project = codebase.project
        self.topic = topic = seat.topic
        self._seat = Seat(seat.session, seat.lane, topic=replace(topic, project=self.project.name))
        self._launcher = launcher
        suffix = f".{topic.chapter}" if topic.chapter > 1 else ""
        if topic.branch or codebase.variant:
            suffix += f".{layout.digest(f'{codebase.variant} {topic.branch}', 6)}"
        paths = layout.clone_paths(lane_folder, codebase.repository, codebase.mirror_folder, suffix)
        self._paths = paths
        self._name = lane_folder.name + suffix
        self._branch_ref = LANE_BRANCHES + self._name
        self.branch = self._branch_ref.removeprefix("refs/heads/")
        self.root, self._git_dir, self._drafts = paths.root, paths.git_dir, paths.drafts
        self.cwd = self.root / codebase.within

    @property
    def remote(self) -> Remote | None:
        return self.codebase.remote

    def fetch(self, max_age: float = FRESH_FOR) -> Fetched | None:
        return self.codebase.fetch(max_age)

    def note(self) -> Note:
        return notes.read(self._paths.note)

    @property
    def is_checked_out(self) -> bool:
        return self.root.exists() and not self.note().thin

    def wants_spare(self) -> bool:
        """Raises if there is nothing to start from, before a spare is made in vain."""
        if self.is_checked_out:
            return False
        if self._git_dir.exists():
            return bool(self.project.setup)
        self._start(self._main())
        return bool(self.project.setup or not self.topic.branch)

    def restore(self, spare: Spare | None = None) -> bool:
        """Make whatever is missing, and say if that was the checkout. No file is overwritten."""
        with self._locked() as main:
            made = self._restore(main, spare)
            self._amend(seat=self._seat, label=self.codebase.label, branch=self.branch)
            self._paths.note.touch()
            return made

    def follow(self) -> Standing:
        """Move it to the newest commit of the branch that it follows, if it has no work."""
        with self._locked() as main:
            contents, note = main.mirror.contents, self.note()
            follows = self.topic.branch or contents.base_branch
            tip = self._target(main)
            standing = Standing(self.codebase.label, self.branch, follows, tip or "")
            if not tip:
                # The branch is gone, as after a merge.
                return replace(standing, follows=None, tip=self._git(main).find("HEAD") or "")
            if note.followed == contents.seen and not note.moving_to:
                return standing
            git = self._tamed(main)
            following.update_refs(main, git, self.topic.branch)
            if note.moving_to:
                self._move(main, note.moving_to, force=True)
            if git.find("HEAD") != tip and not self._has_work(main, self._own_files(main)):
                with suppress(GitError):
                    self._move(main, tip, force=False)
                    standing = replace(standing, moved=True)
            behind = following.count_behind(git, tip)
            self._amend(moving_to=None, followed="" if behind else contents.seen)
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
            after = unsaved.in_files(main, lambda part: self._git(part, part.root))
            made = unsaved.Files([*{*after.entries} - {*own.entries}] * (not own.is_opaque))
            head = self._git(main).find("HEAD") or "unborn"
            self._amend(
                prepared=Prepared(head, self.codebase.recipe, made.fingerprints(self.root), failure)
            )

    def note_fault(self, fault: str | None) -> bool:
        """Whether the thread has yet to be told of it."""
        told = self.note().told_fault
        if fault != told:
            self._amend(told_fault=fault)
        return told is None

    def convert(self) -> None:
        """Make it a clone if it is still a worktree."""
        if (self.codebase.repository.common_dir / "worktrees" / self._name).exists():
            with self._locked():
                pass

    def set_author(self, author: Author | None) -> None:
        if self._git_dir.exists():
            set_author(self._git_dir, author)

    def diff(self, path: str) -> Diff:
        with self._locked() as main:
            picked = bool(self.topic.branch)
            if self.root.exists():
                self._restore(main)
                git = self._tamed(main)
                return changes.of_checkout(git, self._git_dir, self._drafts, path, picked=picked)
            if not self._find_commits(main):
                return changes.NO_CHANGES
            return changes.of_commits(self._git(main), path, picked=picked)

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

    def export(self) -> None:
        """It takes no lock that a turn needs, and writes nothing in the clone."""
        with disk.lock(self._paths.export_lock):
            if self._git_dir.exists():
                for part in self._main().made():
                    self._export(part)
                    part.mirror.compact()

    def reclaim(
        self, unless_at_work: bool = False, unused_since: float | None = None
    ) -> Kept | None:
        """Give up all that git and `setup` can restore. What they can't stays where it is."""
        self.convert()
        if not self._git_dir.exists():
            return self.note().kept if self.root.exists() else None
        with self._locked() as main, disk.lock(self._paths.export_lock):
            note = self._paths.note
            if unused_since and note.exists() and note.stat().st_mtime > unused_since:
                return Kept(whole=True)
            for part in main.made():
                part.follow_mirror()
                self._export(part)
            if self.note().thin:
                return self.note().kept
            files = self._own_files(main)
            has_history = any(unsaved.in_history(part, self._git(part)) for part in main.made())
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
                self._discard(self.root)
            if not keeps_git_dir:
                self._discard_git_dir()
            return kept

    def erase(self) -> None:
        """Remove it whole, unless it holds something of which the operator has no copy."""
        self.convert()
        if not self._git_dir.exists():
            return
        with self._locked() as main, disk.lock(self._paths.export_lock):
            parts = [*main.made()]
            for part in parts:
                part.follow_mirror()
            exported = [self._export(part) for part in parts]
            if self.note().thin or (files := self._own_files(main)).entries or files.is_opaque:
                return
            for part, commits in zip(parts, exported, strict=True):
                # For a project with a url, nobody would ever look at what was exported.
                if unsaved.in_history(part, self._git(part), commits if self.project.path else ()):
                    return
            self._discard(self.root)
            self._discard_git_dir()

    @contextmanager
    def _locked(self) -> Iterator[Part]:
        with disk.lock(self._paths.lock):
            if self._paths.former.exists() and not os.path.lexists(self.root):
                self._paths.former.rename(self.root)
            for path in (self.root, self._git_dir):
                disk.refuse_links(path)
            self._discard(self._paths.former)
            disk.remove(self._drafts)
            self._drafts.mkdir(parents=True)
            try:
                main = self._main()
                self._convert(main)
                yield main
            finally:
                disk.remove(self._drafts)

    @contextmanager
    def _pushing(self) -> Iterator[tuple[Part, Pusher]]:
        if (remote := self.remote) is None:
            raise PushError(f"{literal(self.codebase.label)} has no `origin` to push to.")
        fetched, scratch = self.fetch(0), self._paths.exports / "pushing"
        with self._locked() as main:
            if not self._find_commits(main):
                raise PushError("Nothing has been committed here yet.")
            disk.remove(scratch)
            scratch.mkdir(parents=True)
            try:
                if (there := fetched or remote.look(scratch)).fault:
                    raise PushError(f"Nothing was pushed. {there.fault}")
                lane, records = self._git(main, writes=False), self._paths.exports / "pushed"
                yield main, Pusher(main, lane, remote, there, records, scratch)
            finally:
                disk.remove(scratch)

    def _find_commits(self, main: Part) -> bool:
        """Have the git directory ready, without a checkout. False if there is no work to find."""
        if not self._git_dir.exists():
            if not (main.mirror.source.tip(self._branch_ref) or self.topic.branch):
                return False
            self._create(main)
        main.follow_mirror()
        return True

    def _main(self) -> Part:
        return Part(self.codebase.mirror(), self.root, self._git_dir)

    def _amend(self, **changes: Any) -> None:
        old = self.note()
        if (new := replace(old, **changes)) != old:
            # A new thread shouldn't wait for a sync. Only a thin checkout depends on its note.
            notes.write(self._paths.note, new, durable=old.thin or new.thin)

    def _tamed(self, part: Part) -> Git:
        return filters.tamed(self._git(part, part.root), part.git_dir)[0]

    def _target(self, main: Part) -> str | None:
        contents = main.mirror.contents
        return contents.branches.get(self.topic.branch) if self.topic.branch else contents.base

    def _own_files(self, main: Part) -> unsaved.Files:
        found = unsaved.in_files(main, lambda part: self._git(part, part.root))
        return found.beyond(self.root, self.note().prepared.made)

    def _has_own_commits(self, main: Part) -> bool:
        return following.has_own_commits(self._git(main), self._target(main))

    def _has_work(self, main: Part, files: unsaved.Files) -> bool:
        if files.is_opaque or files.changed or self._git(main).branch() != self.branch:
            return True
        return self._has_own_commits(main)

    def _move(self, main: Part, target: str, *, force: bool) -> None:
        self._amend(moving_to=target)
        following.move(main, self._tamed, target, self.branch, force=force)
        self._amend(moving_to=None, prepared=replace(self.note().prepared, commit=""))

    def _thin(self, files: unsaved.Files, kept: Kept) -> None:
        names = {entry[3:].rstrip("/") for entry in files.entries}
        there = {name for name in names if disk.is_inside(self.root, name)}
        (draft := self._drafts / "kept").mkdir()
        disk.link_into(draft, self.root, there)
        self._amend(thin=True, kept=kept, deleted=sorted(names - there))
        self._replace_root(draft)

    def _replace_root(self, draft: Path) -> None:
        """After a crash between the two renames, `_locked` puts the former one back."""
        if self.root.exists():
            self.root.rename(self._paths.former)
        draft.rename(self.root)
        self._discard(self._paths.former)

    def _discard_git_dir(self) -> None:
        self._discard(self._git_dir)
        disk.remove(self._paths.exports)

    def _git(self, part: Part, files: Path | None = None, *, writes: bool = True) -> Git:
        """Git in the lane's sandbox, on a part's git directory and on a checkout of it."""
        # With no checkout named, a submodule's git would insist on its own, which may be gone.
        cwd = files or part.git_dir
        variables = {"GIT_DIR": str(part.git_dir), "GIT_WORK_TREE": str(cwd)}
        # The clone's own folders would not do: an agent could swap one for a link at any moment.
        mounts = [Mount(self._paths.writable, writes), Mount(self._paths.mirror)]
        mounts += [Mount(self._drafts, writable=True)] if writes else []
        return Git(cwd, variables, {}, self._launcher, tuple(mounts))

    def _restore(self, main: Part, spare: Spare | None = None) -> bool:
        start = None if self._git_dir.exists() else self._create(main)
        for part in () if start else main.made():
            part.follow_mirror()
        if missing := not self.is_checked_out:
            try:
                self._check_out(main, start, spare)
            except GitError:
                # The operator may mend this with a commit, which the next try should start from.
                if start:
                    self._discard(self._git_dir)
                raise
        for part in main.made():
            if part.root.is_dir() and not (part.git_dir / "index").exists():
                self._tamed(part).run("read-tree", "HEAD")
        self._link(self.root, self._git_dir)
        disk.refuse_links(self.cwd)
        self.cwd.mkdir(parents=True, exist_ok=True)
        return missing

    def _create(self, main: Part, worktree: upgrade.Worktree | None = None) -> str:
        """Make the git directory, and give its HEAD. It goes on from the lane's exported branch."""
        source, draft = main.mirror.source, self._drafts / "git"
        tip, start = source.tip(self._branch_ref), source.tip(upgrade.start_ref(self._name))
        if tip and not start:
            base = self._target(main) or tip
            start = main.mirror.with_source.run("merge-base", tip, base, empty_on=1)
            is_merged = start == tip and not self.is_checked_out
            tip, start = (base, base) if is_merged else (tip, start or tip)
        # Files that have outlived their branch are still changes to where they started.
        if not (start and (tip or self.is_checked_out)):
            start = self._start(main)
        head = tip or start
        main.create(draft, head, self.branch, start, self.topic.branch)
        if worktree:
            self._carry_over(main, worktree, draft)
        else:
            main.create_submodules(draft, head)
            # A worktree that was reclaimed may have left stashes. They are taken over once.
            former = upgrade.Worktree(source, self._name)
            if not self._paths.ever_made.exists() and (stashes := former.copy_stash(draft)):
                main.bring_own_objects(draft, source.git, stashes)
        disk.remove(self._paths.exports)
        self._exporter(main).note_own_branch()
        self._amend(followed=main.mirror.contents.seen if head == self._target(main) else "")
        draft.rename(self._git_dir)
        disk.write(self._paths.ever_made, "")
        return head

    def _start(self, main: Part) -> str:
        start, within = self.codebase.start_of(main.mirror, self.topic.branch), self.codebase.within
        if within.parts and not main.mirror.git.find(f"{start}:{within}"):
            other = "." if self.project.name else ', or set workspace = "shared".'
            raise GitError(
                f"{within} is not committed in {main.mirror.source.root}. Commit it{other}"
            )
        return start

    def _check_out(self, main: Part, new_at: str | None, spare: Spare | None) -> None:
        """`new_at` is the HEAD of a git directory that has just been made."""
        draft, note = self._drafts / "files", self.note()
        if spare and new_at == spare.prepared.commit:
            prepared = spare.give_all(main, draft)
        else:
            # No agent has had a hand in a new clone's config.
            def git_in(part: Part, files: Path) -> Git:
                git = self._git(part, files)
                return git if new_at else filters.tamed(git, part.git_dir)[0]

            main.check_out(draft, git_in)
            given = spare.give_ignored(main, draft).made if spare else {}
            prepared = Prepared(made=given | copy_ignored(self.codebase, draft).fingerprints(draft))
        if note.thin and self.root.exists():
            for name in note.deleted:
                if disk.is_inside(draft, name):
                    disk.remove(draft / name)
            disk.link_into(draft, self.root, [""])
        self._replace_root(draft)
        self._amend(prepared=prepared, thin=False, kept=Kept(), deleted=[])

    def _convert(self, main: Part) -> None:
        worktree = upgrade.Worktree(main.mirror.source, self._name)
        if not worktree.is_of(self.root):
            worktree.remove_remains()
            return
        link = gitdir.link_text(self.root, self._git_dir)
        if not (disk.holds(self.root / ".git", link) and self._git_dir.exists()):
            self._discard(self._git_dir)
            self._create(main, worktree)
            atomic.sync(self._git_dir.parent)
            self._link(self.root, self._git_dir)
        for module, checkout in worktree.submodules(self.root):
            self._link(checkout, self._git_dir / module)
        disk.remove(self.root.with_name(".staging"))
        worktree.remove()

    def _carry_over(self, main: Part, worktree: upgrade.Worktree, draft: Path) -> None:
        # Without `--single-worktree`, git would add what every other checkout has staged.
        staged = ("--single-worktree", "--indexed-objects")
        main.bring_own_objects(draft, worktree.git, worktree.copy_to(draft), *staged)
        for module, checkout in worktree.submodules(self.root):
            relative = os.path.relpath(checkout, self._git_dir / module)
            worktree.git.run(
                "config", "--file", draft / module / "config", "core.worktree", relative
            )
        for path in (*draft.rglob("*"), draft):
            atomic.sync(path)

    def _link(self, root: Path, git_dir: Path) -> None:
        """Write a checkout's `.git` file, unless the agent has made a repository of its own."""
        link, text = root / ".git", gitdir.link_text(root, git_dir)
        disk.refuse_links(root)
        if root.is_dir() and not link.is_dir() and not disk.holds(link, text):
            # A draft among the lane's files would stay there after a crash.
            disk.write(self._drafts / "link", text)
            atomic.move(self._drafts / "link", link)

    def _discard(self, folder: Path) -> None:
        disk.throw_away(folder, self._paths.trash)

    def _exporter(self, part: Part) -> Exporter:
        record = self._paths.exports / layout.digest(str(part.git_dir.relative_to(self._git_dir)))
        return Exporter(part, self._git(part, writes=False), self._name, record)

    def _export(self, part: Part) -> set[str]:
        scratch = self._paths.exports / "scratch"
        disk.remove(scratch)
        scratch.mkdir(parents=True)
        try:
            return self._exporter(part).export(scratch)
        finally:
            disk.remove(scratch)
