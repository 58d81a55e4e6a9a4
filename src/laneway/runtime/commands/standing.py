"""What stays allowed in a conversation, be it a tool or a host, and how it is withdrawn."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from laneway.domain.text import literal
from laneway.runtime.commands.call import Call, CommandError
from laneway.store.transaction import Tx
from laneway.store.work import grants, hosts


class _Standing(NamedTuple):
    description: str
    end: Callable[[], object]
    admins_only: bool = False


def listing(tx: Tx, call: Call) -> str:
    """Empty if nothing stands."""
    lines = [f"{n}. {one.description}" for n, one in enumerate(_here(tx, call), 1)]
    heading = "Allowed without asking (`!grants end NUMBER` withdraws one):"
    return "\n".join([heading, "", *lines]) if lines else ""


def command(tx: Tx, call: Call) -> str:
    """Withdrawn by number, because a chat turns a typed host into a link."""
    if not call.argument:
        return listing(tx, call) or "Nothing has been granted here, beyond what my config allows."
    orders = {f"end {number}": one for number, one in enumerate(_here(tx, call), 1)}
    if not (chosen := orders.get(" ".join(call.argument.lower().split()))):
        raise CommandError("`!grants end NUMBER` withdraws one of those that `!grants` lists.")
    if chosen.admins_only and not call.admin:
        raise CommandError("Only an admin can close a host that is open everywhere.")
    chosen.end()
    return f"Withdrawn: {chosen.description}.\n\n{listing(tx, call)}".strip()


def _here(tx: Tx, call: Call) -> list[_Standing]:
    found = []
    for one in grants.at(tx, call.place):
        who = literal(unquote(one.owner) or "an admin")
        text = f"{one.scope}, for {literal(one.agent)} when {who} asks"
        found.append(_Standing(text, partial(grants.end, tx, one)))
    for agent in call.agents:
        for host, place in hosts.opened(tx, agent, call.place):
            everywhere = place == hosts.EVERYWHERE
            text = f"host `{host}`, for {literal(agent)} {'everywhere' if everywhere else 'here'}"
            found.append(_Standing(text, partial(hosts.close, tx, agent, place, host), everywhere))
    return found
