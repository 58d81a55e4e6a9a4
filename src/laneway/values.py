"""The kinds of value in laneway.toml. No message here repeats a value, which may be a secret."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
)

from laneway.domain import patterns
from laneway.domain.hosts import Host
from laneway.domain.masking import SHORTEST_SECRET
from laneway.domain.spelling import did_you_mean

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *(ms|[smhdw]) *")
_DURATION = re.compile(f"(?:{_AMOUNT.pattern})+")
_LONGEST_DAYS = 36500
_CLEARLY_SECONDS = 300
_MINUTES_OR_MONTHS = 'Write "1m" for a minute, or "30d" for a month'
_SHORTEST_API_TOKEN = 16
_A_DURATION = 'a duration such as "30s", "15m", "1.5h" or "3d"'


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True
    )


def seconds(value: object, expected: str = _A_DURATION) -> float:
    if isinstance(value, str) and _DURATION.fullmatch(text := value.strip().lower()):
        if "M" in value and _may_mean_months(text):
            raise ValueError(f"has an M, which could be minutes or months. {_MINUTES_OR_MONTHS}")
        value = sum(float(n) * _UNIT_SECONDS[unit] for n, unit in _AMOUNT.findall(text))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"must be {expected}")
    if not 0 <= value <= _LONGEST_DAYS * 86400:
        raise ValueError(f'must be between "0s" and "{_LONGEST_DAYS}d"')
    return float(value)


def _may_mean_months(text: str) -> bool:
    """Beside hours or seconds, as in 1h30m, it can only be minutes."""
    units = {unit for _, unit in _AMOUNT.findall(text.lower())}
    return "m" in units and units <= {"m", "d", "w"}


def _with_unit(value: object, clear_from: float = _CLEARLY_SECONDS) -> object:
    """For a key that people think of in minutes, hours or days, where 90 could be any of them."""
    if type(value) in (int, float) and 0 < seconds(value) < clear_from:
        raise ValueError('has no unit. Write one, as in "90s", "12h" or "90d"')
    return value


def _retention(value: object) -> object:
    """A slip here deletes history for good, so even a small m isn't taken for minutes."""
    if isinstance(value, str) and re.fullmatch(r" *[\d.]+ *[mM] *", value):
        fix = 'Write days or hours, as in "30d" or "0.5h"'
        raise ValueError(f"could be minutes or months. {fix}")
    return _with_unit(value, _UNIT_SECONDS["d"])


def _daily_or_pause(value: object) -> object:
    if value == "daily":
        return value
    if not (pause := seconds(_with_unit(value), f'"daily", or {_A_DURATION}')):
        raise ValueError("must be more than 0")
    return pause


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _text(value: object) -> object:
    """A whole number loses nothing as text. A fraction would: 1700.10 is not "1700.1"."""
    return str(value) if type(value) is int else value


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Give it a value, or remove it")
    return text.strip()


def _list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def _path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or value == "":
        raise ValueError("must be a path, in quotes")
    try:
        path = Path(value).expanduser()
    except RuntimeError:
        raise ValueError("starts with a ~ that names no user's home. Write the full path") from None
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    return folder / path


def _words(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return shlex.split(value)
    except ValueError:
        raise ValueError('has an open quote. Write a list: ["program", "argument"]') from None


def _command(words: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    if not words or not words[0]:
        raise ValueError('names no program. Write ["program", "argument"]')
    # A bare name is looked up on PATH when it runs.
    return (str(_path(words[0], info)), *words[1:]) if "/" in words[0] else words


def _token(secret: SecretStr) -> SecretStr:
    token = _filled(secret.get_secret_value())
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("holds a space or a character that no token has. Copy the token again")
    return SecretStr(token)


def _passphrase(secret: SecretStr) -> SecretStr:
    return SecretStr(_filled(secret.get_secret_value()))


def _hard_to_guess(secret: SecretStr) -> SecretStr:
    if len(secret) < _SHORTEST_API_TOKEN:
        raise ValueError(f"is too easy to guess. Use {_SHORTEST_API_TOKEN} characters or more")
    return secret


def _web_url(url: str) -> str:
    if not re.fullmatch(r"https?://\S+", url) or not urlsplit(url).hostname:
        raise ValueError("must be a URL that starts with https:// or http://")
    return url


def _database_url(url: SecretStr) -> SecretStr:
    if not re.match(r"postgres(ql)?(\+psycopg)?://", url.get_secret_value()):
        raise ValueError("must start with postgresql://. Remove it to use SQLite in state_dir")
    return url


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones()) or 'Write one such as "Asia/Seoul"'
        raise ValueError(f"is not a time zone. {hint}") from None
    return name


def _pattern(text: str) -> str:
    return patterns.Pattern(text).text


def _host(text: str) -> str:
    try:
        return str(Host.parse(text))
    except ValueError as error:
        raise ValueError(f"is not a host: {error}") from None


def _host_and_port(text: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", text)
    if not match or int(match[1]) > 65535:
        raise ValueError('must be HOST:PORT, as in "127.0.0.1:7677"')
    return text


# What may be written, for the JSON Schema. The types below say what it becomes.
_AN_ID = {"type": ["string", "integer"]}
_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
_ONE_OR_MANY = WithJsonSchema({"anyOf": [{"type": "array", "items": _AN_ID}, _AN_ID]})

Seconds = Annotated[float, BeforeValidator(lambda value: seconds(value)), _TEXT_OR_NUMBER]
Period = Annotated[Seconds, Field(gt=0), _TEXT_OR_NUMBER]
LongPeriod = Annotated[Period, BeforeValidator(lambda value: _with_unit(value)), _TEXT_OR_NUMBER]
Retention = Annotated[Period, BeforeValidator(_retention), _TEXT_OR_NUMBER]
DailyOrPause = Annotated[
    Literal["daily"] | float, BeforeValidator(_daily_or_pause), _TEXT_OR_NUMBER
]
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_not_a_flag)]
Positive = Annotated[int, Field(ge=1, le=10**15), BeforeValidator(_not_a_flag)]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_a_flag)]
Id = Annotated[str, BeforeValidator(_text), AfterValidator(_filled), WithJsonSchema(_AN_ID)]
Ids = Annotated[tuple[Id, ...], BeforeValidator(_list), _ONE_OR_MANY]
Folder = Annotated[Path, BeforeValidator(_path)]
Paths = Annotated[tuple[Folder, ...], BeforeValidator(_list), _ONE_OR_MANY]
Hosts = Annotated[
    tuple[Annotated[Id, AfterValidator(_host)], ...], BeforeValidator(_list), _ONE_OR_MANY
]
Command = Annotated[
    tuple[Annotated[str, BeforeValidator(_text)], ...],
    BeforeValidator(_words),
    AfterValidator(_command),
    _ONE_OR_MANY,
]
Secret = Annotated[SecretStr, BeforeValidator(_text), WithJsonSchema(_AN_ID)]
Token = Annotated[SecretStr, AfterValidator(_token)]
Passphrase = Annotated[Secret, AfterValidator(_passphrase)]
ApiToken = Annotated[Token, AfterValidator(_hard_to_guess)]
WebUrl = Annotated[str, AfterValidator(_web_url)]
DatabaseUrl = Annotated[SecretStr, AfterValidator(_database_url)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_pattern)]
HostAndPort = Annotated[Id, AfterValidator(_host_and_port)]


def secrets_in(value: object) -> Iterator[str]:
    """Those of a config, or of any part of it, that are long enough to mask."""
    if isinstance(value, SecretStr) and len(value) >= SHORTEST_SECRET:
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        for part in dict(value).values():
            yield from secrets_in(part)
