"""What the runtime needs to know of other nodes. This form has none; `Cluster` is the other."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from laneway.domain.turns import Turn
from laneway.store.cluster.signals import Signal
from laneway.store.transaction import Tx

if TYPE_CHECKING:
    from laneway.runtime.core import Core

THE_GATEWAY = "gateway"
TERMINAL_PREFIX = "terminal-"


class Peers:
    core: "Core"
    on_signal: Callable[[Signal], None]

    def __init__(self, host: str, node: str = "") -> None:
        self.host = host
        """Whose turns and letters these are."""
        self.node = node
        """Whose disk the agents' contexts are on."""

    def host_for(self, tx: Tx, turn: Turn) -> str:
        """Decide where a new turn runs."""
        return self.host

    def host_of_lane(self, tx: Tx, agent: str, place: str) -> str:
        return self.host

    def reaches(self, host: str) -> bool:
        """Whether a signal would get there. A standalone terminal hears none but its own."""
        return host == self.host

    def signal(self, tx: Tx, host: str, signal: Signal) -> None:
        if host == self.host:
            tx.after(self.on_signal, signal)

    def nudge(self, tx: Tx, host: str, turn_id: int) -> None:
        """Have a host look at a turn about which something new is stored."""
        self.signal(tx, host, {"turn": turn_id})

    def live_hosts(self, tx: Tx) -> set[str]:
        return {self.host}

    def try_slot(self, tx: Tx, turn: Turn) -> bool:
        """Take room under the global cap, or else a place in line for `take_slot`."""
        return True

    async def take_slot(self, turn: Turn, *, resuming: bool) -> None:
        """Wait for room under the global cap. On one node, the scheduler has seen to that."""

    def free_slot(self, tx: Tx, turn: Turn) -> None:
        pass

    async def fence(self) -> None:
        """Return only if this node may still act on the outside world."""
