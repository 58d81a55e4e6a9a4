"""What a thread was shown, in order: the one record behind the console's chat and transcripts.

Requests and answers come from the history, and everything else from the table `shown`.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import ColumnElement, select

from laneway.domain.turns import RETRY_WITHIN
from laneway.store.tables import history, shown, turns
from laneway.store.transaction import AnyRow, Tx
from laneway.store.work.turns import may_be_retried

Kind = Literal["request", "answer", "notice", "failure"]

# Of what happened in one instant, the request came first, and a notice follows its answer.
_RANKS: dict[Kind, int] = {"request": 0, "answer": 1, "notice": 2, "failure": 2}
_MOST_ASIDES = 1000

_s = shown.c
ENTRY = history.c[
    *("id", "place", "at", "address", "speaker", "trusted", "text", "answer", "narration"),
    *("agent", "turn_id", "message_id", "outcome", "returned_to", "ended_at", "withheld"),
]


@dataclass(frozen=True, slots=True)
class Said:
    """One message of a thread."""

    key: str
    at: float
    kind: Kind
    text: str
    speaker: str | None
    """The person, or for an answer the agent. laneway's own words have none."""
    turn: int | None = None
    outcome: str | None = None
    """On a request and its answer, once their turn has ended."""
    narration: str | None = None
    """On a request: what the agent said on the way to its answer."""
    withheld: str | None = None
    """On a request: an answer that the thread never got, such as half of one before a stop."""
    asked: bool = False
    """It is a question, a plan or a request for permission, with its verdict."""
    retryable: bool = False


def of_entry(row: AnyRow) -> Iterator[Said]:
    """From a row with the columns of `ENTRY`."""
    is_withheld = row.withheld
    if is_withheld is None:  # The entry is from before format 0002.
        is_withheld = row.outcome == "cancelled" or bool(row.returned_to)
    key = request_key(row.message_id, row.turn_id) if row.turn_id else f"entry {row.id}"
    turn = (row.turn_id, row.outcome)
    withheld = (row.answer or None) if is_withheld else None
    yield Said(key, row.at, "request", row.text, row.speaker, *turn, row.narration, withheld)
    if row.answer and not is_withheld:
        at = row.ended_at or row.at
        yield Said(f"answer {row.turn_id}", at, "answer", row.answer, row.agent, *turn)


def of_aside(row: AnyRow) -> Said:
    """From a row of `shown`."""
    key = request_key(row.message_id, None) if row.kind == "request" else f"shown {row.id}"
    asked = row.kind == "question"
    kind: Kind = "notice" if asked else row.kind
    return Said(key, row.at, kind, row.text, row.speaker, row.turn_id, asked=asked)


def request_key(message_id: str | None, turn_id: int | None) -> str:
    """All the turns that come of one message have the same."""
    return f"message {message_id}" if message_id else f"turn {turn_id}"


def of_turns(tx: Tx, ids: Collection[int]) -> list[Said]:
    """What these turns have shown beside their answers."""
    return [said for _, said in _asides(tx, _s.turn_id.in_(ids))]


def without_turn(
    tx: Tx, addresses: Collection[str], since: float, until: float | None
) -> list[tuple[str, Said]]:
    """Commands and their replies, and news such as a failed check, each with its address."""
    during = [_s.at >= since, *([] if until is None else [_s.at < until])]
    return _asides(tx, _s.address.in_(addresses), _s.turn_id.is_(None), *during)


def retryable_among(tx: Tx, ids: Collection[int]) -> set[int]:
    query = select(turns.c.id).where(turns.c.id.in_(ids), *may_be_retried(tx.now - RETRY_WITHIN))
    return set(tx.run(query).scalars())


def in_order(said: Iterable[Said], retryable: Collection[int]) -> list[Said]:
    """Each message once. The last one of a turn that can be retried says so."""
    found: dict[str, Said] = {}
    for one in sorted(said, key=lambda one: (one.at, _RANKS[one.kind])):
        first = found.setdefault(one.key, one)
        # A command such as `!retry` keeps its own words, and takes on the turn that it started.
        if one.turn and not first.turn:
            found[one.key] = replace(one, text=first.text)
    for last in {one.turn: one for one in found.values() if one.turn in retryable}.values():
        found[last.key] = replace(last, retryable=True)
    return list(found.values())


def _asides(tx: Tx, *where: ColumnElement[bool]) -> list[tuple[str, Said]]:
    query = select(shown).where(*where).order_by(_s.id.desc()).limit(_MOST_ASIDES)
    rows: Sequence[AnyRow] = tx.run(query).all()
    return [(row.address, of_aside(row)) for row in reversed(rows)]
