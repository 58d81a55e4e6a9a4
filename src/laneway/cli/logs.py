"""Log lines on standard error: plain, or one JSON object each."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

from laneway.cli.output import printable
from laneway.config.schema import Config
from laneway.domain.errors import DamagedStoreError
from laneway.values import secrets_in

# Masking a shorter value would garble the log and protect nothing.


class LogFormatter(logging.Formatter):
    """The last guard: a library's error text may hold a token, and an id anything at all."""

    def __init__(self, config: Config) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets: list[str] = []
        self.hide_secrets_of(config)

    def hide_secrets_of(self, config: Config) -> None:
        """Those of earlier configs stay hidden too."""
        self._secrets = sorted({*self._secrets, *secrets_in(config)}, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        # Only a record's first line starts at the margin, so no text can pass for a record.
        return printable(self._masked(super().format(record))).replace("\n", "\n    ")

    def formatException(self, ei: Any) -> str:  # noqa: N802
        """Damage is met by whatever reads the page next, so a traceback would only hide the fix."""
        return str(ei[1]) if isinstance(ei[1], DamagedStoreError) else super().formatException(ei)

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


class JsonFormatter(LogFormatter):
    """A record whose arguments are named has each of them as a field of its own."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            **(record.args if isinstance(record.args, dict) else {}),
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps({str(name): self._field(value) for name, value in fields.items()})

    def _field(self, value: object) -> object:
        return value if isinstance(value, int | float) else self._masked(str(value))


def log_for_gateway(config: Config, *, verbose: bool, as_json: bool) -> None:
    _handle(JsonFormatter(config) if as_json else LogFormatter(config))
    logging.captureWarnings(True)
    # The libraries stay at warnings: below that they log whole messages.
    logging.getLogger("laneway").setLevel(logging.DEBUG if verbose else logging.INFO)


def hide_secrets(config: Config) -> None:
    """Mask the secrets of a reloaded config too."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, LogFormatter):
            handler.formatter.hide_secrets_of(config)


def log_for_terminal(config: Config) -> None:
    """The runtime tells the thread of a turn's expected failures, so once is enough."""
    _handle(LogFormatter(config)).addFilter(
        lambda record: bool(record.exc_info) or not record.name.startswith("laneway.runtime")
    )


def _handle(formatter: LogFormatter) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    return handler
