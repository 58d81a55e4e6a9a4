"""Writing to the terminal, where other people's text must stay text."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum

import typer

from laneway.config.problems import ConfigError, InputError
from laneway.domain.errors import LanewayError

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    INTERRUPTED = 130


class UsageError(InputError):
    """The command line can't be carried out as it is written."""


def exit_code(error: LanewayError) -> Exit:
    return Exit.BAD_INPUT if isinstance(error, ConfigError | InputError) else Exit.FAILED


def is_attended() -> bool:
    """Whether a person can see a question, and answer it."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def hint(text: str) -> None:
    typer.secho(printable(text), dim=True, err=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def report(as_json: bool, result: object, text: str) -> None:
    if as_json:
        say_json(result)
    else:
        say(text)


def say_table(rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, with one line for each row whatever its cells hold."""
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))
