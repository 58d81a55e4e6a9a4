"""Fills in `${NAME}` from the environment."""

import os
import re
from collections.abc import Callable
from typing import Any

from laneway.config.problems import Key, Problem

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")


def expand(
    document: dict[str, Any], may_be_unset: Callable[[Key], bool]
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
        elif os.environ.get(name):
            return os.environ[name]
        elif not may_be_unset(key):
            fix = "Export it before you start laneway"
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
