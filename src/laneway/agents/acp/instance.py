"""One running process of an ACP agent: who fits, who is idle, and when it closes."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from laneway.agents import jobs
from laneway.agents.acp.connection import Connection
from laneway.agents.acp.rpc import RpcError, text_of
from laneway.agents.acp.saved import Saved
from laneway.agents.acp.session import Session
from laneway.agents.idle import Idle
from laneway.agents.jobs import Job, Jobs
from laneway.agents.pool import Worth
from laneway.agents.sandbox.cell import Cell
from laneway.agents.starter import Starter
from laneway.domain.errors import AgentError
from laneway.domain.keys import LaneKey, SessionKey
from laneway.domain.work import Closing, Seat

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
        self._idle = Idle[Session](pool.close_after, lambda one: self._expire(one, "idle"))
        self._resting: dict[Session, Callable[[], None]] = {}
        """Those whose prompts wait for a person, each with what to call before it is dropped."""
        self._jobs: dict[Session, list[Jobs]] = {}
        self._leaving: dict[Session, asyncio.Task[None]] = {}
        self._unclosed: list[str | None] = []
        """Sessions that laneway is done with, but that the agent may still hold."""
        self._stuck: set[Session] = set()
        """Those that would not stop. The process ends as soon as no other lane needs it."""
        process = starter.start(cell)
        self._pid = process.pid
        self.connection = Connection(process, preset.login, self._tokens, self.close)

    @property
    def store(self) -> str | None:
        return self.cell.store_name if self.cell else None

    @property
    def worth(self) -> Worth:
        return max(map(self._worth_of, self._sessions), default=Worth.NOTHING)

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
        session = Session(self.connection, self.cell, seat, cwd, self._spec, self._preset, self)
        self._served.add(seat.lane)
        self._sessions.add(session)
        self.hold(session)
        return session

    async def ready(self, cwd: str, source: Path | None) -> None:
        """Wait until the process answers, and sees the folders of the lanes that it has taken."""
        await self.connection.ready()
        try:
            if self.cell:
                await self.cell.widen()
                self.cell.adopt_project(Path(cwd), source)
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
        return session in self._busy or session in self._resting

    def is_stuck(self, session: Session) -> bool:
        return session in self._stuck and not self.closed

    def hold(self, session: Session) -> None:
        self._idle.discard(session)
        self._busy.add(session)
        self._pool.hold(self)

    def rest(self, session: Session) -> None:
        self._busy.discard(session)
        if session in self._sessions:
            is_at_work = session.prompting and session not in self._resting
            if self._stuck or is_at_work or not session.opened:
                self.drop(session)
            else:
                self._idle.add(session)
                if len(self._idle) > self._preset.idle_lanes:
                    self._expire(self._cheapest(), "room")
        if not self._busy and not self.closed:
            self._pool.rest(self)

    @contextmanager
    def resting(self, session: Session, on_closing: Callable[[], None]) -> Iterator[None]:
        if self.has(session):
            self._resting[session] = on_closing
            self.rest(session)
        try:
            yield
        finally:
            # Unless its prompt has ended meanwhile, and its turn has let go of it.
            if self._resting.pop(session, None) and session.prompting:
                self.hold(session)

    async def left_running(self, session: Session) -> Jobs | None:
        found = await asyncio.to_thread(jobs.below, self._pid)
        known = {job.id for turns in self._jobs.values() for one in turns for job in one.jobs}
        new = [job for job in found if job.id not in known and self._is_from(session, job)]
        if not (new and self.has(session)):
            return None
        earlier = [one for one in self._jobs.get(session, ()) if one.commands]
        self._jobs[session] = [*earlier, left := Jobs(new)]
        return left

    def drop(self, session: Session, why: Closing = "closed") -> None:
        """Start getting rid of a session, and of the process too if no other needs it."""
        if session not in self._sessions:
            return
        if on_closing := self._resting.pop(session, None):
            on_closing()
        left = self._jobs.pop(session, [])
        for one in left:
            one.note_closing(why)
        session.mute()
        self._sessions.remove(session)
        self._idle.discard(session)
        closing = self._close_session(session, left, was_resting=on_closing is not None)
        task = self._leaving[session] = asyncio.create_task(closing)
        task.add_done_callback(lambda _: self._leaving.pop(session))
        if not self._sessions:
            self.close()

    async def remove(self, session: Session) -> None:
        """Drop a session, and wait until the agent has let go of it."""
        self.drop(session)
        if task := self._leaving.get(session):
            await asyncio.shield(task)

    def close(self, why: Closing = "closed") -> None:
        if self.closed:
            return
        self.closed = True
        self._pool.leave(self)
        self._idle.clear()
        self.connection.end(f"Agent {self._spec.name} was shut down.")
        for session in list(self._sessions):
            self.drop(session, why)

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
        rivals = rivals or [self._cheapest()]
        # A new process pushes out whatever is cheapest in the whole pool.
        return None if any(one in self._busy or self._worth_of(one) for one in rivals) else rivals

    def _worth_of(self, session: Session) -> Worth:
        if any(one.commands for one in self._jobs.get(session, ())):
            return Worth.BACKGROUND_WORK
        return Worth.A_PROMPT if session in self._resting else Worth.NOTHING

    def _cheapest(self) -> Session:
        # As a rule it is the one that has been idle longest, so most needn't be looked at.
        worthless = (session for session in self._idle if not self._worth_of(session))
        return next(worthless, None) or min(self._idle, key=self._worth_of)

    def _is_from(self, session: Session, job: Job) -> bool:
        """By its folder, or else by its words. In doubt it is left to whichever lane ends last."""
        there = [one for one in self._sessions if job.cwd.is_relative_to(one.cwd)]
        possible = there or self._sessions
        rivals = [one for one in possible if one.prompting and one.calls]

        def names_it(one: Session) -> bool:
            return any(job.command in title for title in one.calls)

        # A command's words must never be shown to another audience on a guess.
        is_in_own_folder = {one.seat.session for one in there} == {session.seat.session}
        if self.connection.mixed and not (is_in_own_folder or names_it(session)):
            return False
        is_plain = names_it(session) and not any(map(names_it, rivals))
        return session in possible and (not rivals or is_plain)

    def _expire(self, session: Session, why: Closing) -> None:
        self._idle.discard(session)
        # Dropping what the agent can't close frees nothing, and its lane would have to move.
        if self.connection.can.close:
            self.drop(session, why)

    async def _close_session(
        self, session: Session, left: list[Jobs], *, was_resting: bool
    ) -> None:
        if was_resting and not self.closed:
            await session.stopped()
        if not self.closed and not await self._ask_to_close(session):
            self._unclosed.append(session.id)
        if session.prompting and not self.closed:
            self._stuck.add(session)
            for other in self._sessions - self._busy:
                self.drop(other)
        if self.closed:
            await self.connection.ended()
        for one in left:
            await one.end()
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
