"""The status that a platform shows beside a thread, kept in step with the turns there."""

import asyncio
import logging
from collections.abc import Mapping

from msgspec import Struct, field

from laneway.domain.conversation import Address
from laneway.domain.errors import BadFormatError, RefusedError
from laneway.domain.posts import Status
from laneway.domain.turns import Turn
from laneway.runtime.outbound.outlet import Outlet
from laneway.runtime.tasks import Tasks

log = logging.getLogger(__name__)


class _Thread(Struct):
    title: str
    turns: dict[int, Status] = field(default_factory=dict)
    shown: Status | None = None
    sending: asyncio.Task[None] | None = None

    @property
    def status(self) -> Status:
        return (
            "working" if "working" in self.turns.values() else "waiting" if self.turns else "idle"
        )


class Statuses:
    def __init__(self, outlets: Mapping[str, Outlet], tasks: Tasks) -> None:
        self._outlets = outlets
        self._tasks = tasks
        self._threads: dict[Address, _Thread] = {}

    def note(self, turn: Turn, status: Status) -> None:
        """Changes that come faster than the platform takes them are sent as one."""
        at, outlet = turn.address, self._outlets.get(turn.address.account)
        if outlet is None or not (at in self._threads or outlet.has_status(at)):
            return
        # Only the first message gives a title, so that an adapter knows whose deletion voids it.
        is_first = turn.message_id == at.thread and turn.origin == "message" and not turn.parent
        title = turn.text if is_first else ""
        thread = self._threads.setdefault(at, _Thread(title))
        thread.turns[turn.id] = status
        if status == "idle":
            del thread.turns[turn.id]
        if not thread.sending and thread.shown != thread.status:
            thread.sending = self._tasks.spawn(self._send(outlet, at, thread), at=at)

    async def _send(self, outlet: Outlet, at: Address, thread: _Thread) -> None:
        try:
            while thread.shown != thread.status:
                thread.shown = await outlet.set_status(at, lambda: thread.status, thread.title)
        except (RefusedError, BadFormatError) as error:
            log.info("no status at %s: %s", at, error)
            thread.turns.clear()
        finally:
            thread.sending = None
            if not thread.turns:
                del self._threads[at]
