"""Letting people in."""

from fastapi import APIRouter, HTTPException

from laneway.store.chats import pairing
from laneway.store.chats.pairing import Pairing
from laneway.web.api.common import Body, Here, Id

router = APIRouter(prefix="/api/pairings", tags=["pairing"])

NO_SUCH_CODE = "No request has that code. Writing to the bot gives a new one."


class Acceptance(Body):
    code: Id


@router.get("")
async def list_pairings(here: Here) -> list[Pairing]:
    """Everyone who is paired or, with no `accepted_at`, waiting. Oldest first."""
    return await here.gateway.db.read(pairing.listing)


@router.post("")
async def accept_pairing(here: Here, acceptance: Acceptance) -> Pairing:
    """Let in the person whom the bot gave this code."""
    if (accepted := await here.gateway.db.write(pairing.accept, acceptance.code)) is None:
        raise HTTPException(404, NO_SUCH_CODE)
    here.gateway.changes.note()
    return accepted


@router.delete("/{account}/{sender:path}", status_code=204)
async def revoke_pairing(here: Here, account: Id, sender: Id) -> None:
    """Undo a pairing, or drop a request."""
    if not await here.gateway.db.write(here.gateway.revoker.unpair, account, sender):
        raise HTTPException(404, "That person is neither paired nor waiting.")
    here.gateway.changes.note()
