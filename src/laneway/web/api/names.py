"""What people and chats are called."""

from dataclasses import dataclass
from heapq import nsmallest
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Query
from pydantic import Field

from laneway.domain import keys
from laneway.domain.conversation import Address
from laneway.domain.names import key_at, key_of_chat
from laneway.store.chats import names
from laneway.store.transaction import Tx
from laneway.web.api.common import Body, Here, Id, Limit

router = APIRouter(prefix="/api/names", tags=["names"])

Place = Annotated[str, Field(pattern=r"^[!-~]{1,3000}$")]


class Places(Body):
    places: list[Place] = Field(
        max_length=1000, description="Each is what follows the agent in a session's or lane's key."
    )


@dataclass(frozen=True, slots=True)
class Named:
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Directory:
    people: list[Named]
    chats: list[Named]


@router.post("")
async def look_up_names(here: Here, asked: Places) -> dict[str, str]:
    """`#name` for a chat and `@name` for a person, for each place that has one."""
    gateway = here.gateway
    wanted = {place: key for place in asked.places if (key := key_at(gateway.config.rules, place))}
    known = await gateway.db.read(names.of, {*wanted.values()})
    for key in {*wanted.values()} - known.keys():
        match keys.split(key):
            case [platform, account, "chat", chat] if account in gateway.config.accounts:
                gateway.naming.ask_about(Address(platform, account, chat))
    return {place: known[key] for place, key in wanted.items() if key in known}


@router.get("")
async def find_names(
    here: Here,
    platform: Id,
    account: Id,
    q: Annotated[str, Query(max_length=200)] = "",
    limit: Limit = 20,
) -> Directory:
    """The people and channels of an account whose names hold `q`."""

    def first(tx: Tx, prefix: str, sign: str) -> list[Named]:
        found = (
            Named(unquote(key.removeprefix(prefix)), name)
            for key, name in names.holding(tx, q.strip(), prefix)
            if name.startswith(sign) and ":" not in key.removeprefix(prefix)
        )
        return nsmallest(limit, found, key=lambda one: one.name.casefold())

    people = here.gateway.config.rules.identity_on(platform, account, "")
    chats = key_of_chat(Address(platform, account, ""))
    return await here.gateway.db.read(
        lambda tx: Directory(first(tx, people, "@"), first(tx, chats, "#"))
    )
