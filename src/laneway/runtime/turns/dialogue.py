"""One turn's questions. They belong to the turn, and so outlive any one prompt of its agent.

Mostly the answer goes back to the call that asked. If the agent's process is gone by then, or the
answer is feedback, for which no call has room, the turn goes on with another prompt. That tells
the agent what was answered, and the same question from it then gets the same answer, once.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain import cards
from laneway.domain.errors import AgentError
from laneway.domain.questions import FOR_THREAD, Answer, Exchange, Question
from laneway.domain.text import literal, one_line
from laneway.domain.trace import MOST_TRACED
from laneway.ports import AgentContext, KeepsProcess
from laneway.runtime.component import Component
from laneway.runtime.questions import Questions
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns.open_turn import OpenTurn
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import grants, questions
from laneway.store.work.questions import Untold

Waiting = Callable[[str], AbstractAsyncContextManager[None]]

_WITHDRAWN = Answer(missing="withdrawn")
# Most agents end their prompt on a refusal. The others must not work on without the feedback.
_SECONDS_TO_END_AFTER_REFUSAL = 1.0


class _Open(Struct, frozen=True):
    token: str
    task: asyncio.Task[None]
    """Done once the question has its answer, and the turn its slot."""


class _Prompt(Struct, frozen=True):
    context: AgentContext
    deadline: asyncio.Timeout
    over: asyncio.Future[None]


class Dialogue(Component):
    db: Database
    registry: Registry
    questions: Questions
    tasks: Tasks
    live: OpenTurn
    waiting: Waiting
    recap: str = ""
    """What the agent is to be told, on any prompt but the turn's first."""
    _exchanges: list[Exchange] = field(default_factory=list)
    _repeatable: list[Exchange] = field(default_factory=list)
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    """So that a typed reply can mean only one thing."""
    _prompt: _Prompt | None = None
    _open: _Open | None = None
    _carried: _Open | None = None

    @property
    def goes_on(self) -> bool:
        """Whether an answer has to reach the agent by another prompt."""
        return self._carried is not None

    @asynccontextmanager
    async def during_prompt(self, context: AgentContext) -> AsyncIterator[None]:
        """The block is cut short if the dialogue `goes_on`."""
        over: asyncio.Future[None] = asyncio.Future()
        try:
            async with asyncio.timeout(None) as deadline:
                self._prompt = _Prompt(context, deadline, over)
                yield
        except (TimeoutError, AgentError):
            if not self.goes_on:
                raise
        finally:
            self._prompt = None
            over.set_result(None)

    async def ask(self, question: Question) -> Answer:
        prompt, question = self._prompt, cards.with_nothing_hidden(question)
        async with self._one_at_a_time:
            if prompt is None or prompt.over.done() or self.goes_on or self.live.outcome:
                return _WITHDRAWN
            return await self._without_asking(question) or await self._put(question, prompt)

    def take_up(self, untold: Untold) -> None:
        """Go on waiting for an answer that an earlier process asked for."""
        self._exchanges, self.live.is_asking = untold.earlier, True
        waiting = self._wait(untold.token, untold.question, untold.expires_at)
        self._carried = self._begin(untold.token, waiting)

    async def carry_over(self) -> tuple[str, Answer]:
        """Wait for the answer that the next prompt is to bring. Gives it, with its token."""
        assert self._carried
        carried = self._carried
        await asyncio.wait([carried.task])
        carried.task.result()
        *earlier, last = self._exchanges
        told = [*(each for each in earlier if not each.question.is_decision), last]
        self.recap = cards.recap(told)
        self._repeatable = [each for each in told if not each.answer.feedback]
        if any(each.question.form == "plan" and each.answer.allows for each in self._exchanges):
            turn = self.live.turn
            self.live.turn = replace(turn, options=replace(turn.options, mode=None))
        self._carried, self.live.is_asking = None, False
        return carried.token, last.answer

    def close(self) -> None:
        if self._open:
            self._open.task.cancel()

    async def _without_asking(self, question: Question) -> Answer | None:
        turn = self.live.turn
        for earlier in self._repeatable:
            if earlier.question.is_repeated_by(question):
                self._repeatable.remove(earlier)
                return earlier.answer
        if bool(question.scopes) and await self.db.write(grants.covers, turn, question.scopes):
            self._trace(question, "Allowed earlier, for this thread.")
            return Answer((FOR_THREAD,))
        if len(question.detail) > cards.LONGEST_DETAIL:
            text = f"I refused **{literal(question.title)}**, which is too long to show in full."
            await self.db.insist(self.questions.delivery.tell, turn, text)
            self._trace(question, cards.verdict(question, refusal := Answer(missing="too_long"), 0))
            return refusal
        return None

    async def _put(self, question: Question, prompt: _Prompt) -> Answer:
        token, context = secrets.token_hex(8), prompt.context
        asked = self._begin(token, self._wait(token, question, None))

        def carry(within: float = 0) -> None:
            if not (prompt.over.done() or prompt.deadline.expired()):
                prompt.deadline.reschedule(asyncio.get_running_loop().time() + within)
                self._carried = asked

        try:
            with context.resting(carry) if isinstance(context, KeepsProcess) else nullcontext():
                await asyncio.wait([asked.task, prompt.over], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not self.goes_on:
                asked.task.cancel()
        if self.goes_on or not asked.task.done() or asked.task.cancelled():
            # Its call is told only once nothing can act on that.
            await asyncio.wait([prompt.over] if self.goes_on else [asked.task])
            return _WITHDRAWN
        asked.task.result()
        if (answer := self._exchanges[-1].answer).feedback:
            carry(_SECONDS_TO_END_AFTER_REFUSAL)
        else:
            self.live.is_asking = False
            await self.db.insist(questions.note_told, token)
        return answer

    def _begin(self, token: str, waiting: Coroutine[Any, Any, None]) -> _Open:
        self.live.last_question = token
        self._open = _Open(token, self.tasks.spawn(waiting, at=self.live.turn.address))
        return self._open

    async def _wait(self, token: str, question: Question, expires_at: float | None) -> None:
        """With no `expires_at`, the question has yet to be posted."""
        live, seconds = self.live, self.registry.config.turns.approval_timeout

        def close(tx: Tx, fallback: Answer) -> Answer:
            return self.questions.close(tx, token, live.turn, question, fallback, seconds)

        def withdraw(tx: Tx) -> None:
            close(tx, _WITHDRAWN)
            questions.note_told(tx, token)

        try:
            async with self.waiting("approval" if question.is_decision else "a reply"):
                if expires_at is None:
                    await self.db.insist(self.questions.post, token, live.turn, question, seconds)
                    live.is_asking = True
                left = seconds if expires_at is None else expires_at - self.db.clock()
                await self.questions.wait(token, left)
                answer = await self.db.insist(close, Answer(missing="expired"))
        except asyncio.CancelledError:
            if not live.is_left:
                live.is_asking = False
                self.tasks.spawn(self.db.insist(withdraw), at=live.turn.address)
            raise
        self._exchanges.append(Exchange(question, answer))
        self._trace(question, cards.verdict(question, answer, seconds))

    def _trace(self, question: Question, verdict: str) -> None:
        if len(traced := self.live.trace.setdefault("approvals", [])) < MOST_TRACED:
            traced.append((question.topic or "question", one_line(question.title, 120), verdict))
