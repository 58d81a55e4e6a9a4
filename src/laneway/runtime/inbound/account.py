"""The accounts' connections: each kept up on its own, and caught up after every gap."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from time import monotonic

from msgspec import field
from msgspec.structs import replace

from laneway.domain.backoff import backoff
from laneway.domain.conversation import Address, Conversation, Deletion, Message, Press
from laneway.domain.errors import (
    BadCredentialsError,
    BrokenStoreError,
    DamagedStoreError,
    LanewayError,
    PlatformError,
    RateLimitedError,
    StoreError,
)
from laneway.domain.turns import OUR_FAULT
from laneway.ports import CatchesUp, FindsDeletions, StandsBy
from laneway.runtime.changes import Changes
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.inbound.intake import Intake
from laneway.runtime.inbound.naming import Naming
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks, end
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.chats import accounts, addresses, messages
from laneway.store.database import Database
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

LONGEST_CATCH_UP = 7 * 86400
# Clocks differ, and a platform may deliver out of order. Reading a message twice is harmless.
_OVERLAP = 300
_KNOWN_FOR = 30 * 86400
_MOST_KNOWN = 500
# Each message takes a call, and people mostly delete what they have just written.
_CHECKED_FOR_DELETION = 50
_DELETED_WITHIN = 86400
_STEADY_AFTER = 30
_BAD_CREDENTIALS_PAUSE = 300
_STORE_PAUSE = 2
_BETWEEN_MARKS = 60
_BETWEEN_STANDBYS = 600


class AccountInbox(Component):
    db: Database
    registry: Registry
    coordination: Coordination
    intake: Intake
    lifecycle: Lifecycle
    tasks: Tasks
    changes: Changes
    naming: Naming
    name: str

    def __post_init__(self) -> None:
        self.problem: str | None = "connecting"
        self._platform = self.registry.outlets[self.name].platform
        self._account = self.registry.config.rules.accounts[self.name]
        self._catching_up: asyncio.Task[None] | None = None
        self._caught_up = False
        # People write as soon as the gateway is up, and a first connection can take a while.
        self._started_at = self.db.clock()
        self._heard_until: float | None = None

    async def stay_connected(self) -> None:
        pauses = backoff(longest=120)
        self._report("connecting")
        while True:
            await self.coordination.require_lease()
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
            self._heard_until = self.db.clock()

    async def deleted(self, deletion: Deletion) -> None:
        at = Address(self._account.platform, self.name, deletion.chat)
        # Insisting, since no catching up would bring it again.
        await self.db.insist(self.intake.eraser.erase, at, deletion.id, "deleted")

    async def press(self, press: Press) -> str | None:
        return await self.db.write(self.intake.press, press)

    async def welcomes(self, conversation: Conversation) -> bool:
        return await self.db.read(self.intake.welcomes, conversation)

    async def chat_moved(self, old_chat: str, new_chat: str) -> None:
        old = Address(self._account.platform, self.name, old_chat)
        await self.db.write(addresses.move_chat, old, replace(old, chat=new_chat))

    def connected(self) -> None:
        self._report(None)
        log.info("account %s is connected", self.name)
        self._start_catching_up()

    async def adopt(self, address: Address) -> None:
        await self.db.write(self.lifecycle.adopt, address)

    async def settled(self, address: Address) -> None:
        await self.tasks.settled(address)

    async def save_mark(self) -> None:
        """Store how far the account has been heard. An older mark only costs a longer read."""
        until, self._heard_until = self._heard_until, None
        if until is not None:
            await self.db.write(accounts.set_heard, self.name, until)

    async def _admit(self, message: Message) -> None:
        """Raise only what is worth another try, since the message then holds up all that follow."""
        for operation in (self.intake.admit, self.intake.give_up_on):
            try:
                await self.db.write_in_batch(operation, message)
                self.naming.note(message)
                return
            except Exception as error:
                if isinstance(error, DamagedStoreError) and operation == self.intake.give_up_on:
                    await self._refuse_unstored(message)
                    return
                # A message that can't even be recorded as failed must stay with the platform.
                is_lasting = isinstance(error, BrokenStoreError) and operation == self.intake.admit
                if isinstance(error, StoreError) and not is_lasting:
                    raise
                log.exception("account %s can't take a message", self.name)

    async def _refuse_unstored(self, message: Message) -> None:
        """No wait mends damage. Left with the platform, the message would only meet silence."""
        if await self.db.read(self.intake.is_owed_a_reply, message):
            at = message.conversation.address
            self.tasks.spawn(self.intake.delivery.tell_unstored(at, message.id, OUR_FAULT.note), at)

    def _report(self, problem: str | None) -> None:
        """Stored, so that other nodes and `laneway status` know it too."""

        def store(tx: Tx) -> None:
            accounts.set_problem(tx, self.name, self.problem)
            tx.after(self.changes.note)

        self.problem = problem
        # An account that each node serves for itself has no one state to store.
        if not self._account.traits.on_every_node:
            self.tasks.spawn(self.db.insist(store))

    def _start_catching_up(self, after: float = 0) -> None:
        self._stop_catching_up()
        if isinstance(self._platform, CatchesUp):
            self._catching_up = self.tasks.spawn(self._catch_up(self._platform, after))

    def _stop_catching_up(self) -> None:
        self._caught_up = False
        if self._catching_up:
            self._catching_up.cancel()

    async def _catch_up(self, platform: CatchesUp, after: float) -> None:
        db = self.db
        await asyncio.sleep(after)
        for pause in backoff(2):
            try:
                await self.save_mark()
                began = db.clock()
                first, heard_until = await db.write(accounts.heard, self.name, self._started_at)
                since = max(first, heard_until - _OVERLAP, began - LONGEST_CATCH_UP)
                known = await db.read(
                    addresses.lately_active, self.name, began - _KNOWN_FOR, _MOST_KNOWN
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
                break
        if isinstance(platform, FindsDeletions):
            await self._find_deletions(platform, since - _DELETED_WITHIN, began)

    async def _find_deletions(self, platform: FindsDeletions, since: float, until: float) -> None:
        try:
            kept = await self.db.read(
                messages.latest_kept, self.name, since, until, _CHECKED_FOR_DELETION
            )
            for address, message_id in kept:
                if await platform.is_deleted(address, message_id):
                    await self.deleted(Deletion(address.chat, message_id))
        except LanewayError as error:
            log.warning("account %s can't look for deleted messages: %s", self.name, error)


class Connections(Component):
    """The accounts that this worker keeps connected."""

    registry: Registry
    tasks: Tasks
    new_inbox: Callable[[str], AccountInbox]
    inboxes: dict[str, AccountInbox] = field(default_factory=dict)
    _listening: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    async def hold(self, names: Collection[str]) -> None:
        """Connect these, and those that every node serves. Returns once the others are dropped."""
        configured = self.registry.config.rules.accounts.items()
        wanted = {name for name, one in configured if name in names or one.traits.on_every_node}
        wanted &= self.registry.outlets.keys()
        for name in wanted - self.inboxes.keys():
            self.inboxes[name] = self.new_inbox(name)
            self._listening[name] = self.tasks.spawn(self.inboxes[name].stay_connected())
        await self.drop(self.inboxes.keys() - wanted)

    async def drop(self, names: Collection[str]) -> None:
        dropped = [(self.inboxes.pop(name), self._listening.pop(name)) for name in list(names)]
        await end([task for _, task in dropped])
        for inbox, _ in dropped:
            with suppress(StoreError):
                await inbox.save_mark()

    @property
    def duties(self) -> list[Callable[[], Awaitable[None]]]:
        return [self._keep_marks, self._keep_standing_by]

    async def _keep_standing_by(self) -> None:
        while True:
            for name, outlet in list(self.registry.outlets.items()):
                if name not in self.inboxes and isinstance(outlet.platform, StandsBy):
                    try:
                        await outlet.platform.stand_by()
                    except PlatformError as error:
                        log.warning("this node isn't ready to take over %s: %s", name, error)
            await asyncio.sleep(_BETWEEN_STANDBYS)

    async def _keep_marks(self) -> None:
        while True:
            await asyncio.sleep(_BETWEEN_MARKS)
            for inbox in list(self.inboxes.values()):
                await inbox.save_mark()


def _pause_after(error: Exception) -> float:
    if isinstance(error, BadCredentialsError):
        return _BAD_CREDENTIALS_PAUSE
    if isinstance(error, StoreError):
        return _STORE_PAUSE
    return error.retry_after if isinstance(error, RateLimitedError) else 0
