"""One account's connection: kept up on its own, and caught up after every gap."""

import asyncio
import logging
from time import monotonic

from msgspec.structs import replace

from laneway.domain.access import Standing
from laneway.domain.backoff import backoff
from laneway.domain.conversation import TERMINAL_ACCOUNT, Address, Conversation, Message, Press
from laneway.domain.errors import BadCredentialsError, LanewayError, RateLimitedError, StoreError
from laneway.domain.history import speaker_label
from laneway.ports import CatchesUp
from laneway.runtime.core import Core
from laneway.runtime.housekeeping.recovery import recover
from laneway.runtime.inbound import directory
from laneway.runtime.inbound.intake import Intake
from laneway.runtime.running import answers
from laneway.store.chats import accounts, outbox, places
from laneway.store.transaction import Tx
from laneway.store.work import turns

log = logging.getLogger(__name__)

LONGEST_CATCH_UP = 7 * 86400
# Clocks differ, and a platform may deliver out of order. Reading a message twice is harmless.
_OVERLAP = 300
_KNOWN_FOR = 30 * 86400
_MOST_KNOWN = 500
_STEADY_AFTER = 30
_BAD_CREDENTIALS_PAUSE = 300
_STORE_PAUSE = 2


class Account:
    """The `Inbox` of one account."""

    def __init__(self, name: str, core: Core, intake: Intake) -> None:
        self.name = name
        self.problem: str | None = "connecting"
        self._core = core
        self._intake = intake
        self._platform = core.outlets[name].platform
        self._catching_up: asyncio.Task[None] | None = None
        self._caught_up = False
        self._heard_until: float | None = None

    async def stay_connected(self) -> None:
        pauses = backoff(longest=120)
        self._report("connecting")
        while True:
            await self._core.peers.fence()
            began, pause = monotonic(), 0.0
            try:
                await self._platform.listen(self)
                self._report("reconnecting")
            except Exception as error:
                pause = _pause_after(error)
                # The platform is not at fault, so nothing is gained by staying away for longer.
                if isinstance(error, StoreError):
                    pauses = backoff(longest=120)
                surprise = not isinstance(error, LanewayError)
                # Only our own errors are sure to hold no token.
                self._report(type(error).__name__ if surprise else str(error))
                log.error("account %s: %s", self.name, self.problem, exc_info=surprise)
            finally:
                self._stop_catching_up()
            if monotonic() - began > _STEADY_AFTER:
                pauses = backoff(longest=120)
                await asyncio.sleep(pause)
            else:
                await asyncio.sleep(max(pause, next(pauses)))

    async def receive(self, message: Message) -> None:
        try:
            await self._admit(message)
        except StoreError:
            # The platform may not offer this message again, so its history has to.
            self._start_catching_up(after=_STORE_PAUSE)
            raise
        if self._caught_up:
            self._heard_until = self._core.db.clock()

    async def press(self, press: Press) -> str | None:
        core, rules = self._core, self._core.config.rules

        def take(tx: Tx) -> str | None:
            where = directory.resolve(tx, rules, press.conversation).conversation
            standing = directory.standing_of(tx, rules, where)
            if standing < Standing.MEMBER:
                return "You aren't allowed to use this bot."
            name = speaker_label(press.sender_name, where.sender)
            who = answers.Answerer(rules.person_of(where), name, standing is Standing.ADMIN)
            return answers.press(tx, core, press.data, where.address, who)

        return await core.db.write(take)

    async def welcomes(self, conversation: Conversation) -> bool:
        rules = self._core.config.rules

        def is_allowed(tx: Tx) -> bool:
            where = directory.resolve(tx, rules, conversation).conversation
            return directory.standing_of(tx, rules, where) >= Standing.MEMBER

        return await self._core.db.read(is_allowed)

    async def chat_moved(self, old_chat: str, new_chat: str) -> None:
        old = Address(self._core.config.rules.accounts[self.name].platform, self.name, old_chat)
        await self._core.db.write(places.move_chat, old, replace(old, chat=new_chat))

    def connected(self) -> None:
        self._report(None)
        log.info("account %s is connected", self.name)
        self._start_catching_up()

    async def adopt(self, address: Address) -> None:
        def take_over(tx: Tx) -> None:
            core = self._core
            live = core.peers.live_hosts(tx)
            core.delivery.resume(tx, outbox.adopt(tx, address, core.host, live))
            recover(tx, core, [r for r in turns.open_at(tx, address) if r.host not in live])

        await self._core.db.write(take_over)

    async def settled(self, address: Address) -> None:
        await self._core.tasks.settled(address)

    async def save_mark(self) -> None:
        """Store how far the account has been heard. An older mark only costs a longer read."""
        until, self._heard_until = self._heard_until, None
        if until is not None:
            await self._core.db.write(accounts.set_heard, self.name, until)

    async def _admit(self, message: Message) -> None:
        """Only a `StoreError` is worth another try. Any other would hold up all that follows."""
        for operation in (self._intake.admit, self._intake.give_up_on):
            try:
                await self._core.db.write_in_batch(operation, message)
                return
            except StoreError:
                raise
            except Exception:
                log.exception("account %s can't take a message", self.name)

    def _report(self, problem: str | None) -> None:
        """Stored, so that other nodes and `laneway status` know it too."""

        def store(tx: Tx) -> None:
            accounts.set_problem(tx, self.name, self.problem)
            tx.after(self._core.changes.note)

        self.problem = problem
        if self.name != TERMINAL_ACCOUNT:
            self._core.tasks.spawn(self._core.db.insist(store))

    def _start_catching_up(self, after: float = 0) -> None:
        self._stop_catching_up()
        if isinstance(self._platform, CatchesUp):
            self._catching_up = self._core.tasks.spawn(self._catch_up(self._platform, after))

    def _stop_catching_up(self) -> None:
        self._caught_up = False
        if self._catching_up:
            self._catching_up.cancel()

    async def _catch_up(self, platform: CatchesUp, after: float) -> None:
        db = self._core.db
        await asyncio.sleep(after)
        for pause in backoff(2):
            try:
                await self.save_mark()
                began = db.clock()
                first_seen, heard_until = await db.write(accounts.heard, self.name)
                if first_seen < began:
                    since = max(first_seen, heard_until - _OVERLAP, began - LONGEST_CATCH_UP)
                    known = await db.read(
                        places.lately_active, self.name, began - _KNOWN_FOR, _MOST_KNOWN
                    )
                    async for message in platform.missed(since, known):
                        # Never seen, it is a new message, whatever has been done to it since.
                        await self._admit(replace(message, edited=False))
            except Exception as error:
                surprise = not isinstance(error, LanewayError)
                log.warning("account %s can't catch up: %s", self.name, error, exc_info=surprise)
                await asyncio.sleep(_STORE_PAUSE if isinstance(error, StoreError) else pause)
            else:
                self._caught_up, self._heard_until = True, began
                return


def _pause_after(error: Exception) -> float:
    if isinstance(error, BadCredentialsError):
        return _BAD_CREDENTIALS_PAUSE
    if isinstance(error, StoreError):
        return _STORE_PAUSE
    return error.retry_after if isinstance(error, RateLimitedError) else 0
