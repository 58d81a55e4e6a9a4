"""Polling the forges for what has become of pushed branches, and bringing it to their threads.

Any node may look at any branch. What it finds is checked against the branch's row, and noted there,
in the commit that stores the post and the turn. So each piece of news arrives once.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from laneway.config.schema import Config
from laneway.domain import feedback
from laneway.domain.access import may_use
from laneway.domain.conversation import Conversation, Message
from laneway.domain.errors import AgentError, LanewayError
from laneway.domain.feedback import MOST_DETAILED, MOST_ROUNDS, News
from laneway.domain.pulls import Check, PullRequest, Review
from laneway.domain.text import literal
from laneway.domain.turns import Origin, Turn
from laneway.forges import Forge, ForgeError, PassingForgeError
from laneway.runtime import directory
from laneway.runtime.automation import unprompted
from laneway.runtime.component import Component
from laneway.runtime.directory import Resolution
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.publishing.clients import Clients, source_of
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks, wait_for
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.chats.outbox import Letter
from laneway.store.cluster.signals import Merged
from laneway.store.database import Database
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.work import branches, turns
from laneway.store.work.branches import Branch

log = logging.getLogger(__name__)

Draft = Callable[[Config, Message, Resolution, str, Origin], Turn]

# Another node may have pushed a branch, and then died.
_LONGEST_SLEEP = 30
_LOOKS_AT_ONCE = 4
# At the usual pace that is 800 requests a minute. GitHub allows 900.
_MOST_AT_FULL_PACE = 80
_FAILURES_BEFORE_TELLING = 10
_WITHOUT_PULL_REQUEST_FOR = 7 * 86400


class Feedback(Component):
    db: Database
    registry: Registry
    lifecycle: Lifecycle
    delivery: Delivery
    tasks: Tasks
    clients: Clients
    draft: Draft
    """Makes the turn that a person's own message would."""

    def __post_init__(self) -> None:
        self._changed = asyncio.Event()
        self._looking: set[int] = set()
        # For each project apart, so that a forge that hangs holds up no other.
        self._room: dict[str, asyncio.Semaphore] = {}

    def wake(self) -> None:
        self._changed.set()

    async def keep_looking(self) -> None:
        while True:
            self._changed.clear()
            next_at = await self.db.read(branches.next_due)
            wait = _LONGEST_SLEEP if next_at is None else next_at - self.db.clock()
            if wait > 0 or self.lifecycle.queue.paused:
                await wait_for(self._changed, min(wait if wait > 0 else 1, _LONGEST_SLEEP))
                continue
            for branch in await self.db.insist(branches.claim_due, self._pause):
                if branch.id not in self._looking:
                    self._looking.add(branch.id)
                    self.tasks.spawn(self._look_in_line(branch))

    def _pause(self, project: str, watched: int) -> float:
        table = self.registry.config.projects.get(project)
        return (table.poll_every if table else _LONGEST_SLEEP) * max(
            1, watched / _MOST_AT_FULL_PACE
        )

    async def _look_in_line(self, branch: Branch) -> None:
        try:
            async with self._room.setdefault(branch.project, asyncio.Semaphore(_LOOKS_AT_ONCE)):
                await self._look(branch)
        except LanewayError as error:
            log.warning("the feedback on %s waits: %s", branch.name, error)
        finally:
            self._looking.discard(branch.id)

    async def _look(self, branch: Branch) -> None:
        if (forge := self.forge_of(branch)) is None:
            return
        is_busy = await self.db.read(_is_busy, branch) if branch.last_turn else False
        news, problem = await _gather(forge, branch, with_logs=not is_busy)
        pull, age = news.pull, self.db.clock() - branch.pushed_at
        has_moved = pull and (pull.number, pull.state) != (branch.number, branch.state)
        unheard = news.without(branch.told if is_busy else ())
        if has_moved or unheard.ids:
            where = branch.maker.conversation or await unprompted.locate(
                self.registry, branch.maker.address
            )
            await self.db.insist(self._hear, branch, news, where, is_busy)
        elif not (pull or problem) and age > _WITHOUT_PULL_REQUEST_FOR:
            await self.db.insist(_give_up, branch)
        # Once the thread has been told, only a recovery changes anything.
        if branch.failures < _FAILURES_BEFORE_TELLING if problem else branch.failures:
            await self.db.insist(self._count_failure, branch.id, problem)

    def forge_of(self, branch: Branch) -> Forge | None:
        """None if the project now names another repository, which its token is for."""
        table = self.registry.config.projects.get(branch.project)
        project = table.named(branch.project) if table else None
        if project is None or source_of(project) != branch.source:
            return None
        return self.clients.of(project, branch.remote)

    def _count_failure(self, tx: Tx, id_: int, problem: ForgeError | None) -> None:
        """A fault that may pass is told only when it has lasted, and no fault is told twice."""
        if (branch := branches.locked(tx, id_)) is None:
            return
        failures = 0
        if problem:
            is_passing = isinstance(problem, PassingForgeError)
            failures = branch.failures + 1 if is_passing else _FAILURES_BEFORE_TELLING
        if branch.failures < _FAILURES_BEFORE_TELLING <= failures:
            name = literal(branch.name, 200)
            text = f"I can't follow the checks and reviews of **{name}**, but will keep trying."
            self.delivery.post(tx, Letter(branch.maker.address, f"{text} {problem}", "failure"))
        branches.save(tx, replace(branch, failures=failures))

    def _hear(self, tx: Tx, seen: Branch, news: News, where: Conversation, is_busy: bool) -> None:
        branch = branches.locked(tx, seen.id)
        # After another push, the next look gives what still holds.
        if not (branch and branch.next_at and branch.pushed_at == seen.pushed_at):
            return
        if where.direct and not self._is_still_theirs(tx, branch, where):
            branches.save(tx, replace(branch, next_at=None))
            return
        news, pull = news.without(branch.handled), news.pull
        lines = feedback.summary(news.without(branch.told), branch.name)
        if pull and pull.number != branch.number:
            lines.insert(0, f"**{literal(branch.name, 200)}** is now in {feedback.named(pull)}.")
        branch = replace(
            branch, told=branch.told | news.ids, number=pull.number if pull else branch.number
        )
        if branch.maker.address.thread:
            where = replace(where, thread=branch.maker.address.thread, opens=None)
        found = directory.resolve(tx, self.registry.config.rules, where)
        usual = self._draft(branch, found, feedback.request(news, branch.name, branch.head))
        turn, background = _on_its_lane(usual, branch), []

        if pull and pull.state != "open":
            lines = background = [feedback.ending(pull)]
            branch = replace(branch, state=pull.state, next_at=None)
            if pull.state == "merged" and pull.head:
                self._tell_clone(tx, branch, turn, pull)
        elif news.needs_work and (is_busy or _is_busy(tx, branch)):
            # It waits, so that what comes piecemeal costs one round and not several.
            lines += ["I'll come to that after this round."] if lines else []
        else:
            branch = replace(branch, handled=branch.handled | news.ids)
            if news.needs_work and (why := self._why_not(tx, branch, turn, where)):
                lines, background = [*lines, why], [feedback.details(news)]
            elif news.needs_work:
                last_turn = self.lifecycle.submit(tx, turn).id
                branch = replace(branch, rounds=branch.rounds + 1, last_turn=last_turn)

        branches.save(tx, branch)
        if lines:
            self.delivery.post(tx, Letter(branch.maker.address, "\n\n".join(lines)))
        for text in background:
            said = Message(replace(where, sender="the forge"), "", text, tx.now)
            history.add_message(tx, said, turn.audience, *turn.usual_lane, trusted=False)

    def _tell_clone(self, tx: Tx, branch: Branch, turn: Turn, pull: PullRequest) -> None:
        coordination, seat = self.lifecycle.coordination, replace(turn.seat, topic=branch.topic)
        worker = coordination.worker_of_lane(tx, branch.agent, branch.place)
        coordination.signal(
            tx, worker, Merged(turn.address, branch.agent, seat, pull.head, pull.base)
        )

    async def note_merged(self, merged: Merged) -> None:
        if workspaces := self.registry.workspaces.get(merged.agent):
            with suppress(AgentError):
                await workspaces.note_merged(merged.seat, merged.commit, merged.into)

    def _draft(self, branch: Branch, found: Resolution, text: str) -> Turn:
        maker = branch.maker
        message = Message(found.conversation, "", text, 0, from_bot=maker.by_bot)
        turn = self.draft(self.registry.config, message, found, branch.agent, "feedback")
        turn = replace(turn, message_id=None, speaker=maker.speaker, address=maker.address)
        if maker.conversation:
            return turn
        return replace(turn, owner="", sender="", options=replace(turn.options, asked_in=None))

    def _is_still_theirs(self, tx: Tx, branch: Branch, where: Conversation) -> bool:
        rules, maker = self.registry.config.rules, branch.maker
        return maker.conversation is None or (
            directory.is_still_allowed(tx, rules, where, bot=maker.by_bot)
            and may_use(rules, where, branch.agent)
        )

    def _why_not(self, tx: Tx, branch: Branch, turn: Turn, where: Conversation) -> str | None:
        """What keeps feedback from starting a turn."""
        if branch.agent not in self.registry.config.agents:
            return f"Its agent, {literal(branch.agent)}, is no longer in the config."
        project = self.registry.workspaces[branch.agent].project(turn.seat)
        if replace(turn.seat.topic, project=project.name if project else None) != branch.topic:
            what = f"{branch.project} {branch.number or branch.name}".replace("`", "")
            return f"We have since moved on here. `!project {what}` takes it up again."
        if not self._is_still_theirs(tx, branch, where):
            return "The person who asked for it is no longer allowed here, so I'm leaving it."
        if branch.rounds >= MOST_ROUNDS:
            return f"I've stopped after {MOST_ROUNDS} automatic rounds. Tell me if I should go on."
        return None


async def _gather(
    forge: Forge, branch: Branch, *, with_logs: bool
) -> tuple[News, ForgeError | None]:
    """As much as can be read. A token may be good for reviews and not for checks."""
    news, problem = News(), None
    try:
        pull = await (
            forge.pull_request(branch.number) if branch.number else forge.open_from(branch.name)
        )
    except ForgeError as error:
        return news, error
    news = News(pull)
    if pull and pull.state != "open":
        return news, None
    try:
        if pull:
            news = await _add(news, await forge.reviews(pull.number), forge, pull, branch)
            news = await _add(news, await forge.mentions(pull), forge, pull, branch)
    except ForgeError as error:
        problem = error
    try:
        # Once someone else has pushed, a failure may be theirs to mend.
        if pull is None or pull.head == branch.head:
            news = replace(news, checks=await _checks(forge, branch, with_logs))
    except ForgeError as error:
        problem = error
    return news, problem


async def _add(
    news: News, found: list[Review], forge: Forge, pull: PullRequest, branch: Branch
) -> News:
    """Add the new reviews, sorted by whether their authors have write access."""
    reviews, outsiders = [*news.reviews], [*news.outsiders]
    for review in found:
        if feedback.id_of(review) in branch.handled:
            continue
        if await forge.is_by_writer(review):
            inline = await forge.comments(pull.number, review) if review.kind == "review" else ()
            reviews.append(replace(review, comments=tuple(inline)))
        else:
            outsiders.append(review)
    return replace(news, reviews=reviews, outsiders=outsiders)


async def _checks(forge: Forge, branch: Branch, with_logs: bool) -> list[Check]:
    checks = [one for one in await forge.failed_checks(branch.head) if one.id not in branch.handled]
    for number, check in enumerate(checks[:MOST_DETAILED] if with_logs else ()):
        # A log may have expired, or be closed to the token.
        with suppress(ForgeError):
            checks[number] = replace(check, log=await forge.log(branch.head, check))
    return checks


def _on_its_lane(turn: Turn, branch: Branch) -> Turn:
    """A schedule or a background task has made its branch on a lane of its own."""
    if turn.place == branch.place:
        return turn
    options = replace(turn.options, usual_place=turn.place, usual_chapter=turn.chapter)
    return replace(turn, place=branch.place, options=replace(options, topic=branch.topic))


def _is_busy(tx: Tx, branch: Branch) -> bool:
    record = turns.find(tx, branch.last_turn) if branch.last_turn else None
    return bool(record and record.outcome is None)


def _give_up(tx: Tx, seen: Branch) -> None:
    if (branch := branches.locked(tx, seen.id)) and branch.pushed_at == seen.pushed_at:
        branches.save(tx, replace(branch, next_at=None))
