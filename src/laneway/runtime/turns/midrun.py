"""What a message does to the same person's earlier turn at the same address."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from laneway.domain.errors import AgentError
from laneway.domain.history import compose_correction
from laneway.domain.turns import Outcome, Turn
from laneway.domain.work import Prompt
from laneway.ports import AgentContext
from laneway.runtime.turns.open_turn import OpenTurn

MarkSteering = Callable[[int | None], Awaitable[None]]
"""Stores which running turn this one's words are going to, or that they went to none."""


async def cut_in(live: OpenTurn, lane: Sequence[OpenTurn], mark: MarkSteering) -> None:
    """Steer or interrupt the lane's running turn, if this one asks to and may."""
    mode, head = live.turn.options.mid_run, lane[0]
    if mode not in ("steer", "interrupt") or head is live or head.phase == "queued":
        return
    ahead = takewhile(lambda other: other is not live, lane)
    if not all(live.turn.continues(other.turn) for other in ahead):
        return
    if mode == "interrupt":
        note = "I stopped that, and moved on to your new message."
        head.stop(Outcome("cancelled", note, "newer_message"))
    elif not live.turn.attachments and await _steer(head, live.turn, mark):
        live.stop(Outcome("steered", "I passed that to the running turn.", joined=head.turn.id))


async def _steer(head: OpenTurn, turn: Turn, mark: MarkSteering) -> bool:
    prompted = await asyncio.shield(head.prompted)
    if prompted is None or head.outcome:
        return False
    # Stored first, or after a crash it would run as if the agent had never seen it.
    await mark(head.turn.id)
    if not head.outcome and await _correct(head, prompted.context, turn):
        return True
    await mark(None)
    return False


async def _correct(head: OpenTurn, context: AgentContext, turn: Turn) -> bool:
    # Noted first, because the turn may end and write its history before the agent confirms.
    head.corrections.append(turn.text)
    try:
        taken = await context.steer(Prompt(compose_correction(turn)))
    except AgentError:
        taken = False
    if not taken:
        head.corrections.remove(turn.text)
    return taken


def collect(live: OpenTurn, lane: Sequence[OpenTurn]) -> list[tuple[Turn, Outcome]]:
    """Take in the messages that the same person queued straight behind this one."""

    def belongs(other: OpenTurn) -> bool:
        return other.turn.options.mid_run == "collect" and other.turn.continues(live.turn)

    note = "I'll answer this together with your last message."
    merged = Outcome("merged", note, joined=live.turn.id)
    taken = [other for other in takewhile(belongs, islice(lane, 1, None)) if other.stop(merged)]
    if taken:
        parts = [live.turn, *(other.turn for other in taken)]
        live.turn = replace(
            live.turn,
            text="\n\n".join(part.text for part in parts),
            attachments=tuple(file for part in parts for file in part.attachments),
            quote="\n".join(dict.fromkeys(part.quote for part in parts if part.quote)),
        )
    return [(other.turn, merged) for other in taken]
