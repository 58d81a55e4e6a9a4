"""What follows from each way that a turn can end."""

import pytest
from msgspec.structs import replace

from laneway.domain.conversation import Address
from laneway.domain.turns import (
    INTERRUPTED,
    Facts,
    Options,
    Outcome,
    Sequel,
    StopOrder,
    Turn,
    what_follows,
)

HERE = Address("slack", "work", "C1", "1")
TURN = Turn("coder", "chat", "shared", "thread", 1, HERE, "ann", "U1", "Ann", "m1", "go", id=7)
ANSWERED, FAILED = Outcome("answered"), Outcome("failed", "It broke.", "agent")
STOP = StopOrder("a", "Stopped by Ann.")
RETRY = "\n\n`!retry` continues it."
TOO_LATE = "That had just ended, so there was nothing left to stop."


@pytest.mark.parametrize(
    ("outcome", "facts", "told"),
    [
        (ANSWERED, Facts("hi"), ["hi"]),
        (Outcome("silent"), Facts(), []),
        (FAILED, Facts("half"), ["half", f"It broke.{RETRY}"]),
        (FAILED, Facts("half", next_stage="review"), [f"It broke.{RETRY}"]),
        (STOP.outcome, Facts("half", stop=STOP), [STOP.note]),
        (STOP.outcome, Facts(stop=STOP, another_reports_stop=True), []),
        (ANSWERED, Facts("hi", stop=STOP), ["hi", TOO_LATE]),
        (ANSWERED, Facts("hi", stop=STOP, stop_ended_another=True), ["hi", STOP.note]),
        (ANSWERED, Facts("hi", "review", stop=STOP), [STOP.note]),
        (INTERRUPTED, Facts("half", caller="has_ended"), ["half"]),
        (FAILED, Facts(caller="has_ended"), [f"It broke.{RETRY}"]),
    ],
)
def test_what_the_thread_is_told(outcome, facts, told):
    sequel = what_follows(TURN, outcome, facts)
    assert [remark.text for remark in sequel.remarks] == told
    assert (sequel.hands_back, sequel.next_turn) == (False, None)


def test_a_failure_in_the_words_of_a_stop_order_is_no_stop():
    alike = Outcome("failed", STOP.note, "agent")
    sequel = what_follows(TURN, alike, Facts(stop=STOP, another_reports_stop=True))
    assert [remark.text for remark in sequel.remarks] == [STOP.note + RETRY, TOO_LATE]


@pytest.mark.parametrize("outcome", [ANSWERED, FAILED, INTERRUPTED, STOP.outcome])
def test_a_caller_that_waits_gets_the_result_and_the_thread_nothing(outcome):
    assert what_follows(TURN, outcome, Facts("hi", caller="waits")) == Sequel(hands_back=True)


def test_an_answer_becomes_the_next_stages_request():
    turn = replace(TURN, options=Options(private=True, schedule="daily"))
    sequel = what_follows(turn, ANSWERED, Facts("the draft", "review"))
    stage = sequel.next_turn
    assert not sequel.remarks
    assert (stage.agent, stage.text, stage.chain, stage.hops) == ("review", "the draft", 7, 0)
    assert (stage.options.private, stage.options.schedule) == (True, "daily")
