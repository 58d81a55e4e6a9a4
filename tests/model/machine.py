"""What people, agents, platforms and the machine may do, in any order."""

import sys
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from msgspec.structs import replace

from laneway.domain.conversation import Conversation
from tests.model.outside import SEND_FAULTS
from tests.model.promises import ADMIN, LISTED, MEMBERS, PAIRED, STRANGER
from tests.model.world import ACCOUNTS, World


class Pace(NamedTuple):
    """How far things get before the next thing happens."""

    steps: int | None = None
    order: int = 0
    crash: bool = False


def weighted(*pairs):
    return st.sampled_from([value for value, weight in pairs for _ in range(weight)])


_cut_short = st.builds(
    Pace, st.integers(0, 10), st.integers(-1, 1), weighted((False, 2), (True, 1))
)
PACES = st.one_of(st.just(Pace()), _cut_short)
PEOPLE = weighted((MEMBERS[0], 3), (MEMBERS[1], 3), (ADMIN, 1), (STRANGER, 1))
SOMEONE = st.one_of(st.none(), PEOPLE)
"""None is whoever wrote there last."""
RECENT = weighted((1, 5), (2, 2), (3, 1), (5, 1), (8, 1))
PLACES = {
    "channel": {"chat": "C1"},
    "other channel": {"chat": "C2"},
    "thread": {"chat": "C1", "thread": "T1"},
    "private thread": {"chat": "C1", "thread": "T2", "private": True},
    "direct": {"direct": True},
    "direct thread": {"direct": True, "thread": "T1"},
}
COMMANDS = weighted(
    ("!stop", 3), ("!retry", 3), ("!new", 2), ("!status", 1), ("!model", 2), ("!model large", 1)
)


def recent(items, back):
    return items[-min(back, len(items))]


def under_way(machine):
    return machine.world.working


class Machine(RuleBasedStateMachine):
    world = None

    @initialize(
        cap=st.integers(1, 3),
        threads=st.sampled_from(["shared", "separate", "serial"]),
        dm_scope=st.sampled_from(
            ["per-account-channel-peer", "per-channel-peer", "per-peer", "main"]
        ),
        mid_run=st.sampled_from(["followup", "collect", "steer", "interrupt"]),
    )
    def start(self, **settings):
        self.world = World(**settings)
        self.world.run()
        self.write("ann", "work", "channel", 1, Pace())

    def teardown(self):
        if self.world:
            try:
                if sys.exception() is None:
                    self.world.finish()
            finally:
                self.world.close()

    @rule(
        person=PEOPLE,
        account=weighted((ACCOUNTS[0], 3), (ACCOUNTS[1], 1)),
        place=st.sampled_from(list(PLACES)),
        times=weighted((1, 4), (2, 1), (4, 1)),
        pace=PACES,
    )
    def write(self, person, account, place, times, pace):
        where = {"chat": f"dm-{person}", **PLACES[place]}
        for _ in range(times):
            self.world.say(Conversation("discord", account, sender=person, **where))
        self.go(pace)

    @rule(
        people=st.lists(SOMEONE, min_size=1, max_size=3),
        back=RECENT,
        mention=st.booleans(),
        pace=PACES,
    )
    def reply(self, people, back, mention, pace):
        for where in [self.beside(back, person) for person in people]:
            self.world.say(where, mention=mention)
        self.go(pace)

    @rule(people=st.permutations(MEMBERS))
    def flood(self, people):
        """One person fills the queue, and another waits behind them while it drains."""
        for person, place, times in zip(people, ("channel", "direct"), (5, 1), strict=True):
            self.write(person, ACCOUNTS[0], place, times, Pace())
        self.agent_answers(back=8, pages=1, times=4, pace=Pace())

    @rule(person=SOMEONE, back=RECENT, command=COMMANDS, pace=PACES)
    def command(self, person, back, command, pace):
        self.world.say(self.beside(back, person), command)
        self.go(pace)

    @rule(back=RECENT, edited=st.booleans(), pace=PACES)
    def deliver_again(self, back, edited, pace):
        message = recent(self.world.said, back)
        self.world.deliver(replace(message, edited=True, mentions_bot=True) if edited else message)
        self.go(pace)

    @precondition(under_way)
    @rule(back=RECENT, pages=weighted((1, 3), (3, 1)), times=weighted((1, 3), (4, 1)), pace=PACES)
    def agent_answers(self, back, pages, times, pace):
        for left in reversed(range(times)):
            if self.world.working:
                self.world.agent.answer(recent(self.world.working, back), pages)
                self.go(Pace() if left else pace)

    @precondition(under_way)
    @rule(
        back=RECENT,
        deed=weighted(("asks", 3), ("speaks", 2), ("dies", 1)),
        seconds=weighted((0, 2), (2, 1)),
        pace=PACES,
    )
    def agent_works(self, back, deed, seconds, pace):
        run = recent(self.world.working, back)
        if deed == "speaks":
            run.say("thinking aloud, ")
        else:
            if deed == "asks":
                self.world.promises.asked(run)
            {"asks": self.world.agent.ask, "dies": self.world.agent.die}[deed](run)
        self.go(pace, seconds)

    @precondition(lambda self: any(shown.post.buttons for shown in self.world.shown))
    @rule(person=PEOPLE, back=RECENT, allow=st.booleans(), typed=st.booleans(), pace=PACES)
    def decide(self, person, back, allow, typed, pace):
        card = recent([shown for shown in self.world.shown if shown.post.buttons], back)
        if typed:
            asked = self.world.promises.admitted[card.post.reply_to]
            self.world.say(_beside(asked, person), "!allow" if allow else "!deny")
        else:
            self.world.press(card, person, "Allow" if allow else "Deny")
        self.go(pace)

    @rule(
        trouble=st.sampled_from([*SEND_FAULTS, "full disk", "agent can't start", "no steering"]),
        times=st.integers(1, 3),
    )
    def trouble(self, trouble, times):
        world = self.world
        if trouble == "full disk":
            world.fill_disk(times)
        elif trouble == "agent can't start":
            world.agent.failing_starts = times
            world.promises.queue_reshuffled()
        elif trouble == "no steering":
            world.agent.steerable = not world.agent.steerable
        else:
            world.chat["work"].faults.extend([trouble] * times)

    @rule(seconds=st.sampled_from([0.6, 1.5, 4]), pace=PACES)
    def time_passes(self, seconds, pace):
        self.go(pace, seconds)

    def beside(self, back, person):
        return _beside(recent(self.world.said, back), person)

    def go(self, pace, seconds=0):
        world = self.world
        world.wait(seconds, pace.steps, pace.order)
        world.promises.check_posts(world.shown)
        if pace.crash:
            world.crash()


class TakingBack(Machine):
    """People also edit, delete and lose their access."""

    @rule(back=RECENT, behind=st.booleans(), pace=PACES)
    def edit(self, back, behind, pace):
        if behind:
            self.reply([None], back, mention=True, pace=Pace())
        self.world.edit(recent(self.world.requests, 1 if behind else back))
        self.go(pace)

    @rule(back=RECENT, pace=PACES)
    def delete(self, back, pace):
        self.world.deliver(recent(self.world.requests, back), deleted=True)
        self.go(pace)

    @precondition(lambda self: len(self.world.said) > 4 and not self.world.is_anyone_revoked)
    @precondition(under_way)
    @rule(person=weighted((PAIRED, 3), (LISTED, 1)), pace=PACES)
    def revoke(self, person, pace):
        self.world.revoke(person)
        self.go(pace)


def _beside(message, person):
    """Where someone writes to join a message's conversation. A direct chat admits no other."""
    at = message.conversation
    sender = at.sender if at.direct or person is None else person
    return replace(at, sender=sender, thread=at.address.thread, opens=None)
