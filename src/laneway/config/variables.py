"""Fills in `${NAME}` from the environment, or else from the secrets file beside the config."""

import io
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from laneway.config.problems import Key, Problem
from laneway.config.text import read_text

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")


def secrets_file(config_path: Path) -> Path:
    return config_path.with_name(f"{config_path.name.removesuffix('.toml')}.env")


def read_secrets(path: Path) -> dict[str, str]:
    """The values stay out of `os.environ`, where every child process would inherit them."""
    if not os.path.lexists(path):
        return {}
    from dotenv import dotenv_values

    found = dotenv_values(stream=io.StringIO(read_text(path), newline=None), interpolate=False)
    return {name: value for name, value in found.items() if value}


def expand(
    document: dict[str, Any],
    secrets: Mapping[str, str],
    secrets_path: Path,
    may_be_unset: Callable[[Key], bool],
) -> tuple[dict[str, Any], list[Problem]]:
    """A reference that can't be filled in stays as it is written."""
    problems = []

    def fill(reference: re.Match[str], key: Key) -> str:
        name = reference[1]
        if reference[0] == "$${":
            return "${"
        if name is None:
            fix = "Write ${NAME} for a variable, or $${ for the two characters themselves"
            problems.append(Problem(key, f"has a ${{ that names no variable. {fix}"))
        elif value := os.environ.get(name) or secrets.get(name):
            return value
        elif not may_be_unset(key):
            fix = f"Export it, or add the line {name}=... to {secrets_path.name} beside this file"
            problems.append(Problem(key, f"the variable {name} is not set, or is empty. {fix}"))
        return reference[0]

    def visit(value: Any, key: Key) -> Any:
        if isinstance(value, dict):
            return {name: visit(item, (*key, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [visit(item, (*key, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        if "\0" in value:
            problems.append(Problem(key, "holds a NUL character. Remove it"))
        return _REFERENCE.sub(lambda reference: fill(reference, key), value)

    return visit(document, ()), problems
