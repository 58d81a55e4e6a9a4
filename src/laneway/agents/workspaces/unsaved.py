"""Whether removing a worktree would lose anything. In doubt, it would."""

from pathlib import Path

from laneway.agents.git import Git, Repository

OWN_LOCK = b"in use by laneway\n"
"""The reason on a worktree's lock. Any other means that someone wants the worktree kept."""

# What git keeps in a worktree's own directory while something is under way.
_IN_USE = (
    "BISECT_LOG",
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "REVERT_HEAD",
    "index.lock",
    "modules",
    "rebase-apply",
    "rebase-merge",
    "refs/worktree/*",
    "sequencer",
)
_CACHE_NAMES = frozenset({"__pycache__", "node_modules"})
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
_SUBMODULE_MODE = "160000"


def holds_work(checkout: Repository, branch: str) -> bool:
    """Commits on `branch` and stashes don't count: they stay in the repository."""
    git = checkout.refs()
    head = git.find("HEAD")
    if head is None or git.branch() != branch or (checkout.root / ".git").is_dir():
        return True
    if any(any(checkout.git_dir.glob(pattern)) for pattern in _IN_USE):
        return True
    if any(lock.read_bytes() != OWN_LOCK for lock in checkout.git_dir.glob("locked")):
        return True
    if _left_commits_behind(git, branch):
        return True
    with checkout.sealed(head) as files:
        return _has_changes(files) or _hides_changes(files)


def _left_commits_behind(git: Git, branch: str) -> bool:
    """Commits made on a detached HEAD may be known to this worktree's reflog alone."""
    visited, on_branch = (
        set(git.run("rev-list", "--walk-reflogs", ref, "--").split())
        for ref in ("HEAD", f"refs/heads/{branch}")
    )
    elsewhere = "".join(f"{commit}\n" for commit in visited - on_branch)
    saved = ("--not", "--branches", "--tags", "--remotes")
    return bool(elsewhere and git.run("rev-list", "-1", "--stdin", *saved, stdin=elsewhere))


def _has_changes(git: Git) -> bool:
    """An ignored file, such as `.env` or a report, is work too, unless it is in a cache."""
    status = git.entries("status", "--porcelain", "--ignored=matching", "--ignore-submodules=dirty")
    return not all(
        entry.startswith("!! ") and _is_in_cache(git.cwd, Path(entry[3:])) for entry in status
    )


def _is_in_cache(root: Path, path: Path) -> bool:
    return any(
        folder.name in _CACHE_NAMES or any((root / folder / mark).exists() for mark in _CACHE_MARKS)
        for folder in (path, *path.parents[:-1])
    )


def _hides_changes(git: Git) -> bool:
    """`status` looks neither into submodules nor at files marked as unchanged."""
    for entry in git.entries("ls-files", "-v", "--stage"):
        facts, _, name = entry.partition("\t")
        tag, mode, *_ = facts.split()
        if tag != "H" and (git.cwd / name).exists():
            return True
        if mode == _SUBMODULE_MODE and any((git.cwd / name).glob("*")):
            return True
    return False
