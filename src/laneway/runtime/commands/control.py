"""Commands that act on turns."""

from dataclasses import replace

from laneway.domain.access import may_use
from laneway.domain.text import counted, literal
from laneway.domain.turns import RETRY_WITHIN, Outcome
from laneway.runtime.approvals import Choice
from laneway.runtime.commands.call import Call, CommandError
from laneway.store import turns
from laneway.store.transaction import Tx


async def stop(call: Call) -> str | None:
    here = call.tickets()
    everyone = call.argument.lower() == "all"
    mine = [ticket for ticket in here if ticket.turn.owner == call.person]
    # In a thread there is no doubt whose turn an admin means.
    chosen = here if call.admin and (everyone or (call.in_thread and not mine)) else mine
    if any(not t.outcome for t in here) and (not chosen or (everyone and not call.admin)):
        hint = " `!stop all` stops everyone's." if call.admin else ""
        raise CommandError(f"Only a turn's owner, or an admin, can stop it.{hint}")
    outcome = Outcome("cancelled", f"Stopped by {literal(call.speaker)}.")
    if not (chosen := [ticket for ticket in chosen if ticket.halt(outcome)]):
        return "Nothing is running here."
    # Each turn says so at its own address.
    if all(t.turn.address == call.address and not t.turn.options.quiet for t in chosen):
        return None
    return f"Stopped {counted(len(chosen), 'turn')}."


def retry(tx: Tx, call: Call) -> str | None:
    unfinished = turns.retryable(tx, call.address, tx.now - RETRY_WITHIN)
    if not unfinished:
        return "There is nothing to retry here."
    turn = next((turn for turn in unfinished if turn.owner == call.person), unfinished[0])
    if turn.owner != call.person and not call.admin:
        raise CommandError("Only a turn's owner, or an admin, can retry it.")
    if not may_use(call.core.config.rules, call.found.conversation, turn.agent) and not (
        call.admin or turn.agent in call.found.route.offered
    ):
        raise CommandError(f"That turn's agent, {literal(turn.agent)}, is no longer yours to use.")
    again = replace(turn, origin="retry", message_id=turn.message_id and call.message.id)
    turns.mark_retried(tx, turn, call.core.submit(tx, again))
    return None


async def allow(call: Call) -> str | None:
    word = call.argument.lower()
    if word not in ("", "once", "thread", "for this thread"):
        raise CommandError("Reply `!allow` for this once, or `!allow thread`.")
    return _answer(call, "thread" if word.endswith("thread") else "once")


async def deny(call: Call) -> str | None:
    return _answer(call, "deny")


def _answer(call: Call, choice: Choice) -> str | None:
    return call.approvals.reply(choice, call.address, call.person, call.speaker, call.admin)
