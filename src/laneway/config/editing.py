"""Changing one key of laneway.toml, and leaving every other character as it is."""

import copy
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from msgspec import Struct
from msgspec.structs import replace
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array, InlineTable

from laneway.config.dotted import look_up
from laneway.config.load import parse_config, parse_toml, with_an_agent
from laneway.config.problems import ConfigError, InputError, Key, Problem, dotted
from laneway.config.schema import Config

_BOM = "\ufeff"


class Draft(Struct, frozen=True):
    """A config's text, which need not be valid or stored."""

    path: Path
    text: str
    default_preset: Callable[[], str]

    @property
    def document(self) -> dict[str, Any]:
        return parse_toml(self.text.removeprefix(_BOM), self.path)

    def checked(self) -> Config:
        """The gateway may have tokens in its environment that this process lacks."""
        document = with_an_agent(self.document, self.default_preset)
        return parse_config(document, self.path, ("accounts", "agents"))

    def with_value(self, key: Key, typed: str) -> "Draft":
        """The first reading of what was typed that makes a valid config."""
        errors = []
        for value in _readings(typed):
            draft = self._changed(key, value)
            try:
                config = draft.checked()
            except ConfigError as error:
                errors.append(error)
                continue
            if value is typed and typed.lstrip().startswith(("[", "{")) and _is_list(config, key):
                fault = """is not a TOML list. Quote its items, as in '["a", "b"]'"""
                raise errors[0] if errors else ConfigError(self.path, [Problem(key, fault)])
            return draft
        raise errors[0]

    def without(self, key: Key) -> "Draft":
        look_up(self.document, key)
        draft = self._changed(key, None)
        draft.checked()
        return draft

    def _changed(self, key: Key, value: object) -> "Draft":
        expected = self.document
        _put(expected, key, copy.deepcopy(value))
        body = self.text.removeprefix(_BOM)
        crlf = 0 < body.count("\r\n") == body.count("\n")
        # A new heading among dotted keys would take in those below it. Braces never do.
        for braces in (False, True):
            with suppress(TOMLKitError, ValueError):
                document = tomlkit.parse(body.replace("\r\n", "\n") if crlf else body)
                _put(document, key, value, braces=braces)
                text = tomlkit.dumps(document)
                # The text is read back by the gateway's own parser, and must mean exactly this.
                if _comparable(tomllib.loads(text)) == _comparable(expected):
                    text = text.replace("\n", "\r\n") if crlf else text
                    return replace(self, text=_BOM * self.text.startswith(_BOM) + text)
        raise InputError(f"{dotted(key)} can't be changed in this layout. Edit {self.path}.")


def _readings(typed: str) -> Iterator[object]:
    """As a TOML value, and as plain text. 0042 and 1700.10 may be ids, so they stay as typed."""
    try:
        (value,) = tomllib.loads(f"value = {typed}").values()
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, str | list | dict):
        # "42 # note" and a list followed by a comment are text.
        exact = typed.rstrip().endswith(("'", '"', "]", "}"))
    else:
        exact = isinstance(value, int | float) and str(value).lower() == typed
    if exact:
        yield value
    yield typed


def _is_list(config: Config, key: Key) -> bool:
    return isinstance(look_up(config.model_dump(), key), tuple)


def _put(tree: Any, key: Key, value: object, *, braces: bool = False) -> None:
    """Works on plain data and on tomlkit's alike. None removes the key."""
    for depth, step in enumerate(key):
        if isinstance(step, int):
            if not isinstance(tree, list):
                raise InputError(f"{dotted(key[:depth])} is not written as a list. Set all of it.")
            if step > len(tree):
                raise InputError(f"The next entry is {dotted((*key[:depth], len(tree)))}.")
            exists = step < len(tree)
        elif isinstance(tree, dict):
            exists = step in tree
        elif isinstance(tree, list):
            raise InputError(f"Say which entry, as in {dotted((*key[:depth], 0, step))}.")
        else:
            raise InputError(f"{dotted(key[:depth])} is a value, and has no keys.")
        if not exists or depth == len(key) - 1:
            break
        tree = tree[step]

    for rest in reversed(range(depth + 1, len(key))):
        if isinstance(key[rest], int) and key[rest] != 0:
            raise InputError(f"The next entry is {dotted((*key[:rest], 0))}.")
        value = [value] if isinstance(key[rest], int) else {key[rest]: value}
    if value is None:
        del tree[step]
    elif isinstance(step, int) and not exists:
        tree.append(_fitted(tree, value))
    else:
        nested = (braces or depth > 1) and not isinstance(tree, AoT)
        tree[step] = _fitted(tree, value, nested=nested)


def _fitted(container: object, value: object, *, nested: bool = False) -> object:
    """Small tables such as `env` go in braces, and so must any that lies inside braces."""
    is_plain = type(container) in (dict, list)
    if is_plain or not isinstance(value, dict):
        return value
    if not (nested or isinstance(container, Array | InlineTable)):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _comparable(document: dict[str, Any]) -> tuple[object, ...]:
    """An emptied table may be left out. The first agent is the default, and must stay first."""

    def pruned(value: object) -> object:
        if isinstance(value, list):
            return [*map(pruned, value)]
        if not isinstance(value, dict):
            return repr(value)
        return {name: rest for name, item in value.items() if (rest := pruned(item))}

    agents = document.get("agents")
    return pruned(document), list(agents)[:1] if isinstance(agents, dict) else []
