"""A person's answer to a permission request, taken on whichever node hears it.

Each function gives the reason if the answer counts for nothing, and otherwise None.
"""

from typing import get_args

from msgspec import Struct

from laneway.domain.conversation import Address, Message
from laneway.runtime.core import Core
from laneway.store.transaction import Tx
from laneway.store.work import questions
from laneway.store.work.questions import Choice, Question

_STALE = "That request is no longer open."
_NOT_YOURS = "Only the person who started this turn, or an admin, can answer."
_CLOCKS_DIFFER_BY = 5


class Answerer(Struct, frozen=True):
    person: str
    name: str
    admin: bool

    def may_answer(self, question: Question) -> bool:
        return self.admin or question.owner == self.person


def press(tx: Tx, core: Core, data: str, address: Address, who: Answerer) -> str | None:
    token, _, word = data.partition(":")
    choice = next((choice for choice in get_args(Choice) if choice == word), None)
    question = questions.find(tx, token) if token.isalnum() else None
    if question is None or choice is None:
        return _STALE
    same_chat = Address.parse(question.address).whole_chat == address.whole_chat
    if not (same_chat and who.may_answer(question)):
        return _NOT_YOURS
    return answer(tx, core, question.token, choice, who.name)


def reply(tx: Tx, core: Core, choice: Choice, message: Message, who: Answerer) -> str | None:
    here = questions.waiting_at(tx, message.conversation.address)
    theirs = [question for question in here if who.may_answer(question)]
    if not theirs:
        return _NOT_YOURS if here else "No request is open here."
    # A refusal that lands on the wrong request does no harm.
    if len(theirs) > 1 and choice != "deny":
        return "Several requests are open here, so use their buttons, or deny one first."
    if choice != "deny" and not _could_have_seen(tx, message, theirs[0]):
        return "That came before the request was shown. Read it, and then answer again."
    return answer(tx, core, theirs[0].token, choice, who.name)


def _could_have_seen(tx: Tx, message: Message, question: Question) -> bool:
    """A post can be held up on its way out, and so can a message on its way in."""
    written_after = message.sent_at > question.asked_at - _CLOCKS_DIFFER_BY
    return written_after and questions.is_posted(tx, question)


def answer(tx: Tx, core: Core, token: str, choice: Choice, by: str) -> str | None:
    """For someone whose right to answer has been checked."""
    question = questions.find(tx, token)
    if question and not core.peers.reaches(question.host):
        return "That request can be answered only in its own terminal."
    if question is None or not questions.answer(tx, question, choice, by):
        return _STALE
    core.peers.signal(tx, question.host, {"answer": token})
    return None
