"""One message that arrives as several, with no end marker: an album, or a text that was cut."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain.commands import parse_command
from laneway.domain.conversation import Message
from laneway.platforms.forwarding import LABEL
from laneway.platforms.telegram.updates import Piece

MOST_ITEMS = 10
QUIET_SECONDS = 1.0
"""How long to wait for an album's next item."""
CUT_SECONDS = 2.0
"""The same for the rest of a text, whose parts have been seen 1.2 s apart."""
LONGEST_TEXT = 4096
# Telegram Desktop cuts at the best break in the second half, such as the end of a paragraph.
_MAY_BE_CUT = LONGEST_TEXT // 2
_MOST_REMEMBERED = 500


class _Series(Struct):
    first_update: int
    last_update: int = 0
    last_at: float = 0.0
    pieces: list[Piece] = field(default_factory=list)

    def is_from(self, message: Message) -> bool:
        return self.pieces[0].message.conversation == message.conversation

    def goes_on_with(self, piece: Piece) -> bool:
        last, message = self.pieces[-1], piece.message
        if last.album or piece.album:
            return last.album == piece.album
        # By Telegram's clock too, since a backlog brings hours of messages at once.
        is_soon = message.sent_at - last.message.sent_at <= CUT_SECONDS + 1
        # A reply to something else would lose what it replies to.
        is_apart = message.quote not in (None, self.pieces[0].message.quote)
        return is_soon and piece.length > 0 and not (is_apart or parse_command(message.text))

    @property
    def is_whole(self) -> bool:
        last = self.pieces[-1]
        return len(self.pieces) == MOST_ITEMS if last.album else last.length < _MAY_BE_CUT

    def is_quiet(self, now: float) -> bool:
        return now - self.last_at >= (QUIET_SECONDS if self.pieces[-1].album else CUT_SECONDS)


class Gatherer:
    """A method that returns messages has finished with them, and the caller must store them."""

    def __init__(self) -> None:
        self._open: list[_Series] = []
        self._unconfirmed: list[_Series] = []
        self._series_of: dict[tuple[str, str], _Series] = {}
        """For the latest pieces, by chat and id."""

    @property
    def waiting(self) -> bool:
        return bool(self._open)

    def add(self, piece: Piece, update_id: int, now: float) -> list[Message]:
        """Whatever else someone sends next ends their series, and must not overtake it."""
        message = piece.message
        if message.edited:
            return [*self._close(lambda one: one.is_from(message)), self._edited(piece)]
        earlier = self._close(lambda one: one.is_from(message) and not one.goes_on_with(piece))
        series = next((one for one in self._open if one.is_from(message)), None)
        if series is None:
            if not piece.album and piece.length < _MAY_BE_CUT:
                return [*earlier, message]
            self._open.append(series := _Series(update_id))
        series.pieces.append(piece)
        series.last_update, series.last_at = update_id, now
        self._series_of[message.conversation.chat, message.id] = series
        if len(self._series_of) > _MOST_REMEMBERED:
            del self._series_of[next(iter(self._series_of))]
        return earlier + self._close(lambda one: one.is_whole)

    def quiet(self, now: float) -> list[Message]:
        return self._close(lambda series: series.is_quiet(now))

    def all(self) -> list[Message]:
        return self._close(lambda series: True)

    def safe_offset(self, next_update: int) -> int:
        """How far updates may be confirmed: never into a series, open or stored.

        After a restart, its rest would come again and pass for a new message.
        """
        offset = self._open[0].first_update if self._open else next_update
        for series in sorted(self._unconfirmed, key=lambda series: -series.last_update):
            if series.last_update >= offset:
                offset = min(offset, series.first_update)
        self._unconfirmed = [one for one in self._unconfirmed if one.last_update >= offset]
        return offset

    def _edited(self, edit: Piece) -> Message:
        """The edit of a piece is an edit of the whole."""
        new = edit.message
        if (series := self._series_of.get((new.conversation.chat, new.id))) is None:
            return new
        # With the old length, which tells how it was cut.
        series.pieces = [
            replace(old, message=new) if old.message.id == new.id else old for old in series.pieces
        ]
        return replace(merge(series.pieces), edited=True, edited_at=new.edited_at)

    def _close(self, is_over: Callable[[_Series], bool]) -> list[Message]:
        if not self._open:
            return []
        over = [series for series in self._open if is_over(series)]
        self._open = [series for series in self._open if not is_over(series)]
        self._unconfirmed += over
        return [merge(series.pieces) for series in over]


def merge(pieces: Sequence[Piece]) -> Message:
    """One message with the id of the first piece."""
    parts = [piece.message for piece in pieces]
    if pieces[0].album:
        text = "\n\n".join(dict.fromkeys(part.text for part in parts if part.text))
    else:
        text = "".join(one.message.text + _seam(one, next_) for one, next_ in pairwise(pieces))
        text += parts[-1].text
    return replace(
        parts[0],
        text=text,
        mentions_bot=any(part.mentions_bot for part in parts),
        mentioned=tuple(dict.fromkeys(name for part in parts for name in part.mentioned)),
        attachments=tuple(file for part in parts for file in part.attachments),
        parts=tuple(part.id for part in parts[1:]),
    )


def _seam(before: Piece, after: Piece) -> str:
    """A full part was cut in the middle of a line, and a shorter one at its end."""
    ends, starts = before.message.text, after.message.text
    # A code fence and a quotation each need their lines to themselves.
    is_block = ends.endswith("```") or ends.startswith(LABEL) or starts.startswith(("```", LABEL))
    return "\n" if is_block or before.length < LONGEST_TEXT else ""
