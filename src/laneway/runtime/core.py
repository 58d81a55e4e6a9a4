"""What the parts of the runtime share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from laneway.config.schema import Config
from laneway.domain.errors import AgentError
from laneway.domain.posts import PostKind
from laneway.domain.text import literal
from laneway.domain.turns import Outcome, Turn
from laneway.ports import Agent, Workspaces
from laneway.runtime.changes import Changes
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.outbound.outlet import Outlet
from laneway.runtime.peers import Peers
from laneway.runtime.reports.tally import Tally
from laneway.runtime.running.scheduler import Scheduler
from laneway.runtime.tasks import Tasks
from laneway.runtime.tools.tokens import Tokens
from laneway.store.chats.outbox import Letter
from laneway.store.database import Database
from laneway.store.talk import sessions
from laneway.store.transaction import Tx
from laneway.store.work import turns

Result = tuple[Outcome, str]


@dataclass(slots=True)
class Core:
    config: Config
    db: Database
    peers: Peers
    outlets: dict[str, Outlet]
    agents: dict[str, Agent]
    workspaces: dict[str, Workspaces]
    tasks: Tasks
    scheduler: Scheduler
    delivery: Delivery
    tokens: Tokens
    launch: Callable[[Turn], None] = field(init=False)
    awaited: dict[int, asyncio.Future[Result]] = field(default_factory=dict)
    """Where the result of each turn goes that another agent is waiting for."""
    retiring: dict[Agent, str] = field(default_factory=dict)
    """Agents that a reload has replaced or removed, with their names, until their turns end."""
    schedules_changed: asyncio.Event = field(default_factory=asyncio.Event)
    tally: Tally = field(default_factory=Tally)
    changes: Changes = field(default_factory=Changes)

    @property
    def host(self) -> str:
        return self.peers.host

    def submit(self, tx: Tx, turn: Turn) -> Turn:
        """Queue a turn with the rest of the transaction, and run it once that is durable."""
        host = self.peers.host_for(tx, turn)
        turn = turns.add(tx, turn, host)
        sessions.count_turn(tx, turn)
        self.dispatch(tx, turn, host)
        return turn

    def dispatch(self, tx: Tx, turn: Turn, host: str) -> None:
        if host == self.host:
            tx.after(self.launch, turn)
        else:
            self.peers.nudge(tx, host, turn.id)

    def hand_back(self, turn: Turn, outcome: Outcome, answer: str) -> None:
        if waiter := self.awaited.pop(turn.id, None):
            waiter.set_result((outcome, answer))

    def next_stage(self, turn: Turn) -> str | None:
        """The agent that gets this turn's answer in place of the thread."""
        agent = self.config.agents.get(turn.agent)
        return agent.forward_to if agent and not turn.options.awaited else None

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise AgentError(f"The config has no agent named {literal(name)}.")
        if name not in self.config.agents_here:
            raise AgentError(f"No machine that can run agent {literal(name)} is available.")
        return self.agents[name]

    def tell(
        self, tx: Tx, turn: Turn, text: str, kind: PostKind = "notice", signed: bool = True
    ) -> None:
        """Say something at a turn's own address."""
        self.delivery.post(tx, letter_from(turn, sign(turn, text) if signed else text, kind))


def letter_from(turn: Turn, text: str, kind: PostKind) -> Letter:
    return Letter(turn.address, text, kind, turn.message_id, turn_id=turn.id, asked_by=turn.sender)


def sign(turn: Turn, text: str) -> str:
    """Say which agent is speaking, and for whom, where several work in one thread."""
    if not turn.options.signed:
        return text
    caller = turn.options.caller
    role = f" (for {literal(caller)})" if caller else ""
    if caller == turn.agent:
        role = " (in the background)"
    return f"**{literal(turn.agent)}**{role}\n\n{text}"
