"""Which node a lane lives on."""

import random

from laneway.domain.text import literal
from laneway.domain.turns import Turn
from laneway.runtime.cluster import agreement
from laneway.runtime.core import Core
from laneway.store import nodes
from laneway.store.transaction import Tx


def place_lane(tx: Tx, core: Core, turn: Turn) -> str:
    """The host for a turn. A lane stays where its context and files are while that node lives."""
    homes = nodes.homes_at(tx, turn.place)
    former, host = homes.get(turn.agent, (None, None))
    if host:
        return host
    able = [node for node in agreement.working(nodes.roster(tx)) if turn.agent in node.agents]
    if not able:
        # It waits here if this node is on its way out, or else fails and says why.
        return core.host

    # Agents in one thread can read each other's worktrees only on one machine.
    beside = [node for node in able if (node.name, node.host) in homes.values()]
    chosen = min(beside or able, key=lambda node: (nodes.load(tx, node), random.random()))
    nodes.set_home(tx, turn, chosen)
    if former and former != chosen.name and not turn.options.quiet:
        text = (
            f"The machine that had this thread, {literal(former)}, is gone, so I'm going on from "
            "our history on another. The files, branch and uncommitted work there stayed behind."
        )
        core.tell(tx, turn, text)
    return chosen.host
