"""PostgreSQL's LISTEN and NOTIFY. A signal only says where to look: the tables hold the facts."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from sqlalchemy import bindparam, func, select

from laneway.domain.errors import StoreError
from laneway.store.sql import engines
from laneway.store.sql.prepared import Prepared
from laneway.store.transaction import Tx

EVERY_NODE = "all"

Signal = dict[str, Any]

_SECONDS_TO_ANSWER = 3
_NOTIFY = Prepared(select(func.pg_notify(bindparam("channel"), bindparam("payload"))))


def send(tx: Tx, host: str, signal: Signal) -> None:
    """It leaves when the transaction commits. It must fit 8,000 bytes as JSON."""
    tx.run(_NOTIFY, channel=f"laneway_{host}", payload=json.dumps(signal))


async def is_answering(url: str) -> bool:
    """Whether the server would take a node now. This never blocks, so it can be cancelled."""
    try:
        async with asyncio.timeout(_SECONDS_TO_ANSWER), aclosing(listen(url, EVERY_NODE)) as heard:
            return await anext(heard) is None
    except (StoreError, TimeoutError):
        return False


async def listen(url: str, host: str) -> AsyncGenerator[Signal | None]:
    """The host's signals, after one None once it is listening. Any sent before that are lost."""
    import psycopg
    from psycopg import sql

    try:
        async with await psycopg.AsyncConnection.connect(
            engines.libpq_url(url), autocommit=True, **engines.POSTGRESQL_SETTINGS
        ) as connection:
            for name in (host, EVERY_NODE):
                await connection.execute(
                    sql.SQL("LISTEN {}").format(sql.Identifier(f"laneway_{name}"))
                )
            yield None
            async for notice in connection.notifies():
                yield json.loads(notice.payload)
    except psycopg.Error as error:
        raise StoreError(f"can't listen to the database: {error}") from error
