"""Asking a turn's owner, and taking the answer on whichever node hears it."""

import asyncio
from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain import cards
from laneway.domain.conversation import Address, Message
from laneway.domain.questions import FOR_THREAD, REVISE, Answer, Question
from laneway.domain.turns import Turn
from laneway.domain.work import PLAN_MODE
from laneway.runtime.changes import Changes
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.outbound.delivery import Delivery, is_on_a_screen, letter_from, who_answers
from laneway.runtime.outbound.open_posts import close_question
from laneway.runtime.tasks import wait_for
from laneway.store.chats import addresses, clocks, reuses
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

Reading = Callable[[Question], Answer | None]
"""What a message means as the answer to a question, if it fits."""


class Answerer(Struct, frozen=True):
    person: str
    name: str
    admin: bool

    def is_asked(self, asked: Asked) -> bool:
        return self.person in (asked.owner, asked.handed_to and asked.handed_to.person)

    def may_answer(self, asked: Asked) -> bool:
        return self.admin or self.is_asked(asked)

    def may_grant(self, asked: Asked) -> bool:
        """A colleague is handed one question, and no say over the owner's later turns."""
        return self.admin or self.person == asked.owner


class Questions(Component):
    """Each method that takes an answer gives the reason if it counts for nothing, or else None."""

    db: Database
    coordination: Coordination
    delivery: Delivery
    changes: Changes
    _waiting: dict[str, asyncio.Event] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.delivery.on_unshown = self.unshown

    # Ask.

    def post(self, tx: Tx, token: str, turn: Turn, question: Question, seconds: float) -> None:
        questions.add(tx, token, turn.id, question, seconds)
        addresses.note_question(tx, turn.address, tx.now + seconds)
        *long_detail, card = cards.posts(turn.agent, question, whole=is_on_a_screen(turn.address))
        for text in long_detail:
            self.delivery.tell(tx, turn, text, "question")
        letter = replace(letter_from(turn, card, "question"), key=token, role="open")
        mention = who_answers(turn, questions.find(tx, token))
        self.delivery.post(tx, replace(letter, mention=mention), cards.buttons(question, token))
        tx.after(self.changes.note)

    async def wait(self, token: str, seconds: float) -> None:
        """Until it has an answer, or for this long."""
        answered = self._waiting[token] = asyncio.Event()
        try:
            if not await self.db.insist(questions.answer_to, token):
                await wait_for(answered, seconds)
        finally:
            del self._waiting[token]

    def close(
        self, tx: Tx, token: str, turn: Turn, question: Question, fallback: Answer, seconds: float
    ) -> Answer:
        """Gives the answer that stands. `seconds` is how long the question could stay open."""
        questions.answer(tx, token, fallback)
        answer = questions.answer_to(tx, token) or fallback
        close_question(tx, self.delivery, turn, cards.verdict(question, answer, seconds), token)
        tx.after(self.changes.note)
        return answer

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

    # Answer.

    def press(self, tx: Tx, data: str, address: Address, who: Answerer) -> str | None:
        token, _, option = data.partition(":")
        if not (asked := questions.find(tx, token) if token.isalnum() else None):
            return _STALE
        at = Address.parse(asked.address)
        if at.whole_chat != address.whole_chat:
            return _NOT_YOURS
        # The plan stays open, and the reply to it is the feedback.
        if asked.question.option(option) == REVISE and who.may_answer(asked):
            how = "Reply here" if who.is_asked(asked) else "Say it after `!answer`"
            text = f"What should change? {how}."
            self.delivery.post(tx, Letter(at, text, turn_id=asked.turn_id))
            return None
        return self._take(tx, asked, Answer((option,)), who)

    def choose(self, tx: Tx, token: str, reading: Reading, who: Answerer) -> str | None:
        if not (asked := questions.find(tx, token)):
            return _STALE
        if not (answer := reading(asked.question)):
            return _misfit(asked)
        return self._take(tx, asked, answer, who)

    def meant_by(self, tx: Tx, message: Message, who: Answerer, agent: str | None) -> list[Asked]:
        """The questions that an ordinary message may answer. `agent` is one that it names."""
        theirs = [
            asked
            for asked in questions.waiting_at(tx, message.conversation.address)
            if who.is_asked(asked) and agent in (None, asked.agent)
        ]
        # Words that crossed the question are a request of their own. A bare "yes" never is.
        return [
            asked
            for asked in theirs
            if _could_have_seen(tx, message, asked)
            or ((answer := asked.question.read(message.text)) and not answer.text)
        ]

    def reply(
        self, tx: Tx, waiting: list[Asked], reading: Reading, message: Message, who: Answerer
    ) -> str | None:
        """Answer the oldest of the `waiting` questions that the message fits."""
        if not (theirs := [asked for asked in waiting if who.may_answer(asked)]):
            return _NOT_YOURS if waiting else "No request is open here."
        fitting = [(asked, answer) for asked in theirs if (answer := reading(asked.question))]
        if not fitting:
            return _misfit(theirs[0])
        asked, answer = fitting[0]
        # A refusal that lands on the wrong request does no harm.
        if answer.chosen != (asked.question.refusal.id,):
            if asked.question.is_decision and len(fitting) > 1:
                return "Several requests are open here, so use their buttons, or deny one first."
            if not _could_have_seen(tx, message, asked):
                return "That came before the request was shown. Read it, and then answer again."
        return self._take(tx, asked, answer, who, message.id)

    def _take(
        self, tx: Tx, asked: Asked, answer: Answer, who: Answerer, message_id: str | None = None
    ) -> str | None:
        if not all(options := [*map(asked.question.option, answer.chosen)]):
            return "That isn't one of this request's choices."
        if not who.may_answer(asked):
            return _NOT_YOURS
        if not who.admin and any(option and option.admins_only for option in options):
            return "Only an admin can choose that."
        if FOR_THREAD in answer.chosen and not who.may_grant(asked):
            return "Only the person who started this turn, or an admin, can allow that for good."
        # Locked, or the turn could pass to another worker, which would never hear of the answer.
        tx.lock(asked.audience)
        if not (record := turns.find(tx, asked.turn_id)):
            return _STALE
        if not self.coordination.reaches(record.worker):
            return "That request can be answered only in its own terminal."
        if not questions.answer(tx, asked.token, replace(answer, by=who.name)):
            return _STALE
        turn = record.turn
        if FOR_THREAD in answer.chosen:
            grants.add(tx, turn, asked.question.scopes)
        if asked.question.form == "plan" and answer.allows:
            addresses.end_choice(tx, turn.address, f"mode:{turn.agent}", PLAN_MODE)
        if answer.text and message_id and turn.message_id:
            reuses.add(tx, turn.address, message_id, turn.message_id, "joined")
        self.coordination.signal(tx, record.worker, Answered(asked.token))
        return None


def _misfit(asked: Asked) -> str:
    return f"That doesn't answer the question. {cards.how_to_type(asked.question)}"


def _could_have_seen(tx: Tx, message: Message, asked: Asked) -> bool:
    """A post can be held up on its way out, and so can a message on its way in."""
    written_at = message.sent_at + clocks.lead_over(tx, message.conversation, asked.asked_at)
    return written_at > asked.asked_at - _TIMES_ARE_OFF_BY and questions.is_posted(tx, asked)
