"""Keeping a clone level with the branch that it started from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

from laneway.agents.git import Git, GitError
from laneway.agents.workspaces import disk
from laneway.agents.workspaces.mirror import Contents, gitlink
from laneway.agents.workspaces.parts import START, Part
from laneway.domain.text import counted, literal


class Standing(Struct, frozen=True):
    """Where a clone is, beside the branch that it follows."""

    project: str
    branch: str
    follows: str | None
    tip: str
    """The commit of the branch that it follows."""
    held_back: bool = False
    behind: int = 0
    moved: bool = False

    @property
    def ref(self) -> str:
        return f"origin/{self.follows}" if self.follows else self.tip[:12]

    @property
    def target(self) -> str:
        return f"{literal(self.follows)} at {self.tip[:7]}" if self.follows else self.tip[:7]

    @property
    def summary(self) -> str:
        how = f"{counted(self.behind, 'commit')} behind" if self.behind else "from"
        return f"**{literal(self.project)}**, on `{self.branch}`, {how} {self.target}"


def update_refs(main: Part, git: Git, picked: str | None) -> None:
    """What `git fetch` would do for the base and the picked branch."""
    contents, base = main.mirror.contents, main.mirror.contents.base_branch
    names = {name for name in (base, picked) if name in contents.branches}
    updates = [f"update refs/remotes/origin/{name} {contents.branches[name]}" for name in names]
    if base and _is_untouched(git, contents, base):
        updates.append(f"update refs/heads/{base} {contents.base}")
    # The agent may have a ref in the way. Its own `git fetch` will tell it so.
    with suppress(GitError):
        git.run("update-ref", "--stdin", stdin=updates)
    if base:
        disk.write(main.git_dir / "refs/remotes/origin/HEAD", f"ref: refs/remotes/origin/{base}\n")


def _is_untouched(git: Git, contents: Contents, base: str) -> bool:
    """Whether the clone's own copy of the base is there, unused, and as it was last fetched."""
    refs = (f"refs/heads/{base}", f"refs/remotes/origin/{base}")
    tips = git.lines("for-each-ref", "--format=%(objectname)%(HEAD)", *refs)
    return len(tips) == 2 and tips[0] == tips[1]


def count_behind(git: Git, target: str) -> int:
    return int(git.run("rev-list", "--count", "--ignore-missing", target, "--not", "HEAD", "--"))


def has_own_commits(git: Git, target: str | None, merged: Iterable[str]) -> bool:
    """Pushed ones count, until the target has them or they are known to be `merged`."""
    beyond = ("HEAD", "--not", target or START, START, *merged, "--")
    return bool(git.run("rev-list", "-1", "--ignore-missing", *beyond))


def added_by(part: Part, git_in: Callable[[Part], Git], target: str) -> Iterator[str]:
    """The files that a move to `target` would create, named from the part's root."""
    yield from git_in(part).entries(
        "diff-tree", "-r", "--name-only", "--diff-filter=A", "HEAD", target
    )
    for submodule, pinned in _pins(part, target):
        within = submodule.root.relative_to(part.root)
        yield from (f"{within}/{name}" for name in added_by(submodule, git_in, pinned))


def move(
    part: Part, git_in: Callable[[Part], Git], target: str, branch: str | None, *, force: bool
) -> None:
    """Without `force` it overwrites no file of the agent's, not even an ignored one."""
    git = git_in(part)
    if part.mirror.contents.base_needs_lfs:
        part.mirror.gather_large_files(target)
    if force:
        (part.git_dir / "index.lock").unlink(missing_ok=True)
    how = "--force" if force else "--no-overwrite-ignore"
    onto = ("-B", branch) if branch else ("--detach",)
    git.run("checkout", "--quiet", "--no-recurse-submodules", how, *onto, target)
    git.run("update-ref", START, target)
    for submodule, pinned in _pins(part, target):
        move(submodule, git_in, pinned, None, force=force)


def _pins(part: Part, target: str) -> Iterator[tuple[Part, str]]:
    """Each submodule that is checked out, with the commit that it has in `target`."""
    for submodule in part.submodules:
        pinned = gitlink(part.mirror.git, target, submodule.root.relative_to(part.root))
        if pinned and submodule.git_dir.exists() and (submodule.root / ".git").exists():
            yield submodule, pinned
