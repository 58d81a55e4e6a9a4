"""What people have left in force: notes, standing permissions and opened hosts."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from laneway.domain.scopes import Kind, Scope
from laneway.store.talk import notes
from laneway.store.talk.notes import ListedNote
from laneway.store.work import grants, hosts
from laneway.store.work.grants import Grant, ListedGrant
from laneway.store.work.hosts import OpenedHost
from laneway.web.api.common import Here, Id, Limit, Serial

router = APIRouter(prefix="/api", tags=["kept"])

Skipped = Annotated[int, Query(ge=0, le=2**31)]
Text = Annotated[str, Query(max_length=3000, pattern=r"^[^\x00]*$")]


@dataclass(frozen=True, slots=True)
class NotePage:
    """`next` is the `after` of the following page."""

    notes: list[ListedNote]
    next: int | None


@dataclass(frozen=True, slots=True)
class GrantPage:
    grants: list[ListedGrant]
    next: int | None


@dataclass(frozen=True, slots=True)
class HostPage:
    hosts: list[OpenedHost]
    next: int | None


@router.get("/notes")
async def list_notes(here: Here, after: Skipped = 0, limit: Limit = 50) -> NotePage:
    """Those of every audience, the newest first."""
    found = await here.gateway.db.read(notes.page, after, limit + 1)
    return NotePage(found[:limit], after + limit if found[limit:] else None)


@router.delete("/notes/{note}", status_code=204)
async def remove_note(here: Here, note: Serial) -> None:
    """By its `id`. Each lane is told at its next turn."""
    _note_end(here, await here.gateway.db.write(notes.remove_by_id, note))


@router.get("/grants")
async def list_grants(here: Here, after: Skipped = 0, limit: Limit = 50) -> GrantPage:
    """What agents may do without asking, the newest first."""
    found = await here.gateway.db.read(grants.page, after, limit + 1)
    return GrantPage(found[:limit], after + limit if found[limit:] else None)


@router.delete("/grants", status_code=204)
async def withdraw_grant(
    here: Here, agent: Id, place: Text, kind: Kind, subject: Text, owner: Text = ""
) -> None:
    """The agent asks again from now on."""
    grant = Grant(place, agent, owner, Scope(kind, subject))
    _note_end(here, await here.gateway.db.write(grants.end, grant))


@router.get("/hosts")
async def list_hosts(here: Here, after: Skipped = 0, limit: Limit = 50) -> HostPage:
    """Those that people have opened, the newest first. With no `place`, one is open everywhere."""
    found = await here.gateway.db.read(hosts.page, after, limit + 1)
    return HostPage(found[:limit], after + limit if found[limit:] else None)


@router.delete("/hosts", status_code=204)
async def close_host(here: Here, agent: Id, host: Text, place: Text = hosts.EVERYWHERE) -> None:
    """It is closed from each lane's next turn on."""
    _note_end(here, await here.gateway.db.write(hosts.close, agent, place, host))


def _note_end(here: Here, was_there: bool) -> None:
    if not was_there:
        raise HTTPException(404, "That is gone already.")
    here.gateway.changes.note()
