"""What the parts of the runtime share."""

from collections.abc import Mapping
from dataclasses import dataclass

from laneway.config.schema import Config
from laneway.domain.errors import AgentError
from laneway.domain.posts import PostKind
from laneway.domain.turns import Turn
from laneway.ports import Agent, Workspaces
from laneway.runtime.delivery import Delivery
from laneway.runtime.outlet import Outlet
from laneway.runtime.scheduler import Scheduler
from laneway.runtime.tasks import Tasks
from laneway.store.database import Database
from laneway.store.outbox import Letter
from laneway.store.transaction import Tx


@dataclass(slots=True)
class Core:
    config: Config
    db: Database
    host: str
    """Whose turns and letters these are: the gateway's, or one standalone terminal's."""
    outlets: Mapping[str, Outlet]
    agents: Mapping[str, Agent]
    workspaces: Mapping[str, Workspaces]
    tasks: Tasks
    scheduler: Scheduler
    delivery: Delivery

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise AgentError(f"the config has no agent named {name}")
        return self.agents[name]

    def tell(self, tx: Tx, turn: Turn, text: str, kind: PostKind = "notice") -> None:
        """Say something at a turn's own address."""
        self.delivery.post(tx, letter_from(turn, text, kind))


def letter_from(turn: Turn, text: str, kind: PostKind, replaces: str | None = None) -> Letter:
    if turn.options.signed:
        text = f"**{turn.agent}**\n\n{text}"
    return Letter(turn.address, text, kind, turn.message_id, replaces, turn.id)
