"""Talking to the agents, in the terminal's main channel."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from laneway.config.problems import unknown
from laneway.domain.conversation import LONGEST_MESSAGE, Conversation
from laneway.runtime import directory
from laneway.store.talk import terminal_threads
from laneway.store.talk.terminal_threads import Page, ThreadSummary
from laneway.store.transaction import Tx
from laneway.web.api.common import Body, Here, Id, Limit, Serial, event
from laneway.web.open_threads import CHAT, OPERATOR, ChatUpdate, OpenThread, masked

router = APIRouter(prefix="/api/chat", tags=["chat"])


Offset = Annotated[int, Field(ge=0, le=10**9)]


@dataclass(frozen=True, slots=True)
class ThreadPage(Page):
    agent: str
    """Who answers the next message."""
    address: str


class Saying(Body):
    text: str = Field(max_length=LONGEST_MESSAGE, pattern=r"\S", description="Or a chat command.")
    thread: Id | None = Field(default=None, description="Unset, a new thread.")
    agent: Id | None = Field(default=None, description="The thread keeps it from then on.")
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
    return await opened.say(saying.text, saying.agent, wait=saying.wait)


@router.get("/threads")
async def list_threads(here: Here, limit: Limit = 30, offset: Offset = 0) -> list[ThreadSummary]:
    """The latest first."""
    return await here.gateway.db.read(terminal_threads.threads, CHAT, limit, offset)


@router.get("/threads/{thread:path}/messages")
async def get_thread(
    here: Here, thread: Id, before: Serial | None = None, limit: Limit = 30
) -> ThreadPage:
    """All that a thread was shown during its last `limit` turns. Pass `earlier` as `before`."""
    where = Conversation(CHAT.platform, CHAT.account, CHAT.chat, OPERATOR, thread=thread)

    def read(tx: Tx) -> ThreadPage:
        page = terminal_threads.page(tx, where.address, before, limit)
        agent = directory.resolve(tx, here.gateway.config.rules, where).base.agents[0]
        messages = masked(here.gateway, page.messages)
        return ThreadPage(messages, page.earlier, agent, str(where.address))

    return await here.gateway.db.read(read)


@router.get("/threads/{thread:path}/events", response_class=EventSourceResponse)
async def follow_thread(
    opened: Annotated[OpenThread, Depends(_open_thread)],
) -> AsyncIterator[ServerSentEvent]:
    """Each event is a `ChatUpdate`. The first has the thread's latest messages."""
    async with aclosing(opened.follow()) as updates:
        async for update in updates:
            yield event(update)
