"""Talking to the agents, in the terminal's main channel."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from laneway.config.problems import unknown
from laneway.domain.conversation import LONGEST_MESSAGE
from laneway.store.talk import terminal_threads
from laneway.store.talk.terminal_threads import ThreadSummary
from laneway.web.api.common import Body, Here, Id, Limit, event
from laneway.web.open_threads import CHAT, ChatUpdate, OpenThread

router = APIRouter(prefix="/api/chat", tags=["chat"])


class Saying(Body):
    text: str = Field(max_length=LONGEST_MESSAGE, pattern=r"\S", description="Or a chat command.")
    thread: Id | None = Field(default=None, description="Unset, a new thread.")
    agent: Id | None = Field(default=None, description="Unset, the thread's own.")
    wait: bool = Field(default=False, description="Answer only once the thread's turns have ended.")


async def _open_thread(here: Here, thread: Id) -> OpenThread:
    return await here.threads.open(thread)


@router.post("")
async def send_message(here: Here, saying: Saying) -> ChatUpdate:
    """Say something, and get the thread's messages from this one on."""
    agents = list(here.gateway.config.agents)
    if saying.agent and saying.agent not in agents:
        raise HTTPException(422, unknown("agent", saying.agent, agents))
    opened = await here.threads.open(saying.thread)
    before = opened.say(saying.text, saying.agent)
    if saying.wait:
        async with aclosing(opened.follow()) as updates:
            async for update in updates:
                if not update.busy:
                    break
    return opened.since(before)


@router.get("/threads")
async def list_threads(here: Here, limit: Limit = 30) -> list[ThreadSummary]:
    """The latest first."""
    return await here.gateway.db.read(terminal_threads.threads, CHAT, limit)


@router.get("/threads/{thread:path}/events", response_class=EventSourceResponse)
async def follow_thread(
    opened: Annotated[OpenThread, Depends(_open_thread)],
) -> AsyncIterator[ServerSentEvent]:
    """Each event is a `ChatUpdate`. The first has the thread's latest messages."""
    async with aclosing(opened.follow()) as updates:
        async for update in updates:
            yield event(update)
