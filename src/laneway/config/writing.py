"""Putting a config and its secrets on the disk."""

import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit

from laneway import atomic
from laneway.config import trust
from laneway.config.explain import tables
from laneway.config.load import parse_config, parse_toml, with_an_agent
from laneway.config.platforms import DESCRIPTORS
from laneway.config.problems import InputError, Key, dotted, quoted
from laneway.config.schema import Config
from laneway.config.text import read_text
from laneway.config.variables import read_secrets, secrets_file
from laneway.domain.errors import LanewayError

_HEADER = """\
# laneway's config. `laneway config check` finds faults in it, and
# `laneway config reload` puts changes in force.
# ${{NAME}} is read from the environment, or else from {secrets} beside this file.
"""


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(
            f"{path} exists, and is left as it is. "
            "Change it with `laneway config set`, or give --config a new path."
        )


def create(path: Path, document: dict[str, Any], secrets: Mapping[str, str]) -> Config:
    """Write a new config, and add to its secrets file. Nothing is written unless all is valid."""
    secrets_path = secrets_file(path)
    text = _HEADER.format(secrets=quoted(secrets_path.name)) + _commented(document)
    as_read = with_an_agent(parse_toml(text, path), lambda: "demo")
    config = parse_config(as_read, path, ("accounts", "agents"), secrets)
    with editing(path):
        require_new(path)
        _add_secrets(secrets_path, secrets)
        replace(path, text)
    return config


@contextmanager
def editing(path: Path) -> Iterator[None]:
    """One command at a time changes a folder's configs, so that no change is lost."""
    folder = Path(os.path.realpath(path)).parent
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise LanewayError(f"Can't use the folder {folder}: {error.strerror}.") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def replace(path: Path, text: str) -> None:
    """A reader sees the old text or the new. The mode, the owner and any link to it stay.

    A new file is for its owner alone.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise LanewayError(f"Can't write {target}: it is read-only, or not a regular file.")
    try:
        atomic.write(target, text.encode())
    except OSError as error:
        raise LanewayError(f"Can't write {target}: {error.strerror}.") from error
    except UnicodeEncodeError:
        raise InputError(f"Can't write {target}: a value is not valid text.") from None


def replace_keeping_trust(path: Path, text: str) -> None:
    """For a change of laneway's own making."""
    was_trusted = trust.holds(path)
    replace(path, text)
    if was_trusted:
        trust.grant(path)


def literal(text: str) -> str:
    """The same text, safe from being read as a variable."""
    return text.replace("${", "$${")


def _add_secrets(path: Path, secrets: Mapping[str, str]) -> None:
    known = read_secrets(path)
    if clashes := [name for name, value in secrets.items() if known.get(name, value) != value]:
        raise InputError(
            f"{path} already has another value for {', '.join(clashes)}, so nothing was written. "
            "Remove it there, or give --config a new path."
        )
    lines = [_secret_line(name, value) for name, value in secrets.items() if name not in known]
    if lines:
        old = read_text(path).rstrip("\n") if path.exists() else "# Keep this file to yourself."
        # Closed first, because the new text takes over the old one's mode.
        with suppress(OSError):
            path.chmod(0o600)
        replace(path, "\n".join([old, *lines, ""]))


def _secret_line(name: str, value: str) -> str:
    escaped = re.sub(r"(['\\])", r"\\\1", value)
    return f"{name}={value}" if re.fullmatch(r"[\w:./+=@-]+", value) else f"{name}='{escaped}'"


def _commented(document: dict[str, Any]) -> str:
    """TOML in which each key, the first time that it appears, has its description above it."""
    models = {
        at[0] if at else "": model for at, model in tables() if at[1:] in ((), ("NAME",), (0,))
    }
    said: set[tuple[str, str]] = set()

    def lines(section: str, table: dict[str, Any]) -> Iterator[str]:
        is_account = section == "accounts" and table.get("platform") in DESCRIPTORS
        model = DESCRIPTORS[table["platform"]].account if is_account else models.get(section)
        for name, value in table.items():
            field = model.model_fields.get(name) if model else None
            if field and field.description and (section, field.description) not in said:
                said.add((section, field.description))
                yield f"# {field.description}"
            yield f"{dotted((name,))} = {_inline(value)}"

    out = [*lines("", {k: v for k, v in document.items() if not isinstance(v, dict | list)})]
    for section, content in document.items():
        entries: list[tuple[Key, dict[str, Any]]] = []
        if section in ("agents", "projects", "accounts"):
            entries = [((section, name), table) for name, table in content.items()]
        elif isinstance(content, list):
            entries = [((section,), table) for table in content]
        elif isinstance(content, dict) and content:
            entries = [((section,), content)]
        for key, table in entries:
            heading = f"[[{section}]]" if isinstance(content, list) else f"[{dotted(key)}]"
            out += ["", heading, *lines(section, table)]
    return "\n".join([*out, ""])


def _inline(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{dotted((name,))} = {_inline(item)}" for name, item in value.items())
        return f"{{ {pairs} }}"
    return str(tomlkit.item(value).as_string())
