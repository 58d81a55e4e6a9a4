"""The gateway keeps its promises whatever happens, and the model notices when it doesn't."""

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test
from msgspec.structs import replace

from laneway.domain import routing
from laneway.domain.fairness import SlotLine
from laneway.domain.turns import Turn
from laneway.runtime import questions
from laneway.runtime.outbound import delivery
from laneway.runtime.turns import lifecycle, scheduler
from laneway.store.chats import messages, outbox
from laneway.store.talk import erasing
from laneway.store.work import moves, turns
from tests.model.machine import Machine, TakingBack


def explore(machine, number, examples):
    limits = settings(
        max_examples=examples,
        stateful_step_count=30,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: machine()), settings=limits)


@pytest.mark.parametrize("number", range(3))
def test_the_promises_hold(number):
    explore(TakingBack, number, 40)


def wrapping(owner, name, wrapper):
    """Replace a function with `wrapper`, which gets the real one as its first argument."""

    def plant(monkeypatch):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **more: wrapper(real, *args, **more))

    return plant


def first_come_first_served(monkeypatch):
    for name in ("add", "discard", "send_back", "ahead_of"):
        wrapping(SlotLine, name, lambda real, line, *args: real(line, "", "", *args[2:]))(
            monkeypatch
        )


def last_active_chat(monkeypatch):
    latest = []
    wrapping(moves, "add", lambda add, *args: latest.append(args[1].address) or add(*args))(
        monkeypatch
    )

    def redirect(add, tx, letter, worker):
        return add(tx, replace(letter, address=latest[-1]) if letter.turn_id else letter, worker)

    wrapping(outbox, "add", redirect)(monkeypatch)


def nothing(*_):
    return None


FAULTS = {
    "order: a restart reverses the queue": wrapping(
        turns, "unfinished", lambda real, *args: real(*args)[::-1]
    ),
    "cap: one slot too many": wrapping(
        scheduler.Scheduler, "__init__", lambda real, self, slots: real(self, slots + 1)
    ),
    "fairness: first come, first served": first_come_first_served,
    "outcome: a restart forgets the outbox": wrapping(
        outbox,
        "take_from",
        lambda real, *args: [one for one in real(*args) if one.role or one.replaces],
    ),
    "outcome: a restart forgets a command": wrapping(
        outbox, "take_from", lambda real, *a: [one for one in real(*a) if one.role != "fallback"]
    ),
    "once: a restart runs the running turn again": wrapping(
        lifecycle.Lifecycle, "_requeue", lambda _, self, tx, turn, *why: moves.requeue(tx, turn)
    ),
    "once: a send whose outcome is unknown is repeated": wrapping(
        delivery.Delivery,
        "_enqueue",
        lambda real, self, parcel: real(self, replace(parcel, unsure=False)),
    ),
    "once: a repeated message counts as new": wrapping(messages, "verdict_of", nothing),
    "closed: a restart leaves posts open": wrapping(lifecycle, "close_abandoned", nothing),
    "address: answers go to the last active chat": last_active_chat,
    "isolation: a private thread joins its channel": wrapping(
        routing,
        "_threads_mode",
        lambda real, rules, where, bindings: real(rules, replace(where, private=False), bindings),
    ),
    "isolation: direct chats share a session": wrapping(
        routing, "_place_direct", lambda real, rules, where: real(rules, replace(where, sender="x"))
    ),
    "ownership: anyone may approve": wrapping(questions.Answerer, "may_answer", lambda *_: True),
    "ownership: anyone may steer": wrapping(
        Turn, "continues", lambda real, turn, other: real(replace(turn, owner=other.owner), other)
    ),
    "edit: a queued turn keeps its first wording": wrapping(moves, "reword", nothing),
    "deletion: the turn goes on": wrapping(lifecycle.Lifecycle, "erase", nothing),
    "deletion: the history keeps the words": wrapping(erasing, "remove", nothing),
    "deletion: a context keeps the words": wrapping(erasing, "drop_contexts", nothing),
    "deletion: a running turn's context keeps the words": wrapping(moves, "mark_outdated", nothing),
    "revocation: open turns go on": wrapping(lifecycle.Lifecycle, "stop_unwelcome", nothing),
}
# One fault may break a second promise on its way to the first.
ALSO = {"isolation": "order|fairness", "address": "outcome", "once": "outcome"}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    FAULTS[fault](monkeypatch)
    promise = fault.partition(":")[0]
    # With fewer rules, the other faults are found sooner.
    machine = TakingBack if promise in ("edit", "deletion", "revocation") else Machine
    with pytest.raises(AssertionError, match=f"^({promise}|{ALSO.get(promise, promise)}): "):
        explore(machine, 0, 1000)
