"""Passing work to another agent: `sessions_send` and `sessions_spawn`."""

import asyncio
import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from laneway.domain.conversation import LONGEST_MESSAGE
from laneway.domain.text import literal
from laneway.domain.turns import FINISHED, Turn
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.tasks import Tasks
from laneway.runtime.tools.caller import Caller, ToolError
from laneway.runtime.tools.files import read_files, store_files
from laneway.runtime.turns.lifecycle import Lifecycle, Result
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import turns


class Delegation(Component):
    db: Database
    lifecycle: Lifecycle
    delivery: Delivery
    tasks: Tasks

    async def send(
        self, caller: Caller, agent: str, message: str, files: Sequence[str], wait: bool
    ) -> str:
        """Cancel this when nobody will read the result: the call was dropped, or the turn ended."""
        _check(caller, agent, message)
        me = caller.turn
        if wait and agent == me.agent:
            raise ToolError(
                "You can't wait for yourself. Use sessions_spawn, or set wait to false."
            )
        contents = await read_files(caller, files)
        result: asyncio.Future[Result] = asyncio.Future()

        def submit(tx: Tx) -> Turn:
            self._check_chain(tx, caller)
            if wait and _waits_on(turns.waits_at(tx, me.place), agent, me.agent):
                raise ToolError(
                    f"Waiting for {agent} would never end, because it is waiting for you. "
                    "Put it in your answer instead, or send it with wait set to false."
                )
            turn = me.child(agent, message, "send", store_files(tx, contents))
            turn = replace(turn, options=replace(turn.options, awaited=wait))
            turn = self.lifecycle.submit(tx, turn)
            self._show(tx, me, f"asks **{literal(agent)}**", message)
            if wait:
                tx.after(self.lifecycle.awaited.__setitem__, turn.id, result)
            return turn

        submitted = self.db.write(submit)
        if not wait:
            await submitted
            return f"Sent. {agent} will do it, and its answer won't come back to you."
        try:
            # Shielded, because `_stop_waiting` needs the turn even if the caller hangs up here.
            await asyncio.shield(submitted)
            async with self.lifecycle.waiting(caller.live, agent):
                outcome, answer = await asyncio.shield(result)
            if caller.live.outcome:
                raise ToolError("Your turn has ended.")
        except BaseException:
            self.tasks.spawn(self._stop_waiting(caller, submitted), at=me.address)
            raise
        if outcome.state not in FINISHED:
            raise ToolError(f"{agent} didn't finish. {outcome.note}")
        return answer or f"{agent} finished, and had nothing to say."

    async def spawn(self, caller: Caller, task: str, agent: str | None) -> str:
        """Run a task in a lane of its own, which reports to the caller's thread."""
        me = caller.turn
        agent = agent or me.agent
        _check(caller, agent, task)

        def submit(tx: Tx) -> None:
            self._check_chain(tx, caller)
            turn = me.child(agent, task, "spawn").aside("task", secrets.token_hex(4))
            self.lifecycle.submit(tx, turn)
            does = "starts" if agent == me.agent else f"gives **{literal(agent)}**"
            self._show(tx, me, f"{does} a background task", task)

        await self.db.write(submit)
        return "Started. It will report to the thread when it is done."

    def _check_chain(self, tx: Tx, caller: Caller) -> None:
        """All the turns of a chain share one budget."""
        turn, limits = caller.turn, caller.config.chains
        if (record := self.lifecycle.locked(tx, turn)) and record.stop:
            raise ToolError("Your turn has been stopped.")
        if turn.hops >= limits.max_hops:
            raise ToolError("This chain has used up its hops. Finish with what you have.")
        if turns.count_in_chain(tx, turn.chain or turn.id) >= limits.max_turns:
            raise ToolError("This chain has used up its turns. Finish with what you have.")

    def _show(self, tx: Tx, turn: Turn, does: str, text: str) -> None:
        if not turn.options.quiet and turn.options.progress != "quiet":
            line = f"**{literal(turn.agent)}** {does}: {literal(text, 120)}"
            self.delivery.tell(tx, turn, line, signed=False)

    async def _stop_waiting(self, caller: Caller, submitted: asyncio.Future[Turn]) -> None:
        await asyncio.wait([submitted])
        if not submitted.exception():
            turn = submitted.result()
            self.lifecycle.awaited.pop(turn.id, None)
            await self.db.insist(self.lifecycle.abandon, turn, caller.live.outcome)


def _check(caller: Caller, agent: str, text: str) -> None:
    caller.require_reachable(agent)
    if not text.strip() or len(text) > LONGEST_MESSAGE:
        raise ToolError(f"The text must have between 1 and {LONGEST_MESSAGE:,} characters.")


def _waits_on(waits: list[tuple[str, str]], start: str, goal: str) -> bool:
    """Whether one agent's lane is, or is waiting however indirectly for, another's."""
    reached = {start}
    while more := {target for caller, target in waits if caller in reached} - reached:
        reached |= more
    return goal in reached
