"""What a message does to the same person's earlier turn at the same address."""

import asyncio
from collections.abc import Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from laneway.domain.errors import AgentError
from laneway.domain.history import compose_correction
from laneway.domain.turns import Outcome, Turn
from laneway.domain.work import Prompt
from laneway.ports import AgentContext
from laneway.runtime.running.ticket import Ticket
from laneway.store.database import Database
from laneway.store.work import turns


async def cut_in(db: Database, ticket: Ticket, lane: Sequence[Ticket]) -> None:
    """Steer or interrupt the lane's running turn, if this one asks to and may."""
    mode, head = ticket.turn.options.mid_run, lane[0]
    if mode not in ("steer", "interrupt") or head is ticket or not head.started:
        return
    ahead = takewhile(lambda other: other is not ticket, lane)
    if not all(ticket.turn.continues(other.turn) for other in ahead):
        return
    if mode == "interrupt":
        head.stop(Outcome("cancelled", "I stopped that, and moved on to your new message."))
    elif not ticket.turn.attachments and await _steer(db, head, ticket.turn):
        ticket.stop(Outcome("steered", "I passed that to the running turn.", head.turn.id))


async def _steer(db: Database, head: Ticket, turn: Turn) -> bool:
    context = await asyncio.shield(head.context)
    if context is None or head.outcome:
        return False
    # Stored first, or after a crash it would run as if the agent had never seen it.
    await db.insist(turns.mark_steering, turn, head.turn.id)
    if not head.outcome and await _correct(head, context, turn):
        return True
    await db.insist(turns.mark_steering, turn, None)
    return False


async def _correct(head: Ticket, context: AgentContext, turn: Turn) -> bool:
    # Noted first, because the turn may end and write its history before the agent confirms.
    head.corrections.append(turn.text)
    try:
        taken = await context.steer(Prompt(compose_correction(turn)))
    except AgentError:
        taken = False
    if not taken:
        head.corrections.remove(turn.text)
    return taken


def collect(ticket: Ticket, lane: Sequence[Ticket]) -> list[Ticket]:
    """Take in the messages that the same person queued straight behind this one."""

    def belongs(other: Ticket) -> bool:
        return other.turn.options.mid_run == "collect" and other.turn.continues(ticket.turn)

    merged = Outcome("merged", "I'll answer this together with your last message.", ticket.turn.id)
    taken = [other for other in takewhile(belongs, islice(lane, 1, None)) if other.stop(merged)]
    if taken:
        parts = [ticket.turn, *(other.turn for other in taken)]
        ticket.turn = replace(
            ticket.turn,
            text="\n\n".join(part.text for part in parts),
            attachments=tuple(file for part in parts for file in part.attachments),
            quote="\n".join(dict.fromkeys(part.quote for part in parts if part.quote)),
        )
    return taken
