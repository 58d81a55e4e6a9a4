"""Limits on what a person or an agent may queue, and use in a day."""

from laneway.config.schema import Config, DailyLimit
from laneway.domain.turns import Turn
from laneway.store.transaction import Tx
from laneway.store.work import usage
from laneway.store.work.turns import Backlog
from laneway.store.work.usage import Spent


def queue_full(config: Config, turn: Turn, backlog: Backlog) -> str | None:
    """Why the turn may not be queued, if a limit has been reached."""
    limits = config.limits
    advice = "so I haven't taken this one. Send it again later, or `!stop` the others."
    if backlog.in_lane >= limits.lane_queue:
        return f"The limit of {limits.lane_queue:,} waiting messages is reached here, {advice}"
    if backlog.of_owner >= limits.person_queue and turn.origin == "message":
        return f"You have reached the limit of {limits.person_queue:,} waiting messages, {advice}"
    return None


def exhausted(tx: Tx, config: Config, turn: Turn) -> str | None:
    """Why the turn may not start, if a limit has been reached."""
    mine, agent = config.limits.person_daily, config.agents.get(turn.agent)
    if _is_set(mine) and (limit := _reached(mine, usage.by_person(tx, turn.owner))):
        return f"You have reached your daily limit of {limit}. It resets at midnight."
    if (
        agent
        and _is_set(agent.daily)
        and (limit := _reached(agent.daily, usage.by_agent(tx, turn.agent)))
    ):
        return f"{turn.agent} has reached its daily limit of {limit}. It resets at midnight."
    return None


def _is_set(limit: DailyLimit) -> bool:
    return limit.tokens is not None or limit.cost is not None


def _reached(limit: DailyLimit, spent: Spent) -> str | None:
    if limit.tokens is not None and spent.tokens >= limit.tokens:
        return f"{limit.tokens:,} tokens"
    if limit.cost is not None and spent.cost >= limit.cost:
        return f"${limit.cost:,.2f}"
    return None
