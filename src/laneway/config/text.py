"""The text of a config or a secrets file."""

from pathlib import Path

from laneway.config.problems import ConfigError, Problem

MAX_BYTES = 10 * 1024 * 1024


def read_text(path: Path, limit: int = MAX_BYTES, encoding: str = "utf-8-sig") -> str:
    """Line endings stay as they are."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) <= limit:
            return data.decode(encoding)
        fault = f"is larger than {limit >> 20} MB, so it can't be a config"
    except OSError as error:
        fault = f"can't be read: {error.strerror}"
    except UnicodeDecodeError:
        fault = "is not UTF-8 text. Save it again with the encoding UTF-8"
    raise ConfigError(path, [Problem((), fault)])
