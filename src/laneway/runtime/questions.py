"""Asking a turn's owner, and taking the answer on whichever node hears it."""

import asyncio
import secrets
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain import cards
from laneway.domain.conversation import Address, Message
from laneway.domain.questions import FOR_THREAD, Answer, Question
from laneway.domain.text import literal
from laneway.domain.turns import Turn
from laneway.runtime.changes import Changes
from laneway.runtime.coordination import Coordination
from laneway.runtime.outbound.delivery import Delivery, letter_from
from laneway.runtime.outbound.open_posts import close_question
from laneway.runtime.tasks import Tasks, wait_for
from laneway.store.chats import clocks
from laneway.store.chats.outbox import Letter
from laneway.store.cluster.signals import Answered
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import grants, questions, turns
from laneway.store.work.questions import Asked

_STALE = "That request is no longer open."
_NOT_YOURS = "Only the person who started this turn, or an admin, can answer."
# Telegram gives times in whole seconds.
_TIMES_ARE_OFF_BY = 2


class Answerer(Struct, frozen=True):
    person: str
    name: str
    admin: bool

    def may_answer(self, asked: Asked) -> bool:
        return self.admin or asked.owner == self.person


@dataclass
class Questions:
    """Each method that takes an answer gives the reason if it counts for nothing, or else None."""

    db: Database
    coordination: Coordination
    delivery: Delivery
    tasks: Tasks
    changes: Changes
    _waiting: dict[str, asyncio.Event] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.delivery.on_unshown = self.unshown

    async def is_granted(self, turn: Turn, question: Question) -> bool:
        """Whether the owner has allowed every scope of the request in this lane."""
        return bool(question.scopes) and await self.db.write(grants.covers, turn, question.scopes)

    async def ask(self, turn: Turn, question: Question, seconds: float) -> Answer:
        if len(question.detail) > cards.LONGEST_DETAIL:
            text = f"I refused **{literal(question.title)}**, which is too long to show in full."
            await self.db.insist(self.delivery.tell, turn, text)
            return Answer(missing="too_long")

        token, question = secrets.token_hex(8), cards.with_nothing_hidden(question)

        def post(tx: Tx) -> None:
            questions.add(tx, token, turn.id, question, seconds)
            *long_detail, card = cards.posts(turn.agent, question)
            for text in long_detail:
                self.delivery.tell(tx, turn, text, "question")
            letter = replace(letter_from(turn, card, "question"), key=token, role="open")
            self.delivery.post(tx, letter, cards.buttons(question, token))
            tx.after(self.changes.note)

        def close(tx: Tx, fallback: Answer) -> Answer:
            questions.answer(tx, token, fallback)
            answer = questions.answer_to(tx, token) or fallback
            close_question(tx, self.delivery, turn, cards.verdict(question, answer, seconds), token)
            return answer

        answered = self._waiting[token] = asyncio.Event()
        try:
            await self.db.insist(post)
            await wait_for(answered, seconds)
            return await self.db.insist(close, Answer(missing="expired"))
        except asyncio.CancelledError:
            self.tasks.spawn(self.db.insist(close, Answer(missing="withdrawn")), at=turn.address)
            raise
        finally:
            del self._waiting[token]

    def wake(self, token: str) -> None:
        if answered := self._waiting.get(token):
            answered.set()

    async def look_for_answers(self) -> None:
        """After signals may have been lost."""
        for token in list(self._waiting):
            if await self.db.read_in_order(questions.answer_to, token):
                self.wake(token)

    def unshown(self, tx: Tx, letter: Letter, why: str) -> None:
        """A question's post has been given up, so nobody will answer it."""
        asked = questions.find(tx, letter.key)
        if asked and questions.answer(tx, asked.token, Answer(missing="unshown")):
            self.coordination.signal(tx, asked.worker, Answered(asked.token))

    def press(self, tx: Tx, data: str, address: Address, who: Answerer) -> str | None:
        token, _, option = data.partition(":")
        asked = questions.find(tx, token) if token.isalnum() else None
        if asked and Address.parse(asked.address).whole_chat != address.whole_chat:
            return _NOT_YOURS
        return self._take(tx, asked, Answer((option,)), who)

    def choose(self, tx: Tx, token: str, option: str, who: Answerer) -> str | None:
        asked = questions.find(tx, token)
        chosen = asked.question.nearest(option) if asked else option
        return self._take(tx, asked, Answer((chosen,)), who)

    def reply(
        self, tx: Tx, typed: str, message: Message, who: Answerer, *, permission: bool
    ) -> str | None:
        """`!allow` and `!deny` are for a `permission`, and `!answer` is for any other question."""
        waiting = questions.waiting_at(tx, message.conversation.address)
        here = [asked for asked in waiting if (asked.question.form == "permission") == permission]
        if waiting and not here:
            return f"That doesn't answer the question. {cards.how_to_type(waiting[0].question)}"
        if not (theirs := [asked for asked in here if who.may_answer(asked)]):
            return _NOT_YOURS if here else "No request is open here."
        asked = theirs[0]
        if not (answer := asked.question.read(typed)):
            return f"That doesn't answer the question. {cards.how_to_type(asked.question)}"
        # A refusal that lands on the wrong request does no harm.
        if not permission or answer.allows:
            if permission and len(theirs) > 1:
                return "Several requests are open here, so use their buttons, or deny one first."
            if not _could_have_seen(tx, message, asked):
                return "That came before the request was shown. Read it, and then answer again."
        return self._take(tx, asked, answer, who)

    def _take(self, tx: Tx, asked: Asked | None, answer: Answer, who: Answerer) -> str | None:
        if asked is None:
            return _STALE
        if not all(options := [*map(asked.question.option, answer.chosen)]):
            return "That isn't one of this request's choices."
        if not who.may_answer(asked):
            return _NOT_YOURS
        if not who.admin and any(option and option.admins_only for option in options):
            return "Only an admin can choose that."
        if not self.coordination.reaches(asked.worker):
            return "That request can be answered only in its own terminal."
        if not questions.answer(tx, asked.token, replace(answer, by=who.name)):
            return _STALE
        if FOR_THREAD in answer.chosen and (record := turns.find(tx, asked.turn_id)):
            grants.add(tx, record.turn, asked.question.scopes)
        self.coordination.signal(tx, asked.worker, Answered(asked.token))
        return None


def _could_have_seen(tx: Tx, message: Message, asked: Asked) -> bool:
    """A post can be held up on its way out, and so can a message on its way in."""
    written_at = message.sent_at + clocks.lead_over(tx, message.conversation, asked.asked_at)
    return written_at > asked.asked_at - _TIMES_ARE_OFF_BY and questions.is_posted(tx, asked)
