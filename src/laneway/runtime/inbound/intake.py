"""Admission: one transaction decides what a message becomes, and stores it."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from laneway.config.problems import unknown
from laneway.domain.access import Standing, source_of_allow
from laneway.domain.addressing import addressees, is_to_bot, may_be_follow_up
from laneway.domain.commands import parse_command
from laneway.domain.conversation import (
    FROM_A_STRANGER,
    LONGEST_MESSAGE,
    Conversation,
    Message,
    Press,
)
from laneway.domain.history import speaker_label
from laneway.domain.posts import PostKind
from laneway.domain.rules import Rules
from laneway.domain.turns import OUR_FAULT, Turn
from laneway.runtime import directory
from laneway.runtime.changes import Changes
from laneway.runtime.commands.dispatch import Commands
from laneway.runtime.component import Component
from laneway.runtime.directory import Resolution
from laneway.runtime.inbound import edits
from laneway.runtime.inbound.drafting import draft, draft_overheard, draft_watch, visiting
from laneway.runtime.inbound.watching import Watcher
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.questions import Answerer, Questions
from laneway.runtime.registry import Registry
from laneway.runtime.turns.erasing import Eraser
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.chats import addresses, messages, pairing, reuses, shown
from laneway.store.chats.messages import Verdict
from laneway.store.chats.outbox import Letter
from laneway.store.talk import history, sessions
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_HOUR = 3600
# These commands, or their replies, hold words that can be deleted elsewhere.
_QUOTING = ("remember", "memory", "sessions", "switch", "why", "status", "queue")
_EDITABLE: tuple[Verdict, ...] = ("turn", "not_addressed", "denied")


class Intake(Component):
    registry: Registry
    lifecycle: Lifecycle
    commands: Commands
    questions: Questions
    delivery: Delivery
    changes: Changes
    eraser: Eraser

    def __post_init__(self) -> None:
        self._watcher = Watcher(self.registry, self.delivery)

    def admit(self, tx: Tx, message: Message) -> None:
        earlier = messages.verdict_of(tx, message)
        # An edit may add the mention that its sender forgot. It never runs anything twice.
        mended = earlier == "not_addressed" and message.edited and message.mentions_bot
        first_sight = earlier is None or (earlier == "unreadable" and not message.unreadable)
        # Catching up brings a known message again, in whatever wording it has by now.
        is_edit = message.edited or message.edited_at > 0
        if mended or (first_sight and not message.edited):
            if not mended or messages.is_senders_own(tx, message):
                self._take(tx, self._minding_quote(tx, message), earlier)
        elif is_edit and earlier in _EDITABLE and messages.note_edit(tx, message):
            found, standing = self._look_up(tx, message)
            trusted = standing >= Standing.MEMBER
            edits.apply(self.lifecycle, tx, message, found.base.watch, trusted=trusted)

    def _take(self, tx: Tx, message: Message, earlier: Verdict | None) -> None:
        found, standing = self._look_up(tx, message)
        verdict = self._decide(tx, message, found, standing)
        reason = _reason(self.registry.config.rules, message, found, standing)
        messages.record(tx, message, verdict, reason, earlier)
        if verdict != "turn" and shown.keeps_commands(message.conversation.address):
            command = parse_command(message.text)
            shown.add_message(tx, message, quotes=bool(command and command.name in _QUOTING))
            tx.after(self.changes.note)
        if verdict == "turn" and message.quote and message.quote.id:
            reuses.add(tx, message.conversation.address, message.quote.id, message.id, "quoted")
        for part in message.parts:
            reuses.add(tx, message.conversation.address, part, message.id, "part")

    def _minding_quote(self, tx: Tx, message: Message) -> Message:
        """With the files that it replies to, and without anything that has been taken back."""
        quote, where = message.quote, message.conversation
        if not (quote and quote.id and quote.author):
            return message
        if messages.taken_back(tx, where.address, [quote.id]):
            return replace(message, quote=replace(quote, text="", attachments=()))
        if quote.attachments:
            theirs = replace(where, sender=quote.author)
            original = replace(message, conversation=theirs, from_bot=quote.from_bot)
            files = [replace(file, source=quote.id) for file in quote.attachments]
            if self._look_up(tx, original)[1] < Standing.MEMBER:
                files = [replace(file, problem=FROM_A_STRANGER) for file in files]
            return replace(message, attachments=(*files, *message.attachments))
        return message

    def _look_up(self, tx: Tx, message: Message) -> tuple[Resolution, Standing]:
        rules = self.registry.config.rules
        found = directory.resolve(tx, rules, message.conversation)
        return found, directory.standing_of(tx, rules, found.conversation, message)

    def give_up_on(self, tx: Tx, message: Message) -> None:
        """For a message on which `admit` fails, and would fail again."""
        if self.is_owed_a_reply(tx, message):
            self._reply(tx, message, OUR_FAULT.note, "failure")
        messages.record(
            tx, message, "failed", "the log has the cause", messages.verdict_of(tx, message)
        )

    def is_owed_a_reply(self, tx: Tx, message: Message) -> bool:
        rules = self.registry.config.rules
        standing = directory.standing_of(tx, rules, message.conversation, message)
        return standing >= Standing.MEMBER and is_to_bot(message)

    def press(self, tx: Tx, press: Press) -> str | None:
        if (standing := self._standing(tx, press.conversation)) < Standing.MEMBER:
            return "You aren't allowed to use this bot."
        where = press.conversation
        person = self.registry.config.rules.person_of(where)
        name = speaker_label(press.sender_name, where.sender)
        who = Answerer(person, name, standing is Standing.ADMIN)
        return self.questions.press(tx, press.data, where.address, who)

    def welcomes(self, tx: Tx, where: Conversation) -> bool:
        return self._standing(tx, where) >= Standing.MEMBER

    def _standing(self, tx: Tx, where: Conversation) -> Standing:
        rules = self.registry.config.rules
        return directory.standing_of(tx, rules, directory.resolve(tx, rules, where).conversation)

    def _decide(self, tx: Tx, message: Message, found: Resolution, standing: Standing) -> Verdict:
        where = found.conversation
        if standing < Standing.MEMBER:
            self._turn_away(tx, message, found, standing)
            return "denied"
        if message.unreadable:
            self._reply(tx, message, message.unreadable, "failure")
            return "unreadable"

        follows = (
            not is_to_bot(message)
            and may_be_follow_up(message)
            and addresses.follows(tx, where.address, where.sender)
        )
        agents = addressees(message, found.base, follows=follows)

        command, admin = parse_command(message.text), standing is Standing.ADMIN
        if command and (agents or found.here.last_turn_at):
            self.commands.run(tx, command, message, found, admin=admin)
            # Their words reach the agent, so deleting them has to take them back.
            return "answer" if command.name in ("answer", "deny") else "command"

        if len(message.text) > LONGEST_MESSAGE:
            size = f"{len(message.text):,} characters, and the limit is {LONGEST_MESSAGE:,}"
            self._reply(tx, message, f"That message has {size}. Send it as a file.", "failure")
            return "too_large"
        may_be_asked = (found.here.asked_until or 0) > tx.now
        if may_be_asked and self.commands.take_as_answer(tx, message, found, admin=admin):
            return "answer"
        if agents:
            self._note_turn(tx, message, found)
            self._note_addressees(tx, message, found, agents)
            return self._submit(tx, message, self._addressed_turns(tx, message, found, agents))
        self._keep_as_background(tx, message, found, trusted=True)
        unasked = self._unasked_turns(tx, message, found)
        return self._submit(tx, message, unasked) if unasked else "not_addressed"

    def _turn_away(self, tx: Tx, message: Message, found: Resolution, standing: Standing) -> None:
        where = message.conversation
        self._keep_as_background(tx, message, found, trusted=False)
        if is_to_bot(message):
            tx.after(log.info, "%s: ignored %s, who is not in `allow`", where.account, where.sender)
        if not where.direct or standing is not Standing.STRANGER:
            return
        if code := pairing.request(tx, where.account, where.sender, message.sender_name):
            tx.after(self.changes.note)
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

    def _note_turn(self, tx: Tx, message: Message, found: Resolution) -> None:
        where, here = found.conversation, found.here
        address = where.address
        if here.last_turn_at is None:
            addresses.note_turn(tx, address, unread_before=message.id if where.thread else None)
            # The thread keeps its project, even if the chat gets another default.
            if found.base.placement.threaded and found.topic and found.topic.project:
                addresses.choose(tx, address, "project", found.topic.project)
        elif here.last_turn_at < tx.now - _HOUR:
            addresses.note_turn(tx, address, here.unread_before)

    def _note_addressees(
        self, tx: Tx, message: Message, found: Resolution, agents: Sequence[str]
    ) -> None:
        """A thread keeps the agent that was named in it, for everyone and for every command."""
        where = found.conversation
        if where.address.thread is None:
            return
        if message.mentions_bot and not where.direct:
            addresses.follow(tx, where.address, where.sender)
        if agents != found.base.agents and agents[0] in self.registry.config.agents:
            addresses.set_agent(tx, where.address, agents[0])

    def _addressed_turns(
        self, tx: Tx, message: Message, found: Resolution, agents: Sequence[str]
    ) -> list[Turn]:
        known = self.registry.config.agents
        if message.agent and message.agent not in known and message.session is None:
            self._reply(tx, message, unknown("agent", message.agent, list(known)), "failure")
            return []
        split = directory.split_if_due(tx, found)
        if split.chapters.current != found.chapters.current:
            text = "This starts a new session, by this chat's rule. `!sessions` lists the old ones."
            self._reply(tx, message, text, "notice")
        config = self.registry.config
        turns = [draft(config, message, split, agent, "message") for agent in agents]
        if message.session is None:
            return turns
        if session := sessions.find(tx, message.session):
            return [visiting(replace(turns[0], scope=session.scope), message.session)]
        text = "There is no such session. `laneway sessions list` shows the keys."
        self._reply(tx, message, text, "failure")
        return []

    def _unasked_turns(self, tx: Tx, message: Message, found: Resolution) -> list[Turn]:
        """Those of a watch, and those of agents that listen to everything."""
        config, rules, turns = self.registry.config, self.registry.config.rules, []
        if (watch := found.base.watch) and self._watcher.sees(tx, watch, message):
            if found.here.last_turn_at is None:
                # The agent is now in the thread, whose own lane should know this message too.
                self._note_turn(tx, message, found)
                self._keep(tx, message, found, trusted=True)
            turns.append(draft_watch(tx, rules, message, found, watch))
        if found.base.listens:
            heard = directory.resolve(tx, rules, found.conversation, overheard=True)
            heard = directory.split_if_due(tx, heard)
            turns += [draft_overheard(config, message, found, heard, a) for a in heard.base.agents]
        return turns

    def _submit(self, tx: Tx, message: Message, turns: list[Turn]) -> Verdict:
        verdict: Verdict = "too_many" if turns else "denied"
        for turn in turns:
            if not (refusal := self.lifecycle.admit(tx, turn)):
                verdict = "turn"
            elif turn.options.quiet:
                tx.after(log.warning, "a message made no turn, because %s is full", turn.lane)
            else:
                self._reply(tx, message, refusal, "failure")
        return verdict

    def _reply(self, tx: Tx, message: Message, text: str, kind: PostKind) -> None:
        where = message.conversation
        letter = Letter(where.address, text, kind, message.id, asked_by=where.sender)
        self.delivery.post(tx, letter)


def _reason(rules: Rules, message: Message, found: Resolution, standing: Standing) -> str:
    if standing is Standing.ADMIN:
        return "the sender is an admin"
    source = source_of_allow(rules, found.conversation)
    if standing is Standing.MEMBER:
        return f"the sender is allowed by {source}"
    if message.anonymous:
        return "the sender is anonymous"
    who = "the sender is a bot that" if message.from_bot else "the sender"
    return f"{who} is not allowed by {source}"
