"""One running process of an ACP agent: who fits, who is idle, and when it closes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from laneway.agents.acp.connection import Connection
from laneway.agents.acp.rpc import RpcError, text_of
from laneway.agents.acp.saved import Saved
from laneway.agents.acp.session import Session
from laneway.agents.idle import Idle
from laneway.agents.sandbox.cell import Cell
from laneway.agents.starter import Starter
from laneway.domain.errors import AgentError
from laneway.domain.keys import LaneKey, SessionKey
from laneway.domain.work import Seat

CLOSE_TIMEOUT = 2.0
_LANES_PER_PROCESS = 32


class Instance:
    def __init__(
        self, starter: Starter, cell: Cell | None, gone: Callable[[Session], None]
    ) -> None:
        """`gone` is told of each session once it may be loaded somewhere else."""
        spec, preset, pool = starter.spec, starter.preset, starter.pool
        self.closed = False
        self.cell = cell
        self.serves: Path | None = None
        """The session folder of its first lane."""
        self._spec, self._preset, self._pool, self._gone = spec, preset, pool, gone
        self._capacity = spec.lanes_per_process or (
            1 if preset.shares == "never" else _LANES_PER_PROCESS
        )
        self._most_served = max(preset.lanes_in_life, spec.lanes_per_process or 0)
        self._served: set[LaneKey] = set()
        self._first_session: SessionKey | None = None
        self._sessions: set[Session] = set()
        self._busy: set[Session] = set()
        self._idle = Idle[Session](pool.close_after, self._expire)
        self._leaving: dict[Session, asyncio.Task[None]] = {}
        self._unclosed: list[str | None] = []
        """Sessions that laneway is done with, but that the agent may still hold."""
        self._stuck: set[Session] = set()
        """Those that would not stop. The process ends as soon as no other lane needs it."""
        process = starter.start(cell)
        self.connection = Connection(process, preset.login, self._tokens, self.close)

    @property
    def store(self) -> str | None:
        return self.cell.store_name if self.cell else None

    def has_lost(self, session_folder: Path) -> bool:
        return self.cell is not None and self.cell.has_lost(session_folder)

    def in_the_way(
        self, seat: Seat, session_folder: Path, cwd: str, saved: Saved | None
    ) -> list[Session] | None:
        """The idle sessions that must go before this lane fits. None if it can't fit."""
        if self.closed or self._stuck or (saved and saved.id in self._unclosed):
            return None
        if self._spec.lanes_per_process is None and self.serves != session_folder:
            return None
        if saved and saved.store and self.store not in (None, saved.store):
            return None
        if len(self._served) >= self._most_served and seat.lane not in self._served:
            return None
        rivals = self._must_go_for(cwd)
        # Last, because it asks the disk, and a new lane may try every process.
        return None if rivals is None or self.has_lost(session_folder) else rivals

    def admit(self, seat: Seat, session_folder: Path, cwd: str) -> Session:
        """Reserve a place, and hold it. The session is not open yet."""
        self.serves = self.serves or session_folder
        self._first_session = self._first_session or seat.session
        self.connection.mixed |= self._first_session != seat.session
        session = Session(
            self.connection, self.cell, seat, cwd, self._spec, self._preset, self.remove
        )
        self._served.add(seat.lane)
        self._sessions.add(session)
        self.hold(session)
        return session

    async def ready(self, cwd: str) -> None:
        """Wait until the process answers, and sees the folders of the lanes that it has taken."""
        await self.connection.ready()
        try:
            if self.cell:
                await self.cell.widen()
                self.cell.adopt_project(Path(cwd))
        except OSError as error:
            raise AgentError(f"Agent {self._spec.name} can't start: {error}") from error

    async def rehearse(self) -> None:
        """Open and close an empty session. Whatever fails here, a lane will hear of for itself."""
        connection, params = self.connection, {"cwd": str(self._pool.lobby), "mcpServers": []}
        with suppress(RpcError, AgentError):
            await connection.ready()
            if self.serves is None and connection.can.close:
                opened = await connection.call("session/new", params)
                empty = {"sessionId": text_of(opened.get("sessionId"))}
                await connection.call("session/close", empty)

    def has(self, session: Session) -> bool:
        return session in self._sessions

    def is_busy(self, session: Session) -> bool:
        return session in self._busy

    def is_stuck(self, session: Session) -> bool:
        return session in self._stuck and not self.closed

    def hold(self, session: Session) -> None:
        self._idle.discard(session)
        self._busy.add(session)
        self._pool.hold(self)

    def rest(self, session: Session) -> None:
        self._busy.discard(session)
        if session in self._sessions:
            if self._stuck or session.prompting or not session.opened:
                self.drop(session)
            else:
                self._idle.add(session)
                if len(self._idle) > self._preset.idle_lanes:
                    self._idle.expire_oldest()
        if not self._busy and not self.closed:
            self._pool.rest(self)

    def drop(self, session: Session) -> None:
        """Start getting rid of a session, and of the process too if no other needs it."""
        if session not in self._sessions:
            return
        session.mute()
        self._sessions.remove(session)
        self._idle.discard(session)
        task = self._leaving[session] = asyncio.create_task(self._close_session(session))
        task.add_done_callback(lambda _: self._leaving.pop(session))
        if not self._sessions:
            self.close()

    async def remove(self, session: Session) -> None:
        """Drop a session, and wait until the agent has let go of it."""
        self.drop(session)
        if task := self._leaving.get(session):
            await asyncio.shield(task)

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self._pool.leave(self)
        self._idle.clear()
        self.connection.end(f"Agent {self._spec.name} was shut down.")
        for session in list(self._sessions):
            self.drop(session)

    async def ended(self) -> None:
        await self.connection.ended()
        await asyncio.gather(*map(asyncio.shield, self._leaving.values()))
        for session in self._stuck:
            self._gone(session)

    def _must_go_for(self, cwd: str) -> list[Session] | None:
        rivals = []
        if self._preset.shares == "across folders":
            rivals = [session for session in self._sessions if session.cwd == cwd]
        if not rivals and len(self._sessions) + len(self._unclosed) < self._capacity:
            return []
        if self._capacity == 1 or not self.connection.can.close or not self._idle:
            return None
        rivals = rivals or [next(iter(self._idle))]
        return rivals if self._busy.isdisjoint(rivals) else None

    def _expire(self, session: Session) -> None:
        # Dropping what the agent can't close frees nothing, and its lane would have to move.
        if self.connection.can.close:
            self.drop(session)

    async def _close_session(self, session: Session) -> None:
        if not self.closed and not await self._ask_to_close(session):
            self._unclosed.append(session.id)
        if session.prompting and not self.closed:
            self._stuck.add(session)
            for other in self._sessions - self._busy:
                self.drop(other)
        if self.closed:
            await self.connection.ended()
        if not self.is_stuck(session):
            self._gone(session)

    async def _ask_to_close(self, session: Session) -> bool:
        # A load that was given up on could still finish after the close.
        if session.opened and self.connection.can.close:
            with suppress(RpcError, AgentError):
                params = {"sessionId": session.id}
                await self.connection.call("session/close", params, CLOSE_TIMEOUT)
                return True
        return False

    def _tokens(self) -> list[str]:
        sessions = (*self._sessions, *self._leaving)
        return [session.seat.tools.token for session in sessions if session.seat.tools]
