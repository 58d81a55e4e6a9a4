"""Finds laneway.toml and reads it."""

import os
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_config_path
from pydantic import ValidationError

from laneway.config.checks import cross_check
from laneway.config.explain import explain
from laneway.config.problems import ConfigError, Key, Problem
from laneway.config.schema import Config
from laneway.config.variables import expand

FILE_NAME = "laneway.toml"
MAX_BYTES = 10 * 1024 * 1024

Secrets = Literal["accounts", "agents"]


def find_config(path: Path | None) -> Path | None:
    """A file that was asked for, whether or not it exists, or else the first that does."""
    if named := path or os.environ.get("LANEWAY_CONFIG"):
        return Path(named).absolute()
    places = (Path.cwd() / FILE_NAME, user_config_path("laneway") / FILE_NAME)
    return next((place for place in places if os.path.lexists(place)), None)


def load_config(
    path: Path | None,
    *,
    default_preset: Callable[[], str] = lambda: "demo",
    unused_secrets: Collection[Secrets] = (),
) -> Config:
    """Read the config, or give the defaults where there is none.

    A config without agents gets one, of `default_preset`. Variables may be unset in the secrets
    of the tables in `unused_secrets`, for commands that log in nowhere or start no agent.
    """
    found = find_config(path)
    document = _read(found) if found else {}
    if document.get("agents", {}) == {}:
        preset = default_preset()
        document["agents"] = {preset: {"preset": preset}}
    return parse_config(document, found or Path(FILE_NAME).absolute(), unused_secrets)


def parse_config(
    document: dict[str, Any], path: Path, unused_secrets: Collection[Secrets] = ()
) -> Config:
    """Check a document as if it were the file at `path`, and report all its faults at once."""
    document, problems = expand(document, lambda key: key[0] in unused_secrets and _is_secret(key))
    context = {"folder": path.parent, "file": path}
    config = None
    try:
        config = Config.model_validate(document, context=context)
    except ValidationError as invalid:
        unfilled = {problem.key for problem in problems}
        faults = [explain(error) for error in invalid.errors()]
        problems += [fault for fault in faults if fault.key not in unfilled]
        # The rest can still be cross-checked, if it stands without the faulty keys.
        for fault in faults:
            _remove(document, fault.key)
        with suppress(ValidationError):
            config = Config.model_validate(document, context=context)
    if config:
        # A fault in an agent, account or binding would only echo in that entry's cross-checks.
        faulty = {problem.key[:2] for problem in problems}
        problems += [problem for problem in cross_check(config) if problem.key[:2] not in faulty]
    if problems or not config:
        raise ConfigError(path, problems)
    return config


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) <= MAX_BYTES:
            return tomllib.loads(data.decode("utf-8-sig"))
        fault = f"is larger than {MAX_BYTES >> 20} MB, so it can't be a config"
    except OSError as error:
        fault = f"can't be read: {error.strerror}"
    except UnicodeDecodeError:
        fault = "is not UTF-8 text. Save it again with the encoding UTF-8"
    except (ValueError, RecursionError) as error:
        fault = (
            f"is not valid TOML: {error}. Text goes in straight quotes, "
            "text with a backslash in 'single' ones, and each key appears once"
        )
    raise ConfigError(path, [Problem((), fault)])


def _is_secret(key: Key) -> bool:
    return len(key) > 2 and key[2] in ("token", "bot_token", "app_token", "env")


def _remove(document: dict[str, Any], key: Key) -> None:
    """Drop a faulty key. A whole entry stays, because other entries may refer to it."""
    if key[0] in ("agents", "accounts", "bindings", "people") and len(key) < 3:
        return
    while isinstance(key[-1], int):
        key = key[:-1]
    table: Any = document
    with suppress(KeyError):
        for step in key[:-1]:
            table = table[step]
        del table[key[-1]]
