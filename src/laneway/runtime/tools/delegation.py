"""Passing work to another agent: `sessions_send` and `sessions_spawn`."""

import asyncio
from collections.abc import Sequence

from laneway.domain.conversation import LONGEST_MESSAGE
from laneway.domain.text import literal
from laneway.domain.turns import FINISHED, Turn
from laneway.runtime.core import Result
from laneway.runtime.running import chains
from laneway.runtime.running.ending import INTERRUPTED, announce
from laneway.runtime.running.stopping import halt
from laneway.runtime.tools.caller import Caller, ToolError
from laneway.runtime.tools.files import read_files, store_files
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.work import turns


async def send(caller: Caller, agent: str, message: str, files: Sequence[str], wait: bool) -> str:
    """Cancel this when nobody will read the result: the call was dropped, or the turn has ended."""
    core = caller.core
    _check(caller, agent, message)
    if wait and agent == caller.turn.agent:
        raise ToolError("You can't wait for yourself. Use sessions_spawn, or set wait to false.")
    contents = await read_files(caller, files)
    result: asyncio.Future[Result] = asyncio.Future()

    def submit(tx: Tx) -> Turn:
        stored = store_files(tx, contents)
        turn = chains.send(tx, core, caller.turn, agent, message, stored, wait=wait)
        _show(tx, caller, f"asks **{literal(agent)}**", message)
        if wait:
            tx.after(core.awaited.__setitem__, turn.id, result)
        return turn

    # Shielded, so that a caller who hangs up here is still known to have stopped waiting.
    submitted = core.db.write(submit)
    if not wait:
        await submitted
        return f"Sent. {agent} will do it, and its answer won't come back to you."
    taken = False
    try:
        await asyncio.shield(submitted)
        async with caller.ticket.waiting(agent):
            await asyncio.shield(result)
        if caller.ticket.outcome:
            raise ToolError("Your turn has ended.")
        taken = True
    finally:
        if not taken:
            core.tasks.spawn(_stop_waiting(caller, submitted), at=caller.turn.address)
    outcome, answer = result.result()
    if outcome.state not in FINISHED:
        raise ToolError(f"{agent} didn't finish. {outcome.note}")
    return answer or f"{agent} finished, and had nothing to say."


async def spawn(caller: Caller, task: str, agent: str | None) -> str:
    agent = agent or caller.turn.agent
    _check(caller, agent, task)

    def submit(tx: Tx) -> None:
        chains.spawn(tx, caller.core, caller.turn, agent, task)
        does = "starts" if agent == caller.turn.agent else f"gives **{literal(agent)}**"
        _show(tx, caller, f"{does} a background task", task)

    await caller.core.db.write(submit)
    return "Started. It will report to the thread when it is done."


def _check(caller: Caller, agent: str, text: str) -> None:
    caller.require_reachable(agent)
    if not text.strip() or len(text) > LONGEST_MESSAGE:
        raise ToolError(f"The text must have between 1 and {LONGEST_MESSAGE:,} characters.")


def _show(tx: Tx, caller: Caller, does: str, text: str) -> None:
    turn = caller.turn
    if not turn.options.quiet and turn.options.progress != "quiet":
        line = f"**{literal(turn.agent)}** {does}: {literal(text, 120)}"
        caller.core.tell(tx, turn, line, signed=False)


async def _stop_waiting(caller: Caller, submitted: asyncio.Future[Turn]) -> None:
    """The caller will never read the result, so it goes to the thread instead."""
    core = caller.core
    await asyncio.wait([submitted])
    if submitted.exception():
        return
    turn, ended = submitted.result(), caller.ticket.outcome

    def let_go(tx: Tx) -> None:
        tx.lock(turn.audience)
        if not (record := turns.find(tx, turn.id)):
            return
        stopped = ended if ended and ended.state == "cancelled" else None
        # Where the two end alike, the caller's notice and its retry serve for both.
        together = stopped or (ended is INTERRUPTED and record.host == core.host)
        if not together:
            turns.stop_awaiting(tx, turn)
        if record.outcome:
            # None if it ended with nobody waiting, and so has told the thread itself.
            answer = history.answer_of(tx, turn)
            if answer or (answer is not None and not together):
                announce(tx, core, turn, record.outcome, answer)
        elif stopped:
            halt(tx, core, lambda: [record], stopped.note or "Stopped.")

    core.awaited.pop(turn.id, None)
    await core.db.insist(let_go)
