"""Albums arrive as one update for each item, with no end marker. This gathers them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from laneway.domain.conversation import Message
from laneway.platforms.telegram.updates import AlbumItem, merge_album

MOST_ITEMS = 10
QUIET_SECONDS = 1.0


@dataclass(slots=True)
class _Album:
    name: str
    first_update: int
    last_update: int = 0
    last_at: float = 0.0
    items: list[Message] = field(default_factory=list)


class Albums:
    """A method that returns messages has closed those albums, and the caller must store them."""

    def __init__(self) -> None:
        self._open: list[_Album] = []
        self._unconfirmed: list[_Album] = []

    @property
    def waiting(self) -> bool:
        return bool(self._open)

    def add(self, item: AlbumItem, update_id: int, now: float) -> list[Message]:
        sender = item.message.conversation
        earlier = self._close(
            lambda album: album.items[0].conversation == sender and album.name != item.album
        )
        album = next((album for album in self._open if album.items[0].conversation == sender), None)
        if album is None:
            self._open.append(album := _Album(item.album, update_id))
        album.items.append(item.message)
        album.last_update, album.last_at = update_id, now
        return earlier + self._close(lambda album: len(album.items) == MOST_ITEMS)

    def ended_by(self, message: Message) -> list[Message]:
        """What someone sends next ends their album, and must not overtake it."""
        return self._close(lambda album: album.items[0].conversation == message.conversation)

    def quiet(self, now: float) -> list[Message]:
        return self._close(lambda album: now - album.last_at >= QUIET_SECONDS)

    def all(self) -> list[Message]:
        return self._close(lambda album: True)

    def safe_offset(self, next_update: int) -> int:
        """How far updates may be confirmed: never into an album, open or stored.

        After a restart, the rest of an album would come again and pass for a new message.
        """
        offset = self._open[0].first_update if self._open else next_update
        for album in sorted(self._unconfirmed, key=lambda album: -album.last_update):
            if album.last_update >= offset:
                offset = min(offset, album.first_update)
        self._unconfirmed = [album for album in self._unconfirmed if album.last_update >= offset]
        return offset

    def _close(self, is_over: Callable[[_Album], bool]) -> list[Message]:
        if not self._open:
            return []
        over = [album for album in self._open if is_over(album)]
        self._open = [album for album in self._open if not is_over(album)]
        self._unconfirmed += over
        return [merge_album(album.items) for album in over]
