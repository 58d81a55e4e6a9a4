"""Turns that agents start for each other. A chain has one owner, one address and one budget."""

import secrets
from typing import Literal

from msgspec.structs import replace

from laneway.domain.conversation import Attachment
from laneway.domain.errors import LanewayError
from laneway.domain.trace import Trace
from laneway.domain.turns import Options, Origin, Turn
from laneway.runtime.core import Core
from laneway.store.transaction import Tx
from laneway.store.work import turns


class ChainError(LanewayError):
    """The work was not passed on, for the reason that the calling agent is given."""


def send(
    tx: Tx,
    core: Core,
    caller: Turn,
    agent: str,
    text: str,
    files: tuple[Attachment, ...],
    *,
    wait: bool,
) -> Turn:
    """Ask another agent, in its own session and lane for the same conversation."""
    _check_budget(tx, core, caller)
    if wait and _waits_on(turns.waits_at(tx, caller.place), agent, caller.agent):
        raise ChainError(
            f"Waiting for {agent} would never end, because it is waiting for you. "
            "Put it in your answer instead, or send it with wait set to false."
        )
    turn = _child(caller, agent, text, "send", files)
    return core.submit(tx, replace(turn, options=replace(turn.options, awaited=wait)))


def spawn(tx: Tx, core: Core, caller: Turn, agent: str, task: str) -> Turn:
    """Run a task in a lane of its own, which reports to the caller's thread."""
    _check_budget(tx, core, caller)
    return core.submit(tx, _child(caller, agent, task, "spawn").aside("task", secrets.token_hex(4)))


def forward(tx: Tx, core: Core, stage: Turn, agent: str, answer: str) -> bool:
    """Make an answer the next stage's request. The config has no cycles, so this is free."""
    if halt := _halt_of(tx, stage):
        core.tell(tx, stage, halt, "failure")
        return False
    # A voice note has become text by now.
    files = tuple(file for file in stage.attachments if not file.voice)
    turn = _child(stage, agent, answer, "forward", files)
    options = replace(
        turn.options, signed=stage.options.signed, schedule=stage.options.schedule, takes_over=True
    )
    core.submit(tx, replace(turn, hops=stage.hops, options=options))
    return True


def _child(
    parent: Turn, agent: str, text: str, origin: Origin, files: tuple[Attachment, ...] = ()
) -> Turn:
    inherited = parent.options
    options = Options(
        progress=inherited.progress,
        inherits=inherited.inherits,
        visiting=inherited.visiting,
        quiet=inherited.quiet,
        home=inherited.home,
        home_chapter=inherited.home_chapter,
        signed=True,
        caller=parent.agent,
    )
    return replace(
        parent,
        agent=agent,
        text=text,
        attachments=files,
        quote="",
        origin=origin,
        options=options,
        chain=parent.chain or parent.id,
        parent=parent.id,
        hops=parent.hops + 1,
        trace=Trace(agent=f"{origin} by {parent.agent}, in turn {parent.id}"),
    )


def _check_budget(tx: Tx, core: Core, caller: Turn) -> None:
    if _halt_of(tx, caller):
        raise ChainError("Your turn has been stopped.")
    limits = core.config.chains
    spent: Literal["hops", "turns"]
    if caller.hops >= limits.max_hops:
        spent = "hops"
    elif turns.count_in_chain(tx, caller.chain or caller.id) >= limits.max_turns:
        spent = "turns"
    else:
        return
    raise ChainError(f"This chain has used up its {spent}. Finish with what you have.")


def _halt_of(tx: Tx, turn: Turn) -> str | None:
    # From here to the commit, no other node can stop this chain or add a wait to it.
    tx.lock(turn.audience)
    record = turns.find(tx, turn.id)
    return record.halt if record else None


def _waits_on(waits: list[tuple[str, str]], start: str, goal: str) -> bool:
    """Whether one agent's lane is, or is waiting however indirectly for, another's."""
    reached = {start}
    while more := {target for caller, target in waits if caller in reached} - reached:
        reached |= more
    return goal in reached
