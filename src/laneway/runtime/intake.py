"""Admission: one transaction decides what a message becomes, and stores it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from laneway.domain import keys
from laneway.domain.access import Standing, source_of_allow
from laneway.domain.addressing import addressees, is_to_bot, is_watched, may_be_follow_up
from laneway.domain.commands import parse_command
from laneway.domain.conversation import Message
from laneway.domain.history import speaker_label
from laneway.domain.posts import PostKind
from laneway.domain.rules import Rules, Watch
from laneway.domain.text import quoted
from laneway.domain.turns import MidRun, Options, Origin, Turn, Verbosity
from laneway.runtime import directory, unprompted
from laneway.runtime.commands import Commands
from laneway.runtime.core import Core
from laneway.runtime.directory import Resolution
from laneway.store import history, messages, pairing, places, sessions
from laneway.store.messages import Verdict
from laneway.store.outbox import Letter
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

LONGEST_MESSAGE = 1_000_000
_HOUR = 3600


class Intake:
    def __init__(self, core: Core, commands: Commands) -> None:
        self._core = core
        self._commands = commands

    def admit(self, tx: Tx, message: Message) -> None:
        earlier = messages.verdict_of(tx, message)
        # An edit may add the mention that its sender forgot. It never runs anything twice.
        mended = earlier == "not_addressed" and message.edited and message.mentions_bot
        if mended or (earlier is None and not message.edited):
            rules = self._core.config.rules
            found = directory.resolve(tx, rules, message.conversation)
            standing = directory.standing_of(tx, rules, found.conversation, message)
            verdict = self._decide(tx, message, found, standing)
            messages.record(tx, message, verdict, _reason(rules, message, found, standing))

    def _decide(self, tx: Tx, message: Message, found: Resolution, standing: Standing) -> Verdict:
        rules, where = self._core.config.rules, found.conversation
        if standing < Standing.MEMBER:
            self._turn_away(tx, message, found, standing)
            return "denied"

        followed: Sequence[str] = ()
        if not is_to_bot(message) and may_be_follow_up(message):
            followed = places.followed(tx, where.address, where.sender)
        agents = addressees(message, found.base, followed)

        command = parse_command(message.text)
        if agents and not command:
            command = self._commands.plain_answer(tx, message, found)
        if command and (agents or found.here.last_turn_at):
            self._commands.run(tx, command, message, found, admin=standing is Standing.ADMIN)
            return "command"

        if len(message.text) > LONGEST_MESSAGE:
            size = f"{len(message.text):,} characters, and the limit is {LONGEST_MESSAGE:,}"
            self._reply(tx, message, f"That message has {size}. Send it as a file.", "failure")
            return "too_large"
        if agents:
            self._note_addressed(tx, message, found, agents, followed)
            self._start_turns(tx, message, found, agents, "message")
            return "turn"

        self._keep_as_background(tx, message, found, trusted=True)
        verdict: Verdict = "not_addressed"
        if (watch := found.base.watch) and is_watched(rules, watch, message):
            self._start_watch(tx, message, found, watch)
            verdict = "turn"
        if found.base.listens:
            found = directory.resolve(tx, rules, where, overheard=True)
            self._start_turns(tx, message, found, found.base.agents, "overheard")
            verdict = "turn"
        return verdict

    def _turn_away(self, tx: Tx, message: Message, found: Resolution, standing: Standing) -> None:
        where = message.conversation
        self._keep_as_background(tx, message, found, trusted=False)
        if is_to_bot(message):
            tx.after(log.info, "%s: ignored %s, who is not in `allow`", where.account, where.sender)
        if not where.direct or standing is not Standing.STRANGER:
            return
        if code := pairing.request(tx, where.account, where.sender, message.sender_name):
            minutes = pairing.CODE_LIFETIME // 60
            text = (
                "I don't know you yet, so I haven't read that. Ask my operator to run this within "
                f"{minutes} minutes, and then write again:\n\n`laneway pair {code}`"
            )
            self._reply(tx, message, text, "notice")

    def _keep_as_background(
        self, tx: Tx, message: Message, found: Resolution, *, trusted: bool
    ) -> None:
        if message.conversation.thread and found.here.last_turn_at and not message.edited:
            self._keep(tx, message, found, trusted=trusted)

    def _keep(self, tx: Tx, message: Message, found: Resolution, *, trusted: bool) -> None:
        at, chapter = found.route.placement, found.chapters.current
        history.add_message(tx, message, at.audience, at.place, chapter, trusted=trusted)

    def _note_addressed(
        self,
        tx: Tx,
        message: Message,
        found: Resolution,
        agents: Sequence[str],
        followed: Sequence[str],
    ) -> None:
        where, here = found.conversation, found.here
        address = where.address
        if here.last_turn_at is None:
            places.note_turn(tx, address, unread_before=message.id if where.thread else None)
        elif here.last_turn_at < tx.now - _HOUR:
            places.note_turn(tx, address, here.unread_before)
        if address.thread and not where.direct and list(agents) != list(followed):
            places.follow(tx, address, where.sender, agents)

    def _start_turns(
        self, tx: Tx, message: Message, found: Resolution, agents: Sequence[str], origin: Origin
    ) -> None:
        split = directory.split_if_due(tx, found)
        if origin == "message" and split.chapters.current != found.chapters.current:
            text = "This starts a new session, by this chat's rule. `!sessions` lists the old ones."
            self._reply(tx, message, text, "notice")
        for agent in agents:
            turn = self._draft(message, split, agent, origin)
            if message.session is None:
                self._core.submit(tx, turn)
            elif scope := sessions.scope_of(tx, message.session):
                self._core.submit(tx, _visiting(replace(turn, scope=scope), message.session))
                return
            else:
                text = "There is no such session. `laneway sessions list` shows the keys."
                self._reply(tx, message, text, "failure")
                return

    def _start_watch(self, tx: Tx, message: Message, found: Resolution, watch: Watch) -> None:
        where, speaker = (
            found.conversation,
            speaker_label(message.sender_name, message.conversation.sender),
        )
        if found.here.last_turn_at is None:
            # From here on the agent is in the thread, whose own lane should know this message too.
            self._note_addressed(tx, message, found, (), ())
            self._keep(tx, message, found, trusted=True)
        text = f"{watch.prompt}\n\nThe message, from {speaker}:\n{quoted(message.text)}"
        turn = unprompted.draft(tx, found, "watch", "", watch.agent, text)
        options = replace(turn.options, unread=found.is_unread)
        turn = replace(
            turn, message_id=message.id, attachments=message.attachments, options=options
        )
        self._core.submit(tx, unprompted.owned(turn, self._core, where))

    def _draft(self, message: Message, found: Resolution, agent: str, origin: Origin) -> Turn:
        config, route, where = self._core.config, found.route, found.conversation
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
            origin=origin,
            trace=route.trace(),
            options=Options(
                mid_run=cast("MidRun", found.choice("mid_run") or config.turns.mid_run),
                progress=cast("Verbosity", found.choice("progress") or config.turns.progress),
                model=found.choice(f"model:{agent}"),
                mode=found.choice(f"mode:{agent}"),
                inherits=route.placement.inherits,
                unread=origin == "message" and found.is_unread,
                takes_over=route.handed_over,
                quiet=origin == "overheard",
                signed=len(route.agents) > 1,
            ),
        )

    def _reply(self, tx: Tx, message: Message, text: str, kind: PostKind) -> None:
        self._core.delivery.post(tx, Letter(message.conversation.address, text, kind, message.id))


def _reason(rules: Rules, message: Message, found: Resolution, standing: Standing) -> str:
    if standing is Standing.ADMIN:
        return "the sender is an admin"
    source = source_of_allow(rules, found.conversation)
    if standing is Standing.MEMBER:
        return f"the sender is allowed by {source}"
    if message.anonymous:
        return "the sender is anonymous"
    return f"the sender {'is a bot that ' * message.from_bot}is not allowed by {source}"


def _visiting(turn: Turn, session: keys.SessionKey) -> Turn:
    """The same turn in another chat's session. It keeps a lane and an address of its own."""
    agent, audience = keys.parse_session_key(session)
    options = replace(turn.options, inherits=True, visiting=True, signed=False)
    place = f"{audience}:via:{turn.place}"
    return replace(turn, agent=agent, audience=audience, place=place, options=options)
