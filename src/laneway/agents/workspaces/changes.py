"""A lane's changes, as Markdown that fits a few chat messages."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from laneway.agents.git import Git, Repository, Sealed
from laneway.domain.text import counted, fenced

NO_CHANGES = "Nothing has changed here yet."

MAX_COMMITS = 10
MAX_LISTED_FILES = 30
MAX_PATCH_CHARS = 6000
MAX_UNTRACKED_FILES = 1000

_WIDTH = 80
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def of_worktree(checkout: Repository, start: str) -> str:
    """Commits, uncommitted changes and untracked files, against where the lane started."""
    refs = checkout.refs()
    head = refs.find("HEAD") or start
    with checkout.sealed(head) as git:
        untracked = git.entries("ls-files", "--others", "--exclude-standard")
        # A name that ends in a slash is another repository.
        shown = [name for name in untracked if not name.endswith("/")][:MAX_UNTRACKED_FILES]
        # An entry with no file times is always read from disk, so any id will do.
        entries = "".join(f"100644 {start}\t{name}\0" for name in shown)
        git.run("update-index", "--replace", "-z", "--index-info", stdin=entries)
        left_out = len(untracked) - len(shown)
        notes = [counted(left_out, "untracked path")] if left_out else []
        return _report(git, _heading(refs, refs.branch(), start, head), [start, "--"], notes)


def of_branch(repository: Repository, branch: str, start: str) -> str:
    """The commits of a lane whose worktree is gone."""
    refs = repository.refs()
    head = refs.find(f"refs/heads/{branch}") or start
    with repository.sealed(head) as git:
        return _report(git, _heading(refs, branch, start, head), [start, head, "--"], [])


def of_shared_folder(repository: Repository, folder: Path) -> str:
    """Uncommitted changes. Untracked files may be the operator's own, so they are only named."""
    refs = repository.refs()
    head = refs.find("HEAD")
    if head is None:
        return "The repository has no commit yet, so there is nothing to compare with."
    heading = [_branch_line(refs.branch()), "Not yet committed, in a folder that all lanes share"]
    with repository.sealed(head) as git:
        new = ("--others", "--exclude-standard", "--directory", "--no-empty-directory")
        untracked = git.entries("ls-files", *new, "--", str(folder))
        listed = [f"  untracked: {name}"[:_WIDTH] for name in untracked[:MAX_LISTED_FILES]]
        notes = [f"the text of {counted(len(untracked), 'untracked path')}"] if untracked else []
        return _report(git, heading + listed, [head, "--", str(folder)], notes)


def _heading(refs: Git, branch: str | None, start: str, head: str) -> list[str]:
    span = f"{start}..{head}"
    count = int(refs.run("rev-list", "--count", span))
    latest = refs.run("rev-list", "--oneline", f"--max-count={MAX_COMMITS}", span).splitlines()
    heading = [_branch_line(branch), f"{counted(count, 'commit')} since {start[:7]}"]
    heading += [f"  {commit}"[:_WIDTH] for commit in latest]
    return [*heading, f"  and {count - MAX_COMMITS} more"] if count > MAX_COMMITS else heading


def _branch_line(branch: str | None) -> str:
    return f"Branch {branch}" if branch else "Detached HEAD"


def _report(git: Sealed, heading: list[str], compared: list[str], left_out: list[str]) -> str:
    # Looking inside a submodule would run git under that submodule's own config.
    diff = ("diff", "--find-renames", "--ignore-submodules=dirty")
    stat = git.run(*diff, f"--stat={_WIDTH}", f"--stat-count={MAX_LISTED_FILES}", *compared)
    if not stat and not left_out:
        return NO_CHANGES
    patch_file = git.scratch / "patch"
    git.run(*diff, f"--output={patch_file}", *compared)
    with patch_file.open(encoding="utf-8", errors="replace", newline="\n") as lines:
        patch, cut = _shorten(lines)

    summary = os.fsencode("\n".join([*heading, "", stat])).decode(errors="replace")
    blocks = [_block(summary, "")]
    if patch:
        blocks.append(_block(patch, "diff"))
    if cut:
        left_out = [f"some or all of the patch for {counted(cut, 'file')}", *left_out]
    if left_out:
        blocks.append(f"Left out: {', and '.join(left_out)}.")
    return "\n\n".join(blocks)


def _shorten(patch: Iterable[str]) -> tuple[str, int]:
    """As much as fits, and the number of files that were cut short.

    Small files get their room first, so that one lock file can't crowd out the real change.
    """
    files: list[str] = []
    unread = 0
    for line in patch:
        if line.startswith("diff --git "):
            if len(files) < MAX_LISTED_FILES:
                files.append("")
            else:
                unread += 1
        if not unread and len(files[-1]) <= MAX_PATCH_CHARS:
            files[-1] += line

    room, cut = MAX_PATCH_CHARS, unread
    for number, text in sorted(enumerate(files), key=lambda file: len(file[1])):
        if len(text) > room:
            cut += 1
            # Less than a hunk would be noise.
            start = text[: text.rfind("\n", 0, room) + 1]
            files[number] = start if "\n@@ " in start else ""
        room -= len(files[number])
    return "".join(files), cut


def _block(text: str, language: str) -> str:
    text = _CONTROL.sub("\ufffd", text.replace("\r\n", "\n")).rstrip("\n")
    return fenced(text, language)
