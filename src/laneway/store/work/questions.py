"""Questions and their answers. They are stored so that any node can take an answer."""

from msgspec import Struct, convert, to_builtins
from sqlalchemy import ColumnElement, insert, select, update

from laneway.domain.conversation import Address
from laneway.domain.posts import Mention
from laneway.domain.questions import Answer, Exchange, Question
from laneway.store.tables import has_not_ended, outbox, questions, stays_open, turns
from laneway.store.transaction import Tx

_c = questions.c
_UNANSWERED = _c.answer.is_(None)


class Colleague(Struct, frozen=True):
    person: str
    mention: Mention


class Asked(Struct, frozen=True):
    """A question that waits for its answer."""

    token: str
    question: Question
    asked_at: float
    handed_to: Colleague | None
    """Someone who may answer beside the owner."""
    turn_id: int
    worker: str
    agent: str
    address: str
    owner: str
    audience: str


class Untold(Struct, frozen=True):
    """A question whose answer, if it has one, has yet to reach the agent."""

    token: str
    question: Question
    expires_at: float
    earlier: list[Exchange]
    """The turn's other questions that have had their answers."""


def add(tx: Tx, token: str, turn_id: int, question: Question, seconds: float) -> None:
    """Whoever was handed one of several questions in a row gets the next one too."""
    before = select(_c.handed_to).where(_c.turn_id == turn_id).order_by(_c.asked_at.desc())
    handed_to = tx.run(before.limit(1)).scalar() if question.step[0] > 1 else None
    times = {"asked_at": tx.now, "expires_at": tx.now + seconds}
    whose = {"token": token, "turn_id": turn_id, "handed_to": handed_to}
    tx.run(insert(questions), times | whose, question=to_builtins(question))


def listing(tx: Tx, *where: ColumnElement[bool]) -> list[Asked]:
    """Oldest first."""
    whose = turns.c["id", "worker", "agent", "address", "owner", "audience"]
    query = select(*_c["token", "question", "asked_at", "handed_to"], *whose).where(
        turns.c.id == _c.turn_id, has_not_ended, _UNANSWERED, _c.expires_at > tx.now, *where
    )
    rows = tx.run(query.order_by(_c.asked_at))
    return [
        Asked(
            token,
            convert(question, Question),
            at,
            colleague and convert(colleague, Colleague),
            *rest,
        )
        for token, question, at, colleague, *rest in rows
    ]


def waiting_at(tx: Tx, address: Address) -> list[Asked]:
    return listing(tx, turns.c.address == str(address))


def find(tx: Tx, token: str) -> Asked | None:
    return next(iter(listing(tx, _c.token == token)), None)


def of_turn(tx: Tx, turn_id: int) -> Asked | None:
    return next(iter(listing(tx, _c.turn_id == turn_id)), None)


def hand(tx: Tx, token: str, colleague: Colleague) -> None:
    tx.run(update(questions).where(_c.token == token), handed_to=to_builtins(colleague))


def note_shown(tx: Tx, token: str) -> None:
    """It counts as asked from the moment that its post has gone out."""
    tx.run(update(questions).where(_c.token == token), asked_at=tx.now)


def is_posted(tx: Tx, asked: Asked) -> bool:
    card = (stays_open, outbox.c.turn_id == asked.turn_id, outbox.c.key == asked.token)
    return tx.run(select(outbox.c.posted_as).where(*card)).scalar() is not None


def answer(tx: Tx, token: str, given: Answer) -> bool:
    """False if it has an answer already: the first one stands."""
    return _answer(tx, given, _c.token == token) == 1


def withdraw_all(tx: Tx, turn_id: int) -> None:
    _answer(tx, Answer(missing="withdrawn"), _c.turn_id == turn_id)
    tx.run(update(questions).where(_c.turn_id == turn_id), told=True)


def note_told(tx: Tx, token: str) -> bool:
    """Stored before the agent may act on the answer, so that no crash has it act twice.

    False if that has been done before.
    """
    first_time = update(questions).where(_c.token == token, _c.told.is_(None))
    return tx.run(first_time, told=True).rowcount == 1


def untold(tx: Tx, turn_id: int) -> Untold | None:
    rows = tx.run(select(questions).where(_c.turn_id == turn_id).order_by(_c.asked_at)).all()
    if not rows or (last := rows[-1]).told:
        return None
    earlier = [
        Exchange(convert(row.question, Question), convert(row.answer, Answer))
        for row in rows[:-1]
        if row.answer
    ]
    return Untold(last.token, convert(last.question, Question), last.expires_at, earlier)


def as_asked(tx: Tx, token: str) -> Question | None:
    """Whether or not it is still open. It may be deleted once its turn has ended."""
    stored = tx.run(select(_c.question).where(_c.token == token)).scalar()
    return None if stored is None else convert(stored, Question)


def answer_to(tx: Tx, token: str) -> Answer | None:
    stored = tx.run(select(_c.answer).where(_c.token == token)).scalar()
    return None if stored is None else convert(stored, Answer)


def _answer(tx: Tx, given: Answer, which: ColumnElement[bool]) -> int:
    return tx.run(update(questions).where(which, _UNANSWERED), answer=to_builtins(given)).rowcount
