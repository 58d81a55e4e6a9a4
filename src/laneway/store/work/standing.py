"""What people have left in force, grants and opened hosts, by where they were allowed to."""

from collections.abc import Callable

from msgspec import convert
from sqlalchemy import bindparam, delete, select

from laneway.domain.conversation import Conversation
from laneway.store.tables import grants, opened_hosts
from laneway.store.transaction import Tx


def end_unless(tx: Tx, is_allowed: Callable[[Conversation], bool]) -> None:
    """A host that an admin opened for all conversations is the operator's, and stays."""
    for table in (grants, opened_hosts):
        key = list(table.primary_key)
        ended = [
            {f"its_{column.name}": value for column, value in zip(key, values, strict=True)}
            for asked_in, *values in tx.run(select(table.c.asked_in, *key)).all()
            if asked_in and not is_allowed(convert(asked_in, Conversation))
        ]
        this = [column == bindparam(f"its_{column.name}") for column in key]
        tx.run_each(delete(table).where(*this), ended)
