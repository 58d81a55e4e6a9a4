"""PostgreSQL's LISTEN and NOTIFY. A signal only says where to look: the tables hold the facts."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec import Struct, json
from sqlalchemy import bindparam, func, select

from laneway.domain.conversation import Address
from laneway.domain.errors import StoreError
from laneway.domain.work import Seat
from laneway.store.sql import engines
from laneway.store.sql.prepared import Prepared
from laneway.store.transaction import Tx

EVERY_NODE = "all"


class TurnChanged(Struct, frozen=True, tag=True):
    """Something new is stored about a turn that the worker runs, or waits for."""

    turn: int


class Answered(Struct, frozen=True, tag=True):
    token: str


class EndBackground(Struct, frozen=True, tag=True):
    """Someone wants what this turn has left running to end."""

    turn: int


class CommandWaits(Struct, frozen=True, tag=True):
    """A chat command is stored for the worker that has its lane."""


class Merged(Struct, frozen=True, tag=True):
    """A lane's pull request. Without this, its clone just keeps the commits as its own."""

    address: Address
    agent: str
    seat: Seat
    commit: str
    into: str


class SlotGranted(Struct, frozen=True, tag=True):
    turn: int


class RosterChanged(Struct, frozen=True, tag=True):
    """A node has come, gone, or changed what it does."""


class ConsoleChanged(Struct, frozen=True, tag=True):
    """Another node has done something that a console shows."""


class TakenBack(Struct, frozen=True, tag=True):
    """A pairing has been revoked, or there are files to erase."""


class MissedSome(Struct, frozen=True, tag=True):
    """Signals may have been lost, so everything needs a look."""


Signal = (
    TurnChanged
    | Answered
    | EndBackground
    | CommandWaits
    | Merged
    | SlotGranted
    | RosterChanged
    | ConsoleChanged
    | TakenBack
    | MissedSome
)

_SECONDS_TO_ANSWER = 3
_NOTIFY = Prepared(select(func.pg_notify(bindparam("channel"), bindparam("payload"))))


def send(tx: Tx, worker: str, signal: Signal) -> None:
    """It leaves when the transaction commits. It must fit 8,000 bytes as JSON."""
    tx.run(_NOTIFY, channel=f"laneway_{worker}", payload=json.encode(signal).decode())


async def is_answering(url: str) -> bool:
    """Whether the server would take a node now. This never blocks, so it can be cancelled."""
    try:
        async with asyncio.timeout(_SECONDS_TO_ANSWER), aclosing(listen(url, EVERY_NODE)) as heard:
            await anext(heard)
            return True
    except (StoreError, TimeoutError):
        return False


async def listen(url: str, worker: str) -> AsyncGenerator[Signal]:
    """The worker's signals, starting with `MissedSome` once it is listening."""
    import psycopg
    from psycopg import sql

    try:
        async with await psycopg.AsyncConnection.connect(
            engines.libpq_url(url), autocommit=True, **engines.POSTGRESQL_SETTINGS
        ) as connection:
            for name in (worker, EVERY_NODE):
                await connection.execute(
                    sql.SQL("LISTEN {}").format(sql.Identifier(f"laneway_{name}"))
                )
            yield MissedSome()
            async for notice in connection.notifies():
                yield json.decode(notice.payload, type=Signal)
    except psycopg.Error as error:
        raise StoreError(f"can't listen to the database: {error}") from error
