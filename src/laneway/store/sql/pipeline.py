"""Prepared statements on PostgreSQL. One that gives no rows travels with the next that does.

psycopg has a pipeline of its own, but that sends each statement as part of an unfinished request,
and in the middle of a request no timeout ends a frozen node's transaction. Here, nothing leaves
until its request is whole.
"""

import itertools
import select
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection

from laneway.store.sql.prepared import Plan, Prepared, Rows, wrapped

# libpq starts to send by itself at 8 KiB.
_LARGEST_REQUEST = 6000
_BYTES_BESIDE_VALUES = 300

_numbers = itertools.count()


class Pipeline:
    """What has yet to be sent on a connection. Nothing else may use that until `catch_up`."""

    def __init__(self, connection: Connection) -> None:
        link: Any = connection.connection.driver_connection
        self._connection = connection
        self._link: psycopg.Connection[Any] = link
        self._line = self._link.pgconn
        self._unsent: list[tuple[str, Callable[[], None]]] = []
        self._size = 0
        self._results: list[PGresult] = []
        """Of the statements that are unsent now, once they have been answered."""

    def prepare(self, sql: str, types: tuple[int, ...]) -> bytes:
        """Gives a name for the statement, which lasts as long as the connection."""
        name = f"laneway_{next(_numbers)}".encode()
        self.catch_up()
        self._unsent.append((sql, partial(self._line.send_prepare, name, sql.encode(), types)))
        self.catch_up()
        return name

    def execute(self, sql: str, name: bytes, values: Any, formats: Any) -> Callable[[], PGresult]:
        """Gives a way to wait for the result."""
        size = _BYTES_BESIDE_VALUES + sum(map(len, filter(None, values)))
        if self._size + size > _LARGEST_REQUEST:
            self.catch_up()
        is_outside = not self._unsent and self._line.transaction_status == TransactionStatus.IDLE
        if is_outside and not self._link.autocommit:
            self._unsent.append(("BEGIN", partial(self._line.send_query_params, b"BEGIN", None)))
        self._unsent.append((sql, partial(self._line.send_query_prepared, name, values, formats)))
        self._size += size
        return partial(self._result, self._results, len(self._unsent) - 1)

    def catch_up(self) -> None:
        """Send the statements as one request, wait for the answers, and raise the first error."""
        if not self._unsent:
            return
        statements, results = self._unsent, self._results
        self._unsent, self._results, self._size = [], [], 0
        failure: tuple[str, BaseException] | None = None
        try:
            self._send(statements)
            for result in self._answers():
                if result.status == ExecStatus.FATAL_ERROR and not failure:
                    sql, _ = statements[min(len(results), len(statements) - 1)]
                    failure = sql, error_from_result(result)
                results.append(result)
        except BaseException as error:
            self._connection.invalidate(error)
            if not isinstance(error, psycopg.Error):
                raise
            # The server may have said why it hung up.
            failure = failure or (statements[0][0], error)
        if failure:
            raise wrapped(self._connection, *failure)

    def _result(self, results: list[PGresult], index: int) -> PGresult:
        self.catch_up()
        return results[index]

    def _send(self, statements: list[tuple[str, Callable[[], None]]]) -> None:
        self._line.enter_pipeline_mode()
        for _, send in statements:
            send()
        self._line.pipeline_sync()
        while self._line.flush():
            self._wait_for(select.POLLIN | select.POLLOUT)

    def _answers(self) -> Iterator[PGresult]:
        while True:
            while self._line.is_busy():
                self._wait_for(select.POLLIN)
            if (result := self._line.get_result()) is None:
                if self._line.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection is lost")
            elif result.status == ExecStatus.PIPELINE_SYNC:
                self._line.exit_pipeline_mode()
                return
            else:
                yield result

    def _wait_for(self, events: int) -> None:
        socket = select.poll()
        socket.register(self._line.socket, events)
        socket.poll()
        self._line.consume_input()


class PostgresqlPlan(Plan):
    def __init__(self, prepared: Prepared, connection: Connection, names: list[str]) -> None:
        super().__init__(prepared, connection, names)
        self._order = list(dict.fromkeys(self._compiled.bind_names.values()))
        places = {name: f"${place}" for place, name in enumerate(self._order, 1)}
        self._sql = self._compiled.string % places
        self._formats = [PyFormat.AUTO] * len(self._order)
        self._convert = Transformer(connection.connection.driver_connection)
        self._names: dict[tuple[int, ...], bytes] = {}
        """The server keeps the statement apart for each choice of types."""

    def run(self, pipeline: Pipeline, values: dict[str, Any]) -> Rows:
        """It waits only for a statement that gives rows."""
        bound, convert = self._bind(values), self._convert
        dumped = convert.dump_sequence([bound[name] for name in self._order], self._formats)
        if (types := convert.types or ()) not in self._names:
            self._names[types] = pipeline.prepare(self._sql, types)
        result = pipeline.execute(self._sql, self._names[types], dumped, convert.formats)
        if not self._columns:
            return _Unread(result)
        convert.set_pgresult(found := result())
        rows = Rows(convert.load_rows(0, found.ntuples, tuple))
        rows.rowcount = len(rows)
        return rows


class _Unread(Rows):
    """Of a statement that gives no rows. Only asking how many it has changed waits for it."""

    def __init__(self, result: Callable[[], PGresult]) -> None:
        self._result = result

    @property
    def rowcount(self) -> int:  # type: ignore[override]
        return self._result().command_tuples or 0
