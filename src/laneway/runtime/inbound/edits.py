"""What an edit does: it changes a request that has yet to start, and otherwise only the history."""

from msgspec.structs import replace

from laneway.domain.conversation import LONGEST_MESSAGE, Message
from laneway.domain.rules import Watch
from laneway.domain.turns import Turn
from laneway.runtime.inbound.drafting import watch_request
from laneway.runtime.turns.erasing import note_holders, turns_of
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.talk import edits, erasing
from laneway.store.transaction import Tx

_TOO_LARGE = f"I won't run that, because its edit has over {LONGEST_MESSAGE:,} characters."


def apply(
    lifecycle: Lifecycle, tx: Tx, message: Message, watch: Watch | None, *, trusted: bool
) -> None:
    chat = message.conversation.address
    records = [r for r in turns_of(tx, chat, [message.id]) if not (r.turn.parent or r.erased)]
    if len(message.text) > LONGEST_MESSAGE:
        lifecycle.stop(tx, lambda: [r for r in records if r.state == "queued"], _TOO_LARGE)
        return
    kept = [copy for copy in erasing.copies(tx, chat, [message.id]) if not copy.turn_id]
    audiences = {record.turn.audience for record in records} | {copy.audience for copy in kept}
    for audience in sorted(audiences):
        tx.lock(audience)

    spots = {(copy.audience, copy.place, copy.chapter): False for copy in kept}
    for turn in (record.turn for record in records):
        if not (trusted and lifecycle.reword(tx, _reworded(turn, message, watch))):
            spots[turn.audience, *turn.usual_lane] = True
    # A new entry, so that it is indexed, and reaches the contexts that know the old one.
    note_holders(tx, kept)
    erasing.remove(tx, kept)
    for spot, too_late in spots.items():
        edits.add(tx, message, spot, too_late=too_late, trusted=trusted)


def _reworded(turn: Turn, message: Message, watch: Watch | None) -> Turn:
    text = message.text
    if turn.origin == "watch":
        text = watch_request(watch, message) if watch else turn.text
    quoted = (file for file in turn.attachments if file.source)
    return replace(turn, text=text, attachments=(*quoted, *message.attachments))
