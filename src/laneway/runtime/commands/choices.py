"""Commands that pick how later turns run, in one thread or in a whole chat."""

from collections.abc import Sequence
from typing import Literal, get_args

from laneway.domain.text import literal
from laneway.domain.turns import MidRun, Verbosity
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.registry import Registry
from laneway.store.chats import addresses
from laneway.store.database import Database
from laneway.store.transaction import Tx

_MOST_LISTED = 40


def mid_run(tx: Tx, call: Call) -> str:
    default = call.config.turns.mid_run
    return _pick(tx, call, "queue mode", "mid_run", get_args(MidRun), default)


def progress(tx: Tx, call: Call) -> str:
    default = call.config.turns.progress
    return _pick(tx, call, "progress", "progress", get_args(Verbosity), default)


async def for_agent(
    db: Database, registry: Registry, what: Literal["model", "mode", "effort"], call: Call
) -> str:
    if len(call.agents) > 1:
        raise CommandError("Several agents answer here. Pick one first, with `!agent NAME`.")
    (agent,) = call.agents
    choices = await registry.agent(agent).choices(call.seat(agent))
    offered = {"model": choices.models, "mode": choices.modes, "effort": choices.efforts}[what]
    if not offered and call.argument != "default":
        raise CommandError(f"{literal(agent)} offers no {what} to pick here.")
    settings = call.config.agents[agent]
    usual = {"model": settings.model, "effort": settings.effort}.get(what) or "the agent's own"
    return await db.write(_pick, call, what, f"{what}:{agent}", offered, usual)


def _pick(tx: Tx, call: Call, what: str, name: str, offered: Sequence[str], usual: str) -> str:
    listed = ", ".join(map(literal, offered[:_MOST_LISTED]))
    if len(offered) > _MOST_LISTED:
        listed += ", …"
    if not call.argument:
        current = call.found.choices.get(name) or usual
        return f"The {what} here is {literal(current)}. On offer: {listed}."
    # Some agents offer a "default" of their own, but here the word means the config's.
    value = next(
        (v for v in offered if v.casefold() == call.argument.casefold() != "default"), None
    )
    if value is None and call.argument.lower() != "default":
        raise CommandError(f"That isn't on offer. Pick one of: {listed}.")
    call.require_admin_for_channel(f"the {what}", whole=not call.in_thread)
    addresses.choose(tx, call.target, name, value)
    return f"The {what} here is now {literal(value or usual)}."
