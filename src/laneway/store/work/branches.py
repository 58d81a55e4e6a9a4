"""The branches that lanes have pushed, and how far each one's feedback has been heard."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, convert, to_builtins
from msgspec.structs import asdict
from sqlalchemy import ColumnElement, func, insert, select, update

from laneway.domain.conversation import Address, Conversation
from laneway.domain.projects import Topic
from laneway.store.tables import pushed_branches
from laneway.store.transaction import Tx

_c = pushed_branches.c


class Maker(Struct, frozen=True):
    """Who made a branch, and where. Its feedback becomes their turn there."""

    address: Address
    speaker: str
    conversation: Conversation | None
    """None if no person asked, as for a webhook."""
    by_bot: bool = False


class Branch(Struct, frozen=True):
    agent: str
    place: str
    topic: Topic
    name: str
    """On the remote."""
    local: str
    maker: Maker
    project: str
    source: str
    """The project's `url` or `path` at the time."""
    remote: str
    head: str = ""
    """The last commit that the lane pushed. Empty until one is known to have arrived."""
    pushed_at: float = 0.0
    number: int | None = None
    """Of its pull request."""
    state: Literal["open", "merged", "closed"] = "open"
    told: frozenset[str] = frozenset()
    """The checks and reviews that the thread has been told of."""
    handled: frozenset[str] = frozenset()
    """Those of them that no longer wait for a turn."""
    rounds: int = 0
    """How many turns feedback has started since a person last had it pushed."""
    last_turn: int | None = None
    failures: int = 0
    """How many looks in a row have failed."""
    next_at: float | None = None
    """When to look at the forge again, if ever."""
    id: int = 0


def of_lane(tx: Tx, agent: str, place: str, topic: Topic) -> list[Branch]:
    """Oldest first."""
    return [branch for branch in in_place(tx, agent, place) if branch.topic == topic]


def in_place(tx: Tx, agent: str, place: str) -> list[Branch]:
    return _where(tx, (_c.place == place) & (_c.agent == agent))


def locked(tx: Tx, id_: int) -> Branch | None:
    """Until the commit, no other node can change it."""
    tx.lock(f"branch {id_}")
    return next(iter(_where(tx, _c.id == id_)), None)


def add(tx: Tx, branch: Branch) -> int:
    return int(tx.run(insert(pushed_branches).returning(_c.id), _row(branch)).scalar_one())


def save(tx: Tx, branch: Branch) -> None:
    tx.run(update(pushed_branches).where(_c.id == branch.id).values(_row(branch)))


def take_over(tx: Tx, branch: Branch) -> None:
    """Stop watching the same branch for other lanes, or two agents would answer one review."""
    same = (_c.remote == branch.remote) & (_c.name == branch.name) & (_c.id != branch.id)
    tx.run(update(pushed_branches).where(same).values(next_at=None))


def next_due(tx: Tx) -> float | None:
    soonest: float | None = tx.run(select(func.min(_c.next_at))).scalar()
    return soonest


def claim_due(tx: Tx, pause: Callable[[str, int], float]) -> list[Branch]:
    """Those to look at now. No other node gets one until its pause is over.

    `pause` is given a project, and the number of its branches that are watched.
    """
    tx.lock("due branches")
    counts = select(_c.project, func.count()).where(_c.next_at.is_not(None)).group_by(_c.project)
    watched: dict[str, int] = dict(tx.run(counts).all())
    due = _where(tx, _c.next_at <= tx.now)
    for branch in due:
        still = update(pushed_branches).where(_c.id == branch.id, _c.next_at.is_not(None))
        tx.run(still.values(next_at=tx.now + pause(branch.project, watched.get(branch.project, 1))))
    return due


def _row(branch: Branch) -> dict[str, object]:
    return {name: to_builtins(value) for name, value in asdict(branch).items() if name != "id"}


def _where(tx: Tx, condition: ColumnElement[bool]) -> list[Branch]:
    rows = tx.run(select(pushed_branches).where(condition).order_by(_c.id))
    return [convert(row, Branch, from_attributes=True) for row in rows]
