"""What is known of a chat or a thread, and what people have chosen there."""

from collections.abc import Mapping

from msgspec import Struct
from sqlalchemy import bindparam, select, update

from laneway.domain.conversation import Address
from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import addresses, followers
from laneway.store.transaction import Tx


class Known(Struct, frozen=True):
    agent: str | None = None
    choices: Mapping[str, str] | None = None
    former_chat: str | None = None
    last_turn_at: float | None = None
    """To the nearest hour. None where no agent has been asked anything."""
    unread_before: str | None = None
    """The message before which the thread has yet to be fetched from the platform."""
    asked_until: float | None = None
    """No question is open here after this time, which spares most messages the look for one."""


UNKNOWN = Known()

_FIND = Prepared(
    select(addresses.c.address, *addresses.c[Known.__struct_fields__]).where(
        (addresses.c.address == bindparam("address")) | (addresses.c.address == bindparam("chat"))
    )
)
_NOTE_TURN = Upsert.updating(addresses, "last_turn_at", "unread_before")
_NOTE_QUESTION = Upsert.updating(addresses, "asked_until")
_SET_AGENT = Upsert.updating(addresses, "agent")
_SET_CHOICES = Upsert.updating(addresses, "choices")
_SET_FORMER = Upsert.updating(addresses, "former_chat", "agent", "choices")
_FOLLOWS = Prepared(
    select(followers.c.sender).where(
        followers.c.address == bindparam("address"), followers.c.sender == bindparam("sender")
    )
)
_FOLLOW = Upsert.ignoring(followers)


def find(tx: Tx, address: Address) -> tuple[Known, Known]:
    """What is known of an address, and of its whole chat. Outside a thread they are the same."""
    here, chat = str(address), str(address.whole_chat)
    found = {row[0]: Known(*row[1:]) for row in tx.run(_FIND, address=here, chat=chat)}
    return found.get(here, UNKNOWN), found.get(chat, UNKNOWN)


def choices(here: Known, chat: Known) -> dict[str, str]:
    """What was picked with commands, in a thread or else for its whole chat.

    A thread's empty choice stands for the default, whatever its chat has picked.
    """
    picked = {**(chat.choices or {}), **(here.choices or {})}
    return {name: value for name, value in picked.items() if value}


def note_turn(tx: Tx, address: Address, unread_before: str | None) -> None:
    tx.run(_NOTE_TURN, _key(address), last_turn_at=tx.now, unread_before=unread_before)


def note_question(tx: Tx, address: Address, expires_at: float) -> None:
    here, _ = find(tx, address)
    tx.run(_NOTE_QUESTION, _key(address), asked_until=max(expires_at, here.asked_until or 0))


def mark_read(tx: Tx, address: Address) -> bool:
    """False if another turn has fetched the thread in the meantime."""
    unread = (addresses.c.address == str(address), addresses.c.unread_before.is_not(None))
    return tx.run(update(addresses).where(*unread).values(unread_before=None)).rowcount == 1


def set_agent(tx: Tx, address: Address, agent: str | None) -> None:
    tx.run(_SET_AGENT, _key(address), agent=agent)


def choose(tx: Tx, address: Address, name: str, value: str | None) -> None:
    """Store a choice, or with None go back to the default."""
    known, _ = find(tx, address)
    choices = {n: v for n, v in {**(known.choices or {}), name: value}.items() if v is not None}
    tx.run(_SET_CHOICES, _key(address), choices=choices)


def end_choice(tx: Tx, address: Address, name: str, value: str) -> None:
    """Go back to the default if this value is in force. The chat's other threads keep theirs."""
    here, chat = ((known.choices or {}).get(name) for known in find(tx, address))
    if (chat if here is None else here) == value:
        choose(tx, address, name, "" if address.thread and chat == value else None)


def move_chat(tx: Tx, old: Address, new: Address) -> None:
    was, _ = find(tx, old)
    now, _ = find(tx, new)
    if now.former_chat is None:
        former = was.former_chat or old.chat
        tx.run(_SET_FORMER, _key(new), former_chat=former, agent=was.agent, choices=was.choices)


def lately_active(tx: Tx, account: str, since: float, limit: int) -> list[Address]:
    query = (
        select(addresses.c.address)
        .where(addresses.c.account == account, addresses.c.last_turn_at > since)
        .order_by(addresses.c.last_turn_at.desc())
        .limit(limit)
    )
    return [Address.parse(address) for address in tx.run(query).scalars()]


def follows(tx: Tx, address: Address, sender: str) -> bool:
    """Whether a person has addressed the bot in a thread."""
    return tx.run(_FOLLOWS, address=str(address), sender=sender).first() is not None


def follow(tx: Tx, address: Address, sender: str) -> None:
    tx.run(_FOLLOW, address=str(address), sender=sender)


def _key(address: Address) -> dict[str, str]:
    return {"address": str(address), "account": address.account}
