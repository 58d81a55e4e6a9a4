"""Which node a lane lives on. It stays where its context and files are while that node works."""

import random
from collections.abc import Mapping

from laneway.domain.text import literal
from laneway.domain.turns import Turn
from laneway.runtime.cluster import agreement
from laneway.runtime.cluster.lease import BEAT
from laneway.runtime.outbound.delivery import Delivery
from laneway.store.cluster import nodes
from laneway.store.cluster.nodes import Assignment, Node
from laneway.store.talk import history
from laneway.store.transaction import Tx

_MOVED = (
    "The machine that had this thread, {}, isn't available, so I'm going on from our history on "
    "another. The files, branch and uncommitted work there stayed behind."
)


class Assigner:
    def __init__(self, worker: str, delivery: Delivery) -> None:
        self._worker = worker
        self._delivery = delivery
        self.working: list[Node] = []
        """As of the last round, which is recent enough to leave a lane where it is."""

    def for_new(self, tx: Tx, turn: Turn) -> str:
        tx.lock(turn.audience)
        here = nodes.assignments_at(tx, turn.place)
        # Behind the lane's open turns, even on a worker that is gone: they move together, in order.
        if (lane := here.get(turn.agent)) and lane.queued_on:
            return lane.queued_on
        return self._settle(tx, turn, here)

    def for_stranded(self, tx: Tx, turn: Turn) -> str:
        """For a queued turn whose worker won't run it."""
        tx.lock(turn.audience)
        return self._settle(tx, turn, nodes.assignments_at(tx, turn.place))

    def _settle(self, tx: Tx, turn: Turn, here: Mapping[str, Assignment]) -> str:
        lane = here.get(turn.agent)
        if node := _own_node_among(lane, turn, self.working):
            return node.worker

        roster, loads = nodes.roster_with_loads(tx)
        working = agreement.working(roster)
        if node := _own_node_among(lane, turn, working):
            return node.worker
        able = [node for node in working if turn.agent in node.agents]
        due_back = [node for node in agreement.due_back(roster) if turn.agent in node.agents]
        has_run = bool(lane and history.own_turns(tx, turn, 1))
        if (node := _own_node_among(lane, turn, due_back)) and (has_run or not able):
            return node.worker
        if not (candidates := able or due_back):
            # No node has this agent. Any of them will fail the turn, and give that reason.
            return working[0].worker if working else self._worker

        chosen = _best(candidates, loads, {other.worker for other in here.values()})
        nodes.assign(tx, turn.place, turn.agent, chosen.name)
        if lane and has_run and lane.node != chosen.name and not turn.options.quiet:
            self._delivery.tell(tx, turn, _MOVED.format(literal(lane.node)))
        return chosen.worker


def _own_node_among(lane: Assignment | None, turn: Turn, group: list[Node]) -> Node | None:
    """The lane's own node, if that is in the group and still has the agent."""
    return next(
        (n for n in group if lane and n.worker == lane.worker and turn.agent in n.agents), None
    )


def _best(candidates: list[Node], loads: Mapping[str, int], neighbours: set[str | None]) -> Node:
    def rank(node: Node) -> tuple[bool, bool, float, float]:
        return (
            node.silent_for > 2 * BEAT,
            # Agents in one thread can read each other's work only on one machine.
            node.worker not in neighbours,
            loads[node.worker] / node.slots,
            # Among equals, each gets a share that fits its slots.
            random.expovariate(node.slots),
        )

    return min(candidates, key=rank)
