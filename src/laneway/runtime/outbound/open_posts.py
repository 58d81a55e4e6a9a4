"""The posts that must end with their turn: its progress message, and its requests' buttons."""

from collections.abc import Collection, Sequence

from laneway.domain import cards
from laneway.domain.turns import OPEN, State, Turn
from laneway.runtime.outbound.delivery import Delivery, is_on_a_screen
from laneway.store.chats import outbox, shown
from laneway.store.transaction import Tx
from laneway.store.work import questions, turns

_ENDINGS: dict[State, str] = {
    "answered": "✓ Done",
    "silent": "✓ Done, with no reply",
    "failed": "✗ Failed",
    "cancelled": "■ Stopped",
    "interrupted": "■ Interrupted",
    "merged": "→ Joined to your earlier message",
    "steered": "→ Passed to the running turn",
}


def close_progress(
    tx: Tx, delivery: Delivery, turn: Turn, state: State, details: Sequence[str] = ()
) -> None:
    for letter in outbox.open_for(tx, turn.id, "progress"):
        delivery.close(tx, letter, closing_line(turn, state, details))


def closing_line(turn: Turn, state: State, details: Sequence[str]) -> str:
    return turn.sign(" · ".join([_ENDINGS[state], *details]))


def close_question(
    tx: Tx, delivery: Delivery, turn: Turn, verdict: str, token: str | None = None
) -> None:
    """One question of a turn, or all of them."""
    for letter in outbox.open_for(tx, turn.id, "question"):
        if token in (None, letter.key):
            if question := questions.as_asked(tx, letter.key):
                card = cards.closed(question, verdict, whole=is_on_a_screen(turn.address))
                whole = cards.closed(question, verdict, whole=True)
                shown.add_for_turn(tx, turn.address, turn.id, "question", whole)
            else:
                card = f"{letter.text}\n\n{verdict}"
            delivery.close(tx, letter, card)


def close_abandoned(tx: Tx, delivery: Delivery, worker: str, recovered: Collection[int]) -> None:
    """Close what a process that is gone left open. A turn that goes on keeps its progress."""
    left = outbox.turns_with_open(tx)
    ids = {id_ for id_, whose in left if whose == worker}
    for record in turns.find_all(tx, ids | set(recovered)):
        if record.turn.id in recovered and not record.turn.options.quiet:
            tx.after(delivery.statuses.note, record.turn, "idle")
        ended = record.state not in OPEN
        if ended or record.turn.id in recovered:
            close_question(tx, delivery, record.turn, "Closed, because its turn was cut off.")
        if ended:
            close_progress(tx, delivery, record.turn, record.state)
