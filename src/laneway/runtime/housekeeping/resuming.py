"""`after_crash = "resume"`: an interrupted turn goes on by itself, a bounded number of times."""

from laneway.domain.turns import Turn
from laneway.runtime.core import Core
from laneway.store.transaction import Tx
from laneway.store.work import turns

# The turn itself may be what brings the machine down.
MOST_RESUMES = 3


def queue_again(tx: Tx, core: Core, turn: Turn) -> bool:
    """False if the turn has to end as interrupted instead."""
    agent = core.config.agents.get(turn.agent)
    policy = agent and (agent.after_crash or core.config.turns.after_crash)
    if policy != "resume" or turn.resumes >= MOST_RESUMES:
        return False
    tx.lock(turn.audience)
    if not turns.requeue(tx, turn):
        return False
    if not turn.options.quiet:
        core.tell(tx, turn, "I was restarted while working on this, and will go on by myself.")
    core.peers.free_slot(tx, turn)
    return True
