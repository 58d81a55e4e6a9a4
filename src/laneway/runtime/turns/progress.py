"""How a slow turn is getting on: in one message or in a draft, and in its thread's status."""

import asyncio
import logging
import secrets
from time import monotonic
from typing import NoReturn

from msgspec.structs import replace

from laneway.domain.errors import BadFormatError, RefusedError
from laneway.domain.posts import Post, Status
from laneway.domain.progress import details, refusals, tail
from laneway.domain.text import counted, duration, literal
from laneway.domain.trouble import WORDS
from laneway.domain.turns import State
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery, letter_from
from laneway.runtime.outbound.open_posts import close_progress, closing_line
from laneway.runtime.outbound.outlet import Outlet
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks, wait_for
from laneway.runtime.turns.open_turn import OpenTurn, Queue
from laneway.store.chats import outbox
from laneway.store.database import Database
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

# Nothing is shown before this, so that a quick turn posts only its answer.
_FIRST_AFTER = 0.6
# Steady edits for minutes draw flood bans, so the pause grows to a tenth of the turn's age.
_SHORTEST_PAUSE = 1.5
# A draft fades after 30 seconds.
_LONGEST_PAUSE = 20
_QUEUE_RECOUNT = 3
_LAST_EDIT_WITHIN = 2


class Progress(Component):
    live: OpenTurn
    queue: Queue
    db: Database
    registry: Registry
    delivery: Delivery
    tasks: Tasks

    def __post_init__(self) -> None:
        self.live.watchers.append(self.refresh)
        self._message_id: str | None = None
        self._is_draft = False
        self._status: Status | None = None
        self._working_since = monotonic()
        self._changed = asyncio.Event()
        self._showing: list[asyncio.Task[None]] = []
        self._editing: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(_FIRST_AFTER, self._begin)

    def refresh(self) -> None:
        self._changed.set()

    def stop(self) -> None:
        """Show nothing more, so that the answer has the platform to itself."""
        self._timer.cancel()
        for task in self._showing:
            task.cancel()
        if self._status:
            self._set_status("idle")

    async def close(self, state: State) -> None:
        live = self.live
        seconds = self.db.clock() - live.turn.created_at
        # An older turn may have its message from before a restart.
        if not self._showing and seconds < _FIRST_AFTER:
            return
        if self._editing:
            # An edit that is given up on could still arrive, and undo the last one.
            await asyncio.wait([self._editing], timeout=_LAST_EDIT_WITHIN)
            self._editing.cancel()
        facts, news = [duration(seconds)], []
        if count := live.activity.tool_count:
            facts.append(counted(count, "tool call"))
        if hosts := live.activity.refused_hosts:
            news.append(refusals(hosts))
        if live.activity.workspace:
            news.append(live.activity.workspace)
        await self.db.insist_in_batch(close_progress, self.delivery, live.turn, state, facts + news)
        # A draft leaves nothing behind, so what no other post says gets a line of its own.
        if self._is_draft and (news or state == "silent"):
            line = closing_line(live.turn, state, facts + news)
            await self.db.insist(self.delivery.post, letter_from(live.turn, line, "progress"))

    def _begin(self) -> None:
        turn, spawn = self.live.turn, self.tasks.spawn
        outlet = self.registry.outlets.get(turn.address.account)
        if outlet is None or turn.options.quiet:
            return
        if turn.message_id:
            self._showing.append(spawn(outlet.acknowledge(turn.address, turn.message_id)))
        if outlet.has_status(turn.address):
            self.live.watchers.append(self._follow_phase)
            self._follow_phase()
        if turn.options.progress != "quiet":
            self._showing.append(spawn(self._keep_current(outlet)))

    def _follow_phase(self) -> None:
        if self.live.phase != "ending":
            waits_for_a_person = set(self.live.waiting_for) - self.registry.agents.keys()
            self._set_status("waiting" if waits_for_a_person else "working")

    def _set_status(self, status: Status) -> None:
        self._status = None if status == "idle" else status
        self.delivery.statuses.note(self.live.turn, status)

    async def _keep_current(self, outlet: Outlet) -> None:
        # A chat shows one draft at a time, so a turn that waits behind another has a message.
        if self.live.phase != "queued" and outlet.has_drafts(self.live.turn.address):
            try:
                await self._keep_drafting(outlet)
            except (RefusedError, BadFormatError) as error:
                log.info("no draft at %s: %s", self.live.turn.address, error)
                self._is_draft = False
        await self._keep_editing(outlet)

    async def _keep_drafting(self, outlet: Outlet) -> NoReturn:
        self._is_draft, key = True, secrets.token_hex(8)
        while True:
            self._changed.clear()
            if self.live.phase == "running":
                part = (await outlet.split(self._render()))[0]
                await outlet.draft(Post(self.live.turn.address, part, key, "progress"))
            await asyncio.sleep(pause := self._pause())
            await wait_for(self._changed, _LONGEST_PAUSE - pause)

    async def _keep_editing(self, outlet: Outlet) -> NoReturn:
        turn, shown = self.live.turn, None
        while True:
            async with outlet.pacer.spare_call(turn.address, "edit" if shown else "send"):
                self._changed.clear()
                if is_news := (text := self._render()) != shown:
                    shown = await self._show(outlet, text)
            if is_news:
                if self._editing:
                    await asyncio.shield(self._editing)
                await asyncio.sleep(self._pause())
            if shown == text:
                await wait_for(
                    self._changed, _QUEUE_RECOUNT if self.live.phase == "queued" else None
                )

    def _pause(self) -> float:
        if self.live.phase == "queued":
            self._working_since = monotonic()
        return pause_at(monotonic() - self._working_since)

    async def _show(self, outlet: Outlet, text: str) -> str:
        """Gives the text that the message is about to have."""
        if self._message_id is None:
            first_text, self._message_id = await self.db.insist(self._find_or_post, text)
            if self._message_id is None:
                return first_text
        self._editing = self.tasks.spawn(self._edit(outlet, text))
        return text

    def _find_or_post(self, tx: Tx, text: str) -> tuple[str, str | None]:
        """Stored before it is sent, or after a crash nobody would know of it to close it."""
        turn = self.live.turn
        for letter in outbox.open_for(tx, turn.id, "progress"):
            return letter.text, letter.posted_as
        self.delivery.post(tx, replace(letter_from(turn, text, "progress"), role="open"))
        return text, None

    async def _edit(self, outlet: Outlet, text: str) -> None:
        turn, part = self.live.turn, (await outlet.split(text))[0]
        post = Post(turn.address, part, secrets.token_hex(8), "progress", reply_to=turn.message_id)
        try:
            await outlet.put(post, self._message_id)
        except RefusedError as error:
            log.warning("no progress at %s: %s", post.address, error)
            self.stop()

    def _render(self) -> str:
        live = self.live
        turn, activity = live.turn, live.activity
        blocks = [f"⏳ {_describe(self.queue, live)}"]
        blocks += details(activity, verbose=turn.options.progress == "verbose")
        # An answer that is meant for another agent, or for nobody, isn't shown on its way.
        for_an_agent = turn.options.awaited or self.registry.next_stage(turn)
        if not (for_an_agent or activity.may_be_no_reply):
            blocks.append(tail(activity.text))
        return turn.sign("\n\n".join(blocks))


def pause_at(age: float) -> float:
    """The seconds until a turn of this age shows its next update."""
    return min(max(age / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _describe(queue: Queue, live: OpenTurn) -> str:
    """Where a turn stands, in a few words."""
    if live.phase == "running" and (trouble := live.activity.retrying):
        return f"Trying again: the agent {WORDS[trouble].name}"
    if live.phase in ("running", "ending"):
        return "Working"
    if live.phase in ("waiting", "resuming"):
        return f"Waiting for {literal(live.waiting_for[-1]) if live.waiting_for else 'a free slot'}"
    if ahead := queue.lane(live.lane).index(live):
        return f"Queued behind {counted(ahead, 'turn')} here"
    return f"Queued: number {queue.ahead_for_slot(live) + 1} in line for a free slot"
