"""Chat commands. They skip every queue, and none widens what its sender may do."""

from collections.abc import Awaitable, Callable

from laneway.domain.commands import Command
from laneway.domain.conversation import Message
from laneway.domain.errors import AgentError
from laneway.domain.posts import PostKind
from laneway.domain.text import literal
from laneway.runtime.approvals import Approvals
from laneway.runtime.commands import choices, control, reports, sessions
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.core import Core
from laneway.runtime.directory import Resolution
from laneway.store.outbox import Letter
from laneway.store.transaction import Tx

# These run in the transaction that admits them, so the very next message sees their effect.
_STORED: dict[str, Callable[[Tx, Call], str | None]] = {
    "help": reports.help,
    "whoami": reports.whoami,
    "why": reports.why,
    "retry": control.retry,
    "new": sessions.new,
    "sessions": sessions.sessions,
    "switch": sessions.switch,
    "agent": sessions.agent,
    "queue": choices.mid_run,
    "progress": choices.progress,
}

# These need the running turns or an agent, so they follow on the event loop.
_LIVE: dict[str, Callable[[Call], Awaitable[str | None]]] = {
    "stop": control.stop,
    "allow": control.allow,
    "deny": control.deny,
    "status": reports.status,
    "queue": reports.queue,
    "diff": reports.diff,
    "model": choices.model,
    "mode": choices.mode,
}

_PLAIN_ANSWERS = {"allow": "allow", "yes": "allow", "deny": "deny", "no": "deny"}


class Commands:
    def __init__(self, core: Core, approvals: Approvals) -> None:
        self._core = core
        self._approvals = approvals

    def run(
        self, tx: Tx, command: Command, message: Message, found: Resolution, *, admin: bool
    ) -> None:
        core, name, argument = self._core, command.name, command.argument
        call = Call(core, self._approvals, message, found, argument, admin, tx.now)
        # One that stands in both tables shows without an argument, and sets with one.
        if name in _LIVE and not (argument and name in _STORED):
            tx.after(lambda: core.tasks.spawn(self._run_live(name, call), at=call.address))
            return
        try:
            self._reply(tx, call, _STORED[name](tx, call), "notice")
        except CommandError as error:
            self._reply(tx, call, str(error), "failure")

    def plain_answer(self, message: Message, found: Resolution) -> Command | None:
        """A bare "yes" or "no", from someone whose turn is waiting for exactly that."""
        name = _PLAIN_ANSWERS.get(message.text[:20].strip(" .!\n").lower())
        if name is None:
            return None
        person = self._core.config.rules.person_of(found.conversation)
        waiting = self._approvals.is_waiting_for(found.conversation.address, person)
        return Command(name, "") if waiting else None

    async def _run_live(self, name: str, call: Call) -> None:
        kind: PostKind = "failure"
        try:
            text, kind = await _LIVE[name](call), "notice"
        except CommandError as error:
            text = str(error)
        except AgentError as error:
            text = f"That failed: {literal(str(error), 1500)}"
        await self._core.db.insist(self._reply, call, text, kind)

    def _reply(self, tx: Tx, call: Call, text: str | None, kind: PostKind) -> None:
        if text:
            self._core.delivery.post(tx, Letter(call.address, text, kind, call.message.id))
