"""How much a standing permission covers. Where that can't be said for sure, none is offered."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["program", "command", "file", "call"]


class Scope(Struct, frozen=True):
    """A `program` as it is usually run, one exact `command` or `call`, or edits to a `file`."""

    kind: Kind
    subject: str

    def __str__(self) -> str:
        words = {"program": "", "file": "edits to "}.get(self.kind, "exactly ")
        return f"{words}`{self.subject}`"


# All of a request's scopes must fit on its card.
_MOST_CHARACTERS = 300
_MOST_PARTS = 30

# No option makes one of these run another program or overwrite a file.
_PLAIN_PROGRAMS = (
    *("cat", "diff", "du", "echo", "grep", "head", "ls", "mkdir", "pwd", "stat", "tail"),
    *("touch", "wc", "which"),
)
# The others have such options, as `rg --pre` and `pytest --tx` are, and gain more with each version
# and plugin. So their grant covers only the options that are known to be harmless.
_USUAL_OPTIONS = {
    ("pytest", "python -m pytest", "python3 -m pytest", "uv run pytest"): (
        "-k -l -m -n -q -r -s -v -x -A --co --collect-only --color --cov --deselect --durations "
        "--exitfirst --ff --ignore --lf --maxfail --no-cov --no-header --quiet --tb --verbose"
    ),
    ("mypy", "uv run mypy"): "-m -p --ignore-missing-imports --pretty --strict",
    ("ruff check", "ruff format"): (
        "-q --check --diff --fix --ignore --output-format --quiet --select --statistics"
    ),
    ("eslint",): "--ext --fix --max-warnings --quiet",
    ("tsc",): "-b -p --build --noEmit --pretty --project --skipLibCheck --strict",
    ("jest", "vitest", "npm test", "pnpm test", "yarn test"): (
        "-t --bail --ci --coverage --run --runInBand --silent --testNamePattern --verbose"
    ),
    ("cargo build", "cargo check", "cargo clippy", "cargo fmt", "cargo test"): (
        "-j -p -q -v -D -W --all --all-features --all-targets --bin --check --doc --exact "
        "--features --lib --locked --no-default-features --no-fail-fast --nocapture --offline "
        "--package --quiet --release --test --tests --workspace"
    ),
    ("go build", "go test", "go vet"): (
        "-v -bench -count -cover -failfast -json -race -run -short -tags -timeout"
    ),
    ("git add",): "-u -v -A --all --update",
    ("git commit",): "-a -m -q -s -v --all --allow-empty --message --quiet --signoff",
    ("git blame", "git diff", "git log", "git show", "git status"): (
        "-b -n -p -s -u -w -C -G -L -M -S -U --all --author --branch --cached --check --color "
        "--date --decorate --diff-filter --follow --format --graph --grep --max-count --name-only "
        "--name-status --no-color --no-merges --no-patch --numstat --oneline --patch --porcelain "
        "--pretty --reverse --short --shortstat --since --staged --stat --until --untracked-files"
    ),
    ("rg",): (
        "-c -e -g -i -l -m -n -o -s -t -u -v -w -A -B -C -F -H -S -T -U --color --context --count "
        "--files --files-with-matches --fixed-strings --glob --hidden --ignore-case --line-number "
        "--max-count --no-heading --no-ignore --type"
    ),
}
# Every other program is granted only as it was shown.
_PROGRAMS: dict[str, list[str] | None] = dict.fromkeys(_PLAIN_PROGRAMS) | {
    program: ["--", *options.split()]
    for programs, options in _USUAL_OPTIONS.items()
    for program in programs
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
_MOVING = ("cd", "chdir", "pushd", "popd")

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


class _Part(NamedTuple):
    """A simple command."""

    after: str
    """The operator before it."""
    words: list[str]
    """Still in their quotes."""


def of_command(line: str, folder: str = "") -> tuple[Scope, ...]:
    """One for each part of a command line, which may run unasked only if all are granted.

    `folder` is where it runs, if that isn't the lane's own.
    """
    parts = _parts(line.strip())
    match [shlex.split(" ".join(part.words)) for part in parts]:
        case [[shell, "-c" | "-lc", script]] if _SHELL.fullmatch(shell):  # Codex wraps each so.
            parts = _parts(script.strip())
    if folder and parts:
        parts = [_Part("", ["cd", shlex.quote(folder)]), parts[0]._replace(after="&&"), *parts[1:]]
    scopes = [_of_last(parts[: n + 1]) for n in range(len(parts))]
    return _showable(filter(None, scopes)) if all(scopes) else ()


def of_edits(paths: Sequence[str]) -> tuple[Scope, ...]:
    return _showable(Scope("file", path) for path in paths)


def of_call(tool: str, arguments: str) -> tuple[Scope, ...]:
    return _showable([Scope("call", f"{tool} {arguments}")])


def _parts(line: str) -> list[_Part]:
    """Empty if any is not understood."""
    parts = [_Part("", [])]
    position = 0
    while position < len(line):
        if len(parts) > _MOST_PARTS or not (token := _TOKEN.match(line, position)):
            return []
        if token["operator"] and parts[-1].words:
            parts.append(_Part(token["operator"].replace("\n", ";"), []))
        elif token["word"]:
            parts[-1].words.append(token["word"])
        position = token.end()
    return [part for part in parts if part.words]


def _of_last(parts: list[_Part]) -> Scope | None:
    written = parts[-1].words
    words = shlex.split(" ".join(written))
    for program, usual in _PROGRAMS.items():
        name = program.split()
        if words[: len(name)] == name and (
            usual is None or all(_is_usual(word, usual) for word in written[len(name) :])
        ):
            return Scope("program", program)
    is_plain = re.fullmatch(r"[\w./+-]+", words[0])
    if not is_plain or _RUNNERS.fullmatch(words[0].rpartition("/")[2]):
        return None
    return Scope("command", _exactly(parts))


def _exactly(parts: list[_Part]) -> str:
    """The last part, with those before it that decide what it does: its input, and its folder.

    Otherwise a grant for `echo 'select 1' | psql` would cover any statement.
    """
    first = len(parts) - 1
    while first and parts[first].after == "|":
        first -= 1
    moves = (n for n in range(first) if shlex.split(parts[n].words[0])[0] in _MOVING)
    head, *rest = parts[next(moves, first) :]
    return " ".join([*head.words, *(word for part in rest for word in (part.after, *part.words))])


def _is_usual(written: str, usual: list[str]) -> bool:
    # A pattern such as `*` can match a file that is named like an option.
    if re.match(r"(-.*)?[*?]", re.sub(_QUOTED, _without_patterns, written)):
        return False
    (word,) = shlex.split(written)
    if letters := re.fullmatch(r"-([a-zA-Z]*)\d*", word):
        return word in usual or all(f"-{letter}" in usual for letter in letters[1])
    # Many programs read further options from `@FILE`.
    return word.partition("=")[0] in usual or not word.startswith(("-", "@"))


def _without_patterns(quoted: re.Match[str]) -> str:
    """In quotes, `*` and `?` are ordinary characters."""
    return re.sub(r"[*?]", "x", quoted[0][1:-1])


def _showable(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    found = tuple(dict.fromkeys(scopes))
    text = "".join(scope.subject for scope in found)
    fits = sum(len(str(scope)) for scope in found) <= _MOST_CHARACTERS
    return found if fits and text.isprintable() and "`" not in text else ()
