"""The conversations in which people have asked for something, as far as their turns tell."""

from collections.abc import Iterator
from typing import get_args

from sqlalchemy import func, select

from laneway.domain.conversation import TERMINAL_PLATFORM, Address, Conversation
from laneway.domain.routing import WHY_PRIVATE
from laneway.domain.rules import DmScope
from laneway.store.tables import places, turns
from laneway.store.transaction import Tx

_c = turns.c


def known(tx: Tx) -> Iterator[Conversation]:
    """One for each address. A Discord channel's category isn't stored, so none has one."""
    moved = select(places.c.address, places.c.former_chat).where(places.c.former_chat.is_not(None))
    former = {Address.parse(address): chat for address, chat in tx.run(moved)}

    addresses = select(_c.address).distinct().subquery()
    earlier = turns.alias()
    # A schedule's turn has no sender. Through the index this reads a row or two for each address.
    latest = (
        select(func.max(earlier.c.id))
        .where(earlier.c.address == addresses.c.address, earlier.c.message_id.is_not(None))
        .scalar_subquery()
    )
    query = select(_c.address, _c.sender, _c.scope, _c.trace["session"].as_string()).where(
        _c.id.in_(select(latest).select_from(addresses))
    )
    direct_scopes = get_args(DmScope)
    for address, sender, scope, why in tx.run(query).all():
        at = Address.parse(address)
        yield Conversation(
            at.platform,
            at.account,
            at.chat,
            sender,
            # A terminal may be visiting a direct chat's session, but is never one itself.
            direct=scope in direct_scopes and at.platform != TERMINAL_PLATFORM,
            thread=at.thread,
            private=WHY_PRIVATE in (why or ""),
            former_chat=former.get(at.whole_chat) if former else None,
        )
