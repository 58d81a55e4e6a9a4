"""What a message does to the same person's earlier turn at the same address."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice, takewhile

from laneway.domain.errors import AgentError
from laneway.domain.history import compose_correction
from laneway.domain.turns import Outcome, Turn
from laneway.domain.work import Prompt
from laneway.ports import AgentContext
from laneway.runtime.turns.open_turn import OpenTurn

MarkSteering = Callable[[Turn, bool], Awaitable[Turn | None]]
"""Stores whether this turn's words are going to a running one. Gives them, if they may."""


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
    elif not live.turn.attachments and await _steer(head, mark):
        live.stop(Outcome("steered", "I passed that to the running turn.", joined=head.turn.id))


async def _steer(head: OpenTurn, mark: MarkSteering) -> bool:
    prompted = await asyncio.shield(head.prompted)
    if prompted is None or head.outcome:
        return False
    # Stored first, or after a crash it would run as if the agent had never seen it.
    turn = await mark(head.turn, True)
    if turn and not head.outcome and await _correct(head, prompted.context, turn):
        return True
    await mark(head.turn, False)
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
    return [(other.turn, merged) for other in taken]
