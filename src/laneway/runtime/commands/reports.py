"""Commands that only tell."""

from laneway.domain.commands import COMMANDS
from laneway.domain.text import duration, fenced, literal
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.progress import describe
from laneway.store import messages, turns, usage
from laneway.store.transaction import Tx

_MOST_LISTED = 10
_NO_TURN = {
    "denied": "Your last message here was ignored, because you weren't allowed then.",
    "not_addressed": "Your last message here made no turn, because it wasn't addressed to me.",
    "too_large": "Your last message here was too large.",
}


def help(tx: Tx, call: Call) -> str:
    lines = [f"- `!{name}`: {purpose}" for name, purpose in COMMANDS.items()]
    return "\n".join(["Commands start with `!` or `/`, and never wait in a queue.", "", *lines])


def whoami(tx: Tx, call: Call) -> str:
    where = call.found.conversation
    role = "an admin" if call.admin else "allowed, but not an admin"
    return (
        f"You are {literal(where.sender)} on {literal(where.account)}, known as "
        f"{literal(call.person)}. Here, in chat {literal(where.chat)}, you are {role}."
    )


async def status(call: Call) -> str:
    scheduler = call.core.scheduler

    def spending(tx: Tx) -> list[str]:
        spent = {"you": usage.by_person(tx, call.person)}
        spent |= {literal(agent): usage.by_agent(tx, agent) for agent in call.agents}
        return [f"- Today, {who}: {s.tokens:,} tokens, ${s.cost:,.2f}" for who, s in spent.items()]

    lines = [
        f"- Agent: {', '.join(map(literal, call.agents))}",
        *(
            f"- Session: {literal(call.message.session or call.seat(a).session, 200)}"
            for a in call.agents
        ),
        f"- Slots: {scheduler.running} of {scheduler.slots} in use",
    ]
    queue_now = await queue(call)
    return "\n".join([*lines, *await call.core.db.read(spending), "", queue_now])


async def queue(call: Call) -> str:
    tickets = [ticket for ticket in call.tickets() if not ticket.outcome]
    lines = [
        f"{number}. {literal(t.turn.agent)} for {literal(t.turn.asker)}: {describe(call.core, t)}"
        f" ({duration(call.at - t.turn.created_at)})"
        for number, t in enumerate(tickets[:_MOST_LISTED], 1)
    ]
    if len(tickets) > _MOST_LISTED:
        lines.append(f"\n…and {len(tickets) - _MOST_LISTED} more.")
    return "\n".join(lines) or "Nothing is running or queued here."


async def diff(call: Call) -> str:
    if call.found.base.placement.threaded and not call.in_thread:
        raise CommandError("Each thread has its own changes, so ask for them there.")
    reports = []
    for agent in call.agents:
        call.core.agent(agent)
        report = await call.core.workspaces[agent].diff(call.seat(agent))
        reports.append(f"**{literal(agent)}**\n\n{report}" if len(call.agents) > 1 else report)
    return "\n\n".join(reports)


def why(tx: Tx, call: Call) -> str:
    verdict = messages.last_verdict(tx, call.address, call.found.conversation.sender)
    if verdict in _NO_TURN:
        return _NO_TURN[verdict]
    record, route = turns.latest(tx, call.address), call.found.route
    if record is None:
        return "No turn has run here yet."
    turn = record.turn
    lines = [
        f"turn     {turn.id}: {record.state}",
        f"agent    {turn.agent}: {route.why_agent}",
        f"session  {turn.session}: {route.placement.why_session}",
        f"lane     {turn.lane}: {route.placement.why_lane}",
    ]
    if record.started_at:
        lines.append(f"queued   {duration(record.started_at - turn.created_at)}")
        lines.append(f"ran      {duration((record.ended_at or tx.now) - record.started_at)}")
    return fenced("\n".join(lines))
