"""Commands that act on turns."""

from msgspec.structs import replace

from laneway.domain.access import may_use
from laneway.domain.text import counted, literal
from laneway.domain.trace import Trace
from laneway.domain.turns import RETRY_WITHIN, Turn
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.running import answers
from laneway.runtime.running.stopping import halt
from laneway.store.transaction import Tx
from laneway.store.work import turns
from laneway.store.work.questions import Choice
from laneway.store.work.turns import Record


def stop(tx: Tx, call: Call) -> str | None:
    here = call.open_turns(tx)
    mine = any(record.turn.owner == call.person for record in here)
    everyone = call.argument.lower() == "all"
    if here and not call.admin and (everyone or not mine):
        raise CommandError("Only a turn's owner, or an admin, can stop it.")
    # In a thread there is no doubt whose turn an admin means.
    everyone = everyone or (call.in_thread and not mine)

    def chosen() -> list[Record]:
        going = (record for record in call.open_turns(tx) if not record.halt)
        return [record for record in going if everyone or record.turn.owner == call.person]

    stopped = [r.turn for r in halt(tx, call.core, chosen, f"Stopped by {literal(call.speaker)}.")]
    if not stopped and any(record.halt for record in here):
        return "That is stopping already."
    if not stopped and here and not mine:
        return "Nothing of yours is running here. `!stop all` stops everyone's."
    if not stopped:
        return "Nothing is running here."
    # The turns say so at their own addresses.
    if all(turn.address == call.address and not turn.options.quiet for turn in stopped):
        return None
    return f"Stopped {counted(len(stopped), 'turn')}."


def retry(tx: Tx, call: Call) -> str | None:
    # One stop or restart can have cut off a whole lane's queue.
    most = call.core.config.limits.lane_queue
    unfinished = turns.retryable(tx, call.address, tx.now - RETRY_WITHIN, most)
    if not unfinished:
        return "There is nothing to retry here."
    mine = [record for record in unfinished if record.turn.owner == call.person]
    if not (mine or call.admin):
        raise CommandError("Only a turn's owner, or an admin, can retry it.")
    turn = _next_to_retry(mine or unfinished)
    if not (
        call.admin
        or turn.agent in call.found.route.offered
        or may_use(call.core.config.rules, call.found.conversation, turn.agent)
    ):
        raise CommandError(f"That turn's agent, {literal(turn.agent)}, is no longer yours to use.")
    again = replace(
        turn,
        origin="retry",
        options=replace(turn.options, awaited=False),
        # A turn that no person started has no message, and must not gain a person's rights by one.
        message_id=turn.message_id and call.message.id,
        trace=Trace(agent=f"a retry of turn {turn.id}"),
    )
    turns.mark_retried(tx, turn, call.core.submit(tx, again))
    return None


def _next_to_retry(unfinished: list[Record]) -> Turn:
    """The latest turn, or the first of those that were cut off along with it.

    An earlier turn that ended for another reason, or before the latest was asked, may have been
    given up on purpose.
    """
    latest = unfinished[-1]
    together = (
        record.turn
        for record in unfinished
        if record.note == latest.note and (record.ended_at or 0) >= latest.turn.created_at
    )
    return next(together, latest.turn)


def allow(tx: Tx, call: Call) -> str | None:
    word = call.argument.lower()
    if word not in ("", "once", "thread", "for this thread"):
        raise CommandError("Reply `!allow` for this once, or `!allow thread`.")
    return _answer(tx, call, "thread" if word.endswith("thread") else "once")


def deny(tx: Tx, call: Call) -> str | None:
    return _answer(tx, call, "deny")


def _answer(tx: Tx, call: Call, choice: Choice) -> str | None:
    return answers.reply(
        tx, call.core, choice, call.message, answers.Answerer(call.person, call.speaker, call.admin)
    )
