"""Finding a chat command's handler, running it on the right node, and posting its reply."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from laneway.domain.commands import Command
from laneway.domain.conversation import Message
from laneway.domain.errors import LanewayError, StoreError
from laneway.domain.posts import PostKind
from laneway.domain.text import clip, one_line
from laneway.domain.turns import OUR_FAULT
from laneway.runtime import directory
from laneway.runtime.background import BackgroundWatch
from laneway.runtime.commands import answering
from laneway.runtime.commands.call import Call, CommandError, Reply
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.directory import Resolution
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.questions import Questions
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.runtime.turns.erasing import Eraser
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.chats import files, outbox
from laneway.store.chats.outbox import Letter, SlowCommand
from laneway.store.cluster.signals import CommandWaits
from laneway.store.database import Database
from laneway.store.transaction import Tx

if TYPE_CHECKING:
    from laneway.runtime.publishing.publisher import Publisher

log = logging.getLogger(__name__)

_LONGEST_ARGUMENT = 300


class Commands(Component):
    db: Database
    registry: Registry
    coordination: Coordination
    lifecycle: Lifecycle
    questions: Questions
    delivery: Delivery
    tasks: Tasks
    eraser: Eraser
    publisher: Callable[[], "Publisher"]
    watch: BackgroundWatch

    @cached_property
    def _stored(self) -> dict[str, Callable[[Tx, Call], str | None]]:
        """These run in the transaction that admits them, so the next message sees their effect."""
        from laneway.runtime.commands import (
            choices,
            control,
            forgetting,
            remembering,
            reports,
            sessions,
            standing,
        )

        return {
            "whoami": reports.whoami,
            "why": reports.why,
            "status": reports.status,
            "queue": reports.queue,
            "stop": partial(control.stop, self.lifecycle, self.watch),
            "retry": partial(control.retry, self.lifecycle),
            "allow": partial(answering.allow, self.questions),
            "deny": partial(answering.deny, self.questions),
            "answer": partial(answering.answer, self.questions),
            "hand": partial(answering.hand, self.questions),
            "remember": remembering.remember,
            "memory": remembering.memory,
            "forget": partial(forgetting.forget, self.eraser),
            "new": sessions.new,
            "switch": sessions.switch,
            "agent": sessions.agent,
            "progress": choices.progress,
            "grants": standing.command,
        }

    @cached_property
    def _slow(self) -> dict[str, Callable[[Call], Awaitable[str | Reply]]]:
        """These take a while, so they follow beside the writer, on the node that has the lane."""
        from laneway.runtime.commands import choices, projects, publishing, reports, sessions

        return {
            "sessions": lambda call: self.db.read(sessions.sessions, call),
            "help": partial(reports.help, self.registry),
            "effort": partial(choices.for_agent, self.db, self.registry, "effort"),
            "project": partial(projects.project, self.db, self.registry),
            "done": partial(projects.done, self.registry, self.lifecycle.queue),
            "diff": partial(publishing.diff, self.registry),
            "pr": partial(publishing.pr, self.registry, self.lifecycle.queue, self.publisher),
            "model": partial(choices.for_agent, self.db, self.registry, "model"),
            "mode": partial(choices.for_agent, self.db, self.registry, "mode"),
        }

    def run(
        self, tx: Tx, command: Command, message: Message, found: Resolution, *, admin: bool
    ) -> None:
        name = "sessions" if command == Command("switch", "") else command.name
        longest = None if name in ("answer", "deny", "remember") else _LONGEST_ARGUMENT
        call = Call(self.registry.config, message, found, command.argument[:longest], admin)
        if name in self._slow:
            self._send_to_lane(tx, name, call)
            return
        try:
            self._reply(tx, call, self._stored[name](tx, call), "notice")
        except CommandError as error:
            self._reply(tx, call, str(error), "failure")

    def take_as_answer(self, tx: Tx, message: Message, found: Resolution, *, admin: bool) -> bool:
        """False unless an ordinary message replies to a question that its sender was asked."""
        call = Call(self.registry.config, message, found, message.text, admin)
        try:
            return answering.plainly(self.questions, tx, call)
        except CommandError as error:
            self._reply(tx, call, str(error), "failure")
            return True

    def take_up_waiting(self, tx: Tx) -> None:
        for fallback, order in outbox.take_commands(tx, self.coordination.worker).items():
            tx.after(self._begin, order, fallback)

    def _begin(self, order: SlowCommand, fallback: int) -> None:
        self.tasks.spawn(self._run_slow(order, fallback), at=order.message.conversation.address)

    def _send_to_lane(self, tx: Tx, name: str, call: Call) -> None:
        worker = self.coordination.worker_of_lane(tx, call.agents[0], call.place)
        cut_off = _letter(call, f"I was cut off during `!{name}`. Send it again.", "failure")
        # Without its words and files, which the command doesn't need.
        said = call.message
        bare = Message(said.conversation, said.id, "", 0, agent=said.agent, session=said.session)
        bare = replace(bare, sender_name=one_line(said.sender_name), from_bot=said.from_bot)
        outbox.add_fallback(tx, cut_off, worker, SlowCommand(name, call.argument, call.admin, bare))
        if worker == self.coordination.worker:
            self.take_up_waiting(tx)
        else:
            self.coordination.signal(tx, worker, CommandWaits())

    async def _run_slow(self, order: SlowCommand, fallback: int) -> None:
        config, message = self.registry.config, order.message
        found = await self.db.insist(directory.resolve, config.rules, message.conversation)
        call = Call(config, message, found, order.argument, order.admin)
        kind: PostKind = "failure"
        attached: Mapping[str, bytes] = {}
        try:
            said, kind = await self._slow[order.name](call), "notice"
            text, attached = (said, {}) if isinstance(said, str) else (said.text, said.files)
        except StoreError:
            text = "I can't use my database at the moment. Try again."
        except LanewayError as error:
            text = clip(str(error), 3000)
        except Exception:
            log.exception("the command %s failed", order.name)
            text = OUR_FAULT.note

        def reply(tx: Tx) -> None:
            outbox.remove_fallback(tx, fallback)
            self._reply(tx, call, text, kind)
            for name, content in attached.items():
                letter = replace(_letter(call, name, kind), file_id=files.add(tx, content))
                self.delivery.post(tx, letter)

        await self.db.insist(reply)

    def _reply(self, tx: Tx, call: Call, text: str | None, kind: PostKind) -> None:
        if text:
            self.delivery.post(tx, _letter(call, text, kind))


def _letter(call: Call, text: str, kind: PostKind) -> Letter:
    message = call.message
    return Letter(call.address, text, kind, message.id, asked_by=message.conversation.sender)
