"""The conversations in which people have asked for something, as far as their turns tell."""

from collections.abc import Iterator
from typing import get_args

from msgspec import convert
from sqlalchemy import func, select

from laneway.domain.conversation import Address, Conversation
from laneway.domain.rules import DmScope
from laneway.domain.turns import Options
from laneway.store.tables import addresses, turns
from laneway.store.transaction import Tx

_c = turns.c


def known(tx: Tx) -> Iterator[Conversation]:
    """One for each address. A Discord channel's category isn't stored, so none has one."""
    moved = select(*addresses.c["address", "former_chat"]).where(
        addresses.c.former_chat.is_not(None)
    )
    former = {Address.parse(address): chat for address, chat in tx.run(moved)}

    used = select(_c.address).distinct().subquery()
    earlier = turns.alias()
    # A schedule's turn has no sender. Through the index this reads a row or two for each address.
    latest = (
        select(func.max(earlier.c.id))
        .where(earlier.c.address == used.c.address, earlier.c.message_id.is_not(None))
        .scalar_subquery()
    )
    query = select(_c.address, _c.sender, _c.scope, _c.options).where(
        _c.id.in_(select(latest).select_from(used))
    )
    direct_scopes = get_args(DmScope)
    for address, sender, scope, stored in tx.run(query).all():
        at, options = Address.parse(address), convert(stored, Options)
        yield Conversation(
            at.platform,
            at.account,
            at.chat,
            sender,
            # A visitor to a direct chat's session has its scope, but is in no direct chat.
            direct=scope in direct_scopes and not options.visiting,
            thread=at.thread,
            private=options.private,
            former_chat=former.get(at.whole_chat) if former else None,
        )
