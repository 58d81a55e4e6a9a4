"""One configured ACP agent: it finds each lane a process, and keeps a spare one warm."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from laneway.agents.acp.host import Host
from laneway.agents.acp.saved import Saved
from laneway.agents.acp.session import Session
from laneway.agents.pool import Pool
from laneway.agents.presets import Preset, calling_itself
from laneway.agents.spec import AgentSpec
from laneway.agents.workspaces import Folders, View
from laneway.domain.errors import AgentError
from laneway.domain.keys import LaneKey
from laneway.domain.work import Choices, Seat
from laneway.ports import AgentContext


class AcpAgent:
    def __init__(self, spec: AgentSpec, preset: Preset, workspaces: Folders, pool: Pool) -> None:
        self._spec = spec
        self._preset = preset
        self._workspaces = workspaces
        self._pool = pool
        self._hosts: dict[Host, asyncio.Task[None]] = {}
        """Each process, oldest first, with the task that waits for its end."""
        self._lanes: dict[LaneKey, tuple[Host, Session]] = {}
        self._spare: Host | None = None
        self._latest_choices: Choices | None = None
        self._closed = False

    @asynccontextmanager
    async def open(self, seat: Seat, saved: str | None) -> AsyncIterator[AgentContext]:
        cwd = str(await self._workspaces.prepare(seat))
        host, session = self._held(seat, cwd, saved) or await self._reopen(seat, cwd, saved)
        try:
            if self._spare and not self._spare.closed:
                self._pool.keep_spare(self._spare)
            yield session
        finally:
            host.rest(session)

    async def choices(self, seat: Seat) -> Choices:
        if (place := self._lanes.get(seat.lane)) and place[1].opened:
            return place[1].choices
        if self._latest_choices is not None:
            return self._latest_choices
        # Only a session tells, and the lane's own is not ours to open here.
        cwd = str(await self._workspaces.prepare(seat))
        host, session, rivals = self._admit(replace(seat, tools=None), cwd, None)
        await self._start(host, session, rivals, None)
        host.drop(session)
        host.rest(session)
        return session.choices

    async def release(self, seat: Seat) -> None:
        if place := self._lanes.get(seat.lane):
            host, session = place
            # A turn may have begun since the lane was judged idle.
            if not host.is_busy(session):
                await host.remove(session)

    async def close(self) -> None:
        self._closed = True
        for host in self._hosts:
            host.close()
        await asyncio.gather(*map(asyncio.shield, self._hosts.values()))

    def _held(self, seat: Seat, cwd: str, saved: str | None) -> tuple[Host, Session] | None:
        """The lane's live session, if it is the one that is asked for. It is never reloaded."""
        if saved is None or (place := self._lanes.get(seat.lane)) is None:
            return None
        host, session = place
        if not host.has(session) or (session.seat, session.cwd) != (seat, cwd):
            return None
        if host.has_lost(self._workspaces.view(seat).session_folder):
            return None
        if saved != session.saved:
            # The two can differ in their running cost, and still be one session.
            asked_for = Saved.parse(saved)
            if asked_for is None or asked_for.id != session.id:
                return None
        session.origin = "kept"
        host.hold(session)
        return place

    async def _reopen(self, seat: Seat, cwd: str, text: str | None) -> tuple[Host, Session]:
        saved = Saved.parse(text) if text else None
        # The context would speak of files in a folder where the lane no longer works.
        if saved and saved.cwd != cwd:
            saved = None
        if place := self._lanes.get(seat.lane):
            host, session = place
            await host.remove(session)
            # It may still be writing its transcript, in a process that other lanes need.
            if saved and saved.id == session.id and host.is_stuck(session):
                saved = None

        host, session = await self._seat(seat, cwd, saved)
        if text and not saved:
            session.origin = "lost"
        return host, session

    async def _seat(
        self, seat: Seat, cwd: str, saved: Saved | None, *, second_try: bool = False
    ) -> tuple[Host, Session]:
        host, session, rivals = self._admit(seat, cwd, saved)
        self._lanes[seat.lane] = host, session
        try:
            await self._start(host, session, rivals, saved)
        except AgentError:
            # Processes that start together race to set up the agent's files, and some lose.
            others_started = any(not other.closed for other in self._hosts if other is not host)
            if second_try or not (others_started and host.connection.failed_to_start):
                raise
        else:
            return host, session
        return await self._seat(seat, cwd, saved, second_try=True)

    def _admit(
        self, seat: Seat, cwd: str, saved: Saved | None
    ) -> tuple[Host, Session, list[Session]]:
        """Nothing here waits, so lanes that open together find each other's starting process."""
        view = self._workspaces.view(seat)
        host, rivals = self._place_for(seat, view, cwd, saved)
        if host.cell:
            host.cell.assign(view)
        # In this order, so that the process is never left empty and closed.
        session = host.admit(seat, view.session_folder, cwd)
        for rival in rivals:
            host.drop(rival)
        return host, session, rivals

    def _place_for(
        self, seat: Seat, view: View, cwd: str, saved: Saved | None
    ) -> tuple[Host, list[Session]]:
        crowded = None
        for host in self._hosts:
            rivals = (
                None
                if host is self._spare
                else host.in_the_way(seat, view.session_folder, cwd, saved)
            )
            if rivals == []:
                return host, []
            if rivals and crowded is None:
                crowded = host, rivals
        # In a full pool a new process would push out a whole other one.
        if crowded and self._pool.full:
            return crowded
        store = saved.store if saved else None
        # A spare has opened a database of its own, which doesn't hold the saved context.
        if (spare := self._spare) and not spare.closed and not (store and spare.cell):
            self._spare = None
            return spare, []
        return self._launch(view, store), []

    async def _start(
        self, host: Host, session: Session, rivals: list[Session], saved: Saved | None
    ) -> None:
        try:
            for rival in rivals:
                await host.remove(rival)
            await host.ready()
            self._require_preset(host)
            await session.open(saved, host.store)
        except BaseException:
            host.rest(session)
            raise
        self._latest_choices = session.choices
        if self._pool.keeps_spares and (self._spare is None or self._spare.closed):
            # If it can't start, the lane that needs it will hear why.
            with suppress(AgentError):
                self._spare = self._launch()
                self._pool.keep_spare(self._spare)

    def _require_preset(self, host: Host) -> None:
        """Behind a wrapper script a known agent gets no preset, and most then never ask."""
        known = calling_itself(host.connection.can.agent_name)
        if known and not self._preset.command and (host.cell or self._spec.permissions != "allow"):
            raise AgentError(
                f'Agent {self._spec.name} needs `preset = "{known}"` beside its `command`, '
                "or laneway can't make it ask for permission, nor keep its transcripts apart."
            )

    def _launch(self, view: View | None = None, store: str | None = None) -> Host:
        """With no view, the process is a spare."""
        if self._closed:
            raise AgentError(f"Agent {self._spec.name} was shut down.")
        cell = self._pool.cell(self._spec, self._preset, self._workspaces)
        if cell and view:
            cell.assign(view, store)
        host = Host(self._spec, self._preset, self._pool, cell, self._forget)
        self._hosts[host] = asyncio.create_task(self._await_end(host, spare=view is None))
        self._hosts[host].add_done_callback(lambda _: self._hosts.pop(host))
        return host

    async def _await_end(self, host: Host, *, spare: bool) -> None:
        if spare and self._preset.rehearses:
            await host.rehearse()
        await host.ended()

    def _forget(self, session: Session) -> None:
        lane = session.seat.lane
        if lane in self._lanes and self._lanes[lane][1] is session:
            del self._lanes[lane]
