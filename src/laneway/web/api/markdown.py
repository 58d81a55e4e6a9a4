"""Markdown, parsed for the console."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import Field

from laneway.web.api.common import Body
from laneway.web.formatting import Element, formatted

router = APIRouter(prefix="/api", tags=["chat"])

_LONGEST = 100_000
_MOST_CHARS = 1_000_000


class Texts(Body):
    texts: list[Annotated[str, Field(max_length=_LONGEST)]] = Field(max_length=1000)


@router.post("/markdown")
async def format_markdown(given: Texts) -> list[Element]:
    """Each text as a tree of HTML elements. HTML and images in a text stay text."""
    if sum(map(len, given.texts)) > _MOST_CHARS:
        raise HTTPException(422, f"texts: at most {_MOST_CHARS:,} characters in all")
    return await asyncio.to_thread(lambda: [*map(formatted, given.texts)])
