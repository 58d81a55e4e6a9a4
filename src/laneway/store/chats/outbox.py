"""What is still to be said. A row goes once all of it has been sent."""

import secrets
from collections.abc import Collection
from typing import Literal

from msgspec import Struct, convert, field, to_builtins
from msgspec.structs import replace
from sqlalchemy import ColumnElement, bindparam, delete, select, update

from laneway.domain.conversation import Address, Message
from laneway.domain.posts import Mention, PostKind
from laneway.store.chats import files
from laneway.store.sql.prepared import Addition, Prepared
from laneway.store.tables import outbox, stays_open, turns
from laneway.store.transaction import AnyRow, Tx


class Letter(Struct, frozen=True):
    """A Markdown text of any length, for one address."""

    address: Address
    text: str
    kind: PostKind = "notice"
    reply_to: str | None = None
    replaces: str | None = None
    """The id of an earlier post to edit, instead of posting."""
    turn_id: int | None = None
    file_id: int | None = None
    """A stored file to upload. The text is then its name."""
    role: Literal["open", "fallback"] | None = None
    """`open`: it stays stored once it is sent, until it is edited into its `closing`.

    `fallback`: it is sent only if the process ends without having removed it.
    """
    posted_as: str | None = None
    closing: str | None = None
    held_because: str | None = None
    """Why its chat kept the bot out, when it first had to wait for that."""
    asked_by: str = ""
    """Whose share of the chat's rate it uses. Not stored: after a restart all share alike."""
    mention: Mention | None = None
    """Whom its last post notifies. Not stored either."""
    quotes: bool = False
    """It repeats stored words, so its copy in the thread's record must not outlast them."""
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    id: int = 0
    parts_sent: int = 0
    created_at: float = 0.0


class SlowCommand(Struct, frozen=True):
    """A chat command that runs beside the writer, on the worker that has its lane."""

    name: str
    argument: str
    admin: bool
    message: Message


_ADD = Addition(outbox)
_THIS = outbox.c.id == bindparam("letter")
_CHANGE = update(outbox).where(_THIS)
_REMOVE = Prepared(delete(outbox).where(_THIS))
_DELIVERED = Prepared(update(turns).where(turns.c.id == bindparam("turn")))
_PENDING = outbox.c.refusal.is_(None)
_UNCLOSED = (stays_open, outbox.c.closing.is_(None))
_OPEN_FOR = select(outbox).where(
    *_UNCLOSED, outbox.c.turn_id == bindparam("turn"), outbox.c.kind == bindparam("of_kind")
)


def add(tx: Tx, letter: Letter, worker: str) -> Letter:
    new_id = tx.run(
        _ADD,
        worker=worker,
        address=str(letter.address),
        key=letter.key,
        kind=letter.kind,
        turn_id=letter.turn_id,
        reply_to=letter.reply_to,
        replaces=letter.replaces,
        file_id=letter.file_id,
        role=letter.role,
        parts_sent=0,
        created_at=tx.now,
        text=letter.text,
    ).new_id()
    return replace(letter, id=new_id, created_at=tx.now)


def holds(tx: Tx, letter: Letter) -> bool:
    return tx.run(select(outbox.c.id).where(_THIS), letter=letter.id).first() is not None


def advance(tx: Tx, letter: Letter, parts_sent: int) -> None:
    tx.run(_CHANGE, letter=letter.id, parts_sent=parts_sent)


def remove(tx: Tx, letter: Letter) -> None:
    tx.run(_REMOVE, letter=letter.id)
    if letter.file_id is not None:
        files.remove(tx, letter.file_id)


def note_delivered(tx: Tx, turn_id: int) -> None:
    tx.run(_DELIVERED, turn=turn_id, delivered_at=tx.now)


def add_fallback(tx: Tx, letter: Letter, worker: str, command: SlowCommand) -> None:
    """The letter goes out if the worker ends before it has replied to the command."""
    stored = add(tx, replace(letter, role="fallback"), worker)
    tx.run(_CHANGE, letter=stored.id, command=to_builtins(command))


def take_commands(tx: Tx, worker: str) -> dict[int, SlowCommand]:
    """Those that wait for a worker, by the ids of their fallbacks. Each is given out once."""
    waiting = (outbox.c.worker == worker, _PENDING, outbox.c.command.is_not(None))
    rows = tx.run(select(outbox.c.id, outbox.c.command).where(*waiting).order_by(outbox.c.id))
    commands = {letter_id: convert(command, SlowCommand) for letter_id, command in rows}
    tx.run_each(_CHANGE, [{"letter": letter_id, "command": None} for letter_id in commands])
    return commands


def remove_fallback(tx: Tx, letter_id: int) -> None:
    tx.run(_REMOVE, letter=letter_id)


def open_for(tx: Tx, turn_id: int, kind: PostKind) -> list[Letter]:
    """A turn's open letters of one kind that have no closing yet."""
    return [_letter(row) for row in tx.run(_OPEN_FOR, turn=turn_id, of_kind=kind)]


def turns_with_open(tx: Tx) -> list[tuple[int, str]]:
    """The turn and the worker of each open letter that has no closing yet."""
    query = select(outbox.c.turn_id, outbox.c.worker).where(*_UNCLOSED)
    return [(turn_id, worker) for turn_id, worker in tx.run(query)]


def amend(tx: Tx, letter: Letter, **news: str) -> Letter | None:
    """Store an open letter's `posted_as` or its `closing`, and give all that is known of it."""
    row = tx.run(_CHANGE.returning(outbox), news, letter=letter.id).first()
    return _letter(row) if row else None


def hold(tx: Tx, letter: Letter, why: str) -> bool:
    """It stays pending. False if it is no longer stored."""
    return tx.run(_CHANGE, letter=letter.id, held_because=why).rowcount == 1


def mark_refused(tx: Tx, letter: Letter, refusal: str) -> bool:
    """It is never tried again. False if it is no longer stored."""
    return tx.run(_CHANGE, letter=letter.id, refusal=refusal).rowcount == 1


def unsent_answers(tx: Tx, at: Address, owner: str | None, *, threads: bool) -> list[Letter]:
    """Those of one person's turns, or of everyone's. With `threads`, in all of a chat."""
    query = (
        select(outbox)
        .join(turns, turns.c.id == outbox.c.turn_id)
        .where(_PENDING, outbox.c.kind == "answer")
        .where(outbox.c.address.startswith(str(at), autoescape=True))
    )
    rows = tx.run(query if owner is None else query.where(turns.c.owner == owner))
    found = map(_letter, rows)
    return [one for one in found if at == (one.address.whole_chat if threads else one.address)]


def pending(tx: Tx, worker: str) -> list[Letter]:
    rows = tx.run(select(outbox).where(outbox.c.worker == worker, _PENDING).order_by(outbox.c.id))
    return [_letter(row) for row in rows]


def adopt(tx: Tx, address: Address, worker: str, live: Collection[str]) -> list[Letter]:
    """Take over the pending letters to an address from workers that are not live."""
    return _take(tx, worker, outbox.c.address == str(address), outbox.c.worker.not_in(live))


def take_from(tx: Tx, former: str, worker: str) -> list[Letter]:
    return _take(tx, worker, outbox.c.worker == former)


def give_to(tx: Tx, worker: str, letters: Collection[Letter]) -> None:
    tx.run_each(_CHANGE, [{"letter": letter.id, "worker": worker} for letter in letters])


def _take(tx: Tx, worker: str, *where: ColumnElement[bool]) -> list[Letter]:
    # A fallback now says that its command was cut off, so that must not run after all.
    taken = update(outbox).where(_PENDING, *where).values(worker=worker, command=None)
    rows = tx.run(taken.returning(outbox))
    return [_letter(row) for row in sorted(rows, key=lambda row: row.id)]


def _letter(row: AnyRow) -> Letter:
    return Letter(
        address=Address.parse(row.address),
        text=row.text,
        kind=row.kind,
        reply_to=row.reply_to,
        replaces=row.replaces,
        turn_id=row.turn_id,
        file_id=row.file_id,
        role=row.role,
        posted_as=row.posted_as,
        closing=row.closing,
        held_because=row.held_because,
        key=row.key,
        id=row.id,
        parts_sent=row.parts_sent,
        created_at=row.created_at,
    )
