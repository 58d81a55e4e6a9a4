"""Whether removing a clone's files or git directory would lose anything. In doubt, it would."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from laneway.agents.git import Git
from laneway.agents.workspaces import filters, layout, objects
from laneway.agents.workspaces.parts import START, Part

IGNORED = "!! "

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
_ORDINARY_FILE = "H 100"


class Files(Struct, frozen=True, dict=True):
    """What a checkout holds beyond its commit. Each is an entry of `git status --porcelain`."""

    entries: list[str]
    is_opaque: bool = False
    """Git can't tell all of it, or something is under way, so the checkout must stay whole."""

    def beyond(self, root: Path, made: Mapping[str, str]) -> "Files":
        """Without caches, and without what `setup` and `copy` have made and can make again."""
        return Files(
            [
                entry
                for entry in self.entries
                if not _is_cache(root, entry)
                and (entry not in made or made[entry] != _fingerprint(root, entry))
            ],
            self.is_opaque,
        )

    def fingerprints(self, root: Path) -> dict[str, str]:
        return {entry: _fingerprint(root, entry) for entry in self.entries}

    @cached_property
    def paths(self) -> set[str]:
        return {entry[3:].rstrip("/") for entry in self.entries}

    def overlaps(self, path: str) -> bool:
        """Whether it is one of these, lies in one, or holds one."""
        path = path.rstrip("/")
        return path in self._folders or not self.paths.isdisjoint([path, *_folders_of(path)])

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for path in self.paths for folder in _folders_of(path)}

    @property
    def changed(self) -> list[str]:
        """An ignored file, such as `.env` or a report, is kept too, but is no work on the code."""
        return [entry[3:] for entry in self.entries if not entry.startswith(IGNORED)]


def in_files(main: Part, git_in: Callable[[Part], Git]) -> Files:
    entries: list[str] = []
    for part in (part for part in main.made() if any(part.root.glob("*"))):
        if any((part.git_dir / mark).exists() for mark in _IN_USE) or (part.root / ".git").is_dir():
            return Files([], is_opaque=True)
        git, foreign_filter = filters.tamed(git_in(part), part.git_dir)
        # A filter may strip a file as it is stored, and git then calls the file unchanged.
        if foreign_filter or _hides_changes(git, {made.root for made in part.made()}):
            return Files([], is_opaque=True)
        # Looking inside a submodule would run git under that submodule's own config.
        options = ("--ignored=matching", "--untracked-files=normal", "--ignore-submodules=dirty")
        prefix = f"{part.root.relative_to(main.root)}/" if part.name else ""
        listed = git.entries("status", "--porcelain", "--no-renames", *options)
        entries += [entry[:3] + prefix + entry[3:] for entry in listed]
    return Files(entries)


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


def _folders_of(path: str) -> Iterable[str]:
    return map(str, Path(path).parents[:-1])


def _is_cache(root: Path, entry: str) -> bool:
    path = Path(entry[3:])
    return entry.startswith(IGNORED) and any(
        folder.name in _CACHE_NAMES or any((root / folder / mark).exists() for mark in _CACHE_MARKS)
        for folder in (path, *path.parents[:-1])
    )


def _fingerprint(root: Path, entry: str) -> str:
    return "" if _is_cache(root, entry) else fingerprint(root / entry[3:])


def fingerprint(path: Path) -> str:
    """It changes with any file at or below the path, but not when they are moved together."""
    is_folder = path.is_dir() and not path.is_symlink()
    files = [path] if os.path.lexists(path) and not is_folder else []
    for parent, folders, names in os.walk(path) if is_folder else ():
        folders[:] = set(folders) - _CACHE_NAMES
        files += [Path(parent, name) for name in names]
    found = {str(file.relative_to(path)): file.lstat() for file in files}
    facts = sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in found.items())
    return layout.digest(repr(facts))


def _hides_changes(git: Git, judged_apart: Collection[Path]) -> bool:
    """`status` looks neither into submodules nor at files marked as unchanged."""
    for entry in git.entries("ls-files", "-v", "--stage"):
        if entry.startswith(_ORDINARY_FILE):
            continue
        facts, _, name = entry.partition("\t")
        tag, mode, *_ = facts.split()
        if tag != "H" and (git.cwd / name).exists():
            return True
        unknown_submodule = mode == _SUBMODULE_MODE and git.cwd / name not in judged_apart
        if unknown_submodule and any((git.cwd / name).glob("*")):
            return True
    return False
