"""What is still to be said. A row goes once all of it has been sent."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from sqlalchemy import ColumnElement, bindparam, delete, insert, select, update

from laneway.domain.conversation import Address
from laneway.domain.posts import PostKind
from laneway.store import files
from laneway.store.tables import outbox
from laneway.store.transaction import AnyRow, Tx


@dataclass(frozen=True, slots=True)
class Letter:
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
    asked_by: str = ""
    """Whose share of the chat's rate it uses. Not stored: after a restart all share alike."""
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    id: int = 0
    parts_sent: int = 0
    created_at: float = 0.0


_ADD = insert(outbox)
_THIS = outbox.c.id == bindparam("letter")
_CHANGE = update(outbox).where(_THIS)
_REMOVE = delete(outbox).where(_THIS)
_PENDING = outbox.c.refusal.is_(None)


def add(tx: Tx, letter: Letter, host: str) -> Letter:
    new_id = tx.insert(
        _ADD,
        host=host,
        address=str(letter.address),
        key=letter.key,
        kind=letter.kind,
        turn_id=letter.turn_id,
        reply_to=letter.reply_to,
        replaces=letter.replaces,
        file_id=letter.file_id,
        parts_sent=0,
        created_at=tx.now,
        text=letter.text,
    )
    return replace(letter, id=new_id, created_at=tx.now)


def advance(tx: Tx, letter: Letter, parts_sent: int) -> None:
    tx.run(_CHANGE, letter=letter.id, parts_sent=parts_sent)


def remove(tx: Tx, letter: Letter) -> None:
    tx.run(_REMOVE, letter=letter.id)
    if letter.file_id is not None:
        files.remove(tx, letter.file_id)


def mark_refused(tx: Tx, letter: Letter, refusal: str) -> None:
    tx.run(_CHANGE, letter=letter.id, refusal=refusal)


def pending(tx: Tx, host: str) -> list[Letter]:
    rows = tx.run(select(outbox).where(outbox.c.host == host, _PENDING).order_by(outbox.c.id))
    return [_letter(row) for row in rows]


def adopt(tx: Tx, address: Address, host: str, live: Collection[str]) -> list[Letter]:
    """Take over the pending letters to an address from hosts that are not live."""
    return _take(tx, host, outbox.c.address == str(address), outbox.c.host.not_in(live))


def take_from(tx: Tx, former: str, host: str) -> list[Letter]:
    return _take(tx, host, outbox.c.host == former)


def _take(tx: Tx, host: str, *where: ColumnElement[bool]) -> list[Letter]:
    rows = tx.run(update(outbox).where(_PENDING, *where).values(host=host).returning(outbox))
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
        key=row.key,
        id=row.id,
        parts_sent=row.parts_sent,
        created_at=row.created_at,
    )
