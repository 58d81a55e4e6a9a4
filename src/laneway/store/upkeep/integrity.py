"""Looking for damage in every page, also in those that no turn has needed lately."""

from sqlalchemy import func, literal_column, select, text

from laneway.domain.errors import DamagedStoreError
from laneway.store.tables import metadata
from laneway.store.transaction import Tx

SQLITE_CHECK = "PRAGMA integrity_check(1)"


def verify(tx: Tx, on_postgresql: bool) -> None:
    """Raise a `DamagedStoreError` if anything can't be read."""
    if on_postgresql:
        # No index holds `ctid`, so counting it reads the table's own pages.
        for table in metadata.tables.values():
            tx.run(select(func.count(literal_column("ctid"))).select_from(table))
    elif (verdict := tx.run(text(SQLITE_CHECK)).scalar_one()) != "ok":
        raise DamagedStoreError(verdict)
