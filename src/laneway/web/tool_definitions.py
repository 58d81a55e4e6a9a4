"""The tools as a model sees them. A class's docstring is its tool's description."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema

from laneway import values
from laneway.domain.notes import LONGEST_NOTE
from laneway.domain.text import one_line
from laneway.domain.timetable import Timetable
from laneway.runtime.tools import reading
from laneway.runtime.tools.caller import Caller, ToolError
from laneway.runtime.tools.toolbox import Toolbox

Duration = Annotated[values.Period | None, WithJsonSchema({"type": "string"})]
Limit = Annotated[int, Field(ge=1, le=reading.MOST_RESULTS, description="How many at most.")]


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @abstractmethod
    async def run(self, tools: Toolbox, caller: Caller) -> str: ...


class Send(Tool):
    """Pass work to another agent in this conversation. It has its own context and workspace, and
    hasn't seen your current request, so put all that it needs into the message. Waiting may take
    as long as its work does, and costs nothing: don't poll or send again."""

    agent: str = Field(description="The agent's name.")
    message: str = Field(description="What it should do, and what you need back.")
    files: list[str] = Field(default=[], description="Files in your workspace. It gets copies.")
    wait: bool = Field(
        default=True,
        description="True: its answer is this call's result, and the people here don't see it. "
        "False: the call returns at once, and the agent answers the people directly.",
    )

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.delegation.send(caller, self.agent, self.message, self.files, self.wait)


class Spawn(Tool):
    """Start a long task in the background, with a fresh context, so that this conversation can go
    on. The call returns at once. The result is posted here, and you see it on a later turn."""

    task: str = Field(description="The whole task, so that it can be done without asking back.")
    agent: str = Field(default="", description="Who does it. By default, another instance of you.")

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.delegation.spawn(caller, self.task, self.agent)


class List(Tool):
    """List the sessions that you may read, and the agents that you can send to now. A session is
    one agent's history of a conversation."""

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.reading.listing(caller)


class History(Tool):
    """Read a session's finished turns, a page at a time, going back from the latest. Use it for
    what was said earlier than your context reaches, in other threads, or to other agents."""

    session: str = Field(default="", description="A session's key. By default, your own session.")
    before: int = Field(default=0, ge=0, lt=2**63, description="Only entries below this number.")
    limit: Limit = 20

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.reading.history(caller, self.session, self.before or None, self.limit)


class Search(Tool):
    """Search the sessions that you may read, the best match first. It matches words in any of their
    forms, not meanings, so try other words if it misses. Check the dates, since a later entry may
    overrule an earlier one. Read around a hit with sessions_history."""

    query: str = Field(max_length=500, description="A question in plain words, or a few words.")
    limit: Limit = 10

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.reading.search(caller, self.query, self.limit)


class Remember(Tool):
    """Keep a short note, which every agent in every thread of this conversation is told from now
    on. Use it when asked to, or for a lasting decision. The people here are shown it."""

    text: str = Field(
        description=f"One fact that stands alone, in up to {LONGEST_NOTE} characters."
    )

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.remembering.remember(caller, self.text)


class SendFile(Tool):
    """Post a file to this conversation. People can't open your workspace, so use this for any
    file that they should get. If your answer goes on to another agent, the file goes with it."""

    path: str = Field(description="A file in your workspace. Copy any other file there first.")

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.files.send(caller, self.path)


class Schedule(Tool):
    """Add, list or remove the reminders and recurring tasks of the person who asked. When one is
    due, you get its prompt and your answer is posted here; answering exactly NO_REPLY posts
    nothing. To add one, give a prompt and exactly one of cron, every, at and in."""

    action: Literal["add", "list", "remove"] = "add"
    prompt: str = Field(default="", description="What to do then. It must make sense on its own.")
    cron: str = Field(default="", description='Five fields, as in "0 9 * * 1-5".')
    every: Duration = Field(default=None, description='An interval, as in "30m" or "1d".')
    at: str = Field(default="", description='Once, at a time such as "2030-01-31 09:00".')
    after: Duration = Field(default=None, alias="in", description='Once, after "20m" or "2h".')
    timezone: str = Field(
        default="", description='For cron and at, as in "Asia/Seoul". By default, the server\'s.'
    )
    name: str = Field(default="", description="The one to remove, as the list gives it.")

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        if self.action == "list":
            return await tools.scheduling.listing(caller)
        if self.action == "remove":
            return await tools.scheduling.remove(caller, self.name)
        try:
            timetable = Timetable.asked_for(
                tools.scheduling.db.clock(),
                self.cron,
                self.every,
                self.at,
                self.after,
                self.timezone,
            )
        except ValueError as error:
            raise ToolError(f"Nothing was scheduled: {error}.") from None
        return await tools.scheduling.add(caller, self.prompt, timetable)


class RequestAccess(Tool):
    """Ask the person whose turn this is to open network hosts. Your sandbox refuses any host that
    isn't open, with a 403 from its proxy. Ask for all that you need in one call, and then try
    again. The call waits for their answer."""

    hosts: list[str] = Field(
        min_length=1,
        max_length=20,
        description='As in "docs.example.com", "*.example.org" or "example.org:8443".',
    )
    reason: str = Field(max_length=200, description="What they are for, in one short sentence.")

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        return await tools.access.request(caller, self.hosts, self.reason)


class Push(Tool):
    """Publish your commits; `git push` doesn't work here. Commit first. The person whose turn this
    is approves it, and the call waits for them. The branch gets a name of its own on the remote.
    Failed checks and reviews come back to you as later turns, so don't wait or poll for them."""

    title: str = Field(
        default="",
        max_length=255,
        description="Opens a pull request, or rewords the open one. Leave it out to only push.",
    )
    body: str = Field(default="", max_length=20_000, description="Its description, in Markdown.")

    async def run(self, tools: Toolbox, caller: Caller) -> str:
        workspaces, listener = caller.prompted.workspaces, caller.prompted.listener
        title = self.title.strip()
        return await tools.publisher().for_agent(
            caller.turn, workspaces, listener, title, self.body
        )


TOOLS: Mapping[str, type[Tool]] = {
    "sessions_send": Send,
    "sessions_spawn": Spawn,
    "sessions_list": List,
    "sessions_history": History,
    "sessions_search": Search,
    "remember": Remember,
    "send_file": SendFile,
    "schedule": Schedule,
    "request_access": RequestAccess,
    "push": Push,
}
READ_ONLY = frozenset({"sessions_list", "sessions_history", "sessions_search"})


def describe(colleagues: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each tool's name, description and input schema."""
    for name, tool in TOOLS.items():
        description = " ".join((tool.__doc__ or "").split())
        yield name, f"{description}\n\n{colleagues}" if tool is Send else description, _schema(tool)


def parse(name: str, arguments: Mapping[str, Any]) -> Tool:
    if name not in TOOLS:
        raise ToolError(f"There is no tool {one_line(name)!r}. There are: {', '.join(TOOLS)}.")
    # Some models fill in every argument, and leave those empty that they have no use for.
    given = {key: value for key, value in arguments.items() if value not in (None, "")}
    try:
        return TOOLS[name].model_validate(given)
    except ValidationError as error:
        faults = (
            f"{one_line(str(fault['loc'][0]))}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()[:5]
        )
        raise ToolError(f"Wrong arguments. {'; '.join(faults)}.") from None


@cache
def _schema(tool: type[Tool]) -> dict[str, Any]:
    """Without titles and empty defaults, which would cost tokens in every request to the model."""
    schema = tool.model_json_schema()
    del schema["title"], schema["description"]
    for argument in schema["properties"].values():
        argument.pop("title", None)
        if not argument.get("default"):
            argument.pop("default", None)
    return schema
