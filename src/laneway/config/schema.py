"""The keys of laneway.toml, with their types and defaults."""

from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from platformdirs import user_state_path
from pydantic import AfterValidator, Field, GetCoreSchemaHandler, GetPydanticSchema, PrivateAttr
from pydantic_core import CoreSchema

from laneway import values
from laneway.config.platforms import DESCRIPTORS, PLATFORMS, parse_address
from laneway.config.projects import Author, Project
from laneway.config.rules import build_rules
from laneway.config.sections import Binding, Sessions
from laneway.config.variables import secrets_file
from laneway.domain.conversation import Address
from laneway.domain.rules import Rules
from laneway.domain.timetable import Timetable
from laneway.domain.turns import AfterCrash, MidRun, Verbosity
from laneway.domain.work import Permissions
from laneway.platforms.descriptor import Account, TeamAccount
from laneway.values import Section

Preset = Literal["claude", "codex", "gemini", "opencode", "demo"]


def _table(description: str | None = None) -> Any:
    """Left out, it counts as empty. With its class as the default, its model is built twice."""
    return Field(default_factory=dict, validate_default=True, description=description)


class Turns(Section):
    max_concurrent: values.Positive = Field(default=4, description="Turns that may run at once.")
    mid_run: MidRun = Field(
        default="followup", description="What a message does to its sender's turn."
    )
    after_crash: AfterCrash = Field(
        default="ask", description='"resume" continues an interrupted turn without asking.'
    )
    progress: Verbosity = Field(default="normal", description="How much a running turn shows.")
    timeout: values.Period = Field(default=4 * 3600, description="The longest that a turn may run.")
    silence_timeout: values.Period = Field(
        default=15 * 60, description="The longest that an agent may give no sign of life."
    )
    approval_timeout: values.Period = Field(
        default=3600, description="An approval that nobody answers is refused after this."
    )
    drain_timeout: values.Seconds = Field(
        default=30, description="How long running turns may go on once the gateway is told to stop."
    )


class Pool(Section):
    max_idle: values.Count = Field(
        default=4, description="Agent processes kept beyond max_concurrent."
    )
    close_after: values.Period = Field(default=15 * 60, description="An agent this idle is closed.")
    spare: bool = Field(
        default=True, description="Keep a started process ready for each agent in use."
    )


class Files(Section):
    max_megabytes: values.Positive = Field(
        default=50, description="The largest file that is taken in."
    )
    transcribe: values.Command | None = Field(
        default=None, description="A command that prints the words of a voice note."
    )


class DailyLimit(Section):
    tokens: values.Positive | None = Field(
        default=None, description="Tokens a day, cached ones too."
    )
    cost: values.Dollars | None = Field(default=None, description="US dollars a day.")


class Limits(Section):
    person_daily: DailyLimit = _table("For each person.")
    person_queue: values.Positive = Field(default=1000, description="Open turns of one person.")
    lane_queue: values.Positive = Field(default=500, description="Open turns in one lane.")


class McpServer(Section):
    url: values.WebUrl | None = Field(default=None, description="Of a server that speaks HTTP.")
    headers: dict[str, values.Secret] = Field(default={}, description="Sent to the url.")
    command: values.Command | None = Field(
        default=None, description="In place of url: a server that the agent starts."
    )
    env: dict[str, values.Secret] = Field(default={}, description="For the command.")


class Agent(Section):
    preset: Preset | None = Field(default=None, description="A known agent.")
    command: values.Command | None = Field(
        default=None, description="The program and its arguments."
    )
    protocol: Literal["acp", "plain"] = Field(
        default="acp",
        description='"plain": the prompt on standard input, the answer on standard output.',
    )
    cwd: values.Folder | None = Field(
        default=None, description="Where it works. Unset, in a project or a private folder."
    )
    workspace: Literal["worktree", "shared"] = Field(
        default="worktree",
        description="Whether each lane gets its own clone of a git repository.",
    )
    env: dict[str, values.Secret] = Field(
        default={}, description="Added to the agent's environment."
    )
    permissions: Permissions = Field(
        default="ask", description="The answer to its permission requests."
    )
    sandbox: Literal["bubblewrap", "none"] = Field(
        default="bubblewrap", description="What keeps it to the files and hosts it is given."
    )
    hosts: values.Hosts = Field(default=(), description="What it may reach, beyond its model.")
    read: values.Paths = Field(default=(), description="More files and folders that it may read.")
    write: values.Paths = Field(default=(), description="More that it may also change.")
    max_processes: values.Positive = Field(
        default=2048, description="Processes and threads in each of its sandboxes."
    )
    lanes_per_process: values.Positive | None = Field(
        default=None, description="Let this many lanes share a process, across sessions."
    )
    daily: DailyLimit = _table("For this agent.")
    model: values.Id | None = Field(default=None, description="Unset, the agent's own default.")
    effort: values.Id | None = Field(default=None, description="How hard its model thinks.")
    mcp: dict[str, McpServer] = Field(default={}, description="More servers of tools, by name.")
    instructions: values.Id | None = Field(
        default=None, description="Its role. It goes in the system prompt, where there is one."
    )
    description: values.Id | None = Field(
        default=None, description="What other agents are told that this one is for."
    )
    after_crash: AfterCrash | None = Field(default=None, description="Replaces turns.after_crash.")
    forward_to: values.Id | None = Field(
        default=None, description="The agent that gets this one's answer, in place of the chat."
    )
    send_to: values.Ids | None = Field(
        default=None, description="The only agents that it may pass work to."
    )
    reads: values.Ids = Field(
        default=(), description="Patterns of more session keys that its tools may read."
    )


def _one_of_the_platforms(_: object, handler: GetCoreSchemaHandler) -> CoreSchema:
    models = reduce(or_, (descriptor.account for descriptor in DESCRIPTORS.values()))
    return handler.generate_schema(Annotated[models, Field(discriminator="platform")])


AnyAccount = Annotated[Account, GetPydanticSchema(_one_of_the_platforms)]


class Chains(Section):
    max_hops: values.Positive = Field(default=8, description="How far work may be passed on.")
    max_turns: values.Positive = Field(
        default=30, description="Turns that agents may start for one request."
    )


def _address(text: str) -> str:
    parse_address(text)
    return text


class Trigger(Section):
    to: Annotated[values.Id, AfterValidator(_address)] = Field(
        description="PLATFORM:ACCOUNT:CHAT, with :THREAD if wanted."
    )
    prompt: values.Id = Field(description="What the agent is asked.")
    agent: values.Id | None = Field(default=None, description="Unset, the chat's own agent.")

    @property
    def address(self) -> Address:
        return parse_address(self.to)


class Schedule(Trigger):
    name: values.Id = Field(description="Names it in reports, and keeps its lane.")
    cron: values.Id | None = Field(default=None, description='Five fields, as in "0 9 * * 1-5".')
    every: values.LongPeriod | None = Field(
        default=None, description="An interval, in place of cron."
    )
    timezone: values.TimeZone | None = Field(default=None, description="Whose clock cron reads.")

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, self.every, None, self.timezone)


class Webhook(Trigger):
    secret: values.Passphrase = Field(description="The key that requests are signed with.")


class Node(Section):
    name: values.Id | None = Field(
        default=None, description="Unique among the nodes. Unset, one is made up and kept."
    )
    max_concurrent: values.Positive | None = Field(
        default=None, description="Turns that this machine may run at once."
    )
    agents: values.Ids | None = Field(default=None, description="The agents that it can run.")


class Server(Section):
    listen: values.HostAndPort = Field(
        default="127.0.0.1:7677", description="For the console, API, metrics, webhooks and tools."
    )
    token: values.ApiToken | None = Field(
        default=None, description="What the API asks for. Unset, one is made in state_dir."
    )
    hosts: values.Ids = Field(
        default=(), description="More names that the console may be reached by, as behind a proxy."
    )


class Config(Section):
    state_dir: values.Folder = Field(
        default_factory=lambda: user_state_path("laneway"),
        description="Holds the database, the workspaces and the terminals' socket.",
    )
    database: values.DatabaseUrl | None = Field(
        default=None, description="A PostgreSQL URL. Unset, SQLite in state_dir."
    )
    server: Server = _table()
    node: Node = _table()
    sessions: Sessions = _table()
    turns: Turns = _table()
    chains: Chains = _table()
    pool: Pool = _table()
    files: Files = _table()
    limits: Limits = _table()
    projects: dict[str, Project] = Field(
        default={}, description="The first is the default for agents with no cwd."
    )
    agents: dict[str, Agent] = Field(default={}, description="The first is the default.")
    accounts: dict[str, AnyAccount] = Field(default={}, description="One bot login each.")
    bindings: tuple[Binding, ...] = Field(default=(), description="The most specific one wins.")
    people: dict[str, values.Ids] = Field(
        default={}, description="Each person's ids, as PLATFORM:ID."
    )
    authors: dict[str, Author] = Field(
        default={}, description="Each person's name and address in git, by their name in [people]."
    )
    schedules: tuple[Schedule, ...] = Field(
        default=(), description="Turns that start by the clock."
    )
    webhooks: dict[str, Webhook] = Field(default={}, description="Turns that a request starts.")
    _source: Path | None = PrivateAttr(default=None)
    _is_unwritten: bool = PrivateAttr(default=False)
    _needs_trust: bool = PrivateAttr(default=False)

    def model_post_init(self, context: dict[str, Any] | None) -> None:
        self._source = context.get("file") if context else None
        self._is_unwritten = self._source is not None and not self._source.exists()
        self._needs_trust = bool(context and context.get("needs_trust"))

    @property
    def source(self) -> Path | None:
        """The file that this was read from."""
        return self._source

    @property
    def is_unwritten(self) -> bool:
        """Whether these are the defaults, because there was no file."""
        return self._is_unwritten

    @property
    def needs_trust(self) -> bool:
        """Nobody named that file, so a reload takes it only in a form that has been trusted."""
        return self._needs_trust

    @property
    def private_paths(self) -> list[Path]:
        """What no agent may read. Any of them may be a link."""
        files = (self._source, secrets_file(self._source)) if self._source else ()
        return [self.state_dir, *files]

    @cached_property
    def rules(self) -> Rules:
        """What routing and access read."""
        return self.rules_assuming(None)

    def rules_assuming(self, team: str | None) -> Rules:
        """That team owns the bare ids in `[people]` of a platform that has no account yet."""
        teams = {name: self.teams_on(name) or ([team] if team else []) for name in PLATFORMS}
        agents = tuple(self.agents)
        rules = build_rules(agents, self.sessions, self.accounts, self.bindings, self.people, teams)
        return replace(rules, projects=tuple(self.projects))

    @cached_property
    def may_have_clones(self) -> bool:
        return bool(self.projects) or any(agent.cwd for agent in self.agents.values())

    def usual_projects(self, agent: str) -> set[str]:
        """Those that a new thread of this agent gets somewhere, with nothing picked."""
        own = () if self.agents[agent].cwd else tuple(self.projects)
        places = [(None, None), *((one.agents, one.projects) for one in self.bindings)]
        return {
            project
            for agents, projects in places
            if agent in (agents or tuple(self.agents)[:1])
            for project in (projects or own)[:1]
        }

    @property
    def agents_here(self) -> tuple[str, ...]:
        return tuple(self.agents) if self.node.agents is None else self.node.agents

    @property
    def slots_here(self) -> int:
        return min(self.node.max_concurrent or self.turns.max_concurrent, self.turns.max_concurrent)

    @property
    def database_url(self) -> str | None:
        return self.database.get_secret_value() if self.database else None

    def teams_on(self, platform: str) -> list[str]:
        teams = (
            account.team or name
            for name, account in self.accounts.items()
            if isinstance(account, TeamAccount) and account.platform == platform
        )
        return list(dict.fromkeys(teams))
