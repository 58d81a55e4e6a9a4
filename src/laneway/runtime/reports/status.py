"""How the gateway is doing, by the database, so that every node and the command line agree."""

from dataclasses import dataclass

from laneway.config.schema import Config
from laneway.runtime import standalone
from laneway.store.chats import accounts, pairing
from laneway.store.cluster import nodes
from laneway.store.transaction import Tx
from laneway.store.work import activity, questions
from laneway.store.work.activity import Load


@dataclass(frozen=True, slots=True)
class AccountStatus:
    name: str
    platform: str
    problem: str | None
    """None while it is connected."""


@dataclass(frozen=True, slots=True)
class Status:
    max_concurrent: int
    load: Load
    approvals: int
    pairing_requests: int
    nodes: list[str]
    """Those that share the PostgreSQL database just now."""
    agents: list[str]
    accounts: list[AccountStatus]


def status(tx: Tx | None, config: Config, serving: bool = True) -> Status:
    """What the accounts last said of themselves holds only while some gateway is running."""
    live = [node.name for node in nodes.roster(tx)] if tx and config.database else []
    problems = accounts.problems(tx) if tx and (serving or live) else {}
    dead = standalone.killed(config.state_dir)
    return Status(
        max_concurrent=config.turns.max_concurrent,
        load=activity.load(tx, dead) if tx else Load(0, 0, 0, 0, 0),
        approvals=sum(one.worker not in dead for one in questions.listing(tx)) if tx else 0,
        pairing_requests=sum(not one.accepted_at for one in pairing.listing(tx)) if tx else 0,
        nodes=live,
        agents=list(config.agents),
        accounts=[
            AccountStatus(name, account.platform, problems.get(name, "not connected"))
            for name, account in config.accounts.items()
        ],
    )
