"""What a thread's page shows beside its messages: its changes and its pull requests."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException

from laneway.domain import keys
from laneway.domain.errors import LanewayError
from laneway.domain.pulls import CheckState
from laneway.domain.work import Seat
from laneway.ports import LinksBack
from laneway.runtime.gateway import Gateway
from laneway.store.talk import lane_state
from laneway.store.talk.lane_state import LaneState
from laneway.store.work.branches import Branch
from laneway.web.api.common import Here
from laneway.web.api.sessions import Lane, Session
from laneway.web.open_threads import CHAT

router = APIRouter(prefix="/api/sessions/{key}/lanes/{lane}", tags=["lanes"])

_MOST_BRANCHES = 5
_LONGEST_PATCH = 1_000_000


@dataclass(frozen=True, slots=True)
class LaneFacts:
    address: str
    chat_thread: str | None
    """Its name in `/api/chat`, if it is one of those."""
    last_entry: int | None
    has_project: bool
    pushed_at: float | None


@dataclass(frozen=True, slots=True)
class LinkBack:
    url: str | None


@dataclass(frozen=True, slots=True)
class Changes:
    text: str
    """Markdown, as `!diff` gives it."""
    whole: str | None
    """The patch, where `text` has only a part of it, up to a megabyte."""


@dataclass(frozen=True, slots=True)
class Pull:
    number: int
    url: str
    title: str
    state: str


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    state: CheckState
    url: str


@dataclass(frozen=True, slots=True)
class PushedBranch:
    name: str
    pull: Pull | None
    checks: list[Check]
    problem: str | None
    """Why the forge couldn't be asked, as Markdown."""


@dataclass(frozen=True, slots=True)
class _Found:
    agent: str
    place: str
    seat: Seat
    state: LaneState


async def _find(here: Here, key: Session, lane: Lane) -> _Found:
    agent, place = keys.parse_session_key(key)[0], lane.split(":", 2)[2]
    state = await here.gateway.db.read(lane_state.find, agent, place)
    if state is None:
        raise HTTPException(404, "That lane has no turn, or none that is still kept.")
    return _Found(agent, place, Seat(key, keys.lane_key(agent, place), topic=state.topic), state)


Found = Annotated[_Found, Depends(_find)]


@router.get("")
async def get_lane(here: Here, found: Found) -> LaneFacts:
    state, workspaces = found.state, here.gateway.registry.workspaces.get(found.agent)
    return LaneFacts(
        str(state.address),
        state.address.thread if state.address.whole_chat == CHAT else None,
        state.last_entry,
        has_project=bool(workspaces and workspaces.project(found.seat)),
        pushed_at=max((branch.pushed_at for branch in state.pushed), default=None),
    )


@router.get("/link")
async def get_link(here: Here, found: Found) -> LinkBack:
    """Where its latest request is in its chat, if the platform has links to that."""
    at, outlets = found.state.address, here.gateway.registry.outlets
    platform = outlets[at.account].platform if at.account in outlets else None
    if not isinstance(platform, LinksBack):
        return LinkBack(None)
    return LinkBack(await platform.link_to(at, found.state.message_id))


@router.get("/changes")
async def get_changes(here: Here, found: Found) -> Changes:
    """What the lane has changed, committed or not."""
    gateway = here.gateway
    coordination = gateway.coordination
    worker = await gateway.db.read(coordination.worker_of_lane, found.agent, found.place)
    if worker != coordination.worker:
        raise HTTPException(409, "Its checkout is on another node. Send `!diff` in the thread.")
    gateway.registry.agent(found.agent)  # This raises for an agent that can't run here.
    diff = await gateway.registry.workspaces[found.agent].diff(found.seat)
    mask = gateway.registry.mask()
    patch = diff.patch if diff.patch and len(diff.patch) <= _LONGEST_PATCH else None
    whole = mask.file(patch).decode(errors="replace") if patch else None
    return Changes(mask.markdown(diff.text), whole)


@router.get("/branches")
async def list_branches(here: Here, found: Found) -> list[PushedBranch]:
    """The last five that it has pushed, as their forge has them now."""
    latest = found.state.pushed[-_MOST_BRANCHES:]
    return await asyncio.gather(*(_as_it_is_now(here.gateway, branch) for branch in latest))


async def _as_it_is_now(gateway: Gateway, branch: Branch) -> PushedBranch:
    pull, checks, problem = None, [], None
    try:
        if forge := gateway.forge_of(branch):
            head = branch.head
            if branch.number:
                now = await forge.pull_request(branch.number)
                pull, head = Pull(now.number, now.url, now.title, now.state), now.head
            checks = [Check(*check) for check in await forge.checks(head)]
    except LanewayError as error:
        problem = str(error)
    return PushedBranch(branch.name, pull, checks, problem)
