"""A platform and an agent in memory. Both outlive the gateway, and keep a record for the model."""

import asyncio
from collections import deque
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from laneway.domain.errors import AgentError, BadFormatError, RateLimitedError, UnreachableError
from laneway.domain.posts import Part, Post
from laneway.domain.questions import Question
from laneway.domain.work import Choices, Ending, Text

PAGE_BREAK = "\f"
SEND_FAULTS = {
    "server error": lambda: UnreachableError("502"),
    "lost reply": lambda: UnreachableError("timed out"),
    "rate limit": lambda: RateLimitedError(1),
    "bad format": lambda: BadFormatError("can't parse"),
}


def remotely(effect):
    return asyncio.get_running_loop().call(effect)


@dataclass
class Shown:
    post: Post
    text: str
    buttons: tuple


class Chat:
    """Like Slack, it finds an earlier attempt only if it is asked to look."""

    def __init__(self):
        self.shown, self.faults = [], deque()
        self.inbox = None

    async def listen(self, inbox):
        self.inbox = inbox
        inbox.connected()
        await asyncio.Future()

    def split(self, markdown):
        return [Part(page, page) for page in markdown.split(PAGE_BREAK)]

    def rates(self, address, action):
        return []

    async def send(self, post):
        def send():
            keys = [shown.post.key for shown in self.shown]
            if post.unsure_since and post.key in keys:
                return str(keys.index(post.key))
            self.shown.append(Shown(post, post.part.rich, post.buttons))
            return str(len(keys))

        return await remotely(lambda: self._despite_faults(post, send))

    async def edit(self, message_id, post):
        def edit():
            shown = self.shown[int(message_id)]
            assert shown.post.address == post.address, "address: an edit went astray"
            shown.text, shown.buttons = post.part.rich, post.buttons

        await remotely(lambda: self._despite_faults(post, edit))

    async def close(self):
        pass

    def _despite_faults(self, post, act):
        fault = self.faults.popleft() if self.faults else None
        if fault is None or (fault == "bad format" and post.plain):
            return act()
        if fault == "lost reply":
            act()
        raise SEND_FAULTS[fault]()


@dataclass(eq=False)
class Run:
    """One prompt. It lasts until the test ends it, or the gateway does."""

    context: "Context"
    prompt: str
    listener: object
    ending: asyncio.Future
    corrections: list = field(default_factory=list)
    asking: asyncio.Task | None = None

    @property
    def request(self):
        return "\n".join([self.prompt.rpartition("Request from ")[2], *self.corrections])

    def say(self, text):
        self.ending.get_loop().call_soon(self.listener.update, Text(text))


@dataclass(eq=False)
class Context:
    agent: "Agent"
    saved: str
    origin: str = "new"
    memory: str = ""
    run: Run | None = None

    async def prompt(self, prompt, listener):
        agent = self.agent
        run = self.run = Run(self, prompt.text, listener, asyncio.Future())
        self.memory += prompt.text
        agent.running.append(run)
        agent.events.append(("prompted", run, None))
        try:
            return await run.ending
        finally:
            agent.running.remove(run)
            self.run = None
            if run.asking:
                run.asking.cancel()

    async def steer(self, prompt):
        run = self.run

        def steer():
            if run is None or run.ending.done() or not self.agent.steerable:
                return False
            run.corrections.append(prompt.text)
            self.memory += prompt.text
            self.agent.events.append(("steered", run, prompt.text))
            return True

        return await remotely(steer)


class Agent:
    def __init__(self):
        self.contexts, self.running, self.events = {}, [], deque()
        self.steerable = True
        self.failing_starts = 0

    @asynccontextmanager
    async def open(self, seat, saved):
        yield await remotely(lambda: self._open(saved))

    def secrets(self):
        return ()

    async def commands(self, seat):
        return {}

    async def choices(self, seat):
        return await remotely(lambda: Choices(models=("small", "large")))

    async def close(self):
        pass

    def ask(self, run):
        async def ask():
            question = Question.permission("make", "execute", "make", "sh")
            allowed = (await run.listener.ask(question)).allows
            run.asking = None
            self.events.append(("allowed" if allowed else "denied", run, None))

        run.asking = run.ending.get_loop().create_task(ask())

    def answer(self, run, pages=1):
        run.say(f"{PAGE_BREAK}more: ".join([f"answer: {run.request}"] * pages))
        run.ending.set_result(Ending("done"))

    def die(self, run):
        run.ending.set_exception(AgentError("The agent exited."))

    def _open(self, saved):
        if self.failing_starts:
            self.failing_starts -= 1
            raise AgentError("The agent can't start.")
        if saved in self.contexts:
            self.contexts[saved].origin = "kept"
        else:
            saved = f"context-{len(self.contexts)}"
            self.contexts[saved] = Context(self, saved)
        return self.contexts[saved]
