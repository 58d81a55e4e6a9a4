"""Whether removing a clone's files or git directory would lose anything. In doubt, it would."""

from collections.abc import Collection, Iterable
from pathlib import Path

from laneway.agents.git import Git
from laneway.agents.workspaces import filters, objects
from laneway.agents.workspaces.parts import START, Part

# What a git directory holds while something is under way. `locked` is the operator's own mark.
_IN_USE = (
    "BISECT_LOG",
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "REVERT_HEAD",
    "index.lock",
    "locked",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
    "worktrees",
)
_CACHE_NAMES = frozenset({"__pycache__", "node_modules"})
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
_SUBMODULE_MODE = "160000"


def in_files(part: Part, git: Git) -> bool:
    """Whether the checkout holds anything that its git directory can't restore."""
    if any((part.git_dir / mark).exists() for mark in _IN_USE) or (part.root / ".git").is_dir():
        return True
    git, foreign_filter = filters.tamed(git, part.git_dir)
    # A filter may strip a file as it is stored, and git then calls the file unchanged.
    if foreign_filter:
        return True
    return _has_changes(git) or _hides_changes(git, {made.root for made in part.made()})


def in_history(part: Part, git: Git, exported: Collection[str] = ()) -> bool:
    """Whether a branch, tag or stash has a commit that is neither the mirror's nor `exported`."""
    made = {submodule.git_dir for submodule in part.made()}
    if any(head.parent not in made for head in _submodule_heads(part.git_dir / "modules")):
        return True
    # Commits made on a detached HEAD may be known to its reflog alone.
    visited, on_branches = (
        set(git.lines("rev-list", "--walk-reflogs", refs, "--")) for refs in ("HEAD", "--branches")
    )
    saved = objects.excluding({*part.mirror.contents.tips, *exported, START})
    options = ("-1", "--ignore-missing", "--all", "--stdin", "--not", "--remotes=origin")
    return bool(git.run("rev-list", *options, stdin=[*(visited - on_branches), *saved]))


def _submodule_heads(folder: Path) -> Iterable[Path]:
    """A submodule's name may have slashes, so its git directory can lie at any depth."""
    for child in folder.glob("*/"):
        if child.is_symlink() or (child / "HEAD").exists():
            yield child / "HEAD"
        else:
            yield from _submodule_heads(child)


def _has_changes(git: Git) -> bool:
    """An ignored file, such as `.env` or a report, is work too, unless it is in a cache."""
    # Looking inside a submodule would run git under that submodule's own config.
    options = ("--ignored=matching", "--untracked-files=normal", "--ignore-submodules=dirty")
    return not all(
        entry.startswith("!! ") and _is_in_cache(git.cwd, Path(entry[3:]))
        for entry in git.entries("status", "--porcelain", *options)
    )


def _is_in_cache(root: Path, path: Path) -> bool:
    return any(
        folder.name in _CACHE_NAMES or any((root / folder / mark).exists() for mark in _CACHE_MARKS)
        for folder in (path, *path.parents[:-1])
    )


def _hides_changes(git: Git, judged_apart: Collection[Path]) -> bool:
    """`status` looks neither into submodules nor at files marked as unchanged."""
    for entry in git.entries("ls-files", "-v", "--stage"):
        facts, _, name = entry.partition("\t")
        tag, mode, *_ = facts.split()
        if tag != "H" and (git.cwd / name).exists():
            return True
        unknown_submodule = mode == _SUBMODULE_MODE and git.cwd / name not in judged_apart
        if unknown_submodule and any((git.cwd / name).glob("*")):
            return True
    return False
