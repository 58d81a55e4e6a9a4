"""The agent's part of a turn: gathering the prompt, opening the context, and running it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from laneway.domain.errors import AgentError
from laneway.domain.history import compose_prompt
from laneway.domain.trace import Briefed
from laneway.domain.turns import Outcome, Turn, outcome_of
from laneway.domain.work import Prompt
from laneway.ports import AgentContext, Workspaces
from laneway.runtime.coordination import Coordination
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.questions import Questions
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns.attachments import Received, receive_files
from laneway.runtime.turns.briefing import Briefing, brief, notes_for, read_thread, rebuild
from laneway.runtime.turns.listener import TurnListener, Waiting
from laneway.runtime.turns.open_turn import OpenTurn, Prompted
from laneway.runtime.turns.tokens import Tokens
from laneway.store.database import Database
from laneway.store.talk import lanes
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_CONTEXT_LOST = "The agent couldn't resume its context, so I rebuilt it from our history."


@dataclass
class Prompter:
    db: Database
    registry: Registry
    coordination: Coordination
    delivery: Delivery
    questions: Questions
    tasks: Tasks
    tokens: Tokens

    async def run(
        self, live: OpenTurn, briefing: Briefing, waiting: Waiting, on_update: Callable[[], None]
    ) -> None:
        """Returns once the turn has concluded."""
        parts = (self.db, self.registry, self.delivery, self.questions, self.tasks)
        agent = self.registry.config.agents.get(live.turn.agent)
        try:
            with TurnListener(*parts, live, waiting, on_update).timing() as listener:
                await self._prompt(live, briefing, listener)
        finally:
            if agent and agent.cwd and live.prompted.done() and (ran := live.prompted.result()):
                # Beside the answer, which doesn't wait for it.
                self.tasks.spawn(_export(ran.workspaces, live.turn), at=live.turn.address)

    async def _prompt(self, live: OpenTurn, briefing: Briefing, listener: TurnListener) -> None:
        db, registry, turn = self.db, self.registry, live.turn
        agent, workspaces = registry.agent(turn.agent), registry.workspaces[turn.agent]
        seat = replace(turn.seat, tools=self.tokens.server_for(live.lane))
        # No two processes may hold one lane's context.
        for former in [old for old, name in registry.retiring.items() if name == turn.agent]:
            await former.release(seat)
        hosts, notes = briefing.hosts, await notes_for(registry, turn)
        if turn.options.unread:
            notes += await read_thread(db, registry, turn)
            briefing = await db.insist(
                brief, registry.config.sessions, self.coordination.node, turn
            )
        files = await self._receive_files(live)
        if live.outcome:
            return

        async with agent.open(seat, briefing.saved) as context:
            if context.saved != briefing.saved or context.origin == "lost":
                briefing = await db.insist(self._replace_context, turn, context, briefing)
            live.briefing, background = briefing, briefing.background
            text = compose_prompt(live.turn, background, notes + files.notes)
            model, mode = turn.options.model, turn.options.mode
            prompt = Prompt(text, tuple(files.images), model, mode, hosts)
            live.trace["briefed"] = Briefed(
                context=context.origin,
                here=[entry.id for entry in background.here],
                elsewhere=[entry.id for entry in background.elsewhere],
                chars=len(text),
            )
            # A node that was frozen since the start may have lost this turn to another.
            await self.coordination.require_lease()
            live.prompted.set_result(Prompted(context, workspaces, listener))
            try:
                ending = await context.prompt(prompt, listener)
            finally:
                # What an agent saves includes the cost that has been counted so far.
                live.briefing = replace(briefing, saved=context.saved)
            activity = live.activity
            activity.usage = ending.usage
            said = activity.text.strip()
            live.conclude(outcome_of(ending, said, used_tools=activity.tool_count > 0))

    async def _receive_files(self, live: OpenTurn) -> Received:
        files = await receive_files(self.db, self.registry, live.turn)
        live.turn = live.turn.with_more(files.spoken)
        if problems := "\n\n".join(files.problems):
            if not live.turn.text.strip() and not files.notes:
                live.conclude(Outcome("cancelled", problems, "files"))
            elif not live.turn.options.quiet:
                await self.db.insist(self.delivery.tell, live.turn, problems)
        return files

    def _replace_context(
        self, tx: Tx, turn: Turn, context: AgentContext, briefing: Briefing
    ) -> Briefing:
        """Stored before the prompt, so that a retry after a crash finds the same context."""
        if context.origin != "kept" and briefing.seen_before is not None:
            briefing = rebuild(tx, self.registry.config.sessions, turn)
        if context.origin == "lost" and not turn.options.quiet:
            self.delivery.tell(tx, turn, _CONTEXT_LOST)
        lanes.save(tx, turn, self.coordination.node, context.saved, briefing.seen_before)
        return replace(briefing, saved=context.saved)


async def _export(workspaces: Workspaces, turn: Turn) -> None:
    try:
        await workspaces.export(turn.seat)
    except AgentError as error:
        log.warning("the commits of turn %d stay in its lane for now: %s", turn.id, error)
