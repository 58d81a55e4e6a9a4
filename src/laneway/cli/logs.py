"""Plain log lines on standard error."""

import logging
from collections.abc import Iterator

from pydantic import SecretStr

from laneway.cli.output import printable
from laneway.config.schema import Config

# Masking a shorter value would garble the log and protect nothing.
_SHORTEST_SECRET = 8


class LogFormatter(logging.Formatter):
    """The last guard: a library's error text may hold a token, and an id anything at all."""

    def __init__(self, config: Config) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = sorted(_secrets(config), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        # Only a record's first line starts at the margin, so no text can pass for a record.
        return printable(text).replace("\n", "\n    ")


def log_for_gateway(config: Config, *, verbose: bool) -> None:
    _handle(config)
    # The libraries stay at warnings: below that they log whole messages.
    logging.getLogger("laneway").setLevel(logging.DEBUG if verbose else logging.INFO)


def log_for_terminal(config: Config) -> None:
    """The runtime tells the thread of a turn's expected failures, so once is enough."""
    _handle(config).addFilter(
        lambda record: bool(record.exc_info) or not record.name.startswith("laneway.runtime")
    )


def _handle(config: Config) -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(config))
    logging.basicConfig(handlers=[handler])
    return handler


def _secrets(config: Config) -> Iterator[str]:
    values = [config.database]
    values += [value for account in config.accounts.values() for _, value in account]
    for value in values:
        if isinstance(value, SecretStr) and len(value) >= _SHORTEST_SECRET:
            yield value.get_secret_value()
