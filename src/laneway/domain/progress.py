"""What an agent has reported during one turn, and how its progress message shows that."""

import re

from laneway.domain.silence import is_no_reply, may_become_no_reply
from laneway.domain.text import clip, literal, one_line
from laneway.domain.trace import MOST_TRACED, Trace
from laneway.domain.trouble import Trouble
from laneway.domain.work import (
    Fill,
    Picture,
    Plan,
    RefusedHost,
    Retraction,
    Retrying,
    Text,
    Thought,
    ToolCall,
    Update,
    Usage,
)

LONGEST_ANSWER = 4_000_000
# Posting all of a runaway answer would hold its thread up for most of an hour.
_KEPT_OF_RUNAWAY = 3000
_MOST_TOOLS_KEPT = 200
_MOST_PICTURES = 10
_LONGEST_NARRATION = 100_000
_TEXT_TAIL = 700
_MOST_HOSTS_NAMED = 3
_DEEP_PATH = re.compile(r"(?<![\w:/.~-])(?:/[\w.@-]+){3,}((?:/[\w.@-]+){2})")
_OPEN = ("pending", "in_progress")
_MARKS = {"pending": "○", "in_progress": "◐", "completed": "●", "failed": "✗"}


class Activity:
    def __init__(self) -> None:
        self.size = 0
        self.plan: Plan | None = None
        self.thought = ""
        self.workspace = ""
        """What is being done to the lane's checkout, or else what that is. It is Markdown."""
        self.tools: dict[str, ToolCall] = {}
        """The latest calls, oldest first."""
        self.tool_count = 0
        self.refused_hosts: list[str] = []
        self.usage = Usage()
        self.fill: Fill | None = None
        self.retrying: Trouble | None = None
        self.pictures: list[Picture] = []
        """The latest few."""
        self._earlier: list[str] = []
        self._pieces: list[str] = []
        """Of the latest message."""
        self._is_message_over = False

    def add(self, update: Update) -> None:
        self.retrying = None
        match update:
            case Usage():
                self.usage += update
            case Fill():
                self.fill = update
            case _ if self.size > LONGEST_ANSWER:
                pass
            case Text(text):
                if self._is_message_over and text.strip():
                    self.set_aside()
                self._pieces.append(text)
                self.size += len(text)
                self.thought = ""
                if self.size > LONGEST_ANSWER:
                    self._pieces = [clip(self.text, _KEPT_OF_RUNAWAY)]
            case Retraction(text):
                self._pieces = [self.text.rstrip().removesuffix(text)]
            case Picture():
                self.pictures = [*(one for one in self.pictures if one != update), update]
                del self.pictures[:-_MOST_PICTURES]
            case Retrying(trouble):
                self.retrying = trouble
            case Thought(text):
                self.thought = (self.thought + text)[-300:]
            case Plan():
                self.plan = update
            case RefusedHost(host):
                self.refused_hosts.append(host)
            case ToolCall():
                if update.id not in self.tools:
                    self.tool_count += 1
                    self._is_message_over = True
                self.tools[update.id] = update
                if len(self.tools) > _MOST_TOOLS_KEPT:
                    del self.tools[next(iter(self.tools))]

    def end_prompt(self) -> None:
        """The turn goes on with another prompt, so the calls that were open will never end."""
        self.set_aside()
        self.tools = {id_: call for id_, call in self.tools.items() if call.status not in _OPEN}

    def forget_content(self) -> None:
        """The turn's end is stored, and only its counts are still to be shown."""
        self.tools, self.pictures, self._earlier, self._pieces = {}, [], [], []

    def set_aside(self) -> None:
        """What has been said so far is not the answer."""
        if said := self.text.strip():
            self._earlier.append(said)
        self._pieces, self._is_message_over = [], False

    @property
    def text(self) -> str:
        """The latest message: all that was said since the last tool call that text followed."""
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    @property
    def answer(self) -> str:
        text = self.text.strip()
        return "" if is_no_reply(text) else text

    @property
    def narration(self) -> str:
        """All that was said, other than the answer."""
        unposted = "" if self.answer else self.text.strip().rpartition("\n")[0].strip("`\n ")
        return clip("\n\n".join([*self._earlier, unposted]).strip(), _LONGEST_NARRATION)

    @property
    def current_tool(self) -> ToolCall | None:
        calls = reversed(self.tools.values())
        return next((call for call in calls if call.status in _OPEN), None)

    @property
    def may_be_no_reply(self) -> bool:
        return may_become_no_reply(self.text)

    def trace(self) -> Trace:
        calls = list(self.tools.values())[-MOST_TRACED:]
        tools = [(call.kind, one_line(call.title, 120), str(call.status)) for call in calls]
        trace = Trace(tool_count=self.tool_count, tools=tools) if tools else Trace()
        if self.refused_hosts:
            trace["refused_hosts"] = self.refused_hosts
        if self.fill:
            trace["fill"] = (self.fill.used, self.fill.size)
        return trace


def details(activity: Activity, verbose: bool) -> list[str]:
    blocks = [activity.workspace]
    if activity.plan:
        steps = activity.plan.steps
        done = next((n for n, (_, status) in enumerate(steps) if status != "completed"), len(steps))
        shown = steps[max(0, done - 2) :][:7]
        blocks.append("\n".join(f"{_MARKS[status]} {literal(step, 60)}" for step, status in shown))
    calls = list(activity.tools.values())[-5:] if verbose else [activity.current_tool]
    titles = [(c.status, _without_long_paths(c.title[:1000])) for c in calls if c]
    blocks.append(
        "\n".join(f"{_MARKS[status]} 🔧 {literal(title, 70)}" for status, title in titles)
    )
    if activity.refused_hosts:
        blocks.append(f"⛔ {refusals(activity.refused_hosts)}")
    if verbose and activity.thought:
        blocks.append(f"💭 {literal(activity.thought[-160:], 160)}")
    return list(filter(None, blocks))


def refusals(hosts: list[str]) -> str:
    # As code, so that no chat makes a link of a name that the agent chose.
    named = ", ".join(f"`{host}`" for host in hosts[:_MOST_HOSTS_NAMED])
    more = len(hosts) - _MOST_HOSTS_NAMED
    return f"The sandbox refused {named}" + (f" and {more} more" if more > 0 else "")


def _without_long_paths(text: str) -> str:
    """Only the end of a path tells anything, and the rest fills a phone's screen."""
    return _DEEP_PATH.sub(r"…\1", text)


def tail(text: str) -> str:
    text = text[: -2 * _TEXT_TAIL] + _without_long_paths(text[-2 * _TEXT_TAIL :])
    if len(text) <= _TEXT_TAIL:
        return text
    cut_inside_code = text.count("```", 0, -_TEXT_TAIL) % 2
    return ("```\n…" if cut_inside_code else "…") + text[-_TEXT_TAIL:]
