"""Reading what a platform sends, where one odd payload must cost nothing but itself."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any, TypeVar

from msgspec.structs import replace

from laneway.domain.conversation import Attachment, Deletion, Message, Press

log = logging.getLogger(__name__)

Json = dict[str, Any]
T = TypeVar("T", Message, Deletion, Press)

MISREADINGS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""What reading raises when a payload has a shape that it doesn't expect."""
ODD_PART = Attachment.unreadable("a part of the message")


@contextmanager
def skipping_unreadable(where: str) -> Iterator[None]:
    """It would be no easier to read when it came again, and would hold up all that follows."""
    try:
        yield
    except MISREADINGS as error:
        # The error's own text could quote a message.
        log.warning("%s: skipped a payload that can't be read (%s)", where, type(error).__name__)


def salvaged(read: Callable[[Json], Message], raw: Json, *extras: str) -> Message:
    """The whole message, or else all but its extras, whose shapes platforms keep changing."""
    try:
        return checked(read(raw))
    except MISREADINGS:
        rest = checked(read({key: value for key, value in raw.items() if key not in extras}))
        return replace(rest, attachments=(*rest.attachments, ODD_PART))


def checked(item: T) -> T:
    """JSON can hold anything where an id or a text belongs, and the runtime relies on both."""
    if isinstance(item, Deletion):
        _check_ids([item.chat, item.id])
        return item
    at = item.conversation
    ids = [at.chat, at.sender]
    ids += [id_ for id_ in (at.thread, at.opens, at.category) if id_ is not None]
    texts = [item.sender_name]
    if isinstance(item, Press):
        texts.append(item.data)
    else:
        ids += [item.id, *item.mentioned]
        texts.append(item.text)
        files, numbers = item.attachments, [item.sent_at, item.edited_at]
        if quote := item.quote:
            files += quote.attachments
            ids += [quote.id] if quote.id is not None else []
            texts += [quote.text, quote.author or "", quote.author_name]
        if not isinstance(item.from_bot, bool):
            raise TypeError("not a flag")
        for file in files:
            texts += [file.name, file.media_type, file.ref]
            numbers += [file.size] if file.size is not None else []
        for number in numbers:
            if not 0 <= number < 2**63:
                raise ValueError("a time or a size is out of range")
    if not all(map(isinstance, texts, repeat(str))):
        raise TypeError("not a text")
    _check_ids(ids)
    return item


def _check_ids(ids: list[Any]) -> None:
    if not (all(ids) and all(map(str.isprintable, ids))):
        raise TypeError("not an id")
