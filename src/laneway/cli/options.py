"""What every command shares: its options, its config and its database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from laneway.config.load import Secrets
    from laneway.config.schema import Config
    from laneway.store.database import Database
    from laneway.store.transaction import Tx

_LONGEST_ID = 255
ID_RULE = f"must be 1 to {_LONGEST_ID} printable characters"

ConfigPath = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="PATH",
        readable=False,
        help="Default: LANEWAY_CONFIG, a trusted ./laneway.toml, then your config folder.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def is_id(value: str) -> bool:
    return 0 < len(value) <= _LONGEST_ID and value.isprintable()


def checked_id(value: str | None) -> str | None:
    if value is not None and not is_id(value):
        raise typer.BadParameter(ID_RULE)
    return value


def read_config(path: Path | None, *unused_secrets: Secrets) -> Config:
    from laneway.app import default_preset, with_filed_keys
    from laneway.config.load import load_config

    config = load_config(path, default_preset=default_preset, unused_secrets=unused_secrets)
    return config if "agents" in unused_secrets else with_filed_keys(config)


def read_config_offline(path: Path | None) -> Config:
    """For commands that log in nowhere and start no agent."""
    return read_config(path, "accounts", "agents")


def has_database(config: Config) -> bool:
    """False where no gateway has run yet. Looking creates nothing."""
    if config.database or not config.state_dir.is_dir():
        return bool(config.database)
    from laneway.store.sql.engines import SQLITE_FILE

    return (config.state_dir / SQLITE_FILE).exists()


@contextmanager
def existing_database(config: Config) -> Iterator[Database | None]:
    if not has_database(config):
        yield None
        return
    from laneway.store.database import Database

    with Database(config.state_dir, config.database_url) as db:
        yield db


@contextmanager
def existing_state(config: Config, *, writing: bool = False) -> Iterator[Tx | None]:
    with (
        existing_database(config) as db,
        db.transaction(writing=writing) if db else nullcontext() as tx,
    ):
        yield tx
