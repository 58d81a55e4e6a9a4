"""`remember`: an agent's note, which the people in its thread always get to see."""

from msgspec.structs import replace

from laneway.domain.notes import LONGEST_NOTE, Note, NoteError, audience_of
from laneway.domain.text import literal
from laneway.domain.turns import Turn
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery, letter_from
from laneway.runtime.tools.caller import Caller, ToolError
from laneway.store.database import Database
from laneway.store.talk import notes
from laneway.store.transaction import Tx
from laneway.store.work import turns


class Remembering(Component):
    db: Database
    delivery: Delivery

    async def remember(self, caller: Caller, text: str) -> str:
        kept = await self.db.insist(self._keep, caller.turn, text.strip())
        if isinstance(kept, str):
            raise ToolError(kept)
        return f"Kept as note {kept.number}, and shown to the people here."

    def _keep(self, tx: Tx, turn: Turn, text: str) -> Note | str:
        """The note, or why it was refused."""
        tx.lock(turn.audience)
        # Its message may just have been deleted, and then nothing would ever remove the note.
        if (record := turns.find(tx, turn.id)) is None or record.stop:
            return "Your turn has been stopped."
        # Words from outside that start a turn start every turn of its chain.
        first = turns.find(tx, turn.chain) if turn.chain else record
        trusted = first is not None and not first.turn.is_from_outside
        note = Note(0, tx.now, f"agent {turn.agent}, for {turn.speaker}", turn.owner, trusted, text)
        try:
            note = notes.add(
                tx, audience_of(turn), note, turn.session, turn.address, turn.message_id
            )
        except NoteError as error:
            return str(error)
        shown = f"Kept as note {note.number}: {literal(text, LONGEST_NOTE)}"
        notice = turn.sign(f"{shown}\n\n`!forget {note.number}` removes it.")
        self.delivery.post(tx, replace(letter_from(turn, notice, "notice"), quotes=True))
        return note
