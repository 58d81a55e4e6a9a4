"""Commands that report on the chat, its turns and its changes."""

import asyncio
from collections.abc import Iterator
from urllib.parse import unquote

from msgspec.structs import replace

from laneway.config.platforms import parse_link
from laneway.domain.commands import COMMANDS
from laneway.domain.errors import AgentError
from laneway.domain.links import parse_turn_id
from laneway.domain.progress import refusals
from laneway.domain.text import duration, fenced, literal
from laneway.runtime.background import named
from laneway.runtime.commands import choices, standing
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.registry import Registry
from laneway.runtime.reports.explain import Explanation, explain_message, explain_turn
from laneway.store.transaction import Tx
from laneway.store.work import traces, turns, usage

_MOST_LISTED = 10
_SECONDS_FOR_COMMANDS = 15


async def help(registry: Registry, call: Call) -> str:
    asked = call.argument.lstrip("!/").lower()
    if asked in COMMANDS:
        return f"`!{asked}`: {COMMANDS[asked]}"
    lines = [f"- `!{name}`: {purpose}" for name, purpose in COMMANDS.items()]
    blocks = ["These start with `!` or `/`, and never wait in a queue.", "\n".join(lines)]
    for agent in call.agents:
        try:
            async with asyncio.timeout(_SECONDS_FOR_COMMANDS):
                own = await registry.agent(agent).commands(call.seat(agent))
        except (AgentError, TimeoutError):
            blocks.append(f"{literal(agent)} isn't ready, so its own commands are missing here.")
            continue
        if asked in own:
            return f"`!{asked}`: {literal(own[asked], 500)}"
        if names := ", ".join(f"`!{name}`" for name in sorted(own.keys() - COMMANDS)):
            blocks.append(f"These are {literal(agent)}'s own, and run as a turn: {names}")
    return "\n\n".join(blocks)


def whoami(tx: Tx, call: Call) -> str:
    where = call.found.conversation
    role = "an admin" if call.admin else "allowed, but not an admin"
    thread = f" and thread {literal(where.thread)}" if where.thread else ""
    return (
        f"You are {literal(where.sender)} on {literal(where.account)}, known as "
        f"{literal(unquote(call.person))}. Here, in chat {literal(where.chat)}{thread}, "
        f"you are {role}."
    )


def status(tx: Tx, call: Call) -> str:
    spent = {"you": usage.by_person(tx, call.person)}
    spent |= {literal(agent): usage.by_agent(tx, agent) for agent in call.agents}
    sessions = [call.seat(agent).session for agent in call.agents]
    lines = [
        f"- Agent: {', '.join(map(literal, call.agents))}",
        *(f"- Session: {literal(session, 200)}" for session in sessions),
        *_topic(call),
        *_fills(tx, call),
        f"- Slots: {turns.count_running(tx)} of {call.config.turns.max_concurrent} in use",
        *(f"- Today, {who}: {s}" for who, s in spent.items()),
    ]
    latest = turns.latest(tx, call.address)
    if latest and (refused := latest.turn.trace.get("refused_hosts")):
        lines.append(f"- {refusals(refused)} in the last turn")
    lines += [
        f"- In the background for {duration(tx.now - one.since)}: {named(one.commands)}"
        for one in call.background(tx)[:_MOST_LISTED]
    ]
    sections = "\n".join(lines), standing.listing(tx, call), queue(tx, replace(call, argument=""))
    return "\n\n".join(filter(None, sections))


def _topic(call: Call) -> Iterator[str]:
    config, topic = call.config, call.seat(call.agents[0]).topic
    agent = config.agents.get(call.agents[0])
    usual = None if agent and agent.cwd else next(iter(config.projects), None)
    if project := topic.project or usual:
        branch = f", from {literal(topic.branch)}" if topic.branch else ""
        yield f"- Project: {literal(project)}{branch}"


def _fills(tx: Tx, call: Call) -> Iterator[str]:
    """How full each agent's context was after its last turn here."""
    lane = (call.place, call.found.chapters.current)
    recent = [record.turn for record in turns.recent(tx, call.address, _MOST_LISTED)]
    for agent in call.agents:
        own = (t for t in recent if t.agent == agent and (t.place, t.chapter) == lane)
        if fill := next(filter(None, (turn.trace.get("fill") for turn in own)), None):
            (used, size), whose = fill, f" of {literal(agent)}" if len(call.agents) > 1 else ""
            yield f"- Context{whose}: {used / size:.0%} full ({used:,} of {size:,} tokens)"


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


def why(tx: Tx, call: Call) -> str:
    found = _explain_named(tx, call) if call.argument else _explain_latest(tx, call)
    if here := [str(one) for one in found if one.address == str(call.address)]:
        return "\n".join(map(fenced, here))
    # The same words whether or not it exists somewhere else.
    if call.argument:
        raise CommandError("I have no record of that here. Ask in the thread where it happened.")
    return "No turn has run here lately."


def _explain_named(tx: Tx, call: Call) -> list[Explanation]:
    asker = call.found.conversation.sender
    if (turn_id := parse_turn_id(call.argument)) is not None:
        return [one] if (one := explain_turn(tx, turn_id, asker)) else []
    if not (link := parse_link(call.argument)):
        raise CommandError("`!why` takes a turn's id, a link to a message here, or nothing.")
    admission = traces.linked_at(tx, link, call.address)
    return explain_message(tx, admission, asker) if admission else []


def _explain_latest(tx: Tx, call: Call) -> list[Explanation]:
    """The asker's last message if it made no turn, since that is the usual puzzle."""
    asker = call.found.conversation.sender
    if (own := traces.last_from(tx, call.address, asker)) and own.verdict != "turn":
        return explain_message(tx, own, asker)
    if not (record := turns.latest(tx, call.address)):
        return []
    if admission := traces.admission_of(tx, record.turn):
        return explain_message(tx, admission, asker)
    return [one] if (one := explain_turn(tx, record.turn.id, asker)) else []
