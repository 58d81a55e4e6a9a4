"""`!remember`, `!memory`, and `!forget` with a note's number."""

from laneway.domain import keys
from laneway.domain.keys import Audience
from laneway.domain.notes import LONGEST_NOTE, MOST_CHARS, Note, NoteError
from laneway.domain.text import literal
from laneway.domain.timetable import day_of
from laneway.runtime.commands.call import Call, CommandError
from laneway.store.talk import notes
from laneway.store.transaction import Tx


def remember(tx: Tx, call: Call) -> str:
    if not call.argument:
        raise CommandError("Say what to remember, as in `!remember We deploy on Tuesdays`.")
    note = Note(0, tx.now, call.speaker, call.person, True, call.argument)
    session = call.seat(call.agents[0]).session
    try:
        note = notes.add(tx, _audience(call), note, session, call.address, call.message.id)
    except NoteError as error:
        raise CommandError(str(error)) from None
    return f"Kept as note {note.number}. `!forget {note.number}` removes it."


def memory(tx: Tx, call: Call) -> str:
    if not (kept := notes.of(tx, _audience(call))):
        return "There are no notes here. `!remember TEXT` keeps one."
    lines = [
        f"- **{note.number}** · {literal(note.text, LONGEST_NOTE)} · "
        f"{literal(note.author)}, {day_of(note.at)}"
        for note in kept
    ]
    used = f"{sum(len(note.text) for note in kept):,} of {MOST_CHARS:,} characters are used."
    return "\n".join([*lines, "", f"{used} `!forget NUMBER` removes a note."])


def forget(tx: Tx, call: Call) -> str:
    audience = _audience(call)
    note = next((one for one in notes.of(tx, audience) if str(one.number) == call.argument), None)
    if note is None:
        raise CommandError("No note here has that number. `!memory` lists them.")
    if note.owner != call.person and not call.admin:
        raise CommandError("Only an admin can remove someone else's note.")
    notes.remove(tx, audience, note.number)
    return f"Note {note.number} is removed."


def _audience(call: Call) -> Audience:
    return keys.first_chapter(keys.parse_session_key(call.seat(call.agents[0]).session)[1])
