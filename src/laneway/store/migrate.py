"""Bringing a database up to this version's schema."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from laneway.domain.errors import StoreError

# Named here so that an up-to-date database opens without the cost of importing Alembic.
HEAD = "0002"
SCRIPTS = Path(__file__).with_name("migrations")

# A node has a lease, in columns that every format has. A terminal has only its connections. One
# that is brand new, or that waits for our lock, belongs to a process that is starting as we are.
_IN_USE = text("""
    SELECT EXISTS (
        SELECT FROM nodes
        WHERE NOT has_left AND renewed_at > extract(epoch FROM clock_timestamp()) - :lease
    ) OR EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'laneway'
            AND pid <> pg_backend_pid() AND wait_event IS DISTINCT FROM 'advisory'
            AND backend_start < clock_timestamp() - interval '2 seconds'
    )
""")


def stored_format(connection: Connection) -> str | None:
    """None for an empty database."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    version: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if version is not None and version > HEAD:
        raise StoreError(
            f"the database has format {version}, and this laneway reads up to {HEAD}: "
            "install the newer laneway that wrote it"
        )
    return version


def is_postgresql_in_use(connection: Connection) -> bool:
    from laneway.store.cluster.nodes import LEASE_SECONDS

    return bool(connection.scalar(_IN_USE, {"lease": LEASE_SECONDS}))


def refusal(version: str) -> StoreError:
    """A process that goes on with the old format would fail at its next statement."""
    return StoreError(
        f"the database has format {version}, and can't be upgraded to {HEAD} while it is in use. "
        "Stop the older laneway first: the gateway, every node and any `laneway chat`. "
        "`laneway db backup` works meanwhile"
    )


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, HEAD)
