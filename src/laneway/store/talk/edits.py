"""The history's entries for edited messages, each under a line that says so."""

from collections.abc import Collection

from msgspec.structs import replace
from sqlalchemy import select

from laneway.domain.conversation import Address, Message
from laneway.domain.keys import Audience
from laneway.store.tables import history as entries
from laneway.store.talk import erasing, history
from laneway.store.transaction import Tx

Spot = tuple[Audience, str, int]
"""An audience, a place and a chapter."""

_EDITED = "[Edited]\n"
_TOO_LATE = "[Edited after its turn had started. This wording was not run.]\n"


def add(tx: Tx, message: Message, spot: Spot, *, too_late: bool, trusted: bool) -> None:
    labelled = replace(message, text=(_TOO_LATE if too_late else _EDITED) + message.text)
    history.add_message(tx, labelled, *spot, trusted=trusted)


def too_late(tx: Tx, chat: Address, message_ids: Collection[str]) -> list[str]:
    """The latest wordings of those of these requests that were edited after their start."""
    ids = [copy.id for copy in erasing.copies(tx, chat, message_ids) if not copy.turn_id]
    query = select(entries.c.text).where(entries.c.id.in_(ids), entries.c.trusted)
    texts = dict.fromkeys(tx.run(query.order_by(entries.c.id)).scalars())
    return [text.removeprefix(_TOO_LATE) for text in texts if text.startswith(_TOO_LATE)]
