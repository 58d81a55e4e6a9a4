"""What became of a message or a turn, from what was recorded at the time.

With `asker`, the explanation is for the chat that this person asked in, and leaves out what only
the operator may see.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from laneway.config.platforms import DESCRIPTORS, as_typed, either, parse_link
from laneway.domain.errors import LanewayError
from laneway.domain.links import Link, parse_turn_id
from laneway.domain.text import counted, dollars, duration, one_line
from laneway.domain.timetable import day_of
from laneway.domain.turns import OPEN
from laneway.store.talk import transcripts
from laneway.store.transaction import Tx
from laneway.store.work import traces, turns
from laneway.store.work.traces import Admission
from laneway.store.work.turns import Record

_MOST_RECALLED_SHOWN = 5
VERDICTS = {
    "turn": "it made a turn",
    "command": "it was a command, so it made no turn",
    "answer": "it was a reply to an open question, so it made no turn",
    "denied": "it was ignored, so it made no turn",
    "not_addressed": "it wasn't addressed to the bot, so it made no turn",
    "failed": "a fault inside laneway kept it from making a turn",
    "unreadable": "its content couldn't be read, so it made no turn",
    "deleted": "it was deleted, so nothing of it is kept",
    "forgotten": "it was taken back with `!forget`, so nothing of it is kept",
    "too_large": "it was too large, so it made no turn",
    "too_many": "too many turns were waiting, so it made none",
}
_ORIGINS = {
    "message": "a message",
    "overheard": "a message that the agent overheard",
    "retry": "a retry",
    "forward": "the stage before it",
    "send": "another agent",
    "spawn": "an agent, as a background task",
    "schedule": "a schedule",
    "watch": "a message that a binding watches for",
    "webhook": "a webhook",
    "feedback": "a failed check or a review",
}
_CONTEXTS = {
    "new": "a new agent context",
    "kept": "the lane's own agent context",
    "lost": "a new agent context, because the old one couldn't be resumed",
}
_MOST_ENTRIES_NAMED = 12


@dataclass(frozen=True, slots=True)
class Explanation:
    turn: int | None
    """None for a message that made no turn."""
    state: str
    """The turn's state, or else the message's verdict."""
    address: str
    facts: dict[str, list[str]]
    """For each topic, such as `access` or `delivery`, a statement and then any details."""
    times: dict[str, float | None]

    def __str__(self) -> str:
        lines = []
        for topic, (statement, *details) in self.facts.items():
            lines.append(f"{topic:<10}{one_line(statement, 400)}")
            lines += [f"{'':<12}{one_line(detail, 400)}" for detail in details]
        return "\n".join(lines)


def parse_subject(subject: str) -> int | Link:
    """A turn's id, or the link to a message. Anything else is a `ValueError` with the fix."""
    if (turn_id := parse_turn_id(subject)) is not None:
        return turn_id
    if link := parse_link(subject):
        return link
    platforms = either(descriptor.label for descriptor in DESCRIPTORS.values())
    raise ValueError(f"Give a turn's id, or the link to a message on {platforms}.")


def explain_subject(tx: Tx, named: int | Link) -> list[Explanation]:
    if isinstance(named, Link):
        return [one for heard in traces.linked(tx, named) for one in explain_message(tx, heard)]
    return [one] if (one := explain_turn(tx, named)) else []


def no_record(named: int | Link) -> LanewayError:
    from laneway.store.upkeep.retention import EXPLAINED_FOR

    kept = f"Records are kept for {duration(EXPLAINED_FOR)}."
    if isinstance(named, int):
        return LanewayError(f"There is no record of turn {named}. {kept}")
    return LanewayError(
        "There is no record of that message. Either the platform never passed it on, as when the "
        f"bot isn't in that chat, or it is one of the bot's own, or it is too old. {kept}"
    )


def explain_turn(tx: Tx, turn_id: int, asker: str | None = None) -> Explanation | None:
    """None if there is no such turn, or if its record has expired."""
    if not (record := turns.find(tx, turn_id)):
        return None
    turn, trace, in_chat = record.turn, record.turn.trace, asker is not None
    admission = traces.admission_of(tx, turn)
    facts: dict[str, Iterable[str | None]] = {
        "turn": _outcome(record, in_chat),
        "asked": [
            f"{_time(turn.created_at)}, by {turn.asker}",
            f"from {_ORIGINS.get(turn.origin, turn.origin)}",
        ],
        "access": [_access(admission, asker)] if admission else [],
        "agent": [turn.agent, trace.get("agent")],
        "session": [turn.session, trace.get("session")],
        "lane": [turn.lane, trace.get("lane")],
        "address": [as_typed(turn.address)],
        "waited": _queueing(tx, record),
        "context": _context(record, in_chat),
        "recalled": _recalled(tx, record, in_chat),
        "ran": _running(tx, record),
        "tools": _tools(record, in_chat),
        "refused": _refused(trace.get("refused_hosts", ())),
        "approvals": [
            f"{k}: {title}: {verdict}" for k, title, verdict in trace.get("approvals", ())
        ],
        "delivery": _delivery(tx, record),
    }
    times = {
        "created_at": turn.created_at,
        "started_at": record.started_at,
        "ended_at": record.ended_at,
        "delivered_at": record.delivered_at,
    }
    told = {topic: said for topic, lines in facts.items() if (said := list(filter(None, lines)))}
    return Explanation(turn.id, record.state, str(turn.address), told, times)


def explain_message(tx: Tx, admission: Admission, asker: str | None = None) -> list[Explanation]:
    """One explanation for each turn that it made, or else one of why it made none."""
    made = (explain_turn(tx, turn_id, asker) for turn_id in traces.turns_of(tx, admission))
    if found := list(filter(None, made)):
        return found
    gone = ", whose record is no longer kept" if admission.verdict == "turn" else ""
    facts = {
        "message": [f"{admission.id}: {VERDICTS.get(admission.verdict, admission.verdict)}{gone}"],
        "received": [f"{_time(admission.received_at)}, from {admission.sender}"],
        "access": [_access(admission, asker)],
        "address": [as_typed(admission.address)],
    }
    times: dict[str, float | None] = {"received_at": admission.received_at}
    return [Explanation(None, admission.verdict, admission.address, facts, times)]


def _access(admission: Admission, asker: str | None) -> str:
    if asker in (None, admission.sender):
        return admission.reason
    # Whether someone else is an admin, or on which list, is between them and the operator.
    return f"the sender is {'not ' * (admission.verdict == 'denied')}allowed"


def _outcome(record: Record, in_chat: bool) -> Iterator[str | None]:
    yield f"{record.turn.id}: {record.state}"
    # A schedule's failures go to its owner, not to the chat.
    if record.outcome and not (in_chat and record.turn.options.schedule):
        yield record.outcome.note
    if record.outcome and record.outcome.joined:
        yield f"taken in by turn {record.outcome.joined}"
    if record.erased:
        yield "its message was taken back"
    if record.retried_as:
        yield f"retried as turn {record.retried_as}"


def _queueing(tx: Tx, record: Record) -> Iterator[str]:
    turn, trace = record.turn, record.turn.trace
    waited = _span(turn.created_at, record.started_at or record.ended_at or tx.now)
    if record.state == "queued":
        here = turns.open_in_place(tx, turn.place)
        ahead = [r.turn.id for r in here if r.turn.agent == turn.agent and r.turn.id < turn.id]
        yield f"{waited} so far"
        yield f"behind turn {ahead[-1]}, in its lane" if ahead else "for a free slot"
        return
    yield f"{waited} before it started" if record.started_at else f"{waited}, and never started"
    if "behind" in trace:
        yield f"behind turn {trace['behind']}, in its lane"
    if "slot_wait" in trace:
        yield f"{_span(0, trace['slot_wait'])} of it for a free slot"


def _context(record: Record, in_chat: bool) -> Iterator[str]:
    if not (briefed := record.turn.trace.get("briefed")):
        return
    yield f"{_CONTEXTS[briefed['context']]}, and a prompt of {briefed['chars']:,} characters"
    if notes := record.turn.trace.get("notes"):
        yield f"the notes kept here: {', '.join(map(str, notes))}"
    for ids, source in ((briefed["here"], "its own thread"), (briefed["elsewhere"], "other lanes")):
        if ids:
            named = " ".join(f"#{entry}" for entry in sorted(ids)[-_MOST_ENTRIES_NAMED:])
            which = f": {'… ' * (len(ids) > _MOST_ENTRIES_NAMED)}{named}"
            yield f"{counted(len(ids), 'earlier message')} from {source}{'' if in_chat else which}"


def _recalled(tx: Tx, record: Record, in_chat: bool) -> Iterator[str]:
    if not (ids := record.turn.trace.get("recalled")):
        return
    yield f"{counted(len(ids), 'earlier message')}, for matching the request"
    # A session that several people's chats share holds what others have asked.
    if not (in_chat and record.turn.scope == "main"):
        for id_, at, text in transcripts.openings(
            tx, ids[: _MOST_RECALLED_SHOWN if in_chat else None]
        ):
            number = "" if in_chat else f"#{id_} "
            yield f"{number}{day_of(at)} {one_line(text, 60)}"


def _running(tx: Tx, record: Record) -> Iterator[str]:
    if record.started_at is None:
        return
    ran, used = _span(record.started_at, record.ended_at or tx.now), record.usage
    if record.state in OPEN:
        ran += " so far; its context and tools are recorded when it ends"
    yield ran
    for what, seconds in record.turn.trace.get("waits", ()):
        yield f"{_span(0, seconds)} of it waiting for {what}"
    if used:
        cached = f"{used.cached_tokens:,} cached, " if used.cached_tokens else ""
        cost = dollars(used.cost) if used.cost else "cost unknown"
        yield f"{used.input_tokens:,} tokens in, {cached}{used.output_tokens:,} out, {cost}"


def _tools(record: Record, in_chat: bool) -> Iterator[str]:
    trace, options = record.turn.trace, record.turn.options
    if not (count := trace.get("tool_count")):
        return
    calls = trace.get("tools", ())
    shown = f", of which the last {len(calls)}" if count > len(calls) else ""
    yield counted(count, "call") + shown
    # A title can hold a command or a path, so a chat that saw no progress sees none here.
    hidden = in_chat and (options.quiet or options.progress == "quiet")
    for kind, title, status in calls:
        yield f"{kind} ({status})" if hidden else f"{kind}: {title} ({status})"


def _refused(hosts: Sequence[str]) -> list[str]:
    return [f"{counted(len(hosts), 'host')}, by its sandbox", *hosts] if hosts else []


def _delivery(tx: Tx, record: Record) -> Iterator[str]:
    unsent = traces.unsent(tx, record.turn)
    if record.delivered_at and record.ended_at:
        after = _span(record.ended_at, record.delivered_at)
        total = _span(record.turn.created_at, record.delivered_at)
        yield f"sent {after} after it ended, {total} after it was asked"
    elif record.ended_at and not unsent:
        if record.state != "answered":
            yield "there was no answer to send"
        elif record.turn.options.awaited:
            yield f"its answer went to agent {record.turn.options.caller}"
        else:
            yield "its answer went to the next stage, and not to the chat"
    for post in unsent:
        fate = f"is held: {post.held_because}" if post.held_because else "is waiting to be sent"
        if post.refusal:
            fate = f"was refused: {post.refusal}"
        begun = f", after {counted(post.parts_sent, 'part')}," if post.parts_sent else ""
        yield f"its {post.kind}{begun} {fate}"


def _span(start: float, end: float) -> str:
    seconds = max(0, end - start)
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else duration(seconds)


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}"
