"""The tools, and who is calling them. A caller is who its lane's token says."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from laneway.domain import keys
from laneway.domain.keys import LaneKey
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.tools.access import Access
from laneway.runtime.tools.caller import Caller, ToolError, colleagues
from laneway.runtime.tools.delegation import Delegation
from laneway.runtime.tools.files import Files
from laneway.runtime.tools.reading import Reading
from laneway.runtime.tools.remembering import Remembering
from laneway.runtime.tools.scheduling import Scheduling
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.database import Database

if TYPE_CHECKING:
    from laneway.runtime.publishing.publisher import Publisher


class Toolbox:
    def __init__(
        self,
        db: Database,
        registry: Registry,
        lifecycle: Lifecycle,
        delivery: Delivery,
        tasks: Tasks,
        on_new_schedule: Callable[[], None],
        publisher: Callable[[], "Publisher"],
    ) -> None:
        self.publisher = publisher
        self._registry = registry
        self._queue = lifecycle.queue
        self.access = Access(db)
        self.delegation = Delegation(db, lifecycle, delivery, tasks)
        self.files = Files(db, registry, delivery)
        self.reading = Reading(db)
        self.remembering = Remembering(db, delivery)
        self.scheduling = Scheduling(db, delivery, on_new_schedule)

    def caller_in(self, lane: LaneKey) -> Caller:
        """Between turns there is no owner whose rights a call could use."""
        live = next(iter(self._queue.lane(lane)), None)
        if live and not live.outcome and (run := live.prompted_so_far):
            return Caller(live, run, self._registry.config)
        raise ToolError("These tools work only while your turn is running.")

    def colleagues_of(self, lane: LaneKey) -> str:
        live = next(iter(self._queue.lane(lane)), None)
        return colleagues(self._registry.config, keys.split(lane)[1], live.turn if live else None)
