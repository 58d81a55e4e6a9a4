"""Six accounts under mixed traffic. Every message has a marker, which may go only so far.

The rules of who may see what are stated here on their own, with nothing imported from laneway.
"""

import random
import re
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import pytest

from tests.e2e.rig import STANDINS, answer, answer_place, answers, checked, place, prompts, scripted
from tests.support.served import Served

ACCOUNTS = {
    "telegram": ("tg1", "tg2", "tg3"),
    "discord": ("dc1", "dc2"),
    "slack": ("sl1",),
}
SEPARATE_THREADS = ("tg3", "dc2")
MARKER = re.compile(r"mark\d+x")
MESSAGES = 240


@dataclass(frozen=True)
class Sent:
    platform: str
    account: str
    sender: str
    person: object
    chat: str
    thread: str | None
    """The thread that it is in, or that its answer opens."""
    direct: bool
    private: bool
    starts_turn: bool
    is_note: bool = False


class Oracle:
    def __init__(self, dm_scope, own_scopes):
        self._dm_scope, self._own_scopes = dm_scope, own_scopes

    def audience(self, sent):
        """Messages with the same audience are one history."""
        if not sent.direct:
            alone = sent.private or sent.account in SEPARATE_THREADS
            return "chat", sent.account, sent.chat, (sent.thread,) if alone else ()
        own = self._own_scopes.get(sent.account)
        who = {
            "main": (),
            "per-peer": sent.person,
            "per-channel-peer": (sent.platform, sent.sender),
            "per-account-channel-peer": (sent.account, sent.sender),
        }[own or self._dm_scope]
        return "direct", own and sent.account, who

    def may_see(self, turn, other):
        if self.audience(turn) != self.audience(other):
            return False
        # What started no turn is known in its own thread at most.
        return (
            other.starts_turn or other.is_note or (not other.direct and other.thread == turn.thread)
        )


class World:
    """Alice is linked on all platforms. Two others have the same id on Telegram and Discord."""

    def __init__(self, standins):
        self.standins = standins
        self.bots = {n: standins[p].add_bot(n) for p, names in ACCOUNTS.items() for n in names}
        self.alice = {platform: standin.user(1) for platform, standin in standins.items()}
        self.allowed = {p: [self.alice[p], standin.user(2)] for p, standin in standins.items()}
        for platform in ("telegram", "discord"):
            self.allowed[platform].append(standins["discord"].user(3))
        self.channels = {p: [s.channel(), s.channel()] for p, s in standins.items()}
        self.threads = defaultdict(list)
        self.private = set()
        for account, bot in self.bots.items():
            standin = standins[bot.config["platform"]]
            for chat in self.channels[standin.platform]:
                self.threads[account, chat].append(standin.thread(chat))
                if standin.platform == "discord":
                    self.private.add(thread := standin.thread(chat, private=True))
                    self.threads[account, chat].append(thread)
        self.sent = {}
        self._addressed = set()

    def config(self, folder, dm_scope, own_scopes):
        accounts = {}
        for name, bot in self.bots.items():
            accounts[name] = bot.config | {"allow": self.allowed[bot.config["platform"]]}
            accounts[name] |= {"pace": False}
            accounts[name] |= {"threads": "separate"} if name in SEPARATE_THREADS else {}
            accounts[name] |= {"dm_scope": own_scopes[name]} if name in own_scopes else {}
        return {
            "sessions": {"dm_scope": dm_scope, "share_main": True, "history_chars": 300},
            "turns": {"max_concurrent": 8},
            # Lanes of different people share processes, which is the harder case.
            "agents": {"coder": scripted(folder) | {"lanes_per_process": 32}},
            "accounts": accounts,
            "people": {"alice": [f"{platform}:{user}" for platform, user in self.alice.items()]},
        }

    async def write_at_random(self, dice):
        account = dice.choice(list(self.bots))
        bot = self.bots[account]
        platform = bot.config["platform"]
        standin = self.standins[platform]
        sender = dice.choice([*self.allowed[platform] * 2, standin.user(9)])
        direct, thread, mention = dice.random() < 0.4, None, True
        if direct:
            chat = standin.direct(bot, sender)
        else:
            chat, mention = dice.choice(self.channels[platform]), dice.random() < 0.75
            thread = dice.choice(self.threads[account, chat]) if dice.random() < 0.75 else None

        marker = f"mark{len(self.sent)}x"
        is_note = bool(mention and (direct or thread) and dice.random() < 0.1)
        # The word that all share makes every message a match for recall.
        text = f"!remember {marker}" if is_note else f"{marker} topic"
        said = await standin.say(bot, chat, sender, text, thread=thread, mention=mention)
        seat = (account, chat, said.answer_thread, sender)
        starts_turn = sender in self.allowed[platform] and (mention or seat in self._addressed)
        if is_note:
            is_note, starts_turn = starts_turn, False
        if said.answer_thread and starts_turn:
            self._addressed.add(seat)
        if said.answer_thread and not thread:
            self.threads[account, chat].append(said.answer_thread)
        person = "alice" if sender == self.alice[platform] else (platform, sender)
        who, where = (platform, account, sender, person), answer_place(said)
        self.sent[marker] = Sent(*who, *where, direct, thread in self.private, starts_turn, is_note)

    async def all_answered(self):
        for marker, sent in self.sent.items():
            if sent.starts_turn:
                await answer(self.standins[sent.platform], f"echo: {marker} topic")

    async def talk_in_private(self, account, user, text):
        bot = self.bots[account]
        standin = self.standins[bot.config["platform"]]
        await standin.say(bot, standin.direct(bot, user), user, text)
        return standin


@asynccontextmanager
async def running_world(folder, dm_scope, own_scopes):
    async with AsyncExitStack() as stack:
        world = World({p: await stack.enter_async_context(new()) for p, new in STANDINS.items()})
        served = Served(folder, world.config(folder, dm_scope, own_scopes))
        await stack.enter_async_context(checked(served, *world.standins.values()))
        await served.connected(*world.bots.values())
        yield world


@pytest.mark.parametrize(
    ("dm_scope", "own_scopes"),
    [
        ("main", {}),
        ("per-peer", {}),
        ("per-channel-peer", {}),
        ("per-account-channel-peer", {}),
        ("per-account-channel-peer", {"tg1": "main", "tg2": "main", "dc1": "per-peer"}),
        ("per-peer", {"tg1": "per-peer", "tg2": "per-channel-peer", "dc1": "main"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "own-scopes" if value else "alike",
)
async def test_no_marker_goes_where_it_does_not_belong(tmp_path, dm_scope, own_scopes):
    dice, oracle = random.Random(f"{dm_scope} {own_scopes}"), Oracle(dm_scope, own_scopes)
    async with running_world(tmp_path, dm_scope, own_scopes) as world:
        for _ in range(MESSAGES // 20):
            for _ in range(20):
                await world.write_at_random(dice)
            await world.all_answered()

    sent = world.sent
    turns = {MARKER.findall(prompt["text"])[-1]: prompt for prompt in prompts(tmp_path)}
    assert len(turns) == len(prompts(tmp_path))
    assert turns.keys() == {marker for marker in sent if sent[marker].starts_turn}

    # An agent remembers all of a context's prompts, and can read what is in its folder.
    known, folders, direct_contexts = defaultdict(set), defaultdict(set), defaultdict(set)
    inherited = 0
    for marker, prompt in turns.items():
        turn, context = sent[marker], prompt["session"]
        known[context].update(MARKER.findall(prompt["text"]))
        seen = [sent[other] for other in known[context]]
        assert [other for other in seen if not oracle.may_see(turn, other)] == [], turn
        inherited += any(other.thread != turn.thread for other in seen)
        # Under `separate`, the channel's top-level messages are one session, with one folder.
        if turn.direct or turn.private or turn.account not in SEPARATE_THREADS:
            folders[prompt["cwd"]].add(oracle.audience(turn))
        if turn.direct:
            direct_contexts[oracle.audience(turn)].add(context)
    assert all(len(audiences) == 1 for audiences in folders.values())
    # Sharing nothing at all would pass the checks above.
    assert inherited > 10
    for sign in ("## Notes kept", "Excerpts, the oldest first"):
        assert any(sign in prompt["text"] for prompt in turns.values())
    assert all(len(contexts) == 1 for contexts in direct_contexts.values())

    for platform, standin in world.standins.items():
        for post in standin.posts:
            for asked in (sent[marker] for marker in MARKER.findall(post.text)):
                assert (platform, post.bot) == (asked.platform, asked.account)
                assert place(post) == (asked.chat, asked.thread)
    assert sum(len(answers(s, "echo: ")) for s in world.standins.values()) == len(turns)


async def test_a_linked_person_continues_from_telegram_on_discord(tmp_path):
    async with running_world(tmp_path, "per-peer", {}) as world:
        namesake = world.allowed["telegram"][-1]
        telegram = await world.talk_in_private("tg1", world.alice["telegram"], "my plan")
        await world.talk_in_private("tg1", namesake, "not hers")
        await answer(telegram, "echo: my plan")
        await answer(telegram, "echo: not hers")

        discord = await world.talk_in_private("dc2", world.alice["discord"], "do: say A ; recall")
        hers = await answer(discord, "do: say A")
        await world.talk_in_private("dc2", namesake, "do: say B ; recall")
        theirs = await answer(discord, "do: say B")

    assert "my plan" in hers.text and "not hers" not in hers.text
    assert "my plan" not in theirs.text and "not hers" not in theirs.text
    assert not answers(telegram, "do: say")
