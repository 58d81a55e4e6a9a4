"""What is wrong with a config, as data: the key, the fault and the fix."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from laneway.domain.errors import LanewayError
from laneway.domain.spelling import did_you_mean

Key = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    key: Key
    """Empty for a fault in the file as a whole."""
    text: str

    def __str__(self) -> str:
        text = self.text if self.text.endswith((".", "?")) else f"{self.text}."
        return f"{dotted(self.key)}: {text}" if self.key else text


class ConfigError(LanewayError):
    def __init__(self, path: Path, problems: Sequence[Problem]) -> None:
        self.path = path
        self.problems = problems
        if len(problems) == 1:
            super().__init__(f"{path}: {problems[0]}")
        else:
            lines = "".join(f"\n  {problem}" for problem in problems)
            super().__init__(f"{path} has {len(problems)} problems:{lines}")


class InputError(LanewayError):
    """A key, a value or a path that was given can't be used as it is."""


def dotted(key: Key) -> str:
    """A key as TOML spells it. Positions in a list count from 1, as bindings do everywhere."""
    text = ""
    for part in key:
        if isinstance(part, int):
            text += f"[{part + 1}]"
        else:
            text += f".{part if re.fullmatch(r'[A-Za-z0-9_-]+', part) else quoted(part)}"
    return text.removeprefix(".")


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def unknown(kind: str, word: str, choices: Sequence[str]) -> str:
    """Say that a name is not among the choices, and offer the nearest one, or else all."""
    hint = did_you_mean(word, choices) or f"Choose from: {', '.join(choices)}."
    return f"there is no {kind} {quoted(word)}. {hint}"
