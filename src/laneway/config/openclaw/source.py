"""The OpenClaw config under conversion. It keeps track of what has been used, and what has not."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn

from msgspec import Struct

from laneway.config.openclaw.reading import read
from laneway.config.problems import ConfigError, Key, Problem, quoted
from laneway.config.variables import read_secrets
from laneway.domain.spelling import did_you_mean

VARIABLE = re.compile(r"\$(\$?)\{([A-Z_][A-Z0-9_]*)\}")
_NOT_SETTINGS = ("$schema", "meta", "wizard")


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = Node(self, (), read(path))
        self.used: set[Key] = {(name,) for name in _NOT_SETTINGS}
        self.notes: dict[Problem, None] = {}
        env = self.root["env"]
        inline = [*env.entries(), *env["vars"].entries()]
        self.variables = {name: node.value for name, node in inline if isinstance(node.value, str)}
        """Those that OpenClaw keeps in files, which laneway's process won't find by itself."""
        self.variables |= read_secrets(path.parent / ".env")

    def variable(self, name: str) -> str:
        """Empty if it is not set."""
        return os.environ.get(name) or self.variables.get(name, "")

    def expand(self, text: str) -> str:
        def fill(match: re.Match[str]) -> str:
            value = self.variable(match[2])
            return match[0][1:] if match[1] else value or match[0]

        return VARIABLE.sub(fill, text)

    def left_over(self) -> list[Problem]:
        """The notes, and then the widest keys of which nothing was used."""
        touched = {key[:length] for key in self.used for length in range(len(key))}

        def unused(node: Node) -> Iterator[Problem]:
            if node.key in self.used:
                return
            if node.key in touched:
                for child in node.children():
                    yield from unused(child)
            elif not node.is_empty:
                yield Problem(node.key, "not carried over")

        return [*self.notes, *unused(self.root)]


class Node(Struct, frozen=True):
    """One value, which may be absent. A value of the wrong kind is a fault, and never a guess."""

    source: Source
    key: Key
    value: Any

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, name: str) -> "Node":
        return Node(self.source, (*self.key, name), self._as(dict, "an object", {}).get(name))

    def entries(self) -> list[tuple[str, "Node"]]:
        return [(name, self[name]) for name in self._as(dict, "an object", {})]

    def items(self) -> list["Node"]:
        values = self._as(list, "a list", [])
        return [Node(self.source, (*self.key, index), value) for index, value in enumerate(values)]

    def children(self) -> list["Node"]:
        if isinstance(self.value, dict):
            return [node for _, node in self.entries()]
        return self.items() if isinstance(self.value, list) else []

    @property
    def is_empty(self) -> bool:
        is_leaf = not isinstance(self.value, dict | list)
        return not self if is_leaf else all(child.is_empty for child in self.children())

    def use(self) -> "Node":
        if self:
            self.source.used.add(self.key)
        return self

    def text(self) -> str:
        """With its variables filled in. Empty if it is absent."""
        value = str(self.value) if type(self.value) is int else self._as(str, "text", "")
        self.use()
        return self.source.expand(value).strip()

    def flag(self, default: bool) -> bool:
        return bool(self.use()._as(bool, "true or false", default))

    def count(self) -> int | None:
        """None for 0 too, which switches a limit off."""
        if isinstance(self.value, str) and re.fullmatch("[0-9]{1,7}", self.text()):
            return int(self.text()) or None
        value = self.use()._as(int | float, "a number", 0)
        if isinstance(value, bool) or not 0 <= value < 10**7 or value % 1:
            self.fail("must be a whole number from 0 to 9,999,999")
        return int(value) or None

    def choice(self, choices: Collection[str], default: str = "") -> str:
        if (word := self.text()) and word not in choices:
            listed = ", ".join(map(quoted, choices))
            self.fail(f"must be one of {listed}. {did_you_mean(word, choices)}".strip())
        return word or default

    def remark(self, text: str) -> None:
        self.source.notes[Problem(self.key, text)] = None

    def note(self, text: str) -> None:
        """A remark that accounts for the whole value."""
        self.use().remark(text)

    def fail(self, text: str) -> NoReturn:
        raise ConfigError(self.source.path, [Problem(self.key, text)])

    def _as(self, kind: Any, words: str, default: object) -> Any:
        if self and not isinstance(self.value, kind):
            self.fail(f"must be {words}")
        return self.value if self else default


def first(*nodes: Node) -> Node:
    """The nearest setting: the first that is present, or else the first."""
    return next(filter(None, nodes), nodes[0])
