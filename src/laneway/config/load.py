"""Finds laneway.toml and reads it."""

import os
import tomllib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_config_path
from pydantic import ValidationError

from laneway.config import trust
from laneway.config.checks import cross_check
from laneway.config.explain import explain
from laneway.config.platforms import DESCRIPTORS
from laneway.config.problems import ConfigError, Key, Problem
from laneway.config.schema import Config
from laneway.config.text import read_text
from laneway.config.variables import expand, read_secrets, secrets_file

FILE_NAME = "laneway.toml"

Secrets = Literal["accounts", "agents"]
_ACCOUNT_SECRETS = {
    question.key for one in DESCRIPTORS.values() for question in one.questions if question.secret
}


def find_config(path: Path | None) -> Path | None:
    """A file that was asked for, whether or not it exists, or else the first that does."""
    if named := path or os.environ.get("LANEWAY_CONFIG"):
        return Path(named).absolute()
    usual = (Path.cwd() / FILE_NAME, user_config_path("laneway") / FILE_NAME)
    return next((path for path in usual if os.path.lexists(path)), None)


def path_for_config(path: Path | None) -> Path:
    """The config that is in use, or else where a new one goes."""
    return find_config(path) or user_config_path("laneway") / FILE_NAME


def needs_trust(path: Path | None) -> bool:
    """Whether the config is the current folder's, which nobody has named. It may not exist yet."""
    if path or os.environ.get("LANEWAY_CONFIG"):
        return False
    found = find_config(None)
    return found is None or not _is_in_config_folder(found)


def trust_own(path: Path) -> None:
    """For a config that laneway has just written, if being in its folder could ever select it."""
    if path.name == FILE_NAME and not _is_in_config_folder(path):
        trust.grant(path)


def _is_in_config_folder(path: Path) -> bool:
    return path.parent.resolve() == user_config_path("laneway").resolve()


def load_config(
    path: Path | None,
    *,
    default_preset: Callable[[], str] = lambda: "demo",
    unused_secrets: Collection[Secrets] = (),
    only_if_trusted: bool = False,
) -> Config:
    """Read the config, or give the defaults where there is none.

    A config without agents gets one, of `default_preset`. Variables may be unset in the secrets
    of the tables in `unused_secrets`, for commands that log in nowhere or start no agent.
    """
    found, only_if_trusted = find_config(path), only_if_trusted or needs_trust(path)
    if found and only_if_trusted:
        trust.require(found)
    document = with_an_agent(read_document(found), default_preset)
    source = found or Path(FILE_NAME).absolute()
    return parse_config(document, source, unused_secrets, only_if_trusted=only_if_trusted)


def read_document(path: Path | None) -> dict[str, Any]:
    """A config as it is written. Empty where there is none."""
    return parse_toml(read_text(path), path) if path else {}


def with_an_agent(document: dict[str, Any], default_preset: Callable[[], str]) -> dict[str, Any]:
    if document.get("agents", {}) != {}:
        return document
    preset = default_preset()
    return document | {"agents": {preset: {"preset": preset}}}


def parse_config(
    document: dict[str, Any],
    path: Path,
    unused_secrets: Collection[Secrets] = (),
    more_secrets: Mapping[str, str] | None = None,
    *,
    only_if_trusted: bool = False,
) -> Config:
    """Check a document as if it were the file at `path`, and report all its faults at once."""
    secrets_path = secrets_file(path)
    secrets = read_secrets(secrets_path) | dict(more_secrets or {})
    document, problems = expand(
        document, secrets, secrets_path, lambda key: _kind_of_secret(key) in unused_secrets
    )
    context = {"folder": path.parent, "file": path, "needs_trust": only_if_trusted}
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


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        fault = (
            f"is not valid TOML: {error}. Text goes in straight quotes, "
            "text with a backslash in 'single' ones, and each key appears once"
        )
        raise ConfigError(path, [Problem((), fault)]) from None


def _kind_of_secret(key: Key) -> Secrets | None:
    match key:
        case ("accounts", _, name) if name in _ACCOUNT_SECRETS:
            return "accounts"
        case ("webhooks", _, "secret"):
            return "accounts"
        case (
            ("agents", _, "env", _)
            | ("agents", _, "mcp", _, "env" | "headers", _)
            | ("projects", _, "token")
        ):
            return "agents"
    return None


def _remove(document: dict[str, Any], key: Key) -> None:
    """Drop a faulty key. A whole entry stays, because other entries may refer to it."""
    if key[0] in ("agents", "accounts", "bindings", "people", "projects") and len(key) < 3:
        return
    while isinstance(key[-1], int):
        key = key[:-1]
    table: Any = document
    with suppress(KeyError):
        for step in key[:-1]:
            table = table[step]
        del table[key[-1]]
