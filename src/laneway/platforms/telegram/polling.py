"""One connection's worth of long polling: store a batch of updates, and only then confirm it."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator

from laneway.domain.commands import COMMANDS
from laneway.domain.conversation import Message
from laneway.domain.errors import PlatformError
from laneway.platforms.payloads import Json, skipping_unreadable
from laneway.platforms.telegram.api import POLL_SECONDS, BotApi
from laneway.platforms.telegram.entities import Bot
from laneway.platforms.telegram.series import Gatherer
from laneway.platforms.telegram.updates import SUBSCRIBED, Moved, Piece, Pressed, Translator
from laneway.ports import Inbox

log = logging.getLogger(__name__)

FULL_BATCH = 100
# While a series is unconfirmed, a long poll returns at once, so polls need a pause between them.
# With a shorter one, Telegram may take the client for stuck and hand it one update at a time.
REPEAT_SECONDS = 0.5
# Some servers and proxies answer a long poll at once.
EMPTY_SECONDS = 1.0
WHISPER_CHARACTERS = 200


class Poller:
    def __init__(self, account: str, api: BotApi, inbox: Inbox) -> None:
        self._account = account
        self._api = api
        self._inbox = inbox
        self._gatherer = Gatherer()
        self._seen: set[int] = set()
        self._errands: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        # The first poll doesn't wait, so that a conflict shows before `connected` is called.
        me, updates = await asyncio.gather(self._api.call("getMe", {}), self._poll(None, wait=0))
        translator = Translator(self._account, Bot(me["id"], me["username"]))
        self._inbox.connected()
        menu = [{"command": name, "description": text} for name, text in COMMANDS.items()]
        self._errand("setMyCommands", {"commands": menu})
        offset = None
        try:
            while True:
                await self._hand_over(self._events(translator, updates))
                previous, offset = offset, self._offset_after(updates)
                if offset == previous and self._gatherer.waiting:
                    offset = await self._outwait_series(updates)
                updates = await self._poll(offset, wait=POLL_SECONDS)
        finally:
            for errand in self._errands:
                errand.cancel()

    async def _poll(self, offset: int | None, *, wait: int) -> list[Json]:
        parameters: Json = {"timeout": wait, "allowed_updates": SUBSCRIBED}
        if offset is not None:
            parameters["offset"] = offset
        began = time.monotonic()
        updates: list[Json] = await self._api.call("getUpdates", parameters)
        if wait and not updates:
            await asyncio.sleep(began + EMPTY_SECONDS - time.monotonic())
        return updates

    def _offset_after(self, updates: list[Json]) -> int | None:
        """None once all is confirmed, because update ids start anew after a quiet week."""
        if not updates:
            self._seen.clear()
            return None
        offset = self._gatherer.safe_offset(max(self._seen) + 1)
        self._seen = {update_id for update_id in self._seen if update_id >= offset}
        return offset

    async def _outwait_series(self, updates: list[Json]) -> int | None:
        if len(updates) < FULL_BATCH:
            await asyncio.sleep(REPEAT_SECONDS)
        else:  # Nothing newer can be seen until these are confirmed.
            await self._hand_over(self._gatherer.all())
        return self._offset_after(updates)

    def _events(
        self, translator: Translator, updates: list[Json]
    ) -> Iterator[Message | Pressed | Moved]:
        now = time.monotonic()
        for update in updates:
            update_id = update["update_id"]
            if update_id in self._seen:
                continue
            self._seen.add(update_id)
            event = None
            with skipping_unreadable(f"{self._account}, update {update_id}"):
                event = translator.event(update)
            if isinstance(event, Piece):
                yield from self._gatherer.add(event, update_id, now)
            elif event:
                yield event
        yield from self._gatherer.quiet(now)

    async def _hand_over(self, events: Iterable[Message | Pressed | Moved]) -> None:
        """Runs of messages overlap, so that they share a commit. The rest keeps its place."""
        messages: list[Message] = []
        for event in events:
            if isinstance(event, Message):
                messages.append(event)
                continue
            await self._store(messages)
            messages = []
            if isinstance(event, Moved):
                await self._inbox.chat_moved(event.old_chat, event.new_chat)
            else:
                await self._press(event)
        await self._store(messages)

    async def _store(self, messages: list[Message]) -> None:
        if len(messages) == 1:
            await self._inbox.receive(messages[0])
        elif messages:
            await asyncio.gather(*map(self._inbox.receive, messages))

    async def _press(self, event: Pressed) -> None:
        answer: Json = {"callback_query_id": event.query_id}
        if text := await self._inbox.press(event.press):
            answer |= {"text": text[:WHISPER_CHARACTERS], "show_alert": True}
        self._errand("answerCallbackQuery", answer)

    def _errand(self, method: str, parameters: Json) -> None:
        """A call that nothing waits for, and that the bot can do without."""

        async def call() -> None:
            try:
                await self._api.call(method, parameters)
            except PlatformError as error:
                log.warning("%s: %s failed: %s", self._account, method, error)

        task = asyncio.create_task(call())
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)
