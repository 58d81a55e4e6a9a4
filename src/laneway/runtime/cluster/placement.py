"""Which node a lane lives on. It stays where its context and files are while that node works."""

import random
from collections.abc import Mapping

from laneway.domain.text import literal
from laneway.domain.turns import Turn
from laneway.runtime.cluster import agreement
from laneway.runtime.cluster.lease import BEAT
from laneway.runtime.core import Core
from laneway.store.cluster import nodes
from laneway.store.cluster.nodes import Home, Node
from laneway.store.talk import history
from laneway.store.transaction import Tx

_MOVED = (
    "The machine that had this thread, {}, isn't available, so I'm going on from our history on "
    "another. The files, branch and uncommitted work there stayed behind."
)


class Placement:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.working: list[Node] = []
        """As of the last round, which is recent enough to leave a lane where it is."""

    def host_for_new(self, tx: Tx, turn: Turn) -> str:
        tx.lock(turn.audience)
        homes = nodes.homes_at(tx, turn.place)
        # Behind the lane's open turns, even on a host that is gone: they move together, in order.
        if (home := homes.get(turn.agent)) and home.queued_on:
            return home.queued_on
        return self._settle(tx, turn, homes)

    def host_for_stranded(self, tx: Tx, turn: Turn) -> str:
        """For a queued turn whose host won't run it."""
        tx.lock(turn.audience)
        return self._settle(tx, turn, nodes.homes_at(tx, turn.place))

    def _settle(self, tx: Tx, turn: Turn, homes: Mapping[str, Home]) -> str:
        home = homes.get(turn.agent)
        if node := _home_among(home, turn, self.working):
            return node.host

        roster, loads = nodes.roster_with_loads(tx)
        working = agreement.working(roster)
        if node := _home_among(home, turn, working):
            return node.host
        able = [node for node in working if turn.agent in node.agents]
        due_back = [node for node in agreement.due_back(roster) if turn.agent in node.agents]
        has_run = bool(home and history.own_turns(tx, turn, 1))
        if (node := _home_among(home, turn, due_back)) and (has_run or not able):
            return node.host
        if not (candidates := able or due_back):
            # There it fails, and says why.
            return working[0].host if working else self._core.host

        chosen = _best(candidates, loads, {other.host for other in homes.values()})
        nodes.set_home(tx, turn.place, turn.agent, chosen.name)
        if home and has_run and home.node != chosen.name and not turn.options.quiet:
            self._core.tell(tx, turn, _MOVED.format(literal(home.node)))
        return chosen.host


def _home_among(home: Home | None, turn: Turn, group: list[Node]) -> Node | None:
    """The lane's own node, if that is in the group and still has the agent."""
    return next((n for n in group if home and n.host == home.host and turn.agent in n.agents), None)


def _best(candidates: list[Node], loads: Mapping[str, int], neighbours: set[str | None]) -> Node:
    def rank(node: Node) -> tuple[bool, bool, float, float]:
        return (
            node.silent_for > 2 * BEAT,
            # Agents in one thread can read each other's worktrees only on one machine.
            node.host not in neighbours,
            loads[node.host] / node.slots,
            # Among equals, each gets a share that fits its slots.
            random.expovariate(node.slots),
        )

    return min(candidates, key=rank)
