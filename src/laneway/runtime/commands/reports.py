"""Commands that only tell."""

from dataclasses import replace

from laneway.domain.commands import COMMANDS
from laneway.domain.text import duration, fenced, literal
from laneway.runtime.commands import choices
from laneway.runtime.commands.call import Call, CommandError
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


def status(tx: Tx, call: Call) -> str:
    spent = {"you": usage.by_person(tx, call.person)}
    spent |= {literal(agent): usage.by_agent(tx, agent) for agent in call.agents}
    sessions = [call.message.session or call.seat(agent).session for agent in call.agents]
    lines = [
        f"- Agent: {', '.join(map(literal, call.agents))}",
        *(f"- Session: {literal(session, 200)}" for session in sessions),
        f"- Slots: {turns.count_running(tx)} of {call.core.config.turns.max_concurrent} in use",
        *(f"- Today, {who}: {s.tokens:,} tokens, ${s.cost:,.2f}" for who, s in spent.items()),
    ]
    return "\n".join([*lines, "", queue(tx, replace(call, argument=""))])


def queue(tx: Tx, call: Call) -> str:
    if call.argument:
        return choices.mid_run(tx, call)
    records = call.open_turns(tx)
    lines = [
        f"{number}. {literal(r.turn.agent)} for {literal(r.turn.asker)}: {r.state}"
        f" ({duration(tx.now - r.turn.created_at)})"
        for number, r in enumerate(records[:_MOST_LISTED], 1)
    ]
    if len(records) > _MOST_LISTED:
        lines.append(f"\n…and {len(records) - _MOST_LISTED} more.")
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
