"""The permission requests that are open. They are stored so that any node can take the answer."""

from dataclasses import asdict, dataclass
from typing import Literal

from sqlalchemy import ColumnElement, delete, insert, select, update

from laneway.domain.conversation import Address
from laneway.store.tables import has_not_ended, outbox, questions, stays_open, turns
from laneway.store.transaction import Tx

Choice = Literal["once", "thread", "deny"]
_c = questions.c


@dataclass(frozen=True, slots=True)
class Question:
    token: str
    turn_id: int
    host: str
    agent: str
    address: str
    owner: str
    kind: str
    title: str
    detail: str
    asked_at: float
    choice: Choice | None = None
    answered_by: str | None = None


def add(tx: Tx, question: Question) -> None:
    tx.run(insert(questions), asdict(question))


def listing(tx: Tx) -> list[Question]:
    """Those that wait for an answer, oldest first."""
    return _select(tx, _c.choice.is_(None))


def waiting_at(tx: Tx, address: Address) -> list[Question]:
    return _select(tx, _c.choice.is_(None), _c.address == str(address))


def find(tx: Tx, token: str) -> Question | None:
    return next(iter(_select(tx, _c.choice.is_(None), _c.token == token)), None)


def is_posted(tx: Tx, question: Question) -> bool:
    card = (stays_open, outbox.c.turn_id == question.turn_id, outbox.c.key == question.token)
    return tx.run(select(outbox.c.posted_as).where(*card)).scalar() is not None


def answered(tx: Tx, host: str) -> list[Question]:
    return _select(tx, _c.choice.is_not(None), _c.host == host)


def answer(tx: Tx, question: Question, choice: Choice, by: str) -> bool:
    """False if someone else was first."""
    unanswered = update(questions).where(_c.token == question.token, _c.choice.is_(None))
    return tx.run(unanswered.values(choice=choice, answered_by=by)).rowcount == 1


def remove(tx: Tx, turn_id: int, token: str | None = None) -> None:
    """One question of a turn, or all of them."""
    one = [_c.token == token] if token else []
    tx.run(delete(questions).where(_c.turn_id == turn_id, *one))


def _select(tx: Tx, *where: ColumnElement[bool]) -> list[Question]:
    query = select(questions).where(turns.c.id == _c.turn_id, has_not_ended, *where)
    return [Question(*row) for row in tx.run(query.order_by(_c.asked_at))]
