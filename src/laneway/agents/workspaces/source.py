"""The operator's repository, as it is at one moment.

An agent with no sandbox, or with a shared workspace, can write to its config. So git runs here
only for refs and objects, and never touches a checked-out file, which would run a filter.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from laneway.agents.git import Git, Repository, hooks_off
from laneway.agents.workspaces import disk, gitdir, layout

LANE_BRANCHES = "refs/heads/laneway/"

# These say how files are stored, and name no command.
_FILE_SETTINGS = re.compile(r"core\.(autocrlf|eol|filemode|ignorecase|precomposeunicode|symlinks)")
_LISTED = ("refs/heads", "refs/remotes/origin", "refs/tags", "refs/laneway")


class Ref(NamedTuple):
    id: str
    target: str
    """What an annotated tag names. For any other ref, the same as `id`."""
    is_head: bool


class Source:
    def __init__(self, repository: Repository) -> None:
        self.root = repository.root
        self.git_dir = repository.git_dir
        self.common_dir = repository.common_dir
        git = Git(self.common_dir, {"GIT_DIR": str(self.git_dir)})
        self.config = git.config(r"^(core|extensions|filter|hook|index|lfs|remote|user)\.")
        self.git = git.adding(settings=hooks_off(self.config))

    @cached_property
    def refs(self) -> dict[str, Ref]:
        fields = "--format=%(refname) %(objectname) %(*objectname) %(HEAD)"
        rows = (line.split(" ", 3) for line in self.git.lines("for-each-ref", fields, *_LISTED))
        return {name: Ref(own, target or own, mark == "*") for name, own, target, mark in rows}

    @cached_property
    def head_ref(self) -> str | None:
        """None if HEAD is detached, or its branch has no commit."""
        return next((name for name, ref in self.refs.items() if ref.is_head), None)

    @cached_property
    def head(self) -> str | None:
        return self.tip(self.head_ref) if self.head_ref else self.git.find("HEAD")

    @property
    def origins_head(self) -> str | None:
        """The remote's default branch, as the operator's own git has noted it."""
        link = disk.read(self.common_dir / "refs/remotes/origin/HEAD")
        ref = link.removeprefix("ref: ").strip()
        return ref.removeprefix("refs/remotes/origin/") if ref in self.refs else None

    def tip(self, ref: str) -> str | None:
        return self.refs[ref].id if ref in self.refs else None

    def commits_among(self, ids: Iterable[str]) -> list[str]:
        """Those that are here. Unlike `cat-file`, this makes a partial clone fetch nothing."""
        options = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
        return self.git.lines("rev-list", *options, stdin=ids)

    def submodules(self) -> Iterator[tuple[str, Path, Repository]]:
        """The name, path and repository of each one that the operator has checked out."""
        if not (listing := self.root / ".gitmodules").is_file():
            return
        for name, path, _ in listed_submodules(self.git, "--file", listing):
            if (self.root / path / ".git").exists():
                repository = Repository.around(self.root / path)
                assert repository
                yield name, Path(path), repository

    @property
    def file_settings(self) -> dict[str, str]:
        return {key: value for key, value in self.config.items() if _FILE_SETTINGS.fullmatch(key)}

    @property
    def ignore_file(self) -> Path:
        """The operator's own ignore rules, for all their repositories. It may not exist."""
        default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
        return self.root / Path(self.config.get("core.excludesfile", default)).expanduser()

    @property
    def lfs_store(self) -> Path:
        return self.common_dir / self.config.get("lfs.storage", "lfs")

    @property
    def object_format(self) -> str:
        return self.config.get("extensions.objectformat", "sha1")

    @property
    def is_shallow(self) -> bool:
        return (self.common_dir / "shallow").exists()

    @property
    def is_partial(self) -> bool:
        return any(key.endswith((".promisor", ".partialclone")) for key in self.config)


def stand_in(bare: Path, mirror: Path, locks: Path) -> Source:
    """Where the operator has no checkout, a bare repository takes the lanes' commits."""
    with disk.lock(locks / f"{layout.digest(str(bare))}.lock"):
        (mirror / "objects").mkdir(parents=True, exist_ok=True)
        gitdir.initialise(bare, "sha1", {"core.bare": "true"})
        disk.write(bare / "HEAD", "ref: refs/heads/main\n")
        disk.write(bare / "objects/info/alternates", f"{mirror / 'objects'}\n")
    return Source(Repository(bare, bare, bare))


def listed_submodules(git: Git, *where: str | Path) -> Iterator[tuple[str, str, str]]:
    """The name, path and URL of each. `where` tells `git config` which `.gitmodules` to read."""
    listing = git.config(r"^submodule\.", *where)
    for key, path in listing.items():
        name = key.removeprefix("submodule.").removesuffix(".path")
        if key.endswith(".path") and _leads_down(name) and _leads_down(path):
            yield name, path, listing.get(f"submodule.{name}.url", "")


def _leads_down(path: str) -> bool:
    return not {"", ".", "..", ".git"}.intersection(path.split("/"))
