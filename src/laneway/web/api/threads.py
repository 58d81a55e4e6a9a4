"""What a thread's page shows beside its messages: Markdown, its changes and its pull requests."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException
from pydantic import Field

from laneway.config.platforms import DESCRIPTORS
from laneway.domain.conversation import Address
from laneway.domain.errors import LanewayError
from laneway.domain.turns import Turn
from laneway.runtime.gateway import Gateway
from laneway.store.transaction import Tx
from laneway.store.work import branches, turns
from laneway.store.work.branches import Branch
from laneway.web.api.common import Body, Here, Serial
from laneway.web.formatting import Element, formatted

router = APIRouter(prefix="/api", tags=["threads"])

_LONGEST_FORMATTED = 100_000
_MOST_FORMATTED = 1_000_000


class Texts(Body):
    texts: list[Annotated[str, Field(max_length=_LONGEST_FORMATTED)]] = Field(max_length=1000)


@router.post("/markdown")
async def format_markdown(given: Texts) -> list[Element]:
    """Each text as a tree of HTML elements. HTML and images in a text stay text."""
    if sum(map(len, given.texts)) > _MOST_FORMATTED:
        raise HTTPException(422, f"texts: at most {_MOST_FORMATTED:,} characters in all")
    return await asyncio.to_thread(lambda: [*map(formatted, given.texts)])
