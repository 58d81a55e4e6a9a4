"""The agent's part of a turn: gathering the prompt, opening the context, and running it."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from laneway.config.schema import Config
from laneway.domain import authors
from laneway.domain.commands import Command, hint_for
from laneway.domain.errors import AgentError
from laneway.domain.history import Background, compose_prompt
from laneway.domain.silence import is_no_reply
from laneway.domain.text import fenced, one_line
from laneway.domain.trace import Briefed
from laneway.domain.trouble import MENDED_BY_NEW_CONTEXT
from laneway.domain.turns import Outcome, Turn, outcome_of
from laneway.domain.work import Ending, Prompt, Seat, Thought, Usage
from laneway.ports import Agent, AgentContext, KeepsProcess, Workspaces
from laneway.runtime.background import BackgroundWatch
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.questions import Questions
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns import pictures
from laneway.runtime.turns.attachments import Received, receive_files
from laneway.runtime.turns.briefing import (
    Briefing,
    brief,
    notes_for,
    read_thread,
    rebuild,
    with_recall,
)
from laneway.runtime.turns.desks import Desk
from laneway.runtime.turns.dialogue import Dialogue
from laneway.runtime.turns.listener import TurnListener
from laneway.runtime.turns.open_turn import OpenTurn, Prompted
from laneway.runtime.turns.tokens import Tokens
from laneway.store.database import Database
from laneway.store.talk import lanes
from laneway.store.transaction import Tx
from laneway.store.work import usage

log = logging.getLogger(__name__)

_CONTEXT_LOST = "The agent couldn't resume its context, so I rebuilt it from our history."
_CONTEXT_FULL = "The agent's context was full, so I rebuilt it from our history."
_CONTEXT_REFUSED = "The model refused the agent's context, so I rebuilt it from our history."
_NOT_EXPORTED = (
    "I couldn't bring this thread's commits to its `laneway/…` branch for review. "
    "They are safe in its clone, and I'll try again after the next turn."
)
_LONGEST_CAUSE = 600
_MORE_HISTORY = (
    "This conversation has more history than you were given. "
    "If you have the tool sessions_search, ask it in plain words for what you lack."
)


class _Material(Struct, frozen=True):
    """What a turn has gathered for its prompt, whichever context takes it."""

    agent: Agent
    workspaces: Workspaces
    seat: Seat
    notes: Sequence[str]
    files: Received
    hosts: tuple[str, ...]


class Prompter(Component):
    db: Database
    registry: Registry
    coordination: Coordination
    delivery: Delivery
    questions: Questions
    tasks: Tasks
    tokens: Tokens
    watch: BackgroundWatch

    async def run(
        self, live: OpenTurn, briefing: Briefing, dialogue: Dialogue, on_update: Callable[[], None]
    ) -> None:
        """Returns once the turn has concluded, or its dialogue goes on with another prompt."""
        parts = (self.db, self.registry, self.delivery, self.tasks)
        may_have_clone = self.registry.config.may_have_clones
        try:
            with TurnListener(*parts, live, dialogue, on_update).timing() as listener:
                await self._prompt(live, briefing, listener)
        finally:
            if may_have_clone and (ran := live.prompted_so_far):
                # Beside the answer, which doesn't wait for it.
                self.tasks.spawn(self._export(ran.workspaces, live.turn), at=live.turn.address)

    async def _export(self, workspaces: Workspaces, turn: Turn) -> None:
        try:
            await workspaces.export(turn.seat)
        except AgentError as error:
            log.warning("the commits of turn %d stay in its lane for now: %s", turn.id, error)
            if not turn.options.quiet:
                text = f"{_NOT_EXPORTED}\n\n{fenced(one_line(str(error), _LONGEST_CAUSE))}"
                await self.db.insist(self.delivery.tell, turn, text)

    async def _prompt(self, live: OpenTurn, briefing: Briefing, listener: TurnListener) -> None:
        db, registry, turn = self.db, self.registry, live.turn
        agent, workspaces = registry.agent(turn.agent), registry.workspaces[turn.agent]
        seat = replace(turn.seat, tools=self.tokens.server_for(live.lane))
        # No two processes may hold one lane's context.
        for former in [old for old, name in registry.retiring.items() if name == turn.agent]:
            await former.release(seat)
        desk = Desk(registry.config.state_dir, live.lane)
        if was_away := desk.was_opened:
            async with listener.dialogue.waiting("the terminal that has this thread open"):
                await desk.vacated()
            await agent.release(seat)
        hosts, notes = briefing.hosts, await notes_for(registry, turn)
        if recap := listener.dialogue.recap:
            notes.append(recap)
        if turn.options.unread:
            notes += await read_thread(db, registry, turn)
        if turn.options.unread or was_away:
            briefing = await db.insist(
                brief, registry.config.sessions, self.coordination.node, turn
            )
        files = await self._receive_files(live, briefing)
        if live.outcome:
            return

        if registry.config.may_have_clones:
            notes += await self._ready(live, agent, workspaces, hosts, listener)
        material = _Material(agent, workspaces, seat, notes, files, hosts)
        try:
            await self._attempt(live, briefing, material, listener)
        except AgentError as error:
            if not _may_be_the_contexts_fault(live, error) or await _agents_command(live, agent):
                raise
            await self._attempt_afresh(live, material, listener)
            if not turn.options.quiet:
                why = _CONTEXT_FULL if error.trouble == "overflow" else _CONTEXT_REFUSED
                await db.insist(self.delivery.tell, turn, why)
        finally:
            # A turn that never reached the agent leaves the desk's cost for the next one to find.
            if was_away and live.prompted.done():
                desk.forget()
                await self._disown_cost(live)

    async def _disown_cost(self, live: OpenTurn) -> None:
        """An agent reports one running cost, so this turn's includes all that the desk spent."""
        used = live.activity.usage
        live.activity.usage = replace(used, cost=0.0)
        await self.db.insist(usage.add, replace(live.turn, owner=""), Usage(cost=used.cost))

    async def _ready(
        self,
        live: OpenTurn,
        agent: Agent,
        workspaces: Workspaces,
        hosts: Sequence[str],
        listener: TurnListener,
    ) -> Sequence[str]:
        """Get the lane's checkout ready. Gives notes for the agent."""

        def report(text: str) -> None:
            live.activity.workspace = text
            listener.update(Thought(""))

        turn = live.turn
        if (readied := await workspaces.ready(turn.seat, hosts, report)) is None:
            return ()
        await workspaces.set_author(turn.seat, _author(self.registry.config, turn))
        report(readied.summary if readied.is_first else "")
        if readied.remade:
            await agent.release(turn.seat)
        if readied.notices and not turn.options.quiet:
            await self.db.insist(self.delivery.tell, turn, "\n\n".join(readied.notices))
        return readied.notes

    async def _attempt(
        self, live: OpenTurn, briefing: Briefing, material: _Material, listener: TurnListener
    ) -> None:
        async with material.agent.open(material.seat, briefing.saved) as context:
            if context.saved != briefing.saved or context.origin == "lost":
                briefing = await self.db.insist(self._replace_context, live.turn, context, briefing)
            dialogue = listener.dialogue
            command = None if dialogue.recap else await _agents_command(live, material.agent)
            if live.outcome:
                return
            if command:
                # An agent takes a command only on its own, so the news waits for the next turn.
                briefing = replace(
                    briefing, background=Background(), seen_after=briefing.seen_before, noted=0
                )
            else:
                settings = self.registry.config.sessions
                briefing = await with_recall(self.db, settings, live.turn, briefing)
                if live.outcome:
                    return
            live.briefing, background = briefing, briefing.background
            prompt = _compose(live.turn, command, background, material)
            live.trace["briefed"] = Briefed(
                context=context.origin,
                here=[entry.id for entry in background.here],
                elsewhere=[entry.id for entry in background.elsewhere],
                chars=len(prompt.text),
            )
            if background.recalled:
                live.trace["recalled"] = [entry.id for entry in background.recalled]
            if background.notes:
                live.trace["notes"] = [note.number for note in background.notes]
            # A node that was frozen since the start may have lost this turn to another.
            await self.coordination.require_lease()
            live.prompted.set_result(Prompted(context, material.workspaces, listener))
            try:
                async with dialogue.during_prompt(context):
                    ending = await context.prompt(prompt, listener)
                    if not dialogue.goes_on:
                        await self._conclude(live, ending, command)
                    elif ending.reason == "done":
                        briefing = replace(briefing, seen_before=briefing.seen_after)
            finally:
                # What an agent saves includes the cost that has been counted so far.
                live.briefing = replace(briefing, saved=context.saved)
                if live.activity.tool_count and not (dialogue.goes_on or live.is_left):
                    await self._look_after_what_is_left(live, context)

    async def _look_after_what_is_left(self, live: OpenTurn, context: AgentContext) -> None:
        """Before the context is let go of, so that the pool knows what closing it would cost."""
        if isinstance(context, KeepsProcess):
            stopped = live.outcome is not None and live.outcome.cause == "stop"
            await self.watch.look_after(live.turn, context, stopped=stopped)

    async def _attempt_afresh(
        self, live: OpenTurn, material: _Material, listener: TurnListener
    ) -> None:
        """If an empty context does no better, the old one wasn't at fault, and so it stays."""
        former, live.prompted = (live.briefing, live.prompted), asyncio.Future()
        live.activity.set_aside()
        briefing = await self.db.insist(rebuild, self.registry.config.sessions, live.turn)
        try:
            await self._attempt(live, briefing, material, listener)
        except AgentError:
            if not live.activity.tool_count:
                live.briefing, live.prompted = former
            raise

    async def _conclude(self, live: OpenTurn, ending: Ending, command: Command | None) -> None:
        activity = live.activity
        said = activity.text.strip()
        outcome = outcome_of(ending, said, used_tools=activity.tool_count > 0)
        if ending.reason == "done" and not said and (command or activity.pictures):
            outcome = Outcome("silent", f"`!{command.name}` is done." if command else "")
        if live.conclude(outcome) and activity.pictures and not is_no_reply(said):
            await pictures.send(self.db, self.registry, self.delivery, live)

    async def catch_typo(self, live: OpenTurn, head: OpenTurn) -> None:
        """Someone who meant `!stop` must not wait behind the turn that they meant to stop."""
        if head is not live and head.prompted_so_far:
            await _agents_command(live, self.registry.agent(live.turn.agent))

    async def _receive_files(self, live: OpenTurn, briefing: Briefing) -> Received:
        files = await receive_files(self.db, self.registry, live.turn, briefing.background.here)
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


async def _agents_command(live: OpenTurn, agent: Agent) -> Command | None:
    """The one that a turn asks for. A `!word` that the agent doesn't know ends the turn."""
    if (command := live.turn.command) is None:
        return None
    offered = await agent.commands(live.turn.seat)
    if command.name in offered:
        return command
    if command.sign == "!":
        live.stop(Outcome("silent", hint_for(command.name, offered)))
    return None


def _compose(
    turn: Turn, command: Command | None, background: Background, material: _Material
) -> Prompt:
    options, files = turn.options, material.files
    notes = [*material.notes, *files.notes]
    if background.is_partial and material.seat.tools:
        notes = [_MORE_HISTORY, *notes]
    return Prompt(
        "\n\n".join([command.argument, *files.notes]).strip()
        if command
        else compose_prompt(turn, background, notes),
        tuple(files.images),
        model=options.model,
        mode=options.mode,
        effort=options.effort,
        hosts=material.hosts,
        command=command.name if command else None,
    )


def _may_be_the_contexts_fault(live: OpenTurn, error: AgentError) -> bool:
    """Only while nothing has been done. Otherwise `!retry` comes here, if the fault lasts.

    A turn that has asked something may have done its work before a restart.
    """
    briefed = live.trace.get("briefed")
    return (
        error.trouble in MENDED_BY_NEW_CONTEXT
        and briefed is not None
        and briefed["context"] == "kept"
        and not (live.activity.tool_count or live.corrections or live.last_question)
    )


def _author(config: Config, turn: Turn) -> authors.Author | None:
    """None for the operator, whose own git identity then holds."""
    if config.rules.traits_at(turn.address).operator_only:
        return authors.listed(config.authors, turn.owner)
    return authors.of_turn(config.authors, turn)
