"""What the gateway promises, worked out from the messages alone. It shares no code with routing.

Each message carries a mark such as `{m7}`, so any prompt or post shows whose words it holds.
An edit adds its number, as in `{m7}v2`.
Each failed check starts with the name of the promise that was broken.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgspec.structs import astuple

LISTED, PAIRED, ADMIN, STRANGER = "ann", "bob", "root", "eve"
MEMBERS = (LISTED, PAIRED)
_RETRY_NOTE = "An earlier attempt"
_RECAP = "and stopped to ask"


def marks(text):
    return list(dict.fromkeys(re.findall(r"\{(m\d+)\}", text)))


def wording(text, id_):
    return int(re.search(rf"\{{{id_}\}}(?:v(\d+))?", text)[1] or 0)


@dataclass
class _TakenBack:
    deleted: set = field(default_factory=set)
    unwelcome: set = field(default_factory=set)
    wordings: dict = field(default_factory=dict)


@dataclass
class Promises:
    cap: int
    threads: str
    dm_scope: str
    mid_run: str
    admitted: dict = field(default_factory=dict)
    owed: dict = field(default_factory=dict)
    """The messages that are owed an outcome, in the order in which they came to be."""
    unwelcome: set = field(default_factory=lambda: {STRANGER})
    _turned_away: set = field(default_factory=set)
    _deleted: set = field(default_factory=set)
    _wordings: dict = field(default_factory=dict)
    _in_force: _TakenBack = field(default_factory=_TakenBack)
    _followed: set = field(default_factory=set)
    _delivered: set = field(default_factory=set)
    _latest: dict = field(default_factory=dict)
    _retries: Counter = field(default_factory=Counter)
    _consents: Counter = field(default_factory=Counter)
    _questions: Counter = field(default_factory=Counter)
    _asked_at: set = field(default_factory=set)
    _passed_over: dict = field(default_factory=dict)

    # Where a message belongs.

    def address(self, id_):
        at = self.admitted[id_].conversation
        return at.platform, at.account, at.chat, at.thread or at.opens

    def sender(self, id_):
        return self.admitted[id_].conversation.sender

    def session(self, id_):
        at = self.admitted[id_].conversation
        if at.direct:
            return {
                "main": ("everyone",),
                "per-peer": (at.sender,),
                "per-channel-peer": (at.platform, at.sender),
                "per-account-channel-peer": (at.platform, at.account, at.sender),
            }[self.dm_scope]
        apart = at.private or self.threads == "separate"
        return at.account, at.chat, at.thread if apart else None, "channel"

    def lane(self, id_):
        at = self.admitted[id_].conversation
        if at.direct and not at.thread:
            return self.session(id_)
        if not (at.direct or at.private) and self.threads == "serial":
            return at.account, at.chat
        return self.address(id_)

    def may_see(self, reader, other):
        at = self.admitted[other].conversation
        if at.direct and other in self._turned_away:
            return False
        if self.lane(reader) == self.lane(other):
            return True
        inherits = at.direct or self.threads != "separate"
        return inherits and self.session(reader) == self.session(other)

    # What happens.

    def admit(self, message):
        known, at = message.id in self.admitted, message.conversation
        if message.id in self._deleted:
            return
        if known and message.edited_at and at.sender not in self.unwelcome:
            self._wordings[message.id] = max(message.edited_at, self._wordings.get(message.id, 0))
        # Only an edit that adds a missing mention can start anything.
        if message.id in self.owed or known != message.edited:
            return
        if known and not message.mentions_bot:
            return
        self.admitted[message.id] = message
        if at.sender in self.unwelcome:
            self._turned_away.add(message.id)
            return
        here = (at.sender, self.address(message.id))
        follows = at.thread and here in self._followed
        if not (at.direct or message.mentions_bot or follows):
            return
        self.owed[message.id] = message
        if not message.text.startswith("!"):
            self._followed.add(here)
        elif message.text == "!retry":
            self._retries[here] += 1
        elif message.text == "!allow":
            self.consent(*here)

    def deleted(self, id_):
        self._deleted.add(id_)
        self.queue_reshuffled()

    def revoked(self, person):
        self.unwelcome.add(person)
        self.queue_reshuffled()

    def at_rest(self, running):
        """Whatever was on its way to an agent has arrived, so all that was taken back now binds."""
        self._in_force = _TakenBack({*self._deleted}, {*self.unwelcome}, {**self._wordings})
        for run in running:
            self._still_wanted(marks(run.request))

    def consent(self, person, address):
        self._consents[person, address] += 1

    def prompted(self, run, running):
        first, *merged = asked = marks(run.request)
        lane = self.lane(first)
        others = [other for other in running if other is not run]
        assert all(self.lane(marks(o.request)[0]) != lane for o in others), "order: an overlap"
        self._same_origin(first, merged)
        self._isolated(first, run)
        self._still_wanted(asked)
        known = self._in_force.deleted.intersection(marks(run.context.memory))
        assert not known, f"deletion: the context of {first} knows {known}"
        for (person, sessions), counts in list(self._passed_over.items()):
            counts[self.session(first)] += 1
            if person == self.sender(first) or self.session(first) in sessions:
                del self._passed_over[person, sessions]

        if _RECAP in run.prompt:
            assert self._questions[first], f"once: {first} was prompted again, and had not asked"
            self._questions[first] -= 1
            self._deliver(
                " ".join(f"{{{id_}}}v999" for id_ in merged if id_ not in self._delivered)
            )
            if "allowed it" in run.prompt:
                self.allowed(run)
                self.consent(self.sender(first), self.address(first))
            return
        if _RETRY_NOTE in run.prompt:
            self._spend(self._retries, first, "once: a retry that nobody asked for")
            return
        self._deliver(run.request)
        order = list(self.owed)
        assert order.index(first) > self._latest.get(lane, -1), f"order: {first} was overtaken"
        self._latest[lane] = order.index(first)
        self._fresh_after_new(first, run, order)

    def asked(self, run):
        first = marks(run.request)[0]
        self._questions[first] += 1
        self._asked_at.add(self.address(first))

    def steered(self, run, text):
        self._same_origin(marks(run.request)[0], marks(text))
        self._deliver(text)

    def allowed(self, run):
        self._spend(self._consents, marks(run.request)[0], "ownership: allowed by the wrong person")

    def check_cap(self, running):
        assert sum(not run.asking for run in running) <= self.cap, "cap: too many turns run"

    def check_queue(self, queued, waiting, running):
        """At rest: no slot is idle while a lane waits, and nobody waits out another's two turns."""
        under_way = [marks(run.request)[0] for run in running] + waiting
        # A turn behind another in its lane can't have a slot yet, whoever it belongs to.
        heads = {self.lane(id_): id_ for id_ in reversed(queued)}
        ready = [id_ for lane, id_ in heads.items() if lane not in map(self.lane, under_way)]
        if ready:
            assert sum(not run.asking for run in running) == self.cap, "fairness: an idle slot"
        passed_over = []
        for person in set(map(self.sender, ready)) - set(map(self.sender, under_way)):
            sessions = frozenset(self.session(id_) for id_ in ready if self.sender(id_) == person)
            if sessions.isdisjoint(map(self.session, under_way)):
                passed_over.append((person, sessions))
        self._passed_over = {
            party: self._passed_over.get(party, Counter()) for party in passed_over
        }
        for party, counts in self._passed_over.items():
            assert max(counts.values(), default=0) <= 1, f"fairness: {party} was passed over"

    def queue_reshuffled(self):
        self._passed_over.clear()

    def check_posts(self, shown):
        keys = Counter(each.post.key for each in shown)
        assert max(keys.values(), default=1) == 1, "once: a post was repeated"
        for each in shown:
            about = [each.post.reply_to] * bool(each.post.reply_to) + marks(each.text)
            for id_ in about:
                assert astuple(each.post.address) == self.address(id_), f"address: {each}"
            if stopper := re.search(r"Stopped by by-(m\d+)", each.text):
                assert self.sender(stopper[1]) in (ADMIN, self._owner(each)), f"ownership: {each}"

    def check_outcomes(self, shown):
        """Once everything has ended."""
        replies = defaultdict(list)
        for each in shown:
            assert not (each.buttons or each.text.startswith("⏳")), (
                f"closed: {each.text!r} is still open"
            )
            replies[each.post.reply_to].append(each)
        for id_, message in self.admitted.items():
            kinds = Counter(each.post.kind for each in replies[id_])
            assert kinds["progress"] <= 1, f"once: {id_} has two progress messages"
            outcomes = [
                each.text
                for each in replies[id_]
                if each.post.kind not in ("progress", "question")
                and not _is_half(each)
                # That is the outcome of a `!stop`, though it replies to the turn's message.
                and "nothing left to stop" not in each.text
            ]
            if id_ in self.owed and message.text in ("!stop", "!allow", "!deny") and not outcomes:
                # These may speak through the turns and the requests that they act on.
                outcomes = [each.text for each in shown if self._speaks_for(each, id_)][:1]
            elif id_ in self.owed and not outcomes:
                outcomes = [each.text for each in shown if self._stopped_along(each, id_)][:1]
                outcomes = outcomes or [each.text for each in shown if _is_feedback(each, id_)]
            excused = id_ in self.owed and not outcomes
            if excused and (self._may_vanish(id_) or self._may_be_dropped(shown, id_)):
                continue
            if id_ in self.owed:
                assert len(outcomes) == 1, f"outcome: {message.text} ({id_}) has {outcomes}"
            elif not message.conversation.direct:
                assert not outcomes, f"outcome: {id_} was not for the bot, and has {outcomes}"

    def check_all_answered(self, shown):
        """Once all that can be retried has been."""
        answers = " ".join(each.text for each in shown if "answer: " in each.text)
        asked = [id_ for id_, message in self.owed.items() if marks(message.text)]
        wanted = (id_ for id_ in asked if self.sender(id_) not in self.unwelcome)
        lost = {id_ for id_ in wanted if not self._may_vanish(id_)} - set(marks(answers))
        # Feedback that a stop overtakes never joins its request.
        stops = {self.address(id_) for id_, one in self.owed.items() if one.text == "!stop"}
        lost -= {
            id_
            for id_ in lost
            if self.address(id_) in stops and any(_is_feedback(each, id_) for each in shown)
        }
        lost -= {id_ for id_ in lost if self._may_be_dropped(shown, id_)}
        assert not lost, f"outcome: no retry brings back {lost}"

    def _may_be_dropped(self, shown, id_):
        """A `!stop` in its thread, or at the top of its chat, has dropped an unsent answer."""
        at = self.admitted[id_].conversation.address
        stops = (
            self.admitted[each.post.reply_to].conversation
            for each in shown
            if "dropped what was still unsent" in each.text
        )
        return any(
            stop.address == at or (stop.thread is None and stop.address.whole_chat == at.whole_chat)
            for stop in stops
        )

    def check_stored(self, everything):
        kept = self._deleted.intersection(marks(everything))
        assert not kept, f"deletion: {kept} is still stored"

    def _may_vanish(self, id_):
        """A deleted request ends in silence, with what had joined it and the commands about it."""
        near = {
            self.sender(gone)
            for gone in self._deleted & self.owed.keys()
            if self.address(gone) == self.address(id_)
        }
        if self.admitted[id_].text in ("!retry", "!stop"):
            return bool(near)
        joins = self.mid_run in ("collect", "steer") or self.address(id_) in self._asked_at
        return id_ in self._deleted or (joins and self.sender(id_) in near)

    def _still_wanted(self, ids):
        for id_ in ids:
            assert id_ not in self._in_force.deleted, f"deletion: {id_} runs"
            assert self.sender(id_) not in self._in_force.unwelcome, f"revocation: {id_} runs"

    def _speaks_for(self, shown, id_):
        if f"by-{id_} " in shown.text:
            return True
        if astuple(shown.post.address) != self.address(id_):
            return False
        if self.admitted[id_].text == "!stop":
            return "nothing left to stop" in shown.text
        return shown.post.kind == "question" and " by by-" not in shown.text

    def _stopped_along(self, shown, id_):
        """One notice serves for all the turns at its address that a later `!stop` ended."""
        stopper, order = re.search(r"Stopped by by-(m\d+)", shown.text), list(self.owed)
        here = astuple(shown.post.address) == self.address(id_)
        return stopper and here and order.index(stopper[1]) > order.index(id_)

    def _owner(self, shown):
        """An admin may retry anyone's turn, which stays theirs."""
        sender = self.sender(shown.post.reply_to)
        retried = sender == ADMIN and self.admitted[shown.post.reply_to].text == "!retry"
        return self.sender(re.search(r"by-(m\d+)", shown.text)[1]) if retried else sender

    def _deliver(self, text):
        for id_ in marks(text):
            latest = self._in_force.wordings.get(id_, 0)
            assert wording(text, id_) >= latest, f"edit: {id_} ran in an old wording"
            assert id_ in self.owed, f"ownership: {id_} should have started nothing"
            assert id_ not in self._delivered, f"once: {id_} reached the agent twice"
            self._delivered.add(id_)

    def _spend(self, rights, id_, complaint):
        holders = [(who, self.address(id_)) for who in (self.sender(id_), ADMIN)]
        holder = next((holder for holder in holders if rights[holder]), None)
        assert holder, f"{complaint} ({id_})"
        rights[holder] -= 1

    def _same_origin(self, first, others):
        for other in others:
            assert self.sender(other) == self.sender(first), f"ownership: {other} joined {first}"
            assert self.address(other) == self.address(first), f"address: {other} joined {first}"

    def _isolated(self, reader, run):
        for other in marks(run.context.memory):
            assert self.may_see(reader, other), f"isolation: {reader} was shown {other}"

    def _fresh_after_new(self, first, run, order):
        at, lane = self.admitted[first].conversation, self.lane(first)
        if not at.direct and lane != self.address(first):
            return
        mine = [id_ for id_ in order[: order.index(first)] if self.lane(id_) == lane]
        resets = [
            number
            for number, id_ in enumerate(mine)
            if self.owed[id_].text == "!new" and not self.owed[id_].conversation.opens
        ]
        forgotten = set(mine[: max(resets, default=0)]) & set(marks(run.context.memory))
        assert not forgotten, f"isolation: {first} was shown {forgotten}, from before `new`"


def _is_feedback(shown, id_):
    return f"Sent back by by-{id_} " in shown.text


def _is_half(shown):
    """What an agent had said when it failed goes out ahead of the failure."""
    return shown.post.kind == "answer" and "answer: " not in shown.text
