"""Finding the first user: whoever sends the bot a code that only this terminal has shown."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from laneway.app import platform_for, prepare_state
from laneway.config.schema import Config
from laneway.domain.conversation import Address, Conversation, Deletion, Message, Press
from laneway.domain.errors import LanewayError, PlatformError
from laneway.domain.posts import Post
from laneway.domain.text import one_line
from laneway.ports import Platform
from laneway.store.chats import accounts, messages
from laneway.store.database import Database

_PATIENCE = 5 * 60
# The platform must hear that the code was taken, or the gateway would get it as a first request.
_SECONDS_TO_CONFIRM = 0.5
_WELCOME = "You are paired. Once `laneway serve` runs, write to me here."


def first_user(config: Config, name: str, say: Callable[[str], None]) -> str | None:
    """None if nobody came, or if the operator skipped this."""
    platform = platform_for(name, config.accounts[name], config.state_dir)
    try:
        message = asyncio.run(_listen(platform, say))
    except (KeyboardInterrupt, TimeoutError):
        say("\nNobody was paired.")
    except PlatformError as error:
        say(f"Nobody was paired: {error}")
    else:
        sender = message.conversation.sender
        say(f"Paired {one_line(message.sender_name) or 'you'} ({sender}), as an admin.")
        # The pairing is worth keeping even if the state folder is unusable, which `serve` reports.
        with suppress(LanewayError):
            _begin_after(message, config)
        return sender
    return None


def _begin_after(code: Message, config: Config) -> None:
    """The first gateway then answers what follows the code, and not the code itself."""
    prepare_state(config.state_dir)
    with Database(config.state_dir, config.database_url) as db, db.transaction() as tx:
        accounts.begin(tx, code.conversation.account, code.sent_at)
        messages.record(tx, code, "command", "it was the code that `laneway init` showed")


async def _listen(platform: Platform, say: Callable[[str], None]) -> Message:
    inbox = _CodeInbox(say)

    async def stay_connected() -> None:
        while True:
            await platform.listen(inbox)

    listening = asyncio.create_task(stay_connected())
    try:
        either: list[asyncio.Future[Any]] = [listening, inbox.arrived]
        async with asyncio.timeout(_PATIENCE):
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not inbox.arrived.done():
            await listening
        message = inbox.arrived.result()
        with suppress(PlatformError):
            (part,) = platform.split(_WELCOME)
            await platform.send(Post(message.conversation.address, part, secrets.token_hex(8)))
        await asyncio.sleep(_SECONDS_TO_CONFIRM)
        return message
    finally:
        listening.cancel()
        await asyncio.gather(listening, return_exceptions=True)
        await platform.close()


class _CodeInbox:
    """An `Inbox` that keeps nothing, and waits for one message."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.arrived: asyncio.Future[Message] = asyncio.Future()
        self._code = f"{secrets.randbelow(10**8):08}"
        self._say = say
        self._has_asked = False

    def connected(self) -> None:
        if not self._has_asked:
            self._has_asked = True
            self._say(f"\nTo pair, send the bot this code in a direct message: {self._code}")
            self._say("Waiting for it. Ctrl-C skips this.")

    async def receive(self, message: Message) -> None:
        from_person = message.conversation.direct and not (message.from_bot or message.anonymous)
        # The whole message must be the code, so that none can try many at once.
        if from_person and message.text.strip() == self._code and not self.arrived.done():
            self.arrived.set_result(message)

    async def deleted(self, deletion: Deletion) -> None:
        pass

    async def press(self, press: Press) -> None:
        pass

    async def welcomes(self, conversation: Conversation) -> bool:
        return conversation.direct

    async def chat_moved(self, old_chat: str, new_chat: str) -> None:
        pass

    async def adopt(self, address: Address) -> None:
        pass

    async def settled(self, address: Address) -> None:
        pass
