"""The projects, and the room that their checkouts take on this node."""

import asyncio
from dataclasses import dataclass

from cachetools.func import ttl_cache
from fastapi import APIRouter, HTTPException

from laneway.agents.workspaces import disk, inventory
from laneway.agents.workspaces.inventory import Entry
from laneway.config.schema import Config
from laneway.domain import keys
from laneway.runtime.turns.releasing import release
from laneway.web.api.common import Body, Here, Limit
from laneway.web.api.kept import Skipped
from laneway.web.api.sessions import Lane

router = APIRouter(prefix="/api", tags=["projects"])

# Measuring reads every file's size, and an open page asks every few seconds.
_size_of = ttl_cache(maxsize=None, ttl=60)(disk.size_of)


@dataclass(frozen=True, slots=True)
class ProjectSummary:
    name: str
    source: str
    base: str | None
    setup: str | None
    checkouts: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Projects:
    """`checkouts` has the latest used first. `next` is the `after` of their following page."""

    projects: list[ProjectSummary]
    checkouts: list[Entry]
    next: int | None
    bytes: dict[str, int]
    """All the checkouts together, and what belongs to no one lane."""


class Releasing(Body):
    lane: Lane


@router.get("/projects")
async def list_projects(here: Here, after: Skipped = 0, limit: Limit = 50) -> Projects:
    """Sizes are up to a minute old."""
    return await asyncio.to_thread(_survey, here.gateway.config, after, after + limit)


@router.post("/projects/release", status_code=204)
async def release_checkout(here: Here, asked: Releasing) -> None:
    """Give up what git can restore in an idle lane's checkouts. No work is lost."""
    gateway, agent = here.gateway, keys.split(asked.lane)[1]
    seats = await asyncio.to_thread(inventory.seats, gateway.config.state_dir.resolve())
    seat = next((seat for seat in seats if seat.lane == asked.lane), None)
    if seat is None or agent not in gateway.registry.workspaces:
        raise HTTPException(404, "No agent has a checkout for that lane on this node.")
    kept = await release(gateway.registry, gateway.lifecycle.queue, agent, seat)
    _size_of.cache_clear()
    gateway.changes.note()
    if kept and kept.whole:
        raise HTTPException(409, "It stays: it is in use, or holds work that git can't restore.")


def _survey(config: Config, start: int, end: int) -> Projects:
    state_dir = config.state_dir.resolve()
    clones = inventory.clones(state_dir, _size_of)
    projects = []
    for name, table in config.projects.items():
        sizes = [clone.bytes for clone in clones if clone.project == name]
        source = table.url or str(table.path)
        projects.append(
            ProjectSummary(name, source, table.base, table.setup, len(sizes), sum(sizes))
        )
    taken = {"checkouts": sum(clone.bytes for clone in clones)}
    taken |= inventory.shared_sizes(state_dir, _size_of)
    return Projects(projects, clones[start:end], end if clones[end:] else None, taken)
