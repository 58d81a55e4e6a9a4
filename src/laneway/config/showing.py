"""A config as `config get` shows it."""

import re
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from laneway.config.schema import Config

MASK = "********"
_ONE_VARIABLE = re.compile(r"\$\{\w+\}")


def shown(config: Config, document: dict[str, Any]) -> Any:
    """Each value as it is written, or else its default. No secret, and no variable's value."""
    return _merge(config.model_dump(warnings=False), document)


def _merge(value: object, written: Any) -> Any:
    if isinstance(value, SecretStr):
        return written if _ONE_VARIABLE.fullmatch(str(written)) else MASK
    if isinstance(value, dict):
        return {name: _merge(item, (written or {}).get(name)) for name, item in value.items()}
    if isinstance(value, tuple) and isinstance(written, list | None):
        return [_merge(item, written and written[index]) for index, item in enumerate(value)]
    # A number that was written in quotes is still a number.
    if written is not None and (not isinstance(value, int) or "${" in str(written)):
        return written
    return str(value) if isinstance(value, Path) else value
