"""Which configs may be used just because they lie in the current folder.

A config runs commands, and any clone or archive can bring one. So trust goes to one path with one
content, and the secrets file counts as content, since its values can fill in a command.
"""

import os
from hashlib import sha256
from pathlib import Path

from platformdirs import user_state_path

from laneway import atomic
from laneway.config.problems import ConfigError, Problem
from laneway.config.text import read_text
from laneway.config.variables import secrets_file
from laneway.domain.errors import LanewayError


def grant(path: Path) -> None:
    record, fingerprint = _record_of(path), _fingerprint(path)
    try:
        # The first of these is also the default state_dir, which is for its owner alone.
        for folder in (record.parent.parent, record.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        atomic.write(record, fingerprint)
    except OSError as error:
        raise LanewayError(f"Can't write in {record.parent}: {error.strerror}.") from error


def holds(path: Path) -> bool:
    recorded = _recorded(path)
    return recorded is not None and recorded == _fingerprint(path)


def require(path: Path) -> None:
    if holds(path):
        return
    secrets = secrets_file(path).name
    if _recorded(path) is None:
        fault = "is not trusted, and a config can run any command"
    else:
        fault = f"is not trusted as it is now: it or {secrets} has changed"
    fix = (
        f"Read it, and any {secrets} beside it, and then run `laneway config trust` in that "
        "folder. Or name the config that you mean with --config"
    )
    raise ConfigError(path, [Problem((), f"{fault}. {fix}")])


def _recorded(path: Path) -> bytes | None:
    try:
        return _record_of(path).read_bytes()
    except OSError:
        return None


def _record_of(path: Path) -> Path:
    # A link to a trusted config is another config: its paths and secrets are those beside the link.
    where = os.fsencode(path.parent.resolve() / path.name)
    return user_state_path("laneway") / "trusted" / sha256(where).hexdigest()


def _fingerprint(path: Path) -> bytes:
    secrets = secrets_file(path)
    texts = read_text(path), read_text(secrets) if os.path.lexists(secrets) else ""
    return " ".join(sha256(text.encode()).hexdigest() for text in texts).encode()
