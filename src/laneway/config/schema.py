"""The keys of laneway.toml, with their types and defaults."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from laneway.domain.rules import DmScope, Listen, Threads
from laneway.domain.turns import MidRun, Verbosity
from laneway.domain.work import Permissions

Seconds = float


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Sessions(Section):
    dm_scope: DmScope = "per-account-channel-peer"
    threads: Threads = "shared"
    history_chars: int = 12000
    catch_up_chars: int = 1500
    idle_after: Seconds = 72 * 3600
    share_main: bool = False


class Turns(Section):
    max_concurrent: int = 4
    mid_run: MidRun = "followup"
    progress: Verbosity = "normal"
    timeout: Seconds = 4 * 3600
    silence_timeout: Seconds = 15 * 60
    approval_timeout: Seconds = 3600
    drain_timeout: Seconds = 30


class Pool(Section):
    max_idle: int = 4
    close_after: Seconds = 15 * 60
    spare: bool = True


class Files(Section):
    max_megabytes: int = 50
    transcribe: tuple[str, ...] | None = None


class DailyLimit(Section):
    tokens: int | None = None
    cost: float | None = None


class Limits(Section):
    person_daily: DailyLimit = DailyLimit()


class Agent(Section):
    preset: Literal["claude", "codex", "gemini", "opencode", "demo"] | None = None
    command: tuple[str, ...] | None = None
    protocol: Literal["acp", "plain"] = "acp"
    cwd: Path | None = None
    workspace: Literal["worktree", "shared"] = "worktree"
    env: dict[str, SecretStr] = {}
    permissions: Permissions = "ask"
    lanes_per_process: int | None = None
    daily: DailyLimit = DailyLimit()


class Account(Section):
    allow: tuple[str, ...] = ()
    admins: tuple[str, ...] = ()
    dm_scope: DmScope | None = None
    threads: Threads | None = None
    api_url: str | None = None
    pace: bool = True


class SlackAccount(Account):
    platform: Literal["slack"]
    bot_token: SecretStr
    app_token: SecretStr
    team: str | None = None


class TokenAccount(Account):
    platform: Literal["telegram", "discord"]
    token: SecretStr


class Binding(Section):
    platform: str | None = None
    account: str | None = None
    chat: str | None = None
    thread: str | None = None
    peer: str | None = None
    agents: tuple[str, ...] | None = None
    on_call: tuple[str, ...] | None = None
    threads: Threads | None = None
    listen: Listen | None = None
    split: Literal["daily"] | Seconds | None = None
    timezone: str | None = None
    allow: tuple[str, ...] | None = None
    admins: tuple[str, ...] = ()


class Config(Section):
    state_dir: Path
    database: SecretStr | None = None
    sessions: Sessions = Sessions()
    turns: Turns = Turns()
    pool: Pool = Pool()
    files: Files = Files()
    limits: Limits = Limits()
    agents: dict[str, Agent]
    accounts: dict[
        str, Annotated[SlackAccount | TokenAccount, Field(discriminator="platform")]
    ] = {}
    bindings: tuple[Binding, ...] = ()
    people: dict[str, tuple[str, ...]] = {}
