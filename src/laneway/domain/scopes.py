"""How much a standing permission covers. Where that can't be said for sure, none is offered."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

Kind = Literal["program", "command", "file", "call"]


class Scope(Struct, frozen=True):
    """A `program` with any arguments, one exact `command` or tool `call`, or edits to a `file`."""

    kind: Kind
    subject: str

    def __str__(self) -> str:
        words = {"program": "", "file": "edits to "}.get(self.kind, "exactly ")
        return f"{words}`{self.subject}`"


# All of a request's scopes must fit on its card.
_MOST_CHARACTERS = 300

# These are granted with any arguments. Every other program is granted only as it was shown.
_PROGRAMS = (
    *("cat", "diff", "du", "echo", "grep", "head", "ls", "mkdir", "pwd", "rg", "stat", "tail"),
    *("touch", "wc", "which"),
    *("eslint", "jest", "mypy", "pytest", "ruff check", "ruff format", "tsc", "vitest"),
    *("cargo build", "cargo check", "cargo clippy", "cargo fmt", "cargo test"),
    *("go build", "go test", "go vet", "npm test", "pnpm test", "yarn test"),
    *("git add", "git blame", "git commit", "git diff", "git log", "git show", "git status"),
    *("python -m pytest", "python3 -m pytest", "uv run mypy", "uv run pytest"),
)
# The beginnings of the options with which one of those runs another program, or destroys something.
# They are short where the program takes abbreviations.
_RISKY_OPTIONS = {
    "cargo": ("--config", "-Z"),
    "git": ("--am", "--ext", "--ou"),
    "go": tuple(
        dashes + name
        for dashes in ("-", "--")
        for name in ("exec", "toolexec", "vettool", "ldflags", "gccgoflags")
    ),
    "npm": ("--scr", "--node"),
    "pnpm": ("--scr", "--node", "--config"),
    "pytest": ("--basetemp", "-o", "--override-ini", "@"),
    "rg": ("--pre", "--hostname-bin"),
}
# What these do is decided by another program or a script, which the card may not even show.
_RUNNERS = re.compile(
    r"(ba|da|z|k|c|tc|fi)?sh|(python|pypy|perl|ruby|php|lua)[\d.]*|node|deno|bunx?|[gm]?awk"
    r"|env|sudo|doas|su|ssh|xargs|find|parallel|watch|time|timeout|nice|nohup|setsid|stdbuf|flock"
    r"|npx|pnpx|uvx?|pipx|poetry|docker|podman|busybox|eval|exec|command|builtin|source|\."
    # And these change what the words after them mean.
    r"|alias|declare|export|hash|set|trap|if|then|elif|else|fi|for|while|until|do|done|case|esac"
    r"|select|function|coproc"
)

# A small part of the shell's language, in which nothing is substituted and no file is written.
# `shlex` alone won't do: it reads a quoted ";" as it reads the operator.
_QUOTED = r"""'[^']*'|"[^"$`\\!]*\""""
_TOKEN = re.compile(
    rf"""[ \t]*(?:
        (?P<harmless>2>&1|[12]?>[ ]?/dev/null)(?=[ \t\n;&|]|\Z)
      | (?P<operator>&&|\|\||[;|\n])
      | (?P<word>(?:[\w@%+=:,./~^*?-]|{_QUOTED})++)(?![<>])
    )""",
    re.VERBOSE,
)
_SHELL = re.compile(r"(/bin/|/usr/bin/)?(ba|z)?sh")


def of_command(line: str) -> tuple[Scope, ...]:
    """One for each part of a command line, which may run unasked only if all are granted."""
    parts = _parts(line.strip())
    match [shlex.split(" ".join(part)) for part in parts]:
        case [[shell, "-c" | "-lc", script]] if _SHELL.fullmatch(shell):  # Codex wraps each so.
            parts = _parts(script.strip())
    scopes = [*map(_of_part, parts)]
    return _showable(filter(None, scopes)) if all(scopes) else ()


def of_edits(paths: Sequence[str]) -> tuple[Scope, ...]:
    return _showable(Scope("file", path) for path in paths)


def of_call(tool: str, arguments: str) -> tuple[Scope, ...]:
    return _showable([Scope("call", f"{tool} {arguments}")])


def _parts(line: str) -> list[list[str]]:
    """The words of each simple command, still in their quotes. Empty if any is not understood."""
    parts: list[list[str]] = [[]]
    position = 0
    while position < len(line):
        if not (token := _TOKEN.match(line, position)):
            return []
        if token["operator"]:
            parts.append([])
        elif token["word"]:
            parts[-1].append(token["word"])
        position = token.end()
    return [part for part in parts if part]


def _of_part(written: list[str]) -> Scope | None:
    exact = " ".join(written)
    words = shlex.split(exact)
    for program in _PROGRAMS:
        name = program.split()
        if words[: len(name)] == name and not _is_risky(name, written):
            return Scope("program", program)
    is_plain = re.fullmatch(r"[\w./+-]+", words[0])
    if not is_plain or _RUNNERS.fullmatch(words[0].rpartition("/")[2]):
        return None
    return Scope("command", exact)


def _is_risky(name: list[str], written: list[str]) -> bool:
    options = tuple(option for word in name for option in _RISKY_OPTIONS.get(word, ()))
    # A pattern such as `*` can match a file that is named like an option.
    return bool(options) and any(
        shlex.split(word)[0].startswith(options)
        or re.match(r"(-.*)?[*?]", re.sub(_QUOTED, _without_patterns, word))
        for word in written[len(name) :]
    )


def _without_patterns(quoted: re.Match[str]) -> str:
    """In quotes, `*` and `?` are ordinary characters."""
    return re.sub(r"[*?]", "x", quoted[0][1:-1])


def _showable(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    found = tuple(dict.fromkeys(scopes))
    text = "".join(scope.subject for scope in found)
    fits = sum(len(str(scope)) for scope in found) <= _MOST_CHARACTERS
    return found if fits and text.isprintable() and "`" not in text else ()
