"""Commands that act on turns."""

from msgspec.structs import replace

from laneway.domain.access import may_use
from laneway.domain.text import counted, literal
from laneway.domain.trace import Trace
from laneway.domain.turns import RETRY_WITHIN, Options, Turn
from laneway.runtime.background import BackgroundWatch, named
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.chats import addresses, outbox, reuses
from laneway.store.talk import edits
from laneway.store.transaction import Tx
from laneway.store.work import turns
from laneway.store.work.turns import Record

_NOT_YOURS = "Only a turn's owner, or an admin, can stop it."
_NOW_READS = "One of the messages above has been edited. Go by its new wording:"


def stop(lifecycle: Lifecycle, watch: BackgroundWatch, tx: Tx, call: Call) -> str | None:
    left, theirs = call.background(tx), call.open_turns(tx)
    mine = [one for one in left if one.owner == call.person]
    has_own = mine or any(record.turn.owner == call.person for record in theirs)
    everyone = call.argument.lower() == "all"
    if left and not call.admin and (everyone or not has_own):
        raise CommandError(_NOT_YOURS)
    if not (
        ended := watch.order_end(tx, left if everyone or (call.in_thread and not has_own) else mine)
    ):
        return _stop_turns(lifecycle, tx, call)
    # Whoever ends their own background work doesn't mean a colleague's turn.
    also = everyone or not mine or any(record.turn.owner == call.person for record in theirs)
    stopped = _stop_turns(lifecycle, tx, call) if theirs and also else None
    return f"Ended {named(ended)}, which ran in the background. {stopped or ''}".strip()


def _stop_turns(lifecycle: Lifecycle, tx: Tx, call: Call) -> str | None:
    here = call.open_turns(tx)
    mine = any(record.turn.owner == call.person for record in here)
    mine = mine or bool(_unsent(tx, call, call.person))
    everyone = call.argument.lower() == "all"
    if here and not call.admin and (everyone or not mine):
        raise CommandError(_NOT_YOURS)
    # In a thread there is no doubt whose turn an admin means.
    everyone = everyone or (call.in_thread and not mine)

    def chosen() -> list[Record]:
        going = (record for record in call.open_turns(tx) if not record.stop)
        return [record for record in going if everyone or record.turn.owner == call.person]

    stopped = [r.turn for r in lifecycle.stop(tx, chosen, f"Stopped by {literal(call.speaker)}.")]
    if dropped := _unsent(tx, call, None if everyone and call.admin else call.person):
        lifecycle.delivery.call_off(tx, dropped)
        answers = counted(len({letter.turn_id for letter in dropped}), "answer")
        also = f"Stopped {counted(len(stopped), 'turn')}. " if stopped else ""
        return f"{also}I dropped what was still unsent of {answers}."
    if not stopped and any(record.stop for record in here):
        return "That is stopping already."
    if not stopped and here and not mine:
        return "Nothing of yours is running here. `!stop all` stops everyone's."
    if not stopped:
        return "Nothing is running here."
    # The turns say so at their own addresses.
    if all(turn.address == call.address and not turn.options.quiet for turn in stopped):
        return None
    return f"Stopped {counted(len(stopped), 'turn')}."


def _unsent(tx: Tx, call: Call, owner: str | None) -> list[outbox.Letter]:
    threads = not (call.in_thread or call.found.conversation.direct)
    return outbox.unsent_answers(tx, call.target, owner, threads=threads)


def retry(lifecycle: Lifecycle, tx: Tx, call: Call) -> str | None:
    # One stop or restart can have cut off a whole lane's queue.
    most = call.config.limits.lane_queue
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
        or may_use(call.config.rules, call.found.conversation, turn.agent)
    ):
        raise CommandError(f"That turn's agent, {literal(turn.agent)}, is no longer yours to use.")
    if not lifecycle.is_welcome(tx, turn):
        raise CommandError(f"Its owner, {literal(turn.speaker)}, is no longer allowed here.")
    run_again(lifecycle, tx, turn, call.message.id)
    return None


def run_again(lifecycle: Lifecycle, tx: Tx, turn: Turn, message_id: str | None) -> None:
    """`message_id` is that of the message which the retry answers."""
    again = replace(
        turn,
        text=_as_last_edited(tx, turn),
        origin="retry",
        options=replace(
            _as_now_picked(tx, turn), awaited=False, retries_outside=turn.is_from_outside
        ),
        # A turn that no person started has no message, and must not gain a person's rights by one.
        message_id=turn.message_id and message_id,
        trace=Trace(agent=f"a retry of turn {turn.id}"),
    )
    lifecycle.submit(tx, again, retry_of=turn)


def _as_now_picked(tx: Tx, turn: Turn) -> Options:
    """Another model may be the way out, and an approved plan has ended plan mode."""
    if not turn.message_id or turn.parent or turn.options.quiet:
        return turn.options
    picked = addresses.choices(*addresses.find(tx, turn.address))
    model, mode, effort = (
        picked.get(f"{name}:{turn.agent}") for name in ("model", "mode", "effort")
    )
    return replace(turn.options, model=model, mode=mode, effort=effort)


def _as_last_edited(tx: Tx, turn: Turn) -> str:
    if turn.parent or not turn.message_id:
        return turn.text
    sources = reuses.carried_by(tx, turn.address, turn.message_id, "joined", "retried")
    wordings = edits.too_late(tx, turn.address, sources)
    is_one_message = sources == reuses.carried_by(tx, turn.address, turn.message_id, "retried")
    # A watch's request has more words than its message's.
    if wordings and is_one_message and not turn.options.quiet:
        return wordings[-1]
    news = (f"{_NOW_READS}\n{wording}" for wording in wordings)
    return turn.with_more([one for one in news if not turn.text.endswith(one)]).text


def _next_to_retry(unfinished: list[Record]) -> Turn:
    """The latest turn, or the first of those that were cut off along with it.

    An earlier turn that ended for another reason, or before the latest was asked, may have been
    given up on purpose.
    """

    def why(record: Record) -> object:
        return record.state, record.outcome and record.outcome.cause, record.stop

    latest = unfinished[-1]
    together = (
        record.turn
        for record in unfinished
        if why(record) == why(latest) and (record.ended_at or 0) >= latest.turn.created_at
    )
    return next(together, latest.turn)
