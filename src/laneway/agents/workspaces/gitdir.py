"""Writing the files of a git directory, as gitrepository-layout(5) describes them.

`git init`, `git config` and `git fetch` would take a dozen processes, and a new thread waits.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from laneway.agents.workspaces import disk

PROMISOR = {"remote.origin.promisor": "true"}
"""Tells git that a partial clone's missing objects are no damage."""

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def initialise(git_dir: Path, object_format: str, settings: Mapping[str, str]) -> None:
    """The caller writes HEAD."""
    for folder in ("objects/pack", "refs/heads"):
        (git_dir / folder).mkdir(parents=True, exist_ok=True)
    formats = {"core.repositoryFormatVersion": "0"}
    if object_format != "sha1":
        formats = {"core.repositoryFormatVersion": "1", "extensions.objectFormat": object_format}
    disk.write(git_dir / "config", config_text(formats | dict(settings)))


def is_basic(key: str) -> bool:
    """Whether laneway itself writes this setting into a new git directory."""
    basic = ("core.bare", "core.repositoryformatversion", "core.sparse", "index.sparse")
    return key.startswith((*basic, "extensions.", "include."))


def config_text(settings: Mapping[str, str]) -> str:
    lines, current = [], None
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        if section != current:
            kind, _, which = section.partition(".")
            lines.append(f'[{kind} "{which.translate(_ESCAPES)}"]' if which else f"[{kind}]")
        lines.append(f'\t{name} = "{value.translate(_ESCAPES)}"')
        current = section
    return "".join(f"{line}\n" for line in lines)


def write_refs(git_dir: Path, refs: Mapping[str, str]) -> None:
    disk.write(git_dir / "packed-refs", "".join(f"{refs[name]} {name}\n" for name in sorted(refs)))


def write_shallow(git_dir: Path, commits: Collection[str]) -> None:
    if commits:
        disk.write(git_dir / "shallow", "".join(f"{commit}\n" for commit in sorted(commits)))
    else:
        (git_dir / "shallow").unlink(missing_ok=True)


def link_text(root: Path, git_dir: Path) -> str:
    """What a checkout's `.git` file holds. It stays right if the state folder is moved."""
    return f"gitdir: {os.path.relpath(git_dir, root)}\n"
