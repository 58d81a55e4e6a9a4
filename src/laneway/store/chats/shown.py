"""What threads have been shown, apart from the requests and answers that the history holds.

An ordinary turn adds nothing here. `store/talk/record.py` reads the two tables as one.
"""

from collections.abc import Collection
from typing import Literal

from sqlalchemy import delete, insert, select

from laneway.domain.conversation import TERMINAL_PLATFORM, Address, Message
from laneway.store.chats.outbox import Letter
from laneway.store.tables import history, quotes_others, shown, turns
from laneway.store.transaction import Tx

Kind = Literal["request", "notice", "failure", "question"]

_c = shown.c


def add_letter(tx: Tx, letter: Letter) -> None:
    """Keep a notice or a failure. An answer is in the history, and a question's card passes."""
    if letter.kind not in ("notice", "failure") or letter.replaces or letter.file_id:
        return
    if letter.turn_id:
        add_for_turn(
            tx, letter.address, letter.turn_id, letter.kind, letter.text, quotes=letter.quotes
        )
    elif not letter.reply_to or keeps_commands(letter.address):
        _add(tx, letter.address, letter.kind, letter.text, message_id=letter.reply_to)


def add_for_turn(
    tx: Tx, at: Address, turn_id: int, kind: Kind, text: str, *, quotes: bool = False
) -> None:
    if not tx.run(select(turns.c.erased).where(turns.c.id == turn_id)).scalar():
        _add(tx, at, kind, text, turn_id=turn_id, quotes=quotes or None)


def add_message(tx: Tx, message: Message, *, quotes: bool) -> None:
    """One that made no turn, such as a command. With `quotes`, it or its reply repeats others."""
    about = {"message_id": message.id, "speaker": message.sender_name, "quotes": quotes or None}
    _add(tx, message.conversation.address, "request", message.text, **about)


def keeps_commands(at: Address) -> bool:
    """Only the terminal has no platform to keep them, and their replies."""
    return at.platform == TERMINAL_PLATFORM


def remove_for_turns(tx: Tx, ids: Collection[int]) -> None:
    tx.run(delete(shown).where(_c.turn_id.in_(ids)))


def remove_for_entries(tx: Tx, ids: Collection[int]) -> None:
    """Before these entries of the history are deleted."""
    its_turns = select(history.c.turn_id).where(history.c.id.in_(ids), history.c.agent.is_not(None))
    tx.run(delete(shown).where(_c.turn_id.in_(its_turns)))
    remove_quoting(tx)


def remove_beside(tx: Tx, entries: Collection[int]) -> None:
    """All that belongs to no turn, in the threads of these entries of the history."""
    threads = select(history.c.address).where(history.c.id.in_(entries))
    tx.run(delete(shown).where(_c.address.in_(threads), _c.turn_id.is_(None)))


def remove_quoting(tx: Tx) -> None:
    """All that may repeat what has just gone: a note's notice, or `!memory` with its reply."""
    gone = delete(shown).where(quotes_others).returning(_c.address, _c.message_id)
    for address, message_id in tx.run(gone).all():
        if message_id:
            tx.run(delete(shown).filter_by(address=address, message_id=message_id))


def _add(tx: Tx, at: Address, kind: Kind, text: str, **more: object) -> None:
    tx.run(insert(shown), more, at=tx.now, address=str(at), kind=kind, text=text)
