"""A turn's life, in the order that it happens: submit, start, wait, stop, end, and recover.

    queued   ──▶  running   once it is first in its lane, and has a slot
    running  ◀─▶  waiting   for a person or another agent, without its slot
    waiting  ──▶  waiting   on the next worker, if it has asked a person
    either   ──▶  queued    after a restart, if the config says `after_crash = "resume"`
    any      ──▶  ended     with exactly one outcome, and all that follows from it

A worker is one running process. Its scheduler hands out its own slots; in a cluster, a turn also
needs one under the cap that all nodes share, which `coordination` keeps.

Nothing else changes a turn's row, its position in a lane, or its slot. A method that takes a `Tx`
is part of its caller's transaction, and reaches memory only after the commit.

On PostgreSQL, every move first locks the turn's audience, so a stop can't miss a turn that is being
started for its chain. The cap is locked last, just before the commit.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from time import monotonic

from msgspec.structs import replace

from laneway.domain.backoff import backoff
from laneway.domain.conversation import Address
from laneway.domain.errors import AgentError, BrokenStoreError
from laneway.domain.text import clip, literal
from laneway.domain.trace import MOST_TRACED
from laneway.domain.turns import (
    ERASED,
    FINISHED,
    HOLDS_LANE,
    INTERRUPTED,
    LEFT_OVER,
    OUR_FAULT,
    Break,
    Facts,
    Outcome,
    Remark,
    StopOrder,
    Turn,
    interrupted,
    report,
    what_follows,
    will_resume,
)
from laneway.domain.work import Usage
from laneway.runtime import directory, standalone
from laneway.runtime.changes import Changes
from laneway.runtime.component import Component
from laneway.runtime.coordination import Assign, Coordination
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.outbound.open_posts import close_abandoned
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks, end
from laneway.runtime.turns import budget, midrun
from laneway.runtime.turns.briefing import Briefing, brief
from laneway.runtime.turns.dialogue import Dialogue
from laneway.runtime.turns.open_turn import OpenTurn, Queue
from laneway.runtime.turns.progress import Progress
from laneway.runtime.turns.prompting import Prompter
from laneway.runtime.turns.scheduler import Scheduler
from laneway.runtime.turns.tally import Tally
from laneway.store.chats import outbox, reuses
from laneway.store.cluster.signals import TakenBack, TurnChanged
from laneway.store.database import Database
from laneway.store.talk import erasing, history, lanes, sessions
from laneway.store.transaction import Tx
from laneway.store.work import moves, questions, turns, usage
from laneway.store.work.questions import Untold
from laneway.store.work.turns import Record

log = logging.getLogger(__name__)

Result = tuple[Outcome, str]
_HeadStart = Briefing | Untold | None
"""A turn that is stored as running brings its briefing, and one that waits its question."""

# The turn itself may be what brings the machine down.
_MOST_RESUMES = 3
_NOTHING_USED = Usage()


class Lifecycle(Component):
    db: Database
    registry: Registry
    coordination: Coordination
    delivery: Delivery
    prompter: Prompter
    tasks: Tasks
    changes: Changes
    on_schedule_outcome: Callable[[Tx, str, Outcome], None]

    def __post_init__(self) -> None:
        self._scheduler = Scheduler(self.registry.config.slots_here)
        self._resuming: dict[OpenTurn, asyncio.Task[None]] = {}
        self.queue: Queue = self._scheduler
        self.tally = Tally()
        self.awaited: dict[int, asyncio.Future[Result]] = {}
        """Where the result of each turn goes that an agent on this worker is waiting for."""

    # Submit.

    def admit(self, tx: Tx, turn: Turn) -> str | None:
        """Submit a message's turn, or else say which limit refuses it.

        One that has nothing to wait for is stored as running, which spares it a commit.
        """
        config, here = self.registry.config, self.coordination.worker
        slots = 0 if self._scheduler.paused else self._scheduler.slots
        # Before the count, or another node could queue a turn in a lane that we have found idle.
        tx.lock(turn.audience)
        backlog = turns.count_open(tx, turn, here, up_to=slots)
        if refusal := budget.queue_full(config, turn, backlog):
            return refusal
        worker = self.coordination.assign(tx, turn)
        is_next = worker == here and backlog.in_lane == 0 and backlog.of_worker < slots
        if is_next and self.coordination.has_room(tx) and not budget.exhausted(tx, config, turn):
            turn = moves.add(tx, turn, worker, "running")
            self.coordination.try_slot(tx, turn)
            sessions.count_turn(tx, turn)
            tx.after(self._launch, turn, self._brief(tx, turn))
        else:
            self._enqueue(tx, turn, worker)
        return None

    def submit(self, tx: Tx, turn: Turn, *, retry_of: Turn | None = None) -> Turn:
        """Queue a turn, and give it back with its id."""
        turn = self._enqueue(tx, turn, self.coordination.assign(tx, turn))
        if retry_of:
            moves.mark_retried(tx, retry_of, turn)
            reuses.add_turn(tx, retry_of, turn, "retried")
        return turn

    def _enqueue(self, tx: Tx, turn: Turn, worker: str) -> Turn:
        turn = moves.add(tx, turn, worker)
        sessions.count_turn(tx, turn)
        self._dispatch(tx, turn, worker)
        return turn

    def _dispatch(self, tx: Tx, turn: Turn, worker: str, untold: Untold | None = None) -> None:
        if worker == self.coordination.worker:
            tx.after(self._launch, turn, untold)
        else:
            self.coordination.signal(tx, worker, TurnChanged(turn.id))

    def _launch(self, turn: Turn, head_start: _HeadStart = None) -> None:
        def run(live: OpenTurn) -> asyncio.Task[None]:
            return self.tasks.spawn(self._run(live, head_start), at=turn.address)

        if not self._scheduler.find(turn.id):
            live = OpenTurn(turn, run)
            if isinstance(head_start, Untold):
                live.enter("waiting")
            elif head_start:
                live.enter("running")
            self._scheduler.join(live)
            self.changes.note()

    async def _run(self, live: OpenTurn, head_start: _HeadStart) -> None:
        """The task of one open turn."""
        progress = Progress(live, self.queue, self.db, self.registry, self.delivery, self.tasks)
        try:
            outcome = await self._work(live, head_start, progress)
            progress.stop()
            if outcome.state == "interrupted" and await self.db.insist(self._requeue, live.turn):
                return
            outcome = await self._store_end(live, outcome)
        finally:
            progress.stop()
            self._scheduler.leave(live)
            live.untie()
        await progress.close(outcome.state)

    # Start.

    async def _work(self, live: OpenTurn, head_start: _HeadStart, progress: Progress) -> Outcome:
        """From the queue to an outcome, which `OpenTurn.stop` can bring about at any point."""
        waiting = partial(self.waiting, live)
        dialogue = Dialogue(
            self.db, self.registry, self.prompter.questions, self.tasks, live, waiting
        )
        try:
            async with live.stoppable():
                if isinstance(head_start, Untold):
                    dialogue.take_up(head_start)
                else:
                    mark_steering = partial(self._store_steering, live.turn)
                    await midrun.cut_in(live, self._scheduler.lane(live.lane), mark_steering)
                    await self.prompter.catch_typo(live, self._scheduler.lane(live.lane)[0])
                    await self._prompt(live, head_start, dialogue, progress)
                while dialogue.goes_on and not live.outcome:
                    await self._carry_over(live, dialogue)
                    await self._prompt(live, None, dialogue, progress)
        except AgentError as error:
            log.error("turn %d, agent %s: %s", live.turn.id, live.turn.agent, error)
            live.conclude(Outcome("failed", clip(str(error), 3000), "agent"))
        except Exception:
            log.exception("turn %d failed inside laneway", live.turn.id)
            live.conclude(OUR_FAULT)
        finally:
            dialogue.close()
            self._cancel_resuming(live)
        assert live.outcome
        return live.outcome

    async def _prompt(
        self, live: OpenTurn, briefing: Briefing | None, dialogue: Dialogue, progress: Progress
    ) -> None:
        await live.has_slot.wait()
        while (begun := await self._try_to_start(live, briefing)) is None:
            await self.coordination.take_slot(live.turn, resuming=False)
        if isinstance(begun, Outcome):
            live.conclude(begun)
        else:
            # It concludes the turn by what the agent has said.
            await self.prompter.run(live, begun, dialogue, progress.refresh)

    async def _carry_over(self, live: OpenTurn, dialogue: Dialogue) -> None:
        """Between two prompts of one turn: wait for the answer that the second is to bring."""
        if live.prompted.done():
            live.prompted = asyncio.Future()
        live.activity.end_prompt()
        token, answer = await dialogue.carry_over()
        await self.db.insist(self._store_carried, live.turn, live.briefing, token, answer.feedback)

    def _store_carried(
        self, tx: Tx, turn: Turn, briefing: Briefing | None, token: str, feedback: str
    ) -> None:
        """Feedback joins the request, and so goes wherever that does, such as into a retry."""
        if not (record := self.locked(tx, turn)):
            return
        if questions.note_told(tx, token) and feedback:
            moves.rewrite(tx, record.turn.with_more([feedback]))
        if briefing:
            lanes.save(tx, turn, self.coordination.node, briefing.saved, briefing.seen_before)
        if record.outdated:
            erasing.drop_contexts(tx, [turn.lane])

    async def _store_steering(self, turn: Turn, into: Turn, going: bool) -> Turn | None:
        return await self.db.insist(self._mark_steering, turn, into, going)

    def _mark_steering(self, tx: Tx, turn: Turn, into: Turn, going: bool) -> Turn | None:
        tx.lock(turn.audience)
        if going and (stored := moves.mark_steering(tx, turn, into)):
            reuses.add_turn(tx, turn, into, "joined")
            return stored
        moves.unmark_steering(tx, turn)
        reuses.undo_joining(tx, turn, into)
        return None

    async def _try_to_start(
        self, live: OpenTurn, briefing: Briefing | None
    ) -> Briefing | Outcome | None:
        """The briefing if it starts, an outcome if it never will, and None if the cap is full."""
        if live.outcome:
            return live.outcome
        live.enter("running")
        if briefing:
            return briefing
        if (waited := monotonic() - live.first_in_lane_at) > 0.05:
            live.trace["slot_wait"] = round(waited, 2)
        merged = midrun.collect(live, self._scheduler.lane(live.lane))
        begun = await self.db.insist_in_batch(self._start, live.turn, merged)
        if isinstance(begun, tuple):
            # Only the stored request is sure to have every edit, and all that has joined it.
            live.turn, briefing = begun
            return briefing
        if begun is None:
            live.enter("queued")
        return begun

    def _start(
        self, tx: Tx, turn: Turn, merged: list[tuple[Turn, Outcome]]
    ) -> tuple[Turn, Briefing] | Outcome | None:
        for other, outcome in merged:
            self._end(tx, other, outcome)
        if refusal := budget.exhausted(tx, self.registry.config, turn):
            return Outcome("cancelled", refusal, "budget")
        if not self.coordination.try_slot(tx, turn):
            return None
        briefing = self._brief(tx, turn)
        if not (started := moves.start(tx, turn)):
            record = turns.find(tx, turn.id)
            return record.stop.outcome if record and record.stop else Outcome("cancelled")
        tx.after(self.changes.note)
        return started, briefing

    def _brief(self, tx: Tx, turn: Turn) -> Briefing:
        return brief(tx, self.registry.config.sessions, self.coordination.node, turn)

    # Wait.

    @asynccontextmanager
    async def waiting(self, live: OpenTurn, what: str) -> AsyncIterator[None]:
        """Wait for a person or an agent. The turn keeps its lane, and frees its slot.

        Waits may overlap. After the last of them, the turn goes ahead of all queued ones.
        """
        began = monotonic()
        live.waiting_for.append(what)
        try:
            self._cancel_resuming(live)
            self._scheduler.free_slot(live)
            live.enter("waiting")
            await self.db.insist(self._set_waiting, live.turn, True)
            yield
        finally:
            live.waiting_for.remove(what)
            if len(waits := live.trace.setdefault("waits", [])) < MOST_TRACED:
                waits.append((what, round(monotonic() - began, 2)))
            if live.phase == "waiting" and not live.waiting_for:
                live.enter("resuming")
                self._scheduler.resume(live)
                # In a task of its own, because the turn goes on even if this wait is cancelled.
                self._resuming[live] = self.tasks.spawn(self._resume(live))
        if resuming := self._resuming.get(live):
            await asyncio.wait([resuming])

    async def _resume(self, live: OpenTurn) -> None:
        await live.has_slot.wait()
        try:
            await self.coordination.take_slot(live.turn, resuming=True)
            live.enter("running")
            await self.db.insist(self._set_waiting, live.turn, False)
        except Exception:
            live.stop(OUR_FAULT)
            raise

    def _cancel_resuming(self, live: OpenTurn) -> None:
        if resuming := self._resuming.pop(live, None):
            resuming.cancel()

    def _set_waiting(self, tx: Tx, turn: Turn, waiting: bool) -> None:
        moves.set_waiting(tx, turn, waiting)
        if waiting:
            self.coordination.free_slot(tx, turn)
        tx.after(self.changes.note)

    def abandon(self, tx: Tx, callee: Turn, callers_outcome: Outcome | None) -> None:
        """Nobody will read a result that an agent asked for, so it goes to the thread instead."""
        if not (record := self.locked(tx, callee)):
            return
        state = callers_outcome and callers_outcome.state
        restarts_too = state == "interrupted" and record.worker == self.coordination.worker
        # If one stop or restart ends both turns, only the caller posts a notice and is retried.
        if not (caller_speaks := state == "cancelled" or restarts_too):
            moves.stop_awaiting(tx, callee)
        if record.outcome is None:
            if callers_outcome and state == "cancelled":
                self.stop(tx, lambda: [record], callers_outcome.note or "Stopped.")
            return
        # There is no answer to find if the callee saw that nobody waited, and posted it itself.
        answer = history.answer_of(tx, callee)
        if answer is not None and (answer or not caller_speaks):
            self.delivery.announce(tx, callee, remarks := report(callee, record.outcome, answer))
            if _has_answer(remarks):
                history.note_posted(tx, callee)

    # Stop.

    def locked(self, tx: Tx, turn: Turn) -> Record | None:
        """The turn as stored. Until the commit, no other node can stop, end or add to its chain."""
        tx.lock(turn.audience)
        return turns.find(tx, turn.id)

    def stop(self, tx: Tx, find: Callable[[], list[Record]], note: str) -> list[Record]:
        """Store an order to stop, on whichever workers the turns run. Gives those that it reached.

        A turn can't start another once its order is stored, so a chain ends whole.
        """
        _lock_all(tx, find())
        order = StopOrder(secrets.token_hex(8), note)
        # Found again, because a turn may have started another while we waited for the locks.
        reached = [record for record in find() if self.coordination.reaches(record.worker)]
        for record in reached:
            moves.order_stop(tx, record.turn, order)
            self.coordination.signal(tx, record.worker, TurnChanged(record.turn.id))
        return reached

    def stop_chain(self, tx: Tx, turn_id: int, note: str) -> bool:
        """Stop a turn and every other one of its chain. False if none is open."""
        if not (record := turns.find(tx, turn_id)):
            return False
        return bool(self.stop(tx, partial(_open_chains, tx, [record]), note))

    def follow(self, tx: Tx, record: Record) -> None:
        """Act on what a command or another node has stored about a turn. Repeats are harmless."""
        turn = record.turn
        if record.outcome and turn.options.awaited:
            tx.after(self._hand_back, turn, record.outcome, history.answer_of(tx, turn) or "")
        elif not record.outcome and record.worker == self.coordination.worker:
            if record.state == "queued":
                tx.after(self._launch, turn)
            elif record.state == "waiting" and (untold := questions.untold(tx, turn.id)):
                tx.after(self._launch, turn, untold)
            if record.stop:
                tx.after(self._obey, turn, record.stop)

    def _obey(self, turn: Turn, order: StopOrder) -> None:
        if live := self._scheduler.find(turn.id):
            live.stop(order.outcome)

    # Take back.

    def reword(self, tx: Tx, turn: Turn) -> bool:
        """Store a queued request's new text and files. False if that is too late."""
        tx.lock(turn.audience)
        return not reuses.has_taken_in(tx, turn) and moves.reword(tx, turn)

    def erase(self, tx: Tx, records: Sequence[Record]) -> None:
        """Stop these turns, and blank their rows. One that is open stores nothing as it ends."""
        self.stop(tx, lambda: [record for record in records if not record.outcome], ERASED.note)
        moves.erase(tx, [record.turn.id for record in records])

    def drop_quotes(self, tx: Tx, records: Iterable[Record]) -> None:
        for record in records:
            moves.drop_quote(tx, record.turn)

    def outdate(self, tx: Tx, records: Iterable[Record]) -> None:
        """These running turns go on, but their lanes start with a new context afterwards."""
        moves.mark_outdated(tx, [record.turn.id for record in records])

    def stop_unwelcome(self, tx: Tx, records: Iterable[Record]) -> None:
        """Stop those whose owners are no longer allowed where they asked."""
        unwelcome: dict[str, list[Record]] = {}
        for record in records:
            if not record.stop and not self.is_welcome(tx, record.turn):
                unwelcome.setdefault(record.turn.speaker, []).append(record)
        _lock_all(tx, [record for theirs in unwelcome.values() for record in theirs])
        for theirs in unwelcome.values():
            # Found again, with whatever they have started while we waited for the locks.
            self.stop(tx, partial(_open_chains, tx, theirs), _unwelcome(theirs[0].turn).note)

    def is_welcome(self, tx: Tx, turn: Turn) -> bool:
        rules, where = self.registry.config.rules, turn.options.asked_in
        return not where or directory.is_still_allowed(tx, rules, where, bot=turn.options.by_bot)

    # End.

    async def _store_end(self, live: OpenTurn, outcome: Outcome) -> Outcome:
        """Gives the outcome that was stored, which is a failure if the true one couldn't be."""
        turn = live.turn
        try:
            await self.db.insist_in_batch(self._end_with_work, live, outcome)
            return outcome
        except Exception:
            log.exception("the end of turn %d can't be stored", turn.id)
        try:
            await self.db.insist(self._end, turn, OUR_FAULT)
        except BrokenStoreError:
            self._hand_back(turn, OUR_FAULT, "")
            self.tasks.spawn(self._end_once_mended(turn))
            await self.delivery.tell_unstored(turn.address, turn.message_id, OUR_FAULT.note)
        return OUR_FAULT

    async def _end_once_mended(self, turn: Turn) -> None:
        """Its thread has been told, but until its row has ended no turn can start in its lane."""
        for pause in backoff(longest=10):
            await asyncio.sleep(pause)
            with suppress(BrokenStoreError):
                await self.db.insist(self._end, turn, replace(OUR_FAULT, note=""))
                return

    def _end_with_work(self, tx: Tx, live: OpenTurn, outcome: Outcome) -> None:
        """As `_end`, and with what the agent has said, done and been told."""
        activity, briefing = live.activity, live.briefing
        turn = replace(live.turn.with_more(live.corrections), trace=live.trace | activity.trace())
        answer = questions.answer_to(tx, live.last_question) if live.last_question else None
        # It may end before the prompt that was to bring this, and a retry must still have it.
        if answer and answer.feedback not in turn.text:
            tx.lock(turn.audience)
            moves.keep_text(tx, turn := turn.with_more([answer.feedback]))
        if briefing:
            tx.lock(turn.audience)
            if outcome.state not in FINISHED:
                moves.keep_text(tx, turn)
            # Some agents forget a prompt that didn't finish, and its background with it.
            seen = briefing.seen_after if outcome.state in FINISHED else briefing.seen_before
            noted = briefing.noted if outcome.state in FINISHED else 0
            lanes.save(tx, turn, self.coordination.node, briefing.saved, seen, noted)
        self._end(tx, turn, outcome, activity.answer, activity.usage, activity.narration)

    def _end(
        self,
        tx: Tx,
        turn: Turn,
        outcome: Outcome,
        answer: str = "",
        used: Usage = _NOTHING_USED,
        narration: str = "",
    ) -> None:
        """Store the outcome, its history and all that follows from it, unless it has one."""
        tx.lock(turn.audience)
        if outcome.joined:
            outcome = self._join(tx, turn, outcome.joined) or outcome
        if not (ended := moves.end(tx, turn, outcome, used)):
            return
        if outcome.state not in FINISHED:
            turn = replace(turn, text=ended.text)
        if ended.outdated:
            erasing.drop_contexts(tx, [turn.lane])
        if ended.erased:
            outcome, answer = ERASED, ""
            # It may have stored a trace, a post or a file since it was erased.
            moves.erase(tx, [turn.id])
            erasing.erase_remains(tx, turn)
            self.coordination.signal(tx, self.coordination.worker, TakenBack())
        caller = turns.awaiting_worker(tx, turn) if turn.options.awaited else None
        facts = Facts(
            answer=answer,
            next_stage=self.registry.next_stage(turn),
            caller="waits" if caller else "has_ended" if ended.was_awaited else None,
            stop=(stop := ended.stop),
            another_reports_stop=bool(stop and turns.another_will_report(tx, turn, stop)),
            stop_ended_another=bool(
                stop and outcome.cause != "stop" and turns.stopped_a_later_one(tx, turn, stop)
            ),
        )
        sequel = what_follows(turn, outcome, facts)

        usage.add(tx, turn, used)
        if outcome.joined is None and not ended.erased:
            returned_to = turn.options.caller if sequel.hands_back else None
            withheld = not _has_answer(sequel.remarks)
            history.add_turn(
                tx, turn, outcome.state, answer, returned_to, narration, withheld=withheld
            )
        self.delivery.announce(tx, turn, sequel.remarks)
        if caller == self.coordination.worker:
            tx.after(self._hand_back, turn, outcome, answer)
        elif caller:
            self.coordination.signal(tx, caller, TurnChanged(turn.id))
        if sequel.next_turn:
            self.submit(tx, sequel.next_turn)
        elif turn.options.schedule:
            self.on_schedule_outcome(tx, turn.options.schedule, outcome)
        self.coordination.free_slot(tx, turn)
        tx.after(self.tally.add, turn, outcome.state, used, tx.now)
        tx.after(self.changes.note)

    def _join(self, tx: Tx, turn: Turn, into: int) -> Outcome | None:
        """Add a turn's words to the one that took it in. Gives its outcome if that is too late."""
        found = {record.turn.id: record for record in turns.find_all(tx, [turn.id, into])}
        joining, taker = found.get(turn.id), found.get(into)
        if not (joining and taker) or joining.outcome or joining.erased:
            return None
        if taker.erased:
            return LEFT_OVER
        moves.rewrite(tx, taker.turn.taking_in(joining.turn))
        reuses.add_turn(tx, turn, taker.turn, "joined")
        return None

    def _hand_back(self, turn: Turn, outcome: Outcome, answer: str) -> None:
        if waiter := self.awaited.pop(turn.id, None):
            waiter.set_result((outcome, answer))

    # Give up, when this worker stops or hands its work to another.

    def set_paused(self, paused: bool) -> None:
        """While paused it starts no turns, but those that have started may still resume."""
        self._scheduler.set_paused(paused)

    def interrupt_all(self) -> None:
        """Turns that are queued or wait for an answer stay stored, for the next worker."""
        has_successor = not standalone.is_standalone(self.coordination.worker)
        for live in self._scheduler.open_turns():
            if live.phase == "queued" or (has_successor and live.is_asking and not live.outcome):
                live.leave()
            else:
                live.stop(INTERRUPTED)

    def movable(self) -> list[Turn]:
        """The queued turns that have nothing running ahead of them."""
        return [
            live.turn
            for live in self._scheduler.open_turns()
            if live.phase == self._scheduler.lane(live.lane)[0].phase == "queued"
        ]

    async def withdraw(self, ids: Iterable[int]) -> None:
        """Forget queued turns, which stay stored."""
        found = list(filter(None, map(self._scheduler.find, ids)))
        await end([live.task for live in found])
        # A task that is cancelled before its first step cleans nothing up.
        for live in found:
            self._scheduler.leave(live)

    def hand_over(self, tx: Tx, ids: list[int], assign: Assign) -> None:
        """Offer withdrawn turns to other nodes. Those that stay here are launched again."""
        _lock_all(tx, turns.find_all(tx, ids))
        here = (self.coordination.worker, "queued")
        queued = [r for r in turns.find_all(tx, ids) if (r.worker, r.state) == here]
        self._recover(tx, queued, assign)
        for record in queued:
            self.coordination.free_slot(tx, record.turn)

    # Recover what a worker has left.

    def take_over(self, tx: Tx, worker: str) -> None:
        """All the posts and turns of a worker that is gone: our own last run, or a terminal."""
        self.delivery.resume(tx, outbox.take_from(tx, worker, self.coordination.worker))
        self._recover(tx, turns.unfinished(tx, worker), self._here)

    def adopt(self, tx: Tx, address: Address) -> None:
        """Those that were left at one address, when a terminal opens that thread again."""
        alive = self.coordination.live_workers(tx)
        self.delivery.resume(tx, outbox.adopt(tx, address, self.coordination.worker, alive))
        left = [record for record in turns.open_at(tx, address) if record.worker not in alive]
        self._recover(tx, left, self._here)

    def recover(self, tx: Tx, gone: str, ids: list[int], assign: Assign) -> None:
        """A batch of the turns of a node that is gone, unless another node has been quicker."""
        _lock_all(tx, turns.find_all(tx, ids))
        self._recover(tx, [r for r in turns.find_all(tx, ids) if r.worker == gone], assign)

    def _recover(self, tx: Tx, records: Iterable[Record], assign: Assign) -> None:
        """Queued turns run where `assign` says. So do those that wait for an answer.

        Any other that may have had effects is interrupted.
        """
        recovered = set()
        for record in records:
            turn = record.turn
            if record.state in HOLDS_LANE and (untold := self._keep_asking(tx, record)):
                self._pass_on(tx, record, turn, assign, untold)
                continue
            recovered.add(turn.id)
            why = self.coordination.why_gone(record.worker)
            may_have_run = record.state in HOLDS_LANE or record.steering_into is not None
            if record.state in HOLDS_LANE:
                questions.withdraw_all(tx, turn.id)
                if self._requeue(tx, turn, why):
                    turn, may_have_run = replace(turn, resumes=turn.resumes + 1), False
            if record.stop:
                self._end(tx, turn, record.stop.outcome)
            elif may_have_run:
                self._end(tx, turn, interrupted(why))
            elif not self.is_welcome(tx, turn):
                self._end(tx, turn, _unwelcome(turn))
            else:
                self._pass_on(tx, record, turn, assign)
        close_abandoned(tx, self.delivery, self.coordination.worker, recovered)

    def _keep_asking(self, tx: Tx, record: Record) -> Untold | None:
        turn = record.turn
        untold = questions.untold(tx, turn.id)
        if not untold or record.stop or not self.is_welcome(tx, turn):
            return None
        moves.release_children(tx, turn)
        self._set_waiting(tx, turn, True)
        return untold

    def _pass_on(
        self, tx: Tx, record: Record, turn: Turn, assign: Assign, untold: Untold | None = None
    ) -> None:
        if turn.options.awaited and not turns.awaiting_worker(tx, turn):
            moves.stop_awaiting(tx, turn)
        if (worker := assign(tx, turn)) != record.worker:
            moves.reassign(tx, turn, worker)
        self._dispatch(tx, turn, worker, untold)

    def _requeue(self, tx: Tx, turn: Turn, why: Break = "restart") -> bool:
        """Apply `after_crash`. False if the turn has to end as interrupted."""
        config = self.registry.config
        agent = config.agents.get(turn.agent)
        policy = agent and (agent.after_crash or config.turns.after_crash)
        if policy != "resume" or turn.resumes >= _MOST_RESUMES:
            return False
        tx.lock(turn.audience)
        if not moves.requeue(tx, turn):
            return False
        if (record := turns.find(tx, turn.id)) and record.outdated:
            erasing.drop_contexts(tx, [turn.lane])
        if not turn.options.quiet:
            self.delivery.tell(tx, turn, will_resume(why))
        self.coordination.free_slot(tx, turn)
        return True

    def _here(self, tx: Tx, turn: Turn) -> str:
        return self.coordination.worker


def _has_answer(remarks: Iterable[Remark]) -> bool:
    return any(remark.kind == "answer" for remark in remarks)


def _unwelcome(turn: Turn) -> Outcome:
    note = f"Stopped, because {literal(turn.speaker)} may no longer use this bot here."
    return Outcome("cancelled", note, "stop")


def _open_chains(tx: Tx, records: Sequence[Record]) -> list[Record]:
    chains = {record.turn.chain or record.turn.id for record in records}
    near = (r for at in {r.turn.address for r in records} for r in turns.open_at(tx, at))
    return [record for record in near if (record.turn.chain or record.turn.id) in chains]


def _lock_all(tx: Tx, records: Iterable[Record]) -> None:
    for audience in sorted({record.turn.audience for record in records}):
        tx.lock(audience)
