"""The pictures that an agent has shown during a turn, which go wherever its answer goes."""

import mimetypes
from collections.abc import Sequence

from msgspec.structs import replace

from laneway.domain.conversation import Attachment
from laneway.domain.text import counted
from laneway.domain.work import Picture
from laneway.ports import CarriesFiles
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.turns.open_turn import OpenTurn
from laneway.store.chats import files
from laneway.store.chats.outbox import Letter
from laneway.store.database import Database
from laneway.store.transaction import Tx


async def send(db: Database, registry: Registry, delivery: Delivery, live: OpenTurn) -> None:
    turn, shown = live.turn, live.activity.pictures
    most = registry.config.files.max_megabytes * 1_000_000
    fitting = [one for one in shown if len(one.content) <= most]
    if registry.next_stage(turn):
        live.turn = replace(turn, attachments=turn.attachments + await db.insist(_store, fitting))
        return
    # In a cluster the account may be another node's, which then finds out for itself.
    outlet = registry.outlets.get(turn.address.account)
    if outlet and not isinstance(outlet.platform, CarriesFiles):
        fitting = []

    def post(tx: Tx) -> None:
        for file in _store(tx, fitting):
            letter = Letter(turn.address, file.name, "answer", turn_id=turn.id, file_id=file.stored)
            delivery.post(tx, letter)
        if left := len(shown) - len(fitting):
            delivery.tell(
                tx, turn, f"The agent showed {counted(left, 'picture')} that I can't post here."
            )

    await db.insist(post)


def _store(tx: Tx, pictures: Sequence[Picture]) -> tuple[Attachment, ...]:
    stored = []
    for number, one in enumerate(pictures, 1):
        name = f"picture-{number}{mimetypes.guess_extension(one.media_type) or ''}"
        size, file_id = len(one.content), files.add(tx, one.content)
        stored.append(Attachment(name, one.media_type, "", size, stored=file_id))
    return tuple(stored)
