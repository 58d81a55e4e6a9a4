"""The `push` tool and `!pr`: pushing a lane's branch, and opening or updating its pull request.

Every step can be repeated. The branch's name is stored before the push, and the forge is asked for
the branch's pull request before one is opened. So a retry after a crash makes no second of either.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain import authors, feedback, pushes
from laneway.domain.errors import LanewayError
from laneway.domain.keys import LaneKey, lane_key
from laneway.domain.projects import Project
from laneway.domain.pulls import PullRequest
from laneway.domain.pushes import Naming, Push, PushError
from laneway.domain.text import literal, one_line
from laneway.domain.turns import Turn
from laneway.domain.work import Seat
from laneway.forges import Forge, ForgeError
from laneway.ports import Listener, Workspaces
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.publishing.clients import Clients, source_of, what_is_missing
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import branches
from laneway.store.work.branches import Branch, Maker

# Gitea's limit. GitHub's is one more.
_LONGEST_TITLE = 255


class Wish(Struct, frozen=True):
    """That a lane's work be published."""

    agent: str
    place: str
    seat: Seat
    maker: Maker
    person: str
    """The name that the branch's own begins with."""
    title: str = ""
    body: str = ""
    proposes: bool = True
    """A pull request is to be opened, if the branch has none."""
    automatic: bool = False
    """It comes of feedback, and no person has asked for it."""


class _Plan(Struct, frozen=True):
    wish: Wish
    workspaces: Workspaces
    project: Project
    naming: Naming
    push: Push
    forge: Forge | None


class Publisher(Component):
    db: Database
    registry: Registry
    coordination: Coordination
    delivery: Delivery
    tasks: Tasks
    clients: Clients
    on_push: Callable[[], None]
    _locks: WeakValueDictionary[LaneKey, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    async def on_command(self, wish: Wish) -> str:
        """A person has asked for this, so nobody has to approve it."""
        async with self._lock(wish):
            plan = await self._plan(wish, self.registry.workspaces[wish.agent])
            return await self._carry_out(plan)

    async def for_agent(
        self, turn: Turn, workspaces: Workspaces, listener: Listener, title: str, body: str
    ) -> str:
        maker = Maker(turn.address, turn.speaker, turn.options.asked_in, turn.options.by_bot)
        person = authors.of_turn(self.registry.config.authors, turn).name
        wish = Wish(turn.agent, turn.place, turn.seat, maker, person, title, body, bool(title))
        wish = replace(wish, automatic=turn.origin == "feedback")
        # A `!pr` from before this turn may still be choosing the branch's name.
        async with self._lock(wish):
            plan = await self._plan(wish, workspaces)
        push, wish = plan.push, plan.wish
        if push.is_done and not (title and plan.forge):
            return await self._finish(plan)

        pull = None
        with suppress(ForgeError):
            pull = await plan.forge.open_from(push.branch) if plan.forge and title else None
        question = pushes.question(
            push, wish.title if plan.forge else "", wish.body, pull.number if pull else None
        )
        if not (answer := await listener.ask(question)).allows:
            why = "Nobody answered" if answer.missing else "That was denied"
            raise PushError(f"{why}, so nothing was pushed. Don't push again unless you are asked.")

        # In a task of its own, so that the thread hears of it even if the turn is stopped now.
        said: list[str | LanewayError] = []
        await asyncio.wait([self.tasks.spawn(self._report(plan, turn, said), at=turn.address)])
        match said:
            case [str(text)]:
                return f"{text}\n\nThe thread has been shown this."
            case [LanewayError() as error]:
                raise error
        raise PushError("The push was cut off. Try it again.")

    async def _report(self, plan: _Plan, turn: Turn, said: list[str | LanewayError]) -> None:
        try:
            text = await self._finish(plan)
        except LanewayError as error:
            said.append(error)
            await self.db.insist(self.delivery.tell, turn, str(error), "failure")
        else:
            said.append(text)
            await self.db.insist(self.delivery.tell, turn, text)

    async def _finish(self, plan: _Plan) -> str:
        async with self._lock(plan.wish):
            # Commits on a merged branch would reach nobody.
            if (await self._naming(plan.wish, plan.project)).merged != plan.naming.merged:
                raise PushError(
                    "The pull request has been merged meanwhile, so nothing was pushed. "
                    "Newer work needs another push, which opens a branch of its own."
                )
            return await self._carry_out(plan)

    def _lock(self, wish: Wish) -> asyncio.Lock:
        return self._locks.setdefault(lane_key(wish.agent, wish.place), asyncio.Lock())

    async def _plan(self, wish: Wish, workspaces: Workspaces) -> _Plan:
        """It changes nothing."""
        if (project := workspaces.project(wish.seat)) is None:
            raise PushError("This agent works on no project, so there is no branch to push.")
        # One clone serves the default project, whether or not someone has picked it by name.
        seat = replace(wish.seat, topic=replace(wish.seat.topic, project=project.name or None))
        # These go to the forge, and so pass by the mask that every post gets.
        mask = self.registry.mask().markdown
        wish = replace(
            wish, seat=seat, title=one_line(mask(wish.title), _LONGEST_TITLE), body=mask(wish.body)
        )
        naming = await self._naming(wish, project)
        push = await workspaces.plan_push(wish.seat, naming)
        return _Plan(wish, workspaces, project, naming, push, self.clients.of(project, push.remote))

    async def _naming(self, wish: Wish, project: Project) -> Naming:
        known = await self.db.read(branches.of_lane, wish.agent, wish.place, wish.seat.topic)
        known = [await self._as_it_is_now(branch, project) for branch in known]
        picked = {"": wish.seat.topic.branch} if wish.seat.topic.branch else {}
        return Naming(
            wish.person,
            wish.title,
            settled=picked | {branch.local: branch.name for branch in known if branch.head},
            tried={branch.local: branch.name for branch in known if not branch.head},
            merged={branch.name: branch.head for branch in known if branch.state == "merged"},
        )

    async def _as_it_is_now(self, branch: Branch, project: Project) -> Branch:
        """Its pull request may have been merged since the last look."""
        is_open = branch.state == "open" and branch.source == source_of(project)
        if is_open and branch.number and (forge := self.clients.of(project, branch.remote)):
            with suppress(ForgeError):
                return replace(branch, state=(await forge.pull_request(branch.number)).state)
        return branch

    async def _carry_out(self, plan: _Plan) -> str:
        push, wish = plan.push, plan.wish
        branch = await self.db.insist(_reserve, plan)
        await self.coordination.require_lease()
        await plan.workspaces.push(wish.seat, push)

        text, pull, earlier = pushes.receipt(push), None, set[str]()
        if plan.forge is None and wish.proposes:
            text += f" {what_is_missing(plan.project, push.remote)}"
        try:
            if plan.forge:
                found = await plan.forge.open_from(push.branch)
                # A pull request that this thread takes up may have reviews that are long settled.
                if found and branch.next_at is None:
                    earlier = set(map(feedback.id_of, await plan.forge.reviews(found.number)))
                    # A token that can't read comments can still update the pull request.
                    with suppress(ForgeError):
                        earlier.update(map(feedback.id_of, await plan.forge.mentions(found)))
                pull, sentence = await _propose(plan, plan.forge, found)
                text = f"{text} {sentence}".strip()
        except ForgeError as error:
            if wish.proposes:
                text += f" But I couldn't open or update its pull request. {error} `!pr` goes on."
        finally:
            await self.db.insist(self._note_pushed, plan, branch.id, pull, earlier)
        return text

    def _note_pushed(
        self, tx: Tx, plan: _Plan, id_: int, pull: PullRequest | None, earlier: set[str]
    ) -> None:
        if (branch := branches.locked(tx, id_)) is None:
            return
        has_readers = self.registry.config.rules.traits_at(branch.maker.address).takes_schedules
        still_open = branch.number if branch.state == "open" else None
        branch = replace(
            branch,
            head=plan.push.commit,
            pushed_at=tx.now,
            number=pull.number if pull else still_open,
            state="open",
            handled=branch.handled | earlier,
            rounds=branch.rounds if plan.wish.automatic else 0,
            next_at=tx.now if plan.forge and has_readers else None,
        )
        branches.save(tx, branch)
        if branch.next_at:
            branches.take_over(tx, branch)
            tx.after(self.on_push)


def _reserve(tx: Tx, plan: _Plan) -> Branch:
    wish, push, project = plan.wish, plan.push, plan.project
    for branch in branches.of_lane(tx, wish.agent, wish.place, wish.seat.topic):
        if (branch.name, branch.remote) == (push.branch, push.remote):
            return branch
    lane = (wish.agent, wish.place, wish.seat.topic)
    where = (project.name, source_of(project), push.remote)
    branch = Branch(*lane, push.branch, push.local, wish.maker, *where, pushed_at=tx.now)
    return replace(branch, id=branches.add(tx, branch))


async def _propose(
    plan: _Plan, forge: Forge, pull: PullRequest | None
) -> tuple[PullRequest | None, str]:
    """Gives the branch's pull request as it is now, and a sentence about it."""
    wish, push = plan.wish, plan.push
    if pull and wish.title:
        pull, verb = await forge.reword(pull.number, wish.title, wish.body), "Updated"
    elif pull:
        verb = "See"
    elif wish.proposes:
        title = wish.title or one_line(push.subject, _LONGEST_TITLE) or push.branch
        pull, verb = await forge.propose(push.branch, push.base, title, wish.body), "Opened"
    else:
        return None, ""
    return pull, f"{verb} {feedback.named(pull)}: {literal(pull.title, _LONGEST_TITLE)}"
