"""The real runtime and store between a chat and an agent, with the model looking on."""

import asyncio
import itertools
import logging
from functools import cache
from types import SimpleNamespace

from msgspec.structs import astuple, replace
from sqlalchemy import select

from laneway.config.schema import Config
from laneway.domain.conversation import Conversation, Deletion, Message, Press
from laneway.domain.errors import StoreError
from laneway.runtime.gateway import Gateway
from laneway.store import tables
from laneway.store.chats import pairing
from laneway.store.work import turns
from tests.model.outside import Agent, Chat
from tests.model.process import EPOCH, Database, Process, empty_disk
from tests.model.promises import ADMIN, LISTED, PAIRED, Promises, marks, wording

# Equal ids on the two accounts are the same people, and different chats.
ACCOUNTS = ("work", "home")
_LONGEST_BACKOFF = 70
_UNPAIRING = object()


@cache
def _config(cap, threads, dm_scope, mid_run, allow=(LISTED,)):
    access = {"platform": "discord", "allow": allow, "admins": [ADMIN]}
    return Config.model_validate(
        {
            "state_dir": "/nowhere",
            "sessions": {"threads": threads, "dm_scope": dm_scope, "share_main": True},
            "turns": {"max_concurrent": cap, "mid_run": mid_run},
            "agents": {"coder": {"command": ["agent"]}},
            "accounts": {name: {**access, "token": name} for name in ACCOUNTS},
        }
    )


class Surprises(logging.Handler):
    """The runtime logs a traceback only for what it didn't expect."""

    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])


class World:
    def __init__(self, cap, threads, dm_scope, mid_run):
        self.promises = Promises(cap, threads, dm_scope, mid_run)
        self.chat, self.agent = {name: Chat() for name in ACCOUNTS}, Agent()
        self.said = []
        self.is_anyone_revoked = False
        self._settings = (cap, threads, dm_scope, mid_run)
        self._config = _config(*self._settings)
        self.disk, self._ids = empty_disk(), itertools.count(1)
        self._unacknowledged = []
        self._surprises = Surprises()
        logging.getLogger("laneway").addHandler(self._surprises)
        self._boot(now=0)
        with self.db.transaction() as tx:
            for account in ACCOUNTS:
                pairing.accept(tx, pairing.request(tx, account, PAIRED, PAIRED))

    @property
    def shown(self):
        return [shown for chat in self.chat.values() for shown in chat.shown]

    @property
    def working(self):
        return [run for run in self.agent.running if not (run.asking or run.ending.done())]

    @property
    def requests(self):
        return [message for message in self.said if marks(message.text)]

    # People.

    def say(self, where, text=None, *, mention=True):
        id_ = f"m{next(self._ids)}"
        if not (where.direct or where.thread):
            where = replace(where, opens=id_)
        text, now = text or f"{{{id_}}}", EPOCH + self.process.now
        self.said.append(Message(where, id_, text, now, f"by-{id_}", mentions_bot=mention))
        self.deliver(self.said[-1])

    def edit(self, message):
        version = wording(message.text, message.id) + 1
        new = replace(message, text=f"{{{message.id}}}v{version}", edited_at=version)
        self.said[self.said.index(message)] = new
        self.deliver(replace(new, edited=True))

    def deliver(self, message, *, deleted=False):
        """The platform offers an event again and again, until it is acknowledged."""
        at = message.conversation
        event = (at.account, Deletion(at.chat, message.id) if deleted else message)
        self._unacknowledged.append(event)
        self.process.create_task(self._offer(*event))

    def revoke(self, person):
        """A pairing is revoked while the gateway runs, and `allow` is edited while it is down."""
        self.is_anyone_revoked = True
        if person == LISTED:
            self._config = _config(*self._settings, allow=())
            self.promises.revoked(person)
            self.crash()
            return

        def unpair(tx, _):
            for account in ACCOUNTS:
                self._gateway.revoker.unpair(tx, account, person)

        async def revoke():
            await self._connected.wait()
            await self.db.insist(unpair, _UNPAIRING)

        self.process.create_task(revoke())

    def press(self, shown, person, label):
        at = shown.post.address
        data = next(button.data for button in shown.post.buttons if button.label == label)
        if label == "Allow":
            self.promises.consent(person, astuple(at))
        where = Conversation(at.platform, at.account, at.chat, person, thread=at.thread)

        async def press():
            inbox = await self._inbox(at.account)
            await asyncio.gather(
                inbox.press(Press(where, data, "by-press")), return_exceptions=True
            )

        self.process.create_task(press())

    # Time and trouble.

    def run(self, steps=None, order=0):
        """Take so many steps, or all. `order` picks among the steps that are due together."""
        process = self.process
        for taken in itertools.count():
            process.run_until_idle()
            self._observe()
            if taken == steps or not process.steps:
                break
            process.steps.pop(order % len(process.steps))()

    def wait(self, seconds, steps=None, order=0):
        """All but the last alarm of this time get all the steps that they need."""
        process = self.process
        until = process.now + seconds
        while (alarm := process.next_alarm()) < until:
            self.run()
            process.now = max(process.now, alarm)
            self.run(0)
        process.now = until
        self.run(steps, order)
        if not process.steps and self._is_calm():
            self._check_queue()
            self.promises.at_rest(self.agent.running)

    def fill_disk(self, transactions):
        # On a full disk the gateway refuses to start, which leaves nothing to check.
        if self._connected.is_set():
            self.db.refusals = transactions
            self.promises.queue_reshuffled()

    def crash(self):
        self._kill()
        self.promises.queue_reshuffled()
        self._boot(self.process.now + 1)

    def finish(self):
        """End all trouble, let everything run its course, and check what is left on the screen."""
        self.db.refusals = self.agent.failing_starts = 0
        for chat in self.chat.values():
            chat.faults.clear()
        self._run_out()
        assert not self._unacknowledged, "outcome: a message was never taken"
        self.promises.check_outcomes(self.shown)
        while unfinished := self._unfinished():
            for turn in unfinished:
                asked = self.promises.admitted[turn.message_id].conversation
                where = replace(asked, sender=turn.sender, thread=turn.address.thread, opens=None)
                self.say(where, "!retry")
            self._run_out()
        self.promises.check_posts(self.shown)
        self.promises.check_all_answered(self.shown)
        with self.db.transaction(writing=False) as tx:
            rows = [tx.run(select(table)).all() for table in tables.metadata.sorted_tables]
        self.promises.check_stored(str(rows))

    def close(self):
        self._kill()
        logging.getLogger("laneway").removeHandler(self._surprises)

    def _boot(self, now):
        self.process = Process(now)
        self.db = Database(self.process, self.disk, self._committed)
        for chat in self.chat.values():
            chat.inbox = None
        self._connected = asyncio.Event()

        async def serve():
            parts = SimpleNamespace(agent=lambda *_: (self.agent, None))
            self._gateway = Gateway(self._config, self.db, platforms=self.chat, parts=parts)
            await self._gateway.__aenter__()
            self._connected.set()

        self._starting = self.process.create_task(serve())
        for event in self._unacknowledged:
            self.process.create_task(self._offer(*event))

    def _kill(self):
        self.process.kill()
        self.agent.events.clear()
        self._surprises.errors.clear()

    async def _inbox(self, account):
        await self._connected.wait()
        return self.chat[account].inbox

    async def _offer(self, account, event):
        inbox = await self._inbox(account)
        while True:
            try:
                await (inbox.deleted if isinstance(event, Deletion) else inbox.receive)(event)
            except StoreError:
                await asyncio.sleep(1)
            else:
                return self._unacknowledged.remove((account, event))

    def _committed(self, *args):
        if args and isinstance(args[0], Message):
            self.promises.admit(args[0])
            if args[0].text in ("!stop", "!new"):
                self.promises.queue_reshuffled()
        elif args and args[-1] == "deleted":
            self.promises.deleted(args[1])
        elif args and args[0] is _UNPAIRING:
            self.promises.revoked(PAIRED)

    def _observe(self):
        if self._starting.done():
            self._starting.result()
        while self.agent.events:
            event, run, text = self.agent.events.popleft()
            if event == "prompted":
                self.promises.prompted(run, self.agent.running)
            elif event == "steered":
                self.promises.steered(run, text)
            elif event == "allowed":
                self.promises.allowed(run)
        self.promises.check_cap(self.agent.running)
        for error in self._surprises.errors:
            raise AssertionError(f"surprise: {error!r}") from error

    def _is_calm(self):
        recovered = not self.db.refusals and self.process.now > self.db.refused_at + 3
        return recovered and self._connected.is_set()

    def _check_queue(self):
        with self.db.transaction(writing=False) as tx:
            records = turns.unfinished(tx, "gateway")
        queued, waiting = (
            [marks(r.turn.text)[0] for r in records if r.state == state]
            for state in ("queued", "waiting")
        )
        self.promises.check_queue(queued, waiting, self.agent.running)

    def _unfinished(self):
        addresses = {message.conversation.address: None for message in self.promises.owed.values()}
        with self.db.transaction(writing=False) as tx:
            found = [record.turn for at in addresses for record in turns.retryable(tx, at, 0, 20)]
        return [turn for turn in found if turn.sender not in self.promises.unwelcome]

    def _run_out(self):
        for pause in (0, 3, _LONGEST_BACKOFF):
            self.wait(pause)
            refused = set()
            while True:
                cards = [one for one in self.shown if one.buttons and one.post.key not in refused]
                if self.agent.running:
                    self.agent.answer(self.agent.running[0])
                elif cards:
                    # It has outlived its prompt.
                    refused.add(cards[0].post.key)
                    self.press(cards[0], ADMIN, "Deny")
                else:
                    break
                self.run()
        self.wait(3)
