"""One lane's clone. Every call blocks, and belongs in a worker thread.

A clone is a checkout, `root`, and its git directory beside it. Each is made in a drafts folder that
no agent can reach and then renamed, and is renamed back there to be deleted. So each is whole or
absent, and after a crash the next call finishes the job.

An agent can write anything into both. So git runs on them only in the agent's own sandbox.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from laneway import atomic
from laneway.agents.git import Git, GitError, Repository, terminated
from laneway.agents.launch import Launcher, Mount
from laneway.agents.workspaces import changes, disk, filters, gitdir, layout, unsaved, upgrade
from laneway.agents.workspaces.exporting import Exporter
from laneway.agents.workspaces.mirror import Mirror, gitlink
from laneway.agents.workspaces.parts import Part
from laneway.agents.workspaces.source import LANE_BRANCHES, Source

_OR_SHARE = 'or set workspace = "shared".'


class Clone:
    def __init__(
        self, repository: Repository, within: Path, lane_folder: Path, launcher: Launcher
    ) -> None:
        """`within` is the subfolder of the repository that the lane works in."""
        self._repository = repository
        self._within = within
        self._launcher = launcher
        self._paths = paths = layout.clone_paths(lane_folder, repository)
        self._name = lane_folder.name
        self._branch_ref = LANE_BRANCHES + self._name
        self._branch = self._branch_ref.removeprefix("refs/heads/")
        self._root, self._git_dir, self._drafts = paths.root, paths.git_dir, paths.drafts
        self.cwd = self._root / within

    def restore(self) -> None:
        """Make whatever is missing. Files that are there are never touched."""
        with self._locked() as main:
            self._restore(main)

    def convert(self) -> None:
        """Make it a clone if it is still a worktree."""
        if (self._repository.common_dir / "worktrees" / self._name).exists():
            with self._locked():
                pass

    def diff(self) -> str:
        with self._locked() as main:
            if self._root.exists():
                self._restore(main)
                git, _ = filters.tamed(self._git(main, self._root), self._git_dir)
                return changes.of_checkout(git, self._git_dir, self._drafts)
            if not self._git_dir.exists():
                if not main.mirror.source.tip(self._branch_ref):
                    return changes.NO_CHANGES
                self._create(main)
            main.follow_mirror()
            return changes.of_commits(self._git(main))

    def export(self) -> None:
        """It takes no lock that a turn needs, and writes nothing in the clone."""
        with disk.lock(self._paths.export_lock):
            if self._git_dir.exists():
                for part in self._main().made():
                    self._export(part)
                    part.mirror.compact()

    def reclaim(self, *, for_good: bool = False) -> None:
        """Remove the checkout if it can be restored, and the git directory if nothing is lost.

        Only `for_good` does the operator's copy of a commit count as enough.
        """
        self.convert()
        if not self._git_dir.exists():
            return
        with self._locked() as main, disk.lock(self._paths.export_lock):
            parts = [*main.made()]
            for part in parts:
                part.follow_mirror()
            exported = [self._export(part) for part in parts]
            checked_out = [part for part in parts if any(part.root.glob("*"))]
            if any(unsaved.in_files(part, self._git(part, part.root)) for part in checked_out):
                return
            has_history = any(
                unsaved.in_history(part, self._git(part), commits if for_good else ())
                for part, commits in zip(parts, exported, strict=True)
            )
            if has_history and for_good:
                return
            self._discard(self._root)
            if for_good or (not has_history and self._git(main).branch() == self._branch):
                self._discard(self._git_dir)
                disk.remove(self._paths.exports)

    @contextmanager
    def _locked(self) -> Iterator[Part]:
        with disk.lock(self._paths.lock):
            for path in (self._root, self._git_dir):
                disk.refuse_links(path)
            disk.remove(self._drafts)
            self._drafts.mkdir(parents=True)
            try:
                main = self._main()
                self._convert(main)
                yield main
            finally:
                disk.remove(self._drafts)

    def _main(self) -> Part:
        mirror = Mirror(self._paths.mirror, Source(self._repository), self._paths.lock.parent)
        return Part(mirror, self._root, self._git_dir)

    def _git(self, part: Part, files: Path | None = None, *, writes: bool = True) -> Git:
        """Git in the lane's sandbox, on a part's git directory and on a checkout of it."""
        # With no checkout named, a submodule's git would insist on its own, which may be gone.
        cwd = files or part.git_dir
        variables = {"GIT_DIR": str(part.git_dir), "GIT_WORK_TREE": str(cwd)}
        # The clone's own folders would not do: an agent could swap one for a link at any moment.
        mounts = [Mount(self._paths.writable, writes), Mount(self._paths.mirror)]
        mounts += [Mount(self._drafts, writable=True)] if writes else []
        return Git(cwd, variables, {}, self._launcher, tuple(mounts))

    def _restore(self, main: Part) -> None:
        if is_new := not self._git_dir.exists():
            self._create(main)
        for part in () if is_new else main.made():
            part.follow_mirror()
        if not self._root.exists():
            try:
                self._check_out(main, is_new=is_new)
            except GitError:
                # The operator may mend this with a commit, which the next try should start from.
                if is_new:
                    self._discard(self._git_dir)
                raise
        for part in main.made():
            if part.root.is_dir() and not (part.git_dir / "index").exists():
                filters.tamed(self._git(part, part.root), part.git_dir)[0].run("read-tree", "HEAD")
        self._link(self._root, self._git_dir)
        disk.refuse_links(self.cwd)
        self.cwd.mkdir(parents=True, exist_ok=True)

    def _create(self, main: Part, worktree: upgrade.Worktree | None = None) -> None:
        """Make the git directory. It goes on from the lane's branch, if the operator has one."""
        source, draft = main.mirror.source, self._drafts / "git"
        tip, start = source.tip(self._branch_ref), source.tip(upgrade.start_ref(self._name))
        if tip and not start:
            base = main.mirror.contents.base or tip
            start = source.git.run("merge-base", tip, base, empty_on=1) or tip
        # Files that have outlived their branch are still changes to where they started.
        if not (start and (tip or self._root.exists())):
            start = self._base(main)
        main.create(draft, tip or start, self._branch, start)
        if worktree:
            self._carry_over(main, worktree, draft)
        else:
            self._create_submodules(main, draft, tip or start)
            # A worktree that was reclaimed may have left stashes. They are taken over once.
            former = upgrade.Worktree(source, self._name)
            if not self._paths.ever_made.exists() and (stashes := former.copy_stash(draft)):
                main.bring_own_objects(draft, source.git, stashes)
        disk.remove(self._paths.exports)
        self._exporter(main).note_own_branch()
        draft.rename(self._git_dir)
        disk.write(self._paths.ever_made, "")

    def _base(self, main: Part) -> str:
        base, root = main.mirror.contents.base, self._repository.root
        if base is None:
            raise GitError(f"{root} has no commit to branch from. Make one, {_OR_SHARE}")
        if self._within.parts and not main.mirror.git.find(f"{base}:{self._within}"):
            raise GitError(f"{self._within} is not committed in {root}. Commit it, {_OR_SHARE}")
        return base

    def _create_submodules(self, parent: Part, draft: Path, commit: str) -> None:
        for part in parent.submodules:
            source = part.mirror.source
            path = part.root.relative_to(parent.root)
            if not (head := gitlink(parent.mirror.source.git, commit, path)):
                continue
            if head != part.mirror.contents.base and not source.commits_among([head]):
                raise GitError(
                    f"The submodule {source.root} lacks the commit {head[:12]}. "
                    f"Run `git submodule update --recursive` in {self._repository.root}."
                )
            part.create(draft / "modules" / part.name, head, None, head)
            self._create_submodules(part, draft / "modules" / part.name, head)

    def _check_out(self, main: Part, *, is_new: bool) -> None:
        draft = self._drafts / "files"
        draft.mkdir()
        for part in main.made():
            files = draft / part.root.relative_to(self._root)
            # The lane's commits may have removed the submodule, or put something in its place.
            if files.resolve() != files or not files.is_dir() or any(files.iterdir()):
                continue
            git = self._git(part, files)
            # No agent has had a hand in a new clone's config.
            self._fill(part, git if is_new else filters.tamed(git, part.git_dir)[0])
            disk.write(files / ".git", gitdir.link_text(part.root, part.git_dir))
        draft.rename(self._root)

    def _fill(self, part: Part, git: Git) -> None:
        root = part.mirror.source.root
        if uses_lfs := part.mirror.contents.base_needs_lfs:
            if not filters.has_lfs():
                raise GitError(f"{root} uses Git LFS. Install git-lfs, {_OR_SHARE}")
            part.mirror.gather_large_files()
        # With no checkout, this lock can only be from an attempt that was killed.
        (part.git_dir / "index.lock").unlink(missing_ok=True)
        try:
            if (part.git_dir / "index").exists():
                # Before git 2.36, `--all` would also write what a sparse checkout leaves out.
                wanted = [entry[2:] for entry in git.entries("ls-files", "-t") if entry[0] == "H"]
                git.run("checkout-index", "--index", "-z", "--stdin", stdin=terminated(wanted))
            else:
                git.run("read-tree", "--reset", "-u", "HEAD")
        except GitError as error:
            if uses_lfs:
                fix = f"Run `git lfs pull` in {root}"
            elif part.mirror.source.is_partial:
                fix = f"Run `git checkout` in {root} to fetch them"
            else:
                raise
            raise GitError(f"Some files are missing. {fix}, {_OR_SHARE} ({error})") from None

    def _convert(self, main: Part) -> None:
        worktree = upgrade.Worktree(main.mirror.source, self._name)
        if not worktree.is_of(self._root):
            worktree.remove_remains()
            return
        link = gitdir.link_text(self._root, self._git_dir)
        if not (disk.holds(self._root / ".git", link) and self._git_dir.exists()):
            self._discard(self._git_dir)
            self._create(main, worktree)
            atomic.sync(self._git_dir.parent)
            self._link(self._root, self._git_dir)
        for module, checkout in worktree.submodules(self._root):
            self._link(checkout, self._git_dir / module)
        disk.remove(self._root.with_name(".staging"))
        worktree.remove()

    def _carry_over(self, main: Part, worktree: upgrade.Worktree, draft: Path) -> None:
        # Without `--single-worktree`, git would add what every other checkout has staged.
        staged = ("--single-worktree", "--indexed-objects")
        main.bring_own_objects(draft, worktree.git, worktree.copy_to(draft), *staged)
        for module, checkout in worktree.submodules(self._root):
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
        if folder.exists():
            folder.rename(self._drafts / folder.name)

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
