"""The people on one platform: what they ask, and what they are left looking at."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

NUMBERS = 1500
# Each is (how often, what is said). MARK becomes the message's own mark.
REQUESTS = {
    "quick": (10, "do: say MARK"),
    "slow": (5, "do: tool build ; sleep 0.9 ; say MARK"),
    "approval": (3, "do: ask execute make ; say MARK"),
    "long answer": (2, f"do: chunks {NUMBERS} ; say MARK"),
    "children": (1, "do: child ; daemon ; sleep 0.5 ; say MARK"),
    "hang": (1, "MARK do: hang"),
    "death": (1, "MARK do: exit"),
    "flood": (0.3, "MARK do: big 4100000"),
    "command": (2, "!whoami"),
    "slow command": (1, "!model"),
}
MARK = re.compile(r"mark\d+x")
_REGULARS = 3
_FOLLOW_UPS = ("quick", "slow")
_PROGRESS = tuple("⏳✓✗■→")
# None of these is an outcome. A message that is never decrypted has been lost.
_ASIDES = re.compile(
    r"[\d\sx\[\]\\…]*"
    r"|(The agent couldn't resume|I can't decrypt|That is only the opening|I ended ).*"
)


@dataclass
class Thread:
    user: str
    asked: list = field(default_factory=list)


@dataclass
class Findings:
    lost: list = field(default_factory=list)
    repeated: list = field(default_factory=list)
    left_open: list = field(default_factory=list)
    misplaced: list = field(default_factory=list)
    outcomes: Counter = field(default_factory=Counter)


class People:
    def __init__(self, standin, dice, marks):
        self.standin, self.bot = standin, standin.add_bot(standin.platform)
        self.threads = {}
        self._dice, self._marks = dice, marks
        self._channels = [standin.channel() for _ in range(2)]
        self._said = []

    @property
    def messages(self):
        return len(self._said)

    async def open_direct_chats(self):
        """Discord lists no direct chats, so a gateway can catch up only on those that it knows."""
        for user in map(self.standin.user, range(1, _REGULARS + 1)):
            await self._say("quick", self.standin.direct(self.bot, user), None, user)

    async def act(self):
        dice, standin = self._dice, self.standin
        if self._said and dice.random() < 0.1:
            await standin.repeat(self.bot, dice.choice(self._said[-10:]))
        for post in standin.posts[-10:]:
            if "Allow" in post.buttons and dice.random() < 0.5:
                user = self.threads[post.chat, post.thread].user
                await standin.press(self.bot, post, user, post.buttons["Allow"])

        if dice.random() < 0.3:
            known = list(self.threads)
            chat, thread = dice.choice(known[:_REGULARS] + known[-5:])
            kind, user = dice.choice(_FOLLOW_UPS), self.threads[chat, thread].user
        else:
            (kind,) = dice.choices(list(REQUESTS), [weight for weight, _ in REQUESTS.values()])
            chat, thread, user = self._somewhere_new()
        await self._say(kind, chat, thread, user)

    async def _say(self, kind, chat, thread, user):
        mark = next(self._marks)
        text = REQUESTS[kind][1].replace("MARK", mark)
        said = await self.standin.say(self.bot, chat, user, text, thread=thread)
        self._said.append(said)
        self.threads.setdefault((chat, said.answer_thread), Thread(user)).asked.append((kind, mark))

    def look(self):
        found, posts = Findings(), defaultdict(list)
        for post in self.standin.posts:
            posts[post.chat, post.thread].append(post)
        for address in posts.keys() - self.threads.keys():
            found.misplaced += [post.text for post in posts[address]]
        for address, thread in self.threads.items():
            _read(thread, posts[address], found)
        with_children = {
            chat
            for (chat, _), thread in self.threads.items()
            if any(kind == "children" for kind, _ in thread.asked)
        }
        found.misplaced += [
            post.text
            for post in self.standin.posts
            if post.text.startswith("I ended ") and post.chat not in with_children
        ]
        return found

    def _somewhere_new(self):
        dice, standin = self._dice, self.standin
        chat, user = dice.choice(self._channels), standin.user(dice.randint(1, 20))
        # On Telegram an answer opens no thread.
        threaded = standin.platform == "telegram" or dice.random() < 0.3
        return chat, standin.thread(chat) if threaded else None, user


def _read(thread, posts, found):
    kinds = Counter(kind for kind, _ in thread.asked)
    marks = {mark for _, mark in thread.asked}
    progress = [post for post in posts if post.text.startswith(_PROGRESS)]
    cards = [post for post in posts if re.search("asks for permission|make`? · ", post.text)]
    words = [post.text for post in posts if not (post in progress or post in cards or post.file)]
    outcomes = [text for text in words if not _ASIDES.fullmatch(text)]
    answers = [mark for text in outcomes for mark in MARK.findall(text)]
    story = f"{thread.asked} got {[post.text[-70:] for post in posts]}"

    twice = len(answers) - len(set(answers))
    # A message that meets an open request joins that turn, and the request's card says so.
    joined = sum("Sent back by" in card.text for card in cards)
    found.lost += [story] * (len(marks) - joined - (len(outcomes) - twice))
    found.misplaced += [story] * len(set(answers) - marks)
    pages = [text for text in words if text[0].isdigit() and not MARK.search(text)]
    # When a shared process dies under a turn, what the turn had said goes out with the failure.
    halves = sum(
        bool(MARK.search(said)) and "exited with" in then for said, then in pairwise(outcomes)
    )
    surplus = (
        max(twice, len(outcomes) - halves - len(marks)),
        len(progress) - len(marks),
        len(cards) - kinds["approval"],
        len(pages) - len(set(pages)) if kinds["long answer"] else 0,
    )
    found.repeated += [story] * sum(max(0, count) for count in surplus)
    if any(kind == "long answer" and mark in answers for kind, mark in thread.asked):
        numbers = set(re.findall(r"\b\d+\b", " ".join(words)))
        found.lost += [story] * any(str(n) not in numbers for n in range(NUMBERS))
    found.left_open += [story for post in posts if post.buttons or post.text.startswith("⏳")]
    for text in outcomes:
        ending = (
            "interrupted"
            if "while working" in text
            else "failed"
            if "retry" in text
            else "answered"
        )
        found.outcomes[ending] += 1
