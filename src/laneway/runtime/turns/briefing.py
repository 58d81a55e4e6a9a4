"""Bringing a lane's agent context up to date before a turn."""

import asyncio
import logging
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from laneway.config.sections import Sessions
from laneway.domain.access import Standing
from laneway.domain.conversation import Message
from laneway.domain.errors import PlatformError
from laneway.domain.history import DIGEST_ENTRY_CHARS, Background, choose_background
from laneway.domain.keys import first_chapter, lane_key, session_key
from laneway.domain.notes import Note, audience_of
from laneway.domain.rules import Rules
from laneway.domain.silence import NO_REPLY
from laneway.domain.turns import Turn
from laneway.domain.work import Seat
from laneway.ports import ReadsThreads
from laneway.runtime import directory
from laneway.runtime.registry import Registry
from laneway.store.chats import addresses, messages
from laneway.store.database import Database
from laneway.store.talk import history, news, notes
from laneway.store.talk.lanes import Lane
from laneway.store.talk.news import LaneNews
from laneway.store.transaction import Tx
from laneway.store.work import hosts

log = logging.getLogger(__name__)

_MOST_FETCHED = 100
_FETCH_SECONDS = 15
_MOST_INHERITED = 60
_MOST_IN_DIGEST = 10
_NOTHING_NEW = Background()


class Briefing(Struct, frozen=True):
    background: Background
    saved: str | None
    """The agent context that this continues. None asks for an empty one."""
    seen_before: int | None
    seen_after: int | None
    """How much of the history the context knows of, once this turn has finished."""
    hosts: tuple[str, ...] = ()
    """Those that people have opened here."""
    noted: int = 0
    """The edition of the notes that the context has, once this turn has finished."""


def brief(tx: Tx, settings: Sessions, node: str, turn: Turn) -> Briefing:
    found = news.find(tx, turn)
    lane = found.lane
    if (
        lane is None
        or lane.chapter != turn.chapter
        or lane.node not in (node, "")
        or lane.last_active < tx.now - settings.idle_after
    ):
        return _gather(tx, settings, turn, found, None)
    if lane.saved is None or lane.seen is None:
        # A context whose first turn never finished may have lost its briefing with it.
        return replace(_gather(tx, settings, turn, found, None), saved=lane.saved)
    return _gather(tx, settings, turn, found, lane)


def rebuild(tx: Tx, settings: Sessions, turn: Turn) -> Briefing:
    """All that an empty context needs."""
    return _gather(tx, settings, turn, news.find(tx, turn), None)


def _gather(tx: Tx, settings: Sessions, turn: Turn, found: LaneNews, told: Lane | None) -> Briefing:
    """`told` says what the context knows already. It is None for an empty one."""
    saved, seen = (told.saved, told.seen) if told else (None, None)
    background = _unseen(tx, settings, turn, found, seen)
    if (kept := _notes(tx, turn, found, told)) is not None:
        background = replace(background, notes=kept)
    open_hosts: tuple[str, ...] = ()
    if found.has_hosts:
        open_hosts = tuple(host for host, _ in hosts.opened(tx, turn.agent, turn.usual_lane[0]))
    return Briefing(background, saved, seen, found.last_entry, open_hosts, found.edition_of_notes)


def _notes(tx: Tx, turn: Turn, found: LaneNews, told: Lane | None) -> list[Note] | None:
    """None if the context has them as they are."""
    has_changed = found.edition_of_notes != ((told and told.noted) or 0)
    if told and not has_changed:
        return None
    # Under `separate`, a thread's first turn is in the channel's session, and gets its notes too.
    audiences = {audience_of(turn), first_chapter(turn.audience)}
    if has_changed:
        return notes.of(tx, *audiences)
    return (notes.of(tx, *audiences) or None) if len(audiences) > 1 else None


def _unseen(
    tx: Tx, settings: Sessions, turn: Turn, found: LaneNews, seen: int | None
) -> Background:
    fresh = seen is None
    if not (fresh or found.is_behind_here or found.is_behind_elsewhere or turn.options.usual_place):
        return _NOTHING_NEW
    after, chars = seen or 0, max(settings.history_chars // 3, DIGEST_ENTRY_CHARS)
    around = history.around(tx, turn, after, chars) if fresh or found.is_behind_here else []
    most = _MOST_INHERITED if fresh else _MOST_IN_DIGEST
    elsewhere = history.elsewhere(tx, turn, after, chars, most)
    if fresh and turn.options.visiting:
        # Under `separate`, a thread's first turn belongs to the channel's session.
        thread = history.own_turns(tx, replace(turn, place=turn.audience, chapter=1), chars)
        elsewhere = sorted({*elsewhere, *thread}, reverse=True)
    if turn.options.usual_place:
        place, chapter = turn.usual_lane
        usual = replace(turn, agent="", place=place, chapter=chapter)
        around += history.around(tx, usual, after, chars)
        shown = {entry.id for entry in around}
        elsewhere = [entry for entry in elsewhere if entry.id not in shown]
    # A task or a schedule that has posted its answer here needn't come as news from elsewhere too.
    if posted := {entry.turn_id for entry in around if entry.agent is None}:
        elsewhere = [entry for entry in elsewhere if entry.turn_id not in posted]
    if not fresh and not turn.is_second_attempt:
        around = [entry for entry in around if entry.returned_to != turn.agent]
    return choose_background(
        turn,
        own=history.own_turns(tx, turn, chars) if fresh else (),
        around=around,
        elsewhere=elsewhere,
        fresh=fresh,
        history_chars=settings.history_chars,
        catch_up_chars=settings.catch_up_chars,
    )


async def with_recall(db: Database, settings: Sessions, turn: Turn, briefing: Briefing) -> Briefing:
    """Give an empty context the earlier turns that bear on its request, too."""
    recent, until = briefing.background, briefing.seen_after
    may_have_past = turn.options.inherits or recent.here or recent.elsewhere
    if briefing.seen_before is not None or not (until and may_have_past and settings.history_chars):
        return briefing
    from laneway.store.talk.recall import recall

    background = await db.read(recall, turn, recent, until, settings.history_chars)
    return replace(briefing, background=background)


async def notes_for(registry: Registry, turn: Turn) -> list[str]:
    """Notes on the agent's part, and on where others here keep their copy of its repository."""
    lines, agents = list(_role(registry, turn)), registry.config.agents
    projects = registry.config.projects
    for name, agent in agents.items():
        if turn.options.topic or ((agent.cwd or projects) and agent.cwd == agents[turn.agent].cwd):
            for place in dict.fromkeys([turn.place, turn.usual_lane[0]]):
                seat = Seat(
                    session_key(name, turn.audience), lane_key(name, place), topic=turn.seat.topic
                )
                if seat.lane != turn.lane and (path := await registry.workspaces[name].clone(seat)):
                    lines.append(f"Agent {name}'s clone here, which you may read: {path}")
    return lines


def _role(registry: Registry, turn: Turn) -> Iterator[str]:
    if turn.is_second_attempt:
        yield (
            "An earlier attempt at the request below did not finish. "
            "Check what it has already done, and continue from there."
        )
    if turn.origin == "overheard":
        yield f"This wasn't addressed to you. With nothing to add, answer exactly {NO_REPLY}."
    if next_stage := registry.next_stage(turn):
        yield f"Your answer goes to agent {next_stage}, not to people. Exactly {NO_REPLY} ends it."


async def read_thread(db: Database, registry: Registry, turn: Turn) -> list[str]:
    """Store what was said in a thread before its first mention. Gives notes for the agent."""
    outlet = registry.outlets.get(turn.address.account)
    here, _ = await db.read(addresses.find, turn.address)
    if here.unread_before is None:
        return []
    earlier: Sequence[Message] = ()
    if outlet and isinstance(outlet.platform, ReadsThreads):
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                earlier = await outlet.platform.earlier(
                    turn.address, here.unread_before, _MOST_FETCHED
                )
        except (PlatformError, TimeoutError) as error:
            # The thread stays unread, so its next turn tries again.
            log.warning("can't read the thread %s: %s", turn.address, str(error) or "timed out")
            return ["This thread has earlier messages, but they could not be fetched."]
    await db.insist(_keep_thread, registry.config.rules, turn, earlier)
    return []


def _keep_thread(tx: Tx, rules: Rules, turn: Turn, earlier: Sequence[Message]) -> None:
    if not addresses.mark_read(tx, turn.address):
        return
    place, chapter = turn.usual_lane
    tx.lock(turn.audience)
    gone = messages.taken_back(tx, turn.address, [message.id for message in earlier])
    for message in (message for message in earlier if message.id not in gone):
        # The thread's first message was top-level when it was written.
        where = replace(message.conversation, thread=turn.address.thread)
        trusted = directory.standing_of(tx, rules, where, message) >= Standing.MEMBER
        message = replace(message, conversation=where)
        history.add_message(tx, message, turn.audience, place, chapter, trusted=trusted)
