"""A lane's changes, as Markdown that fits a few chat messages."""

import io
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from laneway.agents.git import Git, GitError, TooMuchOutputError, terminated
from laneway.agents.launch import Launcher, Mount
from laneway.agents.workspaces import filters
from laneway.agents.workspaces.parts import START
from laneway.agents.workspaces.source import Source
from laneway.domain.text import counted, fenced, literal
from laneway.domain.work import Diff

NO_CHANGES = Diff("Nothing has changed here yet.")

MAX_COMMITS = 10
MAX_LISTED_FILES = 30
MAX_PATCH_CHARS = 6000
MAX_PATCH_BYTES_READ = 16 * 2**20
MAX_UNTRACKED_FILES = 1000

# No diff driver runs, and no git inside a submodule, where another config would apply.
_DIFF = (
    *("diff", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv"),
    *("--ignore-submodules=dirty", "--submodule=short"),
)
_WIDTH = 80
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def of_checkout(git: Git, git_dir: Path, scratch: Path, path: str, *, picked: bool) -> Diff:
    """Commits, uncommitted changes and untracked files. `path` is from the repository's root."""
    start, head = _span(git, picked)
    git = _with_own_index(git, git_dir, scratch)
    untracked = git.entries("ls-files", "--others", "--exclude-standard", "--", path or ".")
    # A name that ends in a slash is another repository.
    shown = [name for name in untracked if not name.endswith("/")][:MAX_UNTRACKED_FILES]
    # An entry with no file times is always read from disk, so any id will do.
    entries = terminated(f"100644 {start}\t{name}" for name in shown)
    git.run("update-index", "--replace", "-z", "--index-info", stdin=entries)
    left_out = len(untracked) - len(shown)
    notes = [counted(left_out, "untracked path")] if left_out else []
    return _report(git, _heading(git, start, head), [start, "--", path or "."], notes, path)


def of_commits(git: Git, path: str, *, picked: bool) -> Diff:
    """For a lane whose checkout is gone."""
    start, head = _span(git, picked)
    return _report(git, _heading(git, start, head), [start, head, "--", path or "."], [], path)


def of_shared_folder(source: Source, folder: Path, launcher: Launcher, path: str) -> Diff:
    """Uncommitted changes. Untracked files may be the operator's own, so they are only named."""
    if source.head is None:
        return Diff("The repository has no commit yet, so there is nothing to compare with.")
    if not folder.is_relative_to(named := source.root / path):
        if not named.is_relative_to(folder):
            return _unchanged(path)
        folder = named
    with tempfile.TemporaryDirectory(prefix="laneway-git-") as scratch:
        places = {source.root, source.git_dir, source.common_dir, Path(scratch)}
        mounts = [Mount(place, writable=True) for place in sorted(places)]
        settings = source.file_settings
        if source.ignore_file.is_file():
            mounts.append(Mount(source.ignore_file.resolve()))
            settings["core.excludesFile"] = str(source.ignore_file.resolve())
        variables = {"GIT_DIR": str(source.git_dir), "GIT_WORK_TREE": str(source.root)}
        git = Git(source.root, variables, settings, launcher, tuple(mounts))
        git, _ = filters.tamed(git, source.git_dir)
        git = _with_own_index(git, source.git_dir, Path(scratch))

        heading = [_branch_line(git), "Not yet committed, in a folder that all lanes share"]
        new = ("--others", "--exclude-standard", "--directory", "--no-empty-directory")
        untracked = git.entries("ls-files", *new, "--", folder)
        listed = [f"  untracked: {name}"[:_WIDTH] for name in untracked[:MAX_LISTED_FILES]]
        notes = [f"the text of {counted(len(untracked), 'untracked path')}"] if untracked else []
        return _report(git, heading + listed, [source.head, "--", str(folder)], notes, path)


def stat(git: Git, compared: list[str], most_files: int) -> str:
    return _as_text(git.run(*_DIFF, f"--stat={_WIDTH}", f"--stat-count={most_files}", *compared))


def _with_own_index(git: Git, git_dir: Path, scratch: Path) -> Git:
    """A diff writes to the index, and the agent may be using the real one."""
    if (git_dir / "index").exists():
        # Git compares the index's own time with those of the files, so that is copied too.
        git.stream(["cp", "-p", git_dir / "index", scratch / "index"], io.BytesIO())
    return git.adding({"GIT_INDEX_FILE": str(scratch / "index")}, {"core.splitIndex": "false"})


def _span(git: Git, picked: bool) -> tuple[str, str]:
    """The merge base and HEAD. For a branch that was `picked`, that shows the whole of it."""
    start, head, base = map(git.find, (START, "HEAD", "refs/remotes/origin/HEAD"))
    if not (head := head or start):
        raise GitError("The clone has no commit, so there is nothing to compare with.")
    # Where the lane started still counts if a force-push has taken it out of the base.
    others = [*filter(None, [base] if base and picked else [base, start])]
    fork = git.run("merge-base", head, *others, empty_on=1) if others else None
    return fork or start or head, head


def _heading(git: Git, start: str, head: str) -> list[str]:
    span = f"{start}..{head}"
    count = int(git.run("rev-list", "--count", span))
    latest = git.run("rev-list", "--oneline", f"--max-count={MAX_COMMITS}", span).splitlines()
    heading = [_branch_line(git), f"{counted(count, 'commit')} since {start[:7]}"]
    heading += [f"  {commit}"[:_WIDTH] for commit in latest]
    return [*heading, f"  and {count - MAX_COMMITS} more"] if count > MAX_COMMITS else heading


def _branch_line(git: Git) -> str:
    return f"Branch {branch}" if (branch := git.branch()) else "Detached HEAD"


def _unchanged(path: str) -> Diff:
    return Diff(f"Nothing has changed in {literal(path, 200)}.") if path else NO_CHANGES


def _report(
    git: Git, heading: list[str], compared: list[str], left_out: list[str], path: str
) -> Diff:
    git = git.adding(settings={"core.bigFileThreshold": "4m"})
    files = stat(git, compared, MAX_LISTED_FILES)
    if not files and not left_out:
        return _unchanged(path)
    output, is_complete = io.BytesIO(), False
    with suppress(TooMuchOutputError):
        git.stream(["git", *_DIFF, *compared], output, limit=MAX_PATCH_BYTES_READ)
        is_complete = True
    output.seek(0)
    patch, whole = _shorten(line.decode(errors="replace") for line in output)
    # The stat's last line counts the files, also those that the patch was not read for.
    cut = int(files.rpartition("\n")[2].split()[0]) - whole if files else 0

    blocks = [_block(_as_text("\n".join([*heading, "", files])), "")]
    if patch:
        blocks.append(_block(patch, "diff"))
    if cut > 0:
        left_out = [f"some or all of the patch for {counted(cut, 'file')}", *left_out]
    if left_out:
        blocks.append(f"Left out: {', and '.join(left_out)}.")
    return Diff(
        "\n\n".join(blocks), cut > 0, output.getvalue() if cut > 0 and is_complete else None
    )


def _as_text(output: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(output).decode(errors="replace")


def _shorten(patch: Iterable[str]) -> tuple[str, int]:
    """As much as fits, and the number of files that fit whole.

    Small files get their room first, so that one lock file can't crowd out the real change.
    """
    files: list[str] = []
    for line in patch:
        if line.startswith("diff --git "):
            if len(files) == MAX_LISTED_FILES:
                break
            files.append("")
        if files and len(files[-1]) <= MAX_PATCH_CHARS:
            files[-1] += line

    room, whole = MAX_PATCH_CHARS, len(files)
    for number, text in sorted(enumerate(files), key=lambda file: len(file[1])):
        if len(text) > room:
            whole -= 1
            # Less than a hunk would be noise.
            start = text[: text.rfind("\n", 0, room) + 1]
            files[number] = start if "\n@@ " in start else ""
        room -= len(files[number])
    return "".join(files), whole


def _block(text: str, language: str) -> str:
    text = _CONTROL.sub("\ufffd", text.replace("\r\n", "\n")).rstrip("\n")
    return fenced(text, language)
