"""One lane's worktree and branch. Every call blocks, and belongs in a worker thread.

Each step is either atomic or safe to repeat, so after a crash the next call finishes the job.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from laneway.agents.git import TIMEOUT, Git, GitError, Repository, Sealed
from laneway.agents.workspaces import changes, layout
from laneway.agents.workspaces.unsaved import OWN_LOCK, holds_work

_STAGING = ".staging"
_OR_SHARE = 'or set workspace = "shared".'


class Worktree:
    def __init__(self, source: Repository, within: Path, folder: Path, locks: Path) -> None:
        name = folder.name
        repository_id = layout.digest(str(source.common_dir), 6)
        self._source = source
        self._within = within
        self._root = folder / f"{layout.slug(source.root.name, 32)}-{repository_id}"
        # Files appear and vanish here, so that `_root` is always whole or absent. Git names a
        # worktree's own directory after the folder that it is added in.
        self._staging = folder / _STAGING / name
        self._git_dir = source.common_dir / "worktrees" / name
        self._lock_file = self._git_dir / "locked"
        self._checkout = Repository(self._root, self._git_dir, source.common_dir)
        self._branch = f"laneway/{name}"
        self._branch_ref = f"refs/heads/{self._branch}"
        self._start_ref = f"refs/laneway/{name}/start"
        self._lane_lock = locks / f"{name}.lock"
        self._repository_lock = locks / f"{repository_id}.lock"

    @property
    def cwd(self) -> Path:
        return self._root / self._within

    @property
    def needs(self) -> tuple[Path, ...]:
        """What is lost when someone deletes or prunes the worktree."""
        return self.cwd, self._root / ".git", self._git_dir

    def restore(self) -> None:
        """Make whatever is missing. Files that are there are never touched."""
        with self._locked():
            if not self._is_registered():
                self._register()
            if not (self._root.exists() and (self._git_dir / "index").exists()):
                self._check_out()
            if not (self._root / ".git").is_dir():
                _replace(self._root / ".git", os.fsencode(f"gitdir: {self._git_dir}\n"))
            self._point_git_at_root()
            layout.refuse_links(self.cwd)
            self.cwd.mkdir(parents=True, exist_ok=True)

    def diff(self) -> str:
        git = self._source.refs()
        start = git.find(self._start_ref)
        if start is None:
            return changes.NO_CHANGES
        if self._root.exists():
            self.restore()
            return changes.of_worktree(self._checkout, start)
        return changes.of_branch(self._source, self._branch, start)

    def reclaim(self) -> None:
        """Remove a worktree that holds nothing of its own, and a branch without a commit."""
        with self._locked():
            if not (self._root.exists() and self._is_registered()):
                return
            if holds_work(self._checkout, self._branch):
                return
            self._staging.parent.mkdir()
            self._root.rename(self._staging)
            git = self._source.refs()
            with _lock(self._repository_lock):
                # Without this file the rest counts as a leftover, should the removal be cut short.
                (self._git_dir / "gitdir").unlink()
                shutil.rmtree(self._git_dir)
                tip = git.find(self._branch_ref)
                if tip and tip == git.find(self._start_ref):
                    deletions = f"delete {self._branch_ref} {tip}\ndelete {self._start_ref}\n"
                    git.run("update-ref", "--stdin", stdin=deletions)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep out other processes, and the thread of a call that was cancelled."""
        with _lock(self._lane_lock):
            layout.refuse_links(self._root)
            _remove(self._staging.parent)
            yield
            _remove(self._staging.parent)

    def _is_registered(self) -> bool:
        try:
            location = Path(os.fsdecode((self._git_dir / "gitdir").read_bytes()))
        except FileNotFoundError:
            return False
        return location.is_absolute() and location.parent.parent.name != _STAGING

    def _register(self) -> None:
        git = self._source.refs()
        # Git reads every worktree's directory here, and fails on one that is half made.
        with _lock(self._repository_lock):
            _remove(self._git_dir)
            self._make_branch(git)
            options = ("--quiet", "--no-checkout", "--lock")
            git.run("worktree", "add", *options, self._staging, self._branch)
            _replace(self._lock_file, OWN_LOCK)
            self._point_git_at_root()

    def _make_branch(self, git: Git) -> None:
        tip = git.find(self._branch_ref)
        start = git.find(self._start_ref)
        if tip and start:
            return
        # Files that have outlived their branch are still changes to where they started.
        if not (start and self._root.exists()):
            start = git.run("merge-base", tip, self._head(git)) if tip else self._head(git)
        updates = f"update {self._start_ref} {start}\nupdate {self._branch_ref} {tip or start}\n"
        git.run("update-ref", "--stdin", stdin=updates)

    def _head(self, git: Git) -> str:
        head = git.find("HEAD")
        root = self._source.root
        if head is None:
            raise GitError(f"{root} has no commit to branch from. Make one, {_OR_SHARE}")
        if self._within.parts and not git.find(f"{head}:{self._within}"):
            raise GitError(f"{self._within} is not committed in {root}. Commit it, {_OR_SHARE}")
        return head

    def _check_out(self) -> None:
        """Rebuild the index from HEAD if it is missing, and the files from the index."""
        head = self._checkout.refs().run("rev-parse", "--verify", "HEAD")
        self._staging.mkdir(parents=True, exist_ok=True)
        with self._checkout.sealed(head, self._staging) as git:
            if not (self._git_dir / "index").exists():
                git.run("read-tree", head)
            if self._root.exists():
                self._keep_index(git)
            else:
                git.run("checkout-index", "--all", "--index")
                self._keep_index(git)
                self._staging.rename(self._root)

    def _keep_index(self, git: Sealed) -> None:
        for shared in git.scratch.glob("sharedindex.*"):
            _replace(self._git_dir / shared.name, shared.read_bytes())
        _replace(self._git_dir / "index", (git.scratch / "index").read_bytes())

    def _point_git_at_root(self) -> None:
        # From another session's sandbox this worktree looks deleted, and git would prune it.
        if not self._lock_file.exists():
            _replace(self._lock_file, OWN_LOCK)
        _replace(self._git_dir / "gitdir", os.fsencode(f"{self._root / '.git'}\n"))


def _lock(path: Path) -> FileLock:
    return FileLock(path, timeout=TIMEOUT, poll_interval=0.01)


def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def _replace(path: Path, content: bytes) -> None:
    """Write a file all at once, and never through a link."""
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return
    draft = path.with_name(f"{path.name}.laneway")
    draft.unlink(missing_ok=True)
    with draft.open("xb") as file:
        file.write(content)
    draft.replace(path)
