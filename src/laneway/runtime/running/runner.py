"""One turn's life, from its place in the queue to its stored outcome."""

import logging
from dataclasses import dataclass
from time import monotonic

from msgspec.structs import replace

from laneway.domain.errors import AgentError
from laneway.domain.history import compose_prompt
from laneway.domain.text import clip, one_line
from laneway.domain.trace import MOST_TRACED, Briefed
from laneway.domain.turns import FINISHED, Outcome, Turn
from laneway.domain.work import Prompt, Seat
from laneway.ports import AgentContext
from laneway.runtime.core import Core
from laneway.runtime.housekeeping.resuming import queue_again
from laneway.runtime.inbound import budget
from laneway.runtime.running import context, midrun
from laneway.runtime.running.approvals import Approvals
from laneway.runtime.running.attachments import Received, receive_files
from laneway.runtime.running.context import Briefing
from laneway.runtime.running.ending import (
    INTERRUPTED,
    OUR_FAULT,
    outcome_of,
    record_end,
    with_corrections,
)
from laneway.runtime.running.listener import TurnListener
from laneway.runtime.running.progress import Progress
from laneway.runtime.running.ticket import Ticket
from laneway.store.talk import lanes
from laneway.store.transaction import Tx
from laneway.store.work import turns

log = logging.getLogger(__name__)

_RETRY_NOTE = (
    "An earlier attempt at the request below did not finish. "
    "Check what it has already done, and continue from there."
)
_CONTEXT_LOST = "The agent couldn't resume its context, so I rebuilt it from our history."


class Runner:
    def __init__(self, core: Core, approvals: Approvals) -> None:
        self._core = core
        self._approvals = approvals

    def launch(self, turn: Turn) -> None:
        if self._core.scheduler.find(turn.id):
            return
        ticket = Ticket(turn)
        self._core.changes.note()
        self._core.scheduler.join(ticket)
        ticket.task = self._core.tasks.spawn(
            _Run(self._core, self._approvals, ticket).live(), at=turn.address
        )


@dataclass(slots=True)
class _Run:
    core: Core
    approvals: Approvals
    ticket: Ticket
    briefing: Briefing | None = None
    """Set once the agent's context is open."""

    async def live(self) -> None:
        core, ticket = self.core, self.ticket
        progress = Progress(core, ticket)
        try:
            outcome = await self._reach_outcome(progress)
            progress.stop()
            if outcome is INTERRUPTED and await core.db.insist(queue_again, core, ticket.turn):
                return
            outcome = await self._store(outcome)
        finally:
            progress.stop()
            core.scheduler.leave(ticket)
        await progress.close(outcome.state)

    async def _reach_outcome(self, progress: Progress) -> Outcome:
        core, ticket = self.core, self.ticket
        try:
            async with ticket.stoppable():
                await midrun.cut_in(core.db, ticket, core.scheduler.lane(ticket.lane))
                await ticket.has_slot.wait()
                while not (begun := await self._try_to_start()):
                    await core.peers.take_slot(ticket.turn, resuming=False)
                if isinstance(begun, Outcome):
                    ticket.stop(begun)
                else:
                    progress.refresh()
                    with TurnListener(core, self.approvals, ticket, progress.refresh) as listener:
                        await self._work(listener, begun)
        except AgentError as error:
            log.error("turn %d, agent %s: %s", ticket.turn.id, ticket.turn.agent, error)
            ticket.stop(Outcome("failed", clip(str(error), 3000)))
        except Exception:
            log.exception("turn %d failed inside laneway", ticket.turn.id)
            ticket.stop(OUR_FAULT)
        assert ticket.outcome
        return ticket.outcome

    async def _store(self, outcome: Outcome) -> Outcome:
        core, turn = self.core, self.ticket.turn
        taker = core.scheduler.find(outcome.taken_by) if outcome.taken_by else None
        grown = with_corrections(taker.turn, taker.corrections) if taker else None
        try:
            await core.db.insist(self._finish, outcome, grown)
        except Exception:
            # A turn that stayed open would hold its lane until the next restart.
            log.exception("the end of turn %d can't be stored", turn.id)
            await core.db.insist(record_end, core, turn, OUR_FAULT)
            return OUR_FAULT
        return outcome

    async def _try_to_start(self) -> Briefing | Outcome | None:
        """None if other nodes have filled the cap."""
        core, ticket = self.core, self.ticket
        if ticket.outcome:
            return ticket.outcome
        ticket.started = True
        if (waited := monotonic() - ticket.first_in_lane_at) > 0.05:
            ticket.trace["slot_wait"] = round(waited, 2)
        merged = midrun.collect(ticket, core.scheduler.lane(ticket.lane))
        begun = await core.db.insist(self._start, merged)
        ticket.started = begun is not None
        return begun

    async def _work(self, listener: TurnListener, briefing: Briefing) -> None:
        core, ticket = self.core, self.ticket
        agent, seat = core.agent(ticket.turn.agent), self._seat()
        ticket.workspaces = core.workspaces[ticket.turn.agent]
        # No two processes may hold one lane's context.
        for former in [old for old, name in core.retiring.items() if name == ticket.turn.agent]:
            await former.release(seat)
        notes = [_RETRY_NOTE] if ticket.turn.is_second_attempt else []
        notes += await context.notes_for(core, ticket.turn)
        if ticket.turn.options.unread:
            notes += await context.read_thread(core, ticket.turn)
            briefing = await core.db.insist(context.brief, core, ticket.turn)
        files = await self._receive_files(seat)
        if ticket.outcome:
            return

        async with agent.open(seat, briefing.saved) as opened:
            if opened.saved != briefing.saved or opened.origin == "lost":
                briefing = await core.db.insist(self._replace_context, opened, briefing)
            self.briefing, turn = briefing, ticket.turn
            text = compose_prompt(turn, briefing.background, notes + files.notes)
            prompt = Prompt(text, tuple(files.images), turn.options.model, turn.options.mode)
            ticket.trace["briefed"] = Briefed(
                context=opened.origin,
                here=[entry.id for entry in briefing.background.here],
                elsewhere=[entry.id for entry in briefing.background.elsewhere],
                chars=len(text),
            )
            # A node that was frozen since the start may have lost this turn to another.
            await core.peers.fence()
            ticket.waiting = listener.waiting
            ticket.context.set_result(opened)
            try:
                ending = await opened.prompt(prompt, listener)
            finally:
                # What an agent saves includes the cost that has been counted so far.
                self.briefing = replace(briefing, saved=opened.saved)
            ticket.transcript.usage = ending.usage
            ticket.conclude(outcome_of(ending, ticket.transcript))

    def _seat(self) -> Seat:
        lane = self.ticket.lane
        return Seat(self.ticket.session, lane, self.core.tokens.server_for(lane))

    async def _receive_files(self, seat: Seat) -> Received:
        core, ticket = self.core, self.ticket
        files = await receive_files(core, ticket.turn, seat)
        ticket.turn = with_corrections(ticket.turn, files.spoken)
        if problems := "\n\n".join(files.problems):
            if not ticket.turn.text.strip() and not files.notes:
                ticket.stop(Outcome("cancelled", problems))
            elif not ticket.turn.options.quiet:
                await core.db.insist(core.tell, ticket.turn, problems)
        return files

    def _start(self, tx: Tx, merged: list[Ticket]) -> Briefing | Outcome | None:
        core, turn = self.core, self.ticket.turn
        if merged:
            tx.lock(turn.audience)
            turns.rewrite(tx, turn)
        for other in merged:
            assert other.outcome
            record_end(tx, core, other.turn, other.outcome)
        if refusal := budget.exhausted(tx, core.config, turn):
            return Outcome("cancelled", refusal)
        # First, so that the audience is locked before the cap, and the cap only briefly.
        briefing = context.brief(tx, core, turn)
        if not core.peers.try_slot(tx, turn):
            return None
        if not turns.start(tx, turn):
            record = turns.find(tx, turn.id)
            return Outcome("cancelled", (record and record.halt) or "")
        tx.after(core.changes.note)
        return briefing

    def _replace_context(self, tx: Tx, opened: AgentContext, briefing: Briefing) -> Briefing:
        """Stored before the prompt, so that a retry after a crash finds the same context."""
        core, turn = self.core, self.ticket.turn
        if opened.origin != "kept" and briefing.seen_before is not None:
            briefing = context.rebuild(tx, core.config.sessions, turn)
        if opened.origin == "lost" and not turn.options.quiet:
            core.tell(tx, turn, _CONTEXT_LOST)
        lanes.save(tx, turn, core.peers.node, opened.saved, briefing.seen_before)
        return replace(briefing, saved=opened.saved)

    def _finish(self, tx: Tx, outcome: Outcome, taker: Turn | None) -> None:
        if taker:
            # From here on, only a retry of that turn can bring this one's words back.
            tx.lock(taker.audience)
            turns.rewrite(tx, taker)
        ticket, briefing = self.ticket, self.briefing
        transcript, trace = ticket.transcript, ticket.trace
        if transcript.tool_count:
            calls = list(transcript.tools.values())[-MOST_TRACED:]
            tools = [(call.kind, one_line(call.title, 120), str(call.status)) for call in calls]
            trace = trace | {"tool_count": transcript.tool_count, "tools": tools}
        turn = replace(with_corrections(ticket.turn, ticket.corrections), trace=trace)
        if briefing:
            # Some agents forget a prompt that didn't finish, and its background with it.
            seen = briefing.seen_after if outcome.state in FINISHED else briefing.seen_before
            lanes.save(tx, turn, self.core.peers.node, briefing.saved, seen)
        record_end(tx, self.core, turn, outcome, transcript.text.strip(), transcript.usage)
