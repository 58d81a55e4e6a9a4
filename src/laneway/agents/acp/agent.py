"""One configured ACP agent: it finds each lane a process, and keeps a spare one warm."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from laneway.agents.acp.commands import Commands
from laneway.agents.acp.instance import Instance
from laneway.agents.acp.saved import Saved
from laneway.agents.acp.session import Session
from laneway.agents.presets import calling_itself
from laneway.agents.sandbox.cell import Cell
from laneway.agents.starter import Starter
from laneway.agents.workspaces import Folders, View
from laneway.domain.errors import AgentError
from laneway.domain.keys import LaneKey, SessionKey
from laneway.domain.work import Choices, Seat
from laneway.ports import AgentContext

_MOST_SESSIONS_REMEMBERED = 256
# A process that starts beside a lane's first turn, or beside the gateway, slows that down.
_SPARE_AFTER = 1.5
_SPARE_AFTER_TURN = 0.05
# So that an agent which fails to start isn't tried without pause.
_WARM_EVERY = 60


class AcpAgent:
    def __init__(self, starter: Starter, workspaces: Folders) -> None:
        self._starter = starter
        self._spec, self._preset, self._pool = starter.spec, starter.preset, starter.pool
        self._workspaces = workspaces
        self._instances: dict[Instance, asyncio.Task[None]] = {}
        """Each process, oldest first, with the task that waits for its end."""
        self._lanes: dict[LaneKey, tuple[Instance, Session]] = {}
        self._spare: Instance | None = None
        self._latest_choices: Choices | None = None
        self._latest_commands: dict[SessionKey, Commands] = {}
        """By session, because the skills in one audience's folders are no other's to see."""
        self._closed = False
        self._next_spare: asyncio.TimerHandle | None = None
        self._warmed_at = -math.inf

    @asynccontextmanager
    async def open(self, seat: Seat, saved: str | None) -> AsyncIterator[AgentContext]:
        cwd = await self._prepare(seat)
        instance, session = self._held(seat, cwd, saved) or await self._reopen(seat, cwd, saved)
        self._workspaces.attend(seat)
        try:
            if self._spare and not self._spare.closed:
                self._pool.keep_spare(self._spare)
            yield session
        finally:
            instance.rest(session)
            if self._next_spare:
                self._plan_spare(_SPARE_AFTER_TURN)

    def warm(self) -> None:
        """An unused spare still closes in time, so the next has the operator's latest settings."""
        if time.monotonic() - self._warmed_at > _WARM_EVERY:
            self._warmed_at = time.monotonic()
            self._plan_spare(_SPARE_AFTER)

    def secrets(self) -> Collection[str]:
        return self._starter.secrets()

    async def choices(self, seat: Seat) -> Choices:
        if (held := self._lanes.get(seat.lane)) and held[1].opened:
            return held[1].choices
        if self._latest_choices is not None:
            return self._latest_choices
        async with self._trial(seat) as session:
            return session.choices

    async def commands(self, seat: Seat) -> Mapping[str, str]:
        if (held := self._lanes.get(seat.lane)) and held[1].opened:
            return await held[1].commands.settled()
        if (latest := self._latest_commands.get(seat.session)) and latest.is_settled:
            return latest.offered
        async with self._trial(seat) as session:
            return await session.commands.settled()

    async def release(self, seat: Seat) -> None:
        if held := self._lanes.get(seat.lane):
            instance, session = held
            # A turn may have begun since the lane was judged idle.
            if not instance.is_busy(session):
                await instance.remove(session)

    async def close(self) -> None:
        self._closed = True
        if self._next_spare:
            self._next_spare.cancel()
        for instance in self._instances:
            instance.close()
        await asyncio.gather(*map(asyncio.shield, self._instances.values()))
        await self._starter.close()

    @asynccontextmanager
    async def _trial(self, seat: Seat) -> AsyncIterator[Session]:
        """Only a session tells what is on offer, and the lane's own is for its turns to open."""
        cwd = await self._prepare(seat)
        instance, session, rivals = self._admit(replace(seat, tools=None), cwd, None)
        await self._start(instance, session, rivals, None)
        try:
            yield session
        finally:
            instance.drop(session)
            instance.rest(session)

    async def _prepare(self, seat: Seat) -> str:
        cwd = await self._workspaces.prepare(seat)
        await self._starter.freshen_login()
        return str(cwd)

    def _held(self, seat: Seat, cwd: str, saved: str | None) -> tuple[Instance, Session] | None:
        """The lane's live session, if it is the one that is asked for. It is never reloaded."""
        if saved is None or (held := self._lanes.get(seat.lane)) is None:
            return None
        instance, session = held
        if not instance.has(session) or (session.seat, session.cwd) != (seat, cwd):
            return None
        if instance.has_lost(self._workspaces.session_folder(seat)):
            return None
        if saved != session.saved:
            # The two can differ in their running cost, and still be one session.
            asked_for = Saved.parse(saved)
            if asked_for is None or asked_for.id != session.id:
                return None
        session.origin = "kept"
        instance.hold(session)
        return held

    async def _reopen(self, seat: Seat, cwd: str, text: str | None) -> tuple[Instance, Session]:
        saved = Saved.parse(text) if text else None
        # The context would speak of files in a folder where the lane no longer works.
        if saved and saved.cwd != cwd:
            saved = None
        if held := self._lanes.get(seat.lane):
            instance, session = held
            await instance.remove(session)
            # It may still be writing its transcript, in a process that other lanes need.
            if saved and saved.id == session.id and instance.is_stuck(session):
                saved = None

        instance, session = await self._seat(seat, cwd, saved)
        if text and not saved:
            session.origin = "lost"
        return instance, session

    async def _seat(
        self, seat: Seat, cwd: str, saved: Saved | None, *, second_try: bool = False
    ) -> tuple[Instance, Session]:
        instance, session, rivals = self._admit(seat, cwd, saved)
        self._lanes[seat.lane] = instance, session
        try:
            await self._start(instance, session, rivals, saved)
        except AgentError:
            # Processes that start together race to set up the agent's files, and some lose.
            others_started = any(
                not other.closed for other in self._instances if other is not instance
            )
            if second_try or not (others_started and instance.connection.failed_to_start):
                raise
        else:
            return instance, session
        return await self._seat(seat, cwd, saved, second_try=True)

    def _admit(
        self, seat: Seat, cwd: str, saved: Saved | None
    ) -> tuple[Instance, Session, list[Session]]:
        """Nothing here waits, so lanes that open together find each other's starting process."""
        view = self._workspaces.view(seat)
        instance, rivals = self._place_for(seat, view, cwd, saved)
        if instance.cell:
            instance.cell.assign(view, self._workspaces.home(seat))
        # In this order, so that the process is never left empty and closed.
        session = instance.admit(seat, view.session_folder, cwd)
        for rival in rivals:
            instance.drop(rival)
        return instance, session, rivals

    def _place_for(
        self, seat: Seat, view: View, cwd: str, saved: Saved | None
    ) -> tuple[Instance, list[Session]]:
        crowded = None
        for instance in self._instances:
            rivals = (
                None
                if instance is self._spare
                else instance.in_the_way(seat, view.session_folder, cwd, saved)
            )
            if rivals == []:
                return instance, []
            if rivals and crowded is None:
                crowded = instance, rivals
        # In a full pool a new process would push out a whole other one.
        if crowded and self._pool.full:
            return crowded
        store = saved.store if saved else None
        # A spare has opened a database of its own, which doesn't hold the saved context.
        if (spare := self._spare) and not spare.closed and not (store and spare.cell):
            self._spare = None
            return spare, []
        if cell := self._starter.cell():
            cell.assign(view, self._workspaces.home(seat), store)
        return self._launch(cell), []

    async def _start(
        self, instance: Instance, session: Session, rivals: list[Session], saved: Saved | None
    ) -> None:
        try:
            for rival in rivals:
                await instance.remove(rival)
            await instance.ready(session.cwd, self._workspaces.source(session.seat))
            self._require_preset(instance)
            await session.open(saved, instance.store)
        except BaseException:
            instance.rest(session)
            raise
        self._latest_choices = session.choices
        self._latest_commands[session.seat.session] = session.commands
        if len(self._latest_commands) > _MOST_SESSIONS_REMEMBERED:
            del self._latest_commands[next(iter(self._latest_commands))]
        self._plan_spare(_SPARE_AFTER)

    def _plan_spare(self, within: float) -> None:
        loop, planned = asyncio.get_running_loop(), self._next_spare
        if planned is None or planned.when() > loop.time() + within:
            if planned:
                planned.cancel()
            self._next_spare = loop.call_later(within, self._launch_spare)

    def _launch_spare(self) -> None:
        self._next_spare = None
        if self._pool.keeps_spares and (self._spare is None or self._spare.closed):
            # If it can't start, the lane that needs it will hear why.
            with suppress(AgentError):
                self._spare = self._launch(self._starter.cell(), spare=True)
                self._pool.keep_spare(self._spare)

    def _require_preset(self, instance: Instance) -> None:
        """Behind a wrapper script a known agent gets no preset, and most then never ask."""
        known = calling_itself(instance.connection.can.agent_name)
        if (
            known
            and not self._preset.command
            and (instance.cell or self._spec.permissions != "allow")
        ):
            raise AgentError(
                f'Agent {self._spec.name} needs `preset = "{known}"` beside its `command`, '
                "or laneway can't make it ask for permission, nor give it its login."
            )

    def _launch(self, cell: Cell | None, *, spare: bool = False) -> Instance:
        if self._closed:
            raise AgentError(f"Agent {self._spec.name} was shut down.")
        instance = Instance(self._starter, cell, self._forget)
        self._instances[instance] = asyncio.create_task(self._await_end(instance, spare=spare))
        self._instances[instance].add_done_callback(lambda _: self._instances.pop(instance))
        return instance

    async def _await_end(self, instance: Instance, *, spare: bool) -> None:
        if spare and self._preset.rehearses:
            await instance.rehearse()
        await instance.ended()

    def _forget(self, session: Session) -> None:
        lane = session.seat.lane
        if lane in self._lanes and self._lanes[lane][1] is session:
            del self._lanes[lane]
        if lane not in self._lanes:
            self._workspaces.let_go(session.seat)
