"""Running git with a bare environment, no hooks and no network, within limits of time and size.

Every call here blocks, and belongs in a worker thread.
"""

import io
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import dropwhile
from pathlib import Path
from typing import IO, Self

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.agents.launch import Launch, Launcher, Mount
from laneway.domain.errors import AgentError

TIMEOUT = 600
MAX_OUTPUT = 64 * 2**20

_STDERR_KEPT = 500
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "hook.reference-transaction.enabled": "false",
}

Input = Iterable[str] | bytes | Path
"""Lines, the input as it is, or a file that holds it."""


class GitError(AgentError):
    """Git is missing, hung or failed."""


class TooMuchOutputError(GitError):
    """The command was ended. What it had written until then is kept."""


class Git(Struct, frozen=True):
    cwd: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    launcher: Launcher | None = None
    """Set for whatever an agent can write to. Git then sees `mounts`, and no user's config."""
    mounts: tuple[Mount, ...] = ()
    timeout: float | None = None

    def adding(
        self,
        variables: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> "Git":
        variables = {**self.variables, **(variables or {})}
        settings = {**self.settings, **(settings or {})}
        return replace(self, variables=variables, settings=settings)

    def run(self, *args: str | Path, stdin: Input = (), empty_on: int = 0) -> str:
        """The command's output. The exit status `empty_on` means "no such thing", not failure."""
        output = io.BytesIO()
        self.stream(["git", *args], output, stdin=stdin, empty_on=empty_on)
        return os.fsdecode(output.getvalue()).removesuffix("\n")

    def lines(self, *args: str, stdin: Input = (), empty_on: int = 0) -> list[str]:
        output = self.run(*args, stdin=stdin, empty_on=empty_on)
        return output.split("\n") if output else []

    def entries(self, command: str, *args: str | Path, empty_on: int = 0) -> list[str]:
        """The output as a list, for a command that takes `-z`."""
        return self.run(command, "-z", *args, empty_on=empty_on).split("\0")[:-1]

    def find(self, revision: str) -> str | None:
        """The id of the object, if there is one."""
        return self.run("rev-parse", "--quiet", "--verify", revision, empty_on=1) or None

    def branch(self) -> str | None:
        """The branch that is checked out, or None if HEAD is detached."""
        ref = self.run("symbolic-ref", "--quiet", "HEAD", empty_on=1)
        return ref.removeprefix("refs/heads/") or None

    def config(self, pattern: str, *options: str | Path) -> dict[str, str]:
        found = self.entries("config", *options, "--get-regexp", pattern, empty_on=1)
        pairs = (entry.partition("\n") for entry in found)
        return {key: value if has_value else "true" for key, has_value, value in pairs}

    def stream(
        self,
        command: Sequence[str | Path],
        output: IO[bytes],
        *,
        stdin: Input = (),
        limit: float | None = None,
        empty_on: int = 0,
    ) -> None:
        """Run any program where this git runs, and write what it prints to `output`."""
        name = f"git {command[1]}" if command[0] == "git" else str(command[0])
        limit, timeout = limit or MAX_OUTPUT, self.timeout or TIMEOUT
        try:
            with ExitStack() as stack:
                process = stack.enter_context(self._start(command, _open(stdin, stack)))
                try:
                    errors = _drain(process, output, limit, timeout, name)
                except BaseException:
                    os.killpg(process.pid, signal.SIGKILL)
                    raise
        except subprocess.TimeoutExpired:
            raise GitError(f"{name} took more than {timeout} seconds.") from None
        except OSError as error:
            raise GitError(f"Can't run {command[0]}: {error}") from None
        if process.returncode not in (0, empty_on):
            raise GitError(f"{name} failed: {' '.join(errors.decode(errors='replace').split())}")

    def _start(self, command: Sequence[str | Path], stdin: IO[bytes]) -> "subprocess.Popen[bytes]":
        words, environment = [str(word) for word in command], self._environment()
        if self.launcher:
            launch = Launch(tuple(words), self.cwd, environment, self.mounts)
            words = self.launcher.command_line(launch)
        return subprocess.Popen(
            words,
            cwd=None if self.launcher else self.cwd,
            env=environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Ctrl-C at the gateway's terminal starts a drain, and must not cut git short.
            start_new_session=True,
        )

    def _environment(self) -> dict[str, str]:
        kept = ("PATH",) if self.launcher else ("PATH", "HOME", "XDG_CONFIG_HOME")
        environment = {name: os.environ[name] for name in kept if name in os.environ} | _VARIABLES
        if self.launcher:
            environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        settings = {**self.settings, **_SETTINGS}
        for number, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return environment | {"GIT_CONFIG_COUNT": str(len(settings)), **self.variables}


def terminated(entries: Iterable[str], end: str = "\0") -> bytes:
    """By default, the input of a command that takes `-z`."""
    return os.fsencode("".join(entry + end for entry in entries))


def _open(stdin: Input, stack: ExitStack) -> IO[bytes]:
    if isinstance(stdin, Path):
        return stack.enter_context(stdin.open("rb"))
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(stdin if isinstance(stdin, bytes) else terminated(stdin, "\n"))
    file.seek(0)
    return file


def _drain(
    process: "subprocess.Popen[bytes]", output: IO[bytes], limit: float, timeout: float, name: str
) -> bytes:
    """Copy the process's output until it exits. Gives the end of its stderr."""
    assert process.stdout
    assert process.stderr
    deadline, errors, size = time.monotonic() + timeout, b"", 0
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ)
        pipes.register(process.stderr, selectors.EVENT_READ)
        while pipes.get_map():
            if (left := deadline - time.monotonic()) <= 0:
                raise subprocess.TimeoutExpired(name, timeout)
            for pipe, _ in pipes.select(left):
                if not (data := os.read(pipe.fd, 2**16)):
                    pipes.unregister(pipe.fileobj)
                elif pipe.fileobj is process.stderr:
                    errors = (errors + data)[-_STDERR_KEPT:]
                elif (size := size + output.write(data)) > limit:
                    raise TooMuchOutputError(f"{name} gave more than {limit / 2**20:g} MiB.")
    process.wait(deadline - time.monotonic())
    return errors


def hunks(old: Iterable[str], new: Iterable[str]) -> list[str]:
    """A unified diff of these lines, with no heading. `difflib` takes minutes for a lock file."""
    with tempfile.TemporaryDirectory(prefix="laneway-git-") as folder:
        for name, lines in (("old", old), ("new", new)):
            Path(folder, name).write_bytes(terminated(lines, "\n"))
        # Git finds no repository and no settings there, which could change what is shown.
        places = dict.fromkeys(("GIT_DIR", "HOME", "XDG_CONFIG_HOME"), folder)
        git = Git(Path(folder), places | {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"})
        patch = git.lines("diff", "--no-index", "--text", "old", "new", empty_on=1)
    return list(dropwhile(lambda line: not line.startswith("@@"), patch))


def hooks_off(config: Iterable[str]) -> dict[str, str]:
    """Settings against the hooks that these keys define, which ignore `core.hooksPath`."""
    events = (key for key in config if key.startswith("hook.") and key.endswith(".event"))
    return {f"{key.removesuffix('.event')}.enabled": "false" for key in events}


def checkout_around(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)


class Repository(Struct, frozen=True):
    """One checkout of the operator's. Its paths are found once, and then pinned."""

    root: Path
    git_dir: Path
    """Holds this checkout's HEAD and index."""
    common_dir: Path
    """Holds the objects, branches and config that all the repository's checkouts share."""

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        if (root := checkout_around(folder)) is None:
            return None
        found = Git(root).lines("rev-parse", "--git-dir", "--git-common-dir")
        git_dir, common_dir = ((root / path).resolve() for path in found)
        return cls(root, git_dir, common_dir)
