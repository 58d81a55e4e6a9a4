"""Bringing a database up to this version's schema."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from laneway.domain.errors import StoreError

# Named here so that an up-to-date database opens without the cost of importing Alembic.
HEAD = "0002"
SCRIPTS = Path(__file__).with_name("migrations")


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table("alembic_version"):
        return False
    version = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if version is not None and version > HEAD:
        raise StoreError(
            f"the database has format {version}, and this laneway reads up to {HEAD}: "
            "install the newer laneway that wrote it"
        )
    return bool(version == HEAD)


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, HEAD)
