"""From an admitted message to its turn, with everything that the turn will need pinned."""

from typing import cast

from msgspec.structs import replace

from laneway.config.schema import Config
from laneway.domain import keys
from laneway.domain.conversation import Message
from laneway.domain.history import quote_lines, speaker_label
from laneway.domain.rules import Rules, Watch
from laneway.domain.text import quoted
from laneway.domain.turns import MidRun, Options, Origin, Turn, Verbosity, visitors_place
from laneway.runtime.automation import unprompted
from laneway.runtime.directory import Resolution
from laneway.store.transaction import Tx


def draft(config: Config, message: Message, found: Resolution, agent: str, origin: Origin) -> Turn:
    route, where, choices = found.route, found.conversation, found.choices
    return Turn(
        agent=agent,
        audience=route.placement.audience,
        scope=route.placement.scope,
        place=route.placement.place,
        chapter=found.chapters.current,
        address=route.address,
        owner=config.rules.person_of(where),
        sender=where.sender,
        speaker=speaker_label(message.sender_name, where.sender),
        message_id=message.id,
        text=message.text,
        attachments=message.attachments,
        quote=quote_lines(message),
        origin=origin,
        trace=route.trace(),
        options=Options(
            mid_run=cast("MidRun", choices.get("mid_run") or config.turns.mid_run),
            progress=cast("Verbosity", choices.get("progress") or config.turns.progress),
            model=choices.get(f"model:{agent}"),
            mode=choices.get(f"mode:{agent}"),
            effort=choices.get(f"effort:{agent}"),
            topic=found.topic,
            inherits=route.placement.inherits,
            unread=origin == "message" and found.is_unread,
            takes_over=route.handed_over,
            quiet=origin == "overheard",
            private=where.private and where.thread is not None,
            signed=len(route.agents) > 1,
            asked_in=where,
            by_bot=message.from_bot,
        ),
    )


def draft_overheard(
    config: Config, message: Message, usual: Resolution, heard: Resolution, agent: str
) -> Turn:
    """It runs on the listening lane, so the people's own lane must be told what it posts."""
    turn = draft(config, message, heard, agent, "overheard")
    chapter = usual.chapters.current if usual.base.placement.threaded else heard.chapters.current
    options = replace(turn.options, usual_place=usual.base.placement.place, usual_chapter=chapter)
    return replace(turn, options=options)


def draft_watch(tx: Tx, rules: Rules, message: Message, found: Resolution, watch: Watch) -> Turn:
    turn = unprompted.draft(tx, found, "watch", "", watch.agent, watch_request(watch, message))
    options = replace(turn.options, unread=found.is_unread, by_bot=message.from_bot)
    turn = replace(turn, message_id=message.id, attachments=message.attachments, options=options)
    return unprompted.owned(replace(turn, quote=quote_lines(message)), rules, found.conversation)


def watch_request(watch: Watch, message: Message) -> str:
    speaker = speaker_label(message.sender_name, message.conversation.sender)
    return f"{watch.prompt}\n\nThe message, from {speaker}:\n{quoted(message.text)}"


def visiting(turn: Turn, session: keys.SessionKey) -> Turn:
    """The same turn in another chat's session. It keeps a lane and an address of its own."""
    agent, audience = keys.parse_session_key(session)
    options = replace(turn.options, inherits=True, visiting=True, signed=False)
    place = visitors_place(session, turn.place)
    return replace(turn, agent=agent, audience=audience, place=place, options=options)
