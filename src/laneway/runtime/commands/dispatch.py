"""Finding a chat command's handler, running it on the right node, and posting its reply."""

import logging
from collections.abc import Awaitable, Callable

from msgspec.structs import asdict, replace

from laneway.domain.commands import Command
from laneway.domain.conversation import Conversation, Message
from laneway.domain.errors import LanewayError, StoreError
from laneway.domain.posts import PostKind
from laneway.domain.text import clip
from laneway.runtime.commands import choices, control, reports, sessions
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.core import Core
from laneway.runtime.inbound import directory
from laneway.runtime.inbound.directory import Resolution
from laneway.runtime.running.ending import OUR_FAULT
from laneway.store.chats import outbox
from laneway.store.chats.outbox import Letter
from laneway.store.cluster.signals import Signal
from laneway.store.transaction import Tx
from laneway.store.work import questions

log = logging.getLogger(__name__)

# These run in the transaction that admits them, so the very next message sees their effect.
_STORED: dict[str, Callable[[Tx, Call], str | None]] = {
    "help": reports.help,
    "whoami": reports.whoami,
    "why": reports.why,
    "status": reports.status,
    "queue": reports.queue,
    "stop": control.stop,
    "retry": control.retry,
    "allow": control.allow,
    "deny": control.deny,
    "new": sessions.new,
    "sessions": sessions.sessions,
    "switch": sessions.switch,
    "agent": sessions.agent,
    "progress": choices.progress,
}

# These need the lane's agent or its files, so they follow on the node that has them.
_LIVE: dict[str, Callable[[Call], Awaitable[str]]] = {
    "diff": reports.diff,
    "model": choices.model,
    "mode": choices.mode,
}

_PLAIN_ANSWERS = {"allow": "allow", "yes": "allow", "deny": "deny", "no": "deny"}
_LONGEST_ARGUMENT = 300


class Commands:
    def __init__(self, core: Core) -> None:
        self._core = core

    def run(
        self, tx: Tx, command: Command, message: Message, found: Resolution, *, admin: bool
    ) -> None:
        call = Call(self._core, message, found, command.argument[:_LONGEST_ARGUMENT], admin)
        if command.name in _LIVE:
            self._send_to_lane(tx, command.name, call)
            return
        try:
            self._reply(tx, call, _STORED[command.name](tx, call), "notice")
        except CommandError as error:
            self._reply(tx, call, str(error), "failure")

    def plain_answer(self, tx: Tx, message: Message, found: Resolution) -> Command | None:
        """A bare "yes" or "no", from someone whose turn is waiting for exactly that."""
        name = len(message.text) < 10 and _PLAIN_ANSWERS.get(message.text.strip(" .!\n").lower())
        if not name:
            return None
        person = self._core.config.rules.person_of(found.conversation)
        waiting = questions.waiting_at(tx, found.conversation.address)
        return Command(name, "") if any(asked.owner == person for asked in waiting) else None

    def run_forwarded(self, signal: Signal) -> None:
        where = Conversation(**signal["where"])
        message = Message(
            where, signal["id"], "", 0, agent=signal["agent"], session=signal["session"]
        )
        self._core.tasks.spawn(self._run_live(signal, message), at=where.address)

    def _send_to_lane(self, tx: Tx, name: str, call: Call) -> None:
        peers, message = self._core.peers, call.message
        host = peers.host_of_lane(tx, call.agents[0], call.place)
        cut_off = _letter(call, f"I was cut off during `!{name}`. Send it again.", "failure")
        fallback = outbox.add(tx, replace(cut_off, role="fallback"), host)
        signal = {
            "command": name,
            "argument": call.argument,
            "admin": call.admin,
            "where": asdict(message.conversation),
            "id": message.id,
            "agent": message.agent,
            "session": message.session,
            "fallback": fallback.id,
        }
        peers.signal(tx, host, signal)

    async def _run_live(self, signal: Signal, message: Message) -> None:
        core = self._core
        found = await core.db.insist(directory.resolve, core.config.rules, message.conversation)
        call = Call(core, message, found, signal["argument"], signal["admin"])
        kind: PostKind = "failure"
        try:
            text, kind = await _LIVE[signal["command"]](call), "notice"
        except StoreError:
            text = "I can't store that at the moment. Try again."
        except LanewayError as error:
            text = clip(str(error), 3000)
        except Exception:
            log.exception("the command %s failed", signal["command"])
            text = OUR_FAULT.note

        def reply(tx: Tx) -> None:
            outbox.remove_fallback(tx, signal["fallback"])
            self._reply(tx, call, text, kind)

        await core.db.insist(reply)

    def _reply(self, tx: Tx, call: Call, text: str | None, kind: PostKind) -> None:
        if text:
            self._core.delivery.post(tx, _letter(call, text, kind))


def _letter(call: Call, text: str, kind: PostKind) -> Letter:
    message = call.message
    return Letter(call.address, text, kind, message.id, asked_by=message.conversation.sender)
