"""openclaw.json as plain data: JSON5, with its includes put in place."""

import os
from pathlib import Path
from typing import Any

import json5

from laneway.config.problems import ConfigError, Problem
from laneway.config.text import read_text

_MAX_BYTES = 1024 * 1024
_MOST_FILES = 100


def read(path: Path) -> dict[str, Any]:
    document = _Reader().file(path, ())
    if not isinstance(document, dict):
        raise _fault(path, "must hold one object, in braces")
    return document


class _Reader:
    def __init__(self) -> None:
        self._files = 0

    def file(self, path: Path, including: tuple[str, ...]) -> Any:
        self._files += 1
        if (real := os.path.realpath(path)) in including:
            raise _fault(path, "includes itself")
        if self._files > _MOST_FILES:
            raise _fault(path, f"is past the limit of {_MOST_FILES} included files")
        try:
            value = json5.loads(read_text(path, _MAX_BYTES))
        except ValueError as error:
            where = str(error).replace("<string>:", "line ")
            raise _fault(path, f"is not valid JSON5: {where}") from None
        except RecursionError:
            raise _fault(path, "is nested too deeply to be a config") from None
        return self._resolve(value, path, (*including, real))

    def _resolve(self, value: Any, path: Path, including: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [self._resolve(item, path, including) for item in value]
        if not isinstance(value, dict):
            return value
        named = value.pop("$include", [])
        names = named if isinstance(named, list) else [named]
        if not all(isinstance(name, str) and "\0" not in name for name in names):
            raise _fault(path, "$include takes a path, or a list of paths")
        merged: Any = {}
        for name in names:
            merged = _merge(merged, self.file(path.parent / os.path.expanduser(name), including))  # noqa: PTH111
        own = {name: self._resolve(item, path, including) for name, item in value.items()}
        return _merge(merged, own) if own else merged


def _merge(base: Any, over: Any) -> Any:
    """Lists are replaced. Joining two could let in someone whom the later one leaves out."""
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {name: _merge(base.get(name), item) for name, item in over.items()}


def _fault(path: Path, text: str) -> ConfigError:
    return ConfigError(path, [Problem((), text)])
