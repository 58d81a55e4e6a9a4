"""Run git on a repository that agents can write to, without running anything that they set up.

Git's config can name commands: hooks, filters, diff drivers, a file monitor, a transport. So
`Git` on the real repository is used for refs alone, and whatever reads or writes files goes
through `Repository.sealed`, which git sees as another repository with no such config.

Every call here blocks, and belongs in a worker thread.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from msgspec import Struct, field

from laneway.domain.errors import AgentError

TIMEOUT = 600

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "core.bigFileThreshold": "4m",
    "hook.reference-transaction.enabled": "false",
    "worktree.useRelativePaths": "false",
}
# These say how files are stored, and name no command.
_FILE_SETTINGS = (
    r"^core\.(autocrlf|eol|excludesfile|filemode|ignorecase|precomposeunicode|symlinks)$"
)
_SHA256_CONFIG = "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"


class GitError(AgentError):
    """Git is missing, hung or failed."""


class Git(Struct, frozen=True):
    """Git with a minimal environment, no hooks and no network."""

    cwd: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)

    def run(self, *args: str | Path, stdin: str = "", empty_on: int = 0) -> str:
        """The command's output. The exit status `empty_on` means "no such thing", not failure."""
        try:
            done = subprocess.run(
                ["git", *args],
                cwd=self.cwd,
                env=self._environment(),
                input=os.fsencode(stdin),
                capture_output=True,
                timeout=TIMEOUT,
                # Ctrl-C at the gateway's terminal starts a drain, and must not cut git short.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git {args[0]} took more than {TIMEOUT} seconds.") from None
        except OSError as error:
            raise GitError(f"Can't run git: {error}") from None
        if done.returncode not in (0, empty_on):
            reason = " ".join(done.stderr.decode(errors="replace").split())[-500:]
            raise GitError(f"git {args[0]} failed: {reason}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def entries(self, command: str, *args: str, empty_on: int = 0) -> list[str]:
        """The output as a list, for a command that takes `-z`."""
        return self.run(command, "-z", *args, empty_on=empty_on).split("\0")[:-1]

    def find(self, revision: str) -> str | None:
        """The id of the object, if there is one."""
        return self.run("rev-parse", "--quiet", "--verify", revision, empty_on=1) or None

    def branch(self) -> str | None:
        """The branch that is checked out, or None if HEAD is detached."""
        ref = self.run("symbolic-ref", "--quiet", "HEAD", empty_on=1)
        return ref.removeprefix("refs/heads/") or None

    def config(self, pattern: str) -> dict[str, str]:
        found = self.entries("config", "--get-regexp", pattern, empty_on=1)
        pairs = (entry.partition("\n") for entry in found)
        return {key: value if has_value else "true" for key, has_value, value in pairs}

    def _environment(self) -> dict[str, str]:
        settings = {**self.settings, **_SETTINGS}
        kept = ("PATH", "HOME", "XDG_CONFIG_HOME")
        environment = {name: os.environ[name] for name in kept if name in os.environ}
        environment |= {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1"}
        for number, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return environment | {"GIT_CONFIG_COUNT": str(len(settings)), **self.variables}


def checkout_around(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)


class Repository(Struct, frozen=True):
    """One checkout. Its paths are pinned, so a `.git` file that an agent edits leads nowhere."""

    root: Path
    git_dir: Path
    """Holds this checkout's HEAD and index."""
    common_dir: Path
    """Holds the objects, branches and config that all the repository's checkouts share."""

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        if (root := checkout_around(folder)) is None:
            return None
        git_dir, common_dir = (
            (root / Git(root).run("rev-parse", option)).resolve()
            for option in ("--git-dir", "--git-common-dir")
        )
        return cls(root, git_dir, common_dir)

    def refs(self) -> Git:
        """Git on the real repository, for commands that read or write no checked-out file."""
        git = Git(self.common_dir, {"GIT_DIR": str(self.git_dir)})
        # Hooks that are defined in the config take no notice of `core.hooksPath`.
        hooks = (key.removesuffix(".event") for key in git.config(r"^hook\..*\.event$"))
        return Git(git.cwd, git.variables, {f"{hook}.enabled": "false" for hook in hooks})

    @contextmanager
    def sealed(self, head: str, files: Path | None = None) -> Iterator["Sealed"]:
        """Git on the checkout's files, or on `files`, with a copy of the checkout's index."""
        settings = self.refs().config(_FILE_SETTINGS)
        with tempfile.TemporaryDirectory(prefix="laneway-git-") as name:
            scratch = Path(name)
            (scratch / "refs").mkdir()
            (scratch / "HEAD").write_text(f"{head}\n")
            (scratch / "config").write_text(_SHA256_CONFIG if len(head) == 64 else "")
            for shared in ("objects", "info"):
                (scratch / shared).symlink_to(self.common_dir / shared)
            for index in (*self.git_dir.glob("index"), *self.git_dir.glob("sharedindex.*")):
                # Git compares the index's own time with those of the files.
                shutil.copy2(index, scratch)
            variables = {
                "GIT_DIR": name,
                "GIT_WORK_TREE": str(files or self.root),
                "GIT_CONFIG_GLOBAL": os.devnull,
                "GIT_CONFIG_NOSYSTEM": "1",
            }
            yield Sealed(files or self.root, variables, settings)


class Sealed(Git, frozen=True):
    """It knows objects by their ids only, and sees no branch."""

    @property
    def scratch(self) -> Path:
        return Path(self.variables["GIT_DIR"])
