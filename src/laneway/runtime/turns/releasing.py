"""Giving up the checkout of a lane that has no turn."""

import time

from laneway.domain.projects import Kept
from laneway.domain.work import Seat
from laneway.runtime.registry import Registry
from laneway.runtime.turns.desks import Desk
from laneway.runtime.turns.open_turn import Queue


async def release(
    registry: Registry, queue: Queue, agent: str, seat: Seat, *, unless_at_work: bool = False
) -> Kept | None:
    """No work is lost, and the next turn gets it all back. None if the lane has no clone."""
    if queue.lane(seat.lane) or Desk(registry.config.state_dir, seat.lane).is_taken:
        return Kept(whole=True)
    now = time.time()
    with queue.closed(seat.lane):
        await registry.agent(agent).release(seat)
        workspaces = registry.workspaces[agent]
        return await workspaces.reclaim(seat, unless_at_work=unless_at_work, unused_since=now)
