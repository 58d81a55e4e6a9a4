"""How a turn ends: one outcome, stored together with its history and whatever follows from it."""

from msgspec.structs import replace

from laneway.domain.turns import NO_REPLY, RETRYABLE, Outcome, Turn
from laneway.domain.work import Ending, Usage
from laneway.runtime.automation import schedule_health
from laneway.runtime.core import Core
from laneway.runtime.running import chains
from laneway.runtime.running.transcript import Transcript
from laneway.store.chats.outbox import Letter
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.work import turns, usage

INTERRUPTED = Outcome(
    "interrupted",
    "I was restarted while working on this. Part of it may be done, so I haven't run it again.",
)
OUR_FAULT = Outcome("failed", "Something went wrong inside laneway. Its log has more.")
_TOO_LATE = "That had just ended, so there was nothing left to stop."
_HOW_TO_RETRY = "`!retry` continues it."
_NOTHING_USED = Usage()


def outcome_of(ending: Ending, transcript: Transcript) -> Outcome:
    """An agent can end its turn in good order and still have failed."""
    answer = transcript.text.strip()
    if ending.reason == "limit":
        return Outcome("failed", "The agent reached its limit of tokens or steps.")
    if ending.reason == "refusal":
        return Outcome("failed", "The model declined to go on.")
    if answer == NO_REPLY:
        return Outcome("silent")
    if answer:
        return Outcome("answered")
    if ending.reason == "cancelled":
        return Outcome("cancelled", "The agent stopped without an answer.")
    if transcript.tool_count:
        return Outcome("silent", "The agent finished without an answer.")
    return Outcome("failed", "The agent ended its turn without doing or saying anything.")


def record_end(
    tx: Tx, core: Core, turn: Turn, outcome: Outcome, said: str = "", used: Usage = _NOTHING_USED
) -> bool:
    """False if the turn had ended already."""
    tx.lock(turn.audience)
    if not (ended := turns.end(tx, turn, outcome, used)):
        return False
    answer = "" if said == NO_REPLY else said
    caller_host = turns.awaiting_host(tx, turn) if turn.options.awaited else None
    usage.add(tx, turn, used)
    tx.after(core.tally.add, turn, outcome.state, used, tx.now)
    if outcome.taken_by is None:
        returned_to = turn.options.caller if caller_host else None
        history.add_turn(tx, turn, outcome.state, answer, returned_to)

    forwarded = False
    if caller_host == core.host:
        tx.after(core.hand_back, turn, outcome, answer)
    elif caller_host:
        core.peers.nudge(tx, caller_host, turn.id)
    elif outcome.state == "answered" and (next_stage := core.next_stage(turn)):
        forwarded = chains.forward(tx, core, turn, next_stage, answer)
    elif ended.awaited_by and outcome.state in ("interrupted", "cancelled"):
        # A caller that ended with its callee speaks for both.
        announce(tx, core, turn, replace(outcome, note=""), answer)
    # Of the turns that one order stops, the last to end speaks for all.
    elif ended.halt != outcome.note or not turns.another_will_report(tx, turn, outcome.note):
        announce(tx, core, turn, outcome, answer)
    if turn.options.schedule and not forwarded:
        schedule_health.note_outcome(tx, core, turn.options.schedule, outcome)
    # The order to stop got no reply, because the turn was going to give it.
    if ended.halt and ended.halt != outcome.note and not (turn.options.quiet or ended.awaited_by):
        had_effect = turns.stopped_a_later_one(tx, turn, ended.halt)
        core.delivery.post(tx, Letter(turn.address, ended.halt if had_effect else _TOO_LATE))
    core.peers.free_slot(tx, turn)
    tx.after(core.changes.note)
    return True


def announce(tx: Tx, core: Core, turn: Turn, outcome: Outcome, answer: str) -> None:
    """Tell the thread how a turn ended."""
    # Half an answer is worth having after a failure, but not to someone who asked to stop it.
    if answer and outcome.state != "cancelled" and not core.next_stage(turn):
        core.tell(tx, turn, answer, "answer")
        if turn.options.home:
            history.add_post(tx, turn, *turn.usual_lane, answer)
    # A schedule reports its own failures.
    if not outcome.note or (turn.options.schedule and turn.origin != "retry"):
        return
    if outcome.state in ("failed", "interrupted"):
        core.tell(tx, turn, f"{outcome.note}\n\n{_HOW_TO_RETRY}", "failure")
    elif not turn.options.quiet:
        core.tell(tx, turn, outcome.note, "failure" if outcome.state in RETRYABLE else "notice")


def with_corrections(turn: Turn, corrections: list[str]) -> Turn:
    return replace(turn, text="\n\n".join([turn.text, *corrections])) if corrections else turn
