"""Prepared statements on PostgreSQL. The server works on one while the next is being made.

psycopg has a pipeline of its own, but between statements that leaves the server in the middle of
a request, where no timeout ends a frozen node's transaction. Here each statement is a whole one.
"""

import itertools
import select
from collections.abc import Callable
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGconn, PGresult
from sqlalchemy import Connection

from laneway.store.sql.prepared import Plan, Prepared, Rows, arranger, wrapped

_numbers = itertools.count()


class Request(NamedTuple):
    sql: str
    results: list[PGresult]
    """Empty until the pipeline has caught up."""


class Pipeline:
    """The requests on a connection, which nothing else may use until `catch_up` has returned."""

    def __init__(self, connection: Connection) -> None:
        link: Any = connection.connection.driver_connection
        self._connection = connection
        self._link: psycopg.Connection[Any] = link
        self._libpq: PGconn = self._link.pgconn
        self._unanswered: list[Request] = []

    def prepare(self, sql: str, types: tuple[int, ...]) -> bytes:
        """Gives a name for the statement, which lasts as long as the connection."""
        name = f"laneway_{next(_numbers)}".encode()
        self._send(sql, self._libpq.send_prepare, name, sql.encode(), types)
        self.catch_up()
        return name

    def execute(self, sql: str, name: bytes, values: object, formats: object) -> Request:
        has_begun = self._unanswered or self._libpq.transaction_status != TransactionStatus.IDLE
        if not (has_begun or self._link.autocommit):
            self._send("BEGIN", self._libpq.send_query_params, b"BEGIN", None)
        return self._send(sql, self._libpq.send_query_prepared, name, values, formats)

    def catch_up(self) -> None:
        """Wait until the server has answered every request, and raise the first error."""
        if not self._unanswered:
            return
        requests, self._unanswered = self._unanswered, []
        failure: tuple[str, psycopg.Error] | None = None
        try:
            for sql, results in requests:
                while (result := self._next_result()).status != ExecStatus.PIPELINE_SYNC:
                    if result.status == ExecStatus.FATAL_ERROR:
                        failure = failure or (sql, error_from_result(result))
                    results.append(result)
            self._libpq.exit_pipeline_mode()
        except BaseException as error:
            self._connection.invalidate(error)
            if not isinstance(error, psycopg.Error):
                raise
            # The server may have said why it hung up.
            failure = failure or (requests[0].sql, error)
        if failure:
            raise wrapped(self._connection, *failure)

    def _send(self, sql: str, send: Callable[..., None], *arguments: object) -> Request:
        try:
            self._libpq.enter_pipeline_mode()
            send(*arguments)
            self._libpq.pipeline_sync()
            while self._libpq.flush():
                self._wait_for(select.POLLIN | select.POLLOUT)
        except psycopg.Error as error:
            self._unanswered.clear()
            self._connection.invalidate(error)
            raise wrapped(self._connection, sql, error) from error
        self._unanswered.append(request := Request(sql, []))
        return request

    def _next_result(self) -> PGresult:
        while True:
            if self._libpq.is_busy():
                self._wait_for(select.POLLIN)
            elif result := self._libpq.get_result():
                return result
            elif self._libpq.status == ConnStatus.BAD:
                raise psycopg.OperationalError("the connection is lost")

    def _wait_for(self, events: int) -> None:
        socket = select.poll()
        socket.register(self._libpq.socket, events)
        socket.poll()
        self._libpq.consume_input()


class PostgresqlPlan(Plan):
    def __init__(self, prepared: Prepared, connection: Connection, names: list[str]) -> None:
        super().__init__(prepared, connection, names)
        self._order = list(dict.fromkeys(self._compiled.bind_names.values()))
        places = {name: f"${place}" for place, name in enumerate(self._order, 1)}
        self._sql = self._compiled.string % places
        self._arrange = arranger(self._order)
        self._formats = [PyFormat.AUTO] * len(self._order)
        self._convert = Transformer(connection.connection.driver_connection)
        self._names: dict[tuple[int, ...], bytes] = {}
        """The server keeps the statement apart for each choice of types."""

    def run(self, pipeline: Pipeline, values: dict[str, Any]) -> Rows:
        """It waits only for a statement that gives rows."""
        convert = self._convert
        dumped = convert.dump_sequence(self._arrange(self._bind(values)), self._formats)
        if (types := convert.types or ()) not in self._names:
            self._names[types] = pipeline.prepare(self._sql, types)
        request = pipeline.execute(self._sql, self._names[types], dumped, convert.formats)
        if not self._columns:
            return _Unread(pipeline, request)
        pipeline.catch_up()
        convert.set_pgresult(result := request.results[0])
        rows = Rows(convert.load_rows(0, result.ntuples, tuple))
        rows.rowcount = len(rows)
        return rows


class _Unread(Rows):
    """Of a statement that gives no rows. Only asking how many it has changed waits for it."""

    def __init__(self, pipeline: Pipeline, request: Request) -> None:
        self._pipeline, self._request = pipeline, request

    @property
    def rowcount(self) -> int:  # type: ignore[override]
        self._pipeline.catch_up()
        return self._request.results[0].command_tuples or 0
