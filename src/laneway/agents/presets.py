"""What laneway knows about particular agents."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePath
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

import laneway
from laneway.agents.belongings import CLAUDE, CODEX, CODEX_CONFIG, GEMINI, OPENCODE, Belongings
from laneway.agents.documents import Document
from laneway.agents.spec import AgentSpec
from laneway.domain.work import Permissions

Settings = Callable[[Permissions, Collection[str]], Mapping[str, str]]


class Preset(Struct, frozen=True):
    """The defaults describe an agent of which nothing is known."""

    command: tuple[str, ...] = ()
    package: str = ""
    """The npm package that holds the command."""
    calls_itself: str | None = None
    """Its name in the ACP handshake."""
    login: str = "Log in with the agent's own command, or put its key in its `env`."
    variables: tuple[str, ...] = ()
    """Passed on from the gateway's environment, where they are set."""
    settings_variables: tuple[str, ...] = ()
    """Those that name a file of settings."""
    hosts: tuple[str, ...] = ()
    """Where its models and its logins are."""
    telemetry: tuple[str, ...] = ()
    """Hosts that it reports to. They stay closed, and nobody is told of each attempt."""
    passwords: tuple[str, ...] = ()
    """Set to a new random value for each process."""
    settings: Settings = lambda permissions, given: {}
    """More variables, chosen by `permissions` and by the names of those that are already given."""
    asking_modes: tuple[str, ...] = ()
    """The modes in which the agent still asks."""
    judging_modes: tuple[str, ...] = ()
    """Modes in which a model, and not the client, decides what may run."""
    shares: Literal["never", "always", "across folders"] = "never"
    """Which lanes one process can serve without mixing up their tools."""
    idle_lanes: int = 16
    """How many idle lanes a shared process keeps open."""
    lanes_in_life: int = 1000
    """How many lanes one process takes in all. Few agents free everything that a session took."""
    rehearses: bool = False
    """Its first session is slow to open, so a spare opens and closes an empty one beforehand."""
    cancel_leaves_commands: bool = False
    """A running command survives `session/cancel`, and only closing the session ends it."""
    subagent_tool: str | None = None
    """The title of a call that starts a subagent, if that one's requests never reach us."""
    interface: tuple[str, ...] = ()
    """The arguments that open a session in its own terminal interface. The session's id follows."""
    session_meta: Mapping[str, object] = {}
    """Its own options for opening a session."""
    withheld_commands: tuple[str, ...] = ()
    """Beyond the usual names: those that loosen it, change its settings or outlive their turn."""
    unlisted_commands: Mapping[str, str] = {}
    """Those that it obeys but doesn't announce."""
    belongings: Belongings = Belongings()
    installation: tuple[Path, ...] = ()
    """Folders that it needs, beyond its command's toolchain."""
    without_own_sandbox: "Preset | None" = None
    """For an agent whose own sandbox would keep commands from the HOME and hosts of laneway's."""

    def usual_mode(self, own: str | None, permissions: Permissions) -> str | None:
        """The mode for a turn that names none: the agent's own, if that obeys `permissions`."""
        if not self.asking_modes or own in self.asking_modes:
            return own
        if permissions == "allow" and own and own not in self.judging_modes:
            return own
        return self.asking_modes[0]


def _codex_settings(permissions: Permissions, given: Collection[str]) -> Mapping[str, str]:
    settings = {"INITIAL_AGENT_MODE": "workspace-write", "NO_BROWSER": "1"}
    # By itself it waits one second for MCP servers, and then starts the turn without their tools.
    settings["CODEX_CONFIG"] = json.dumps({"mcp_optional_startup_grace_ms": 10_000})
    if "CODEX_API_KEY" in given or "OPENAI_API_KEY" in given:
        settings["DEFAULT_AUTH_REQUEST"] = json.dumps({"methodId": "api-key"})
    return settings


def _gemini_settings(permissions: Permissions, given: Collection[str]) -> Mapping[str, str]:
    # In a folder that it doesn't trust, Gemini drops the session's MCP servers. Its relaunch
    # only adds a second process.
    return {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}


_OPENCODE_READS = (
    *("doom_loop", "external_directory", "glob", "grep", "list", "lsp", "read", "skill"),
    *("todoread", "todowrite", "laneway_*"),
)


def _opencode_settings(permissions: Permissions, given: Collection[str]) -> Mapping[str, str]:
    # A subagent's request never reaches the client, and its turn hangs. So either nothing
    # asks, or there are no subagents.
    if permissions == "allow":
        rules = dict.fromkeys(("read", "external_directory", "doom_loop"), "allow")
    elif permissions == "auto":
        # The last rule that matches decides. The first is for other servers' tools.
        rules = {"*": "ask", **dict.fromkeys(_OPENCODE_READS, "allow"), "task": "deny"}
    else:
        rules = dict.fromkeys(("bash", "edit", "webfetch"), "ask") | {"task": "deny"}
    return {"OPENCODE_PERMISSION": json.dumps(rules)}


_CODEX = Preset(
    command=("codex-acp",),
    package="@agentclientprotocol/codex-acp",
    calls_itself="@agentclientprotocol/codex-acp",
    login="Set CODEX_API_KEY or OPENAI_API_KEY, or log in with `codex-acp cli login`.",
    variables=("CODEX_API_KEY", "CODEX_HOME", "OPENAI_API_KEY"),
    hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
    settings=_codex_settings,
    asking_modes=("workspace-write", "read-only"),
    shares="always",
    lanes_in_life=100,
    cancel_leaves_commands=True,
    interface=("cli", "resume"),
    withheld_commands=("plan",),
    belongings=CODEX,
)
_CODEX_PROFILE = "permission-profile:laneway"


def _with_open_profile(config: Document) -> Document:
    """Its mode `agent-full-access` would do the same, but stops asking about MCP tools too."""
    profile = {"filesystem": {":root": "write"}, "network": {"enabled": True}}
    return {key: value for key, value in config.items() if key != "sandbox_mode"} | {
        "default_permissions": "laneway",
        "approval_policy": "on-request",
        "approvals_reviewer": "user",
        "permissions": {**config.get("permissions", {}), "laneway": profile},
        # The connectors of the operator's account would act from the provider's side.
        "features": {"apps": False, **config.get("features", {})},
    }


_CODEX_WITHOUT_SANDBOX = replace(
    _CODEX,
    settings=lambda *facts: {**_codex_settings(*facts), "INITIAL_AGENT_MODE": _CODEX_PROFILE},
    asking_modes=(_CODEX_PROFILE, "read-only"),
    belongings=replace(CODEX, rewritten=(CODEX_CONFIG, _with_open_profile)),
)

# Claude's timers live in its process, which laneway closes when it is idle. So they report
# success and never fire. Without them it reaches for `schedule`.
_CLAUDE_TIMERS = ("CronCreate", "CronDelete", "CronList", "RemoteTrigger", "ScheduleWakeup")
_CLAUDE_OPTIONS = {
    "options": {
        "disallowedTools": _CLAUDE_TIMERS,
        # Otherwise its mode `plan` lets a model decide what may run, as its mode `auto` does.
        "settings": {"useAutoModeDuringPlan": False},
    },
    # It has no other way to say that it is waiting out a rate limit.
    "emitRawSDKMessages": [{"type": "system", "subtype": "api_retry"}],
}

PRESETS = {
    "claude": Preset(
        command=("claude-agent-acp",),
        package="@agentclientprotocol/claude-agent-acp",
        calls_itself="@agentclientprotocol/claude-agent-acp",
        login="Set ANTHROPIC_API_KEY, or log in with `claude-agent-acp --cli auth login`.",
        variables=(
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_BASE_URL",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CONFIG_DIR",
        ),
        hosts=("api.anthropic.com", "platform.claude.com"),
        telemetry=("*.datadoghq.com",),
        asking_modes=("default", "plan"),
        judging_modes=("auto",),
        shares="always",
        # Each open session is a child process of more than 100 MB.
        idle_lanes=4,
        interface=("--cli", "--resume"),
        session_meta={"claudeCode": _CLAUDE_OPTIONS},
        withheld_commands=(
            *("auto-mode-setup", "autocompact", "extra-usage", "fast", "fewer-permission-prompts"),
            *("loop", "output-style", "remote-control", "schedule", "update-config"),
            "usage-credits",
        ),
        belongings=CLAUDE,
    ),
    "codex": replace(_CODEX, without_own_sandbox=_CODEX_WITHOUT_SANDBOX),
    "gemini": Preset(
        command=("gemini", "--acp"),
        package="@google/gemini-cli",
        calls_itself="gemini-cli",
        login="Set GEMINI_API_KEY, or run `gemini` once and log in.",
        variables=(
            "GEMINI_API_KEY",
            "GEMINI_MODEL",
            "GOOGLE_API_KEY",
            "GOOGLE_CLOUD_LOCATION",
            "GOOGLE_CLOUD_PROJECT",
            "GOOGLE_GEMINI_BASE_URL",
            "GOOGLE_GENAI_USE_VERTEXAI",
        ),
        hosts=tuple(
            f"{service}.googleapis.com"
            for service in ("aiplatform", "cloudcode-pa", "generativelanguage", "oauth2", "www")
        ),
        telemetry=("play.googleapis.com",),
        settings=_gemini_settings,
        asking_modes=("default", "plan"),
        shares="always",
        interface=("--resume",),
        withheld_commands=("restore",),
        belongings=GEMINI,
    ),
    "opencode": Preset(
        command=("opencode", "acp"),
        package="opencode-ai",
        calls_itself="OpenCode",
        login="Set a provider's key, such as ANTHROPIC_API_KEY, or run `opencode auth login`.",
        variables=(
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
            "OPENAI_API_KEY",
            "OPENCODE_API_KEY",
            "OPENCODE_CONFIG",
            "OPENCODE_CONFIG_CONTENT",
            "OPENROUTER_API_KEY",
        ),
        settings_variables=("OPENCODE_CONFIG",),
        hosts=(
            *_CODEX.hosts,
            "api.anthropic.com",
            "api.githubcopilot.com",
            "generativelanguage.googleapis.com",
            "models.opencode.ai",
            "opencode.ai",
            "openrouter.ai",
        ),
        # It listens on a local port, and without a password shows its sessions to any caller.
        passwords=("OPENCODE_SERVER_PASSWORD",),
        settings=_opencode_settings,
        asking_modes=("build", "plan"),
        # Sessions in one folder all call MCP servers with the newest session's token.
        shares="across folders",
        # It keeps about 50 MB for each folder that it has worked in.
        lanes_in_life=24,
        rehearses=True,
        subagent_tool="task",
        interface=("--session",),
        unlisted_commands={"compact": "Summarize the conversation, to free up context"},
        belongings=OPENCODE,
    ),
    "demo": Preset(
        command=(sys.executable, "-m", "laneway.agents.demo"),
        shares="always",
        installation=tuple(map(Path, laneway.__path__)),
    ),
}

_REAL = {name: preset for name, preset in PRESETS.items() if preset.package}
_LAUNCHERS = ("bun", "bunx", "env", "nice", "node", "npm", "npx", "pnpm", "pnpx", "yarn")
_LAUNCHER_ARGUMENT = re.compile(r"-|\w+=|(\d+|dlx|exec|x)$")
_VERSION_OR_SUFFIX = re.compile(r"(?<=.)@[^/]*$|\.(exe|js|mjs)$")


def installed() -> list[str]:
    """The presets of real agents whose command is on PATH."""
    return [name for name, preset in _REAL.items() if shutil.which(preset.command[0])]


def calling_itself(name: str) -> str | None:
    """The preset of the agent that gives this name in its handshake."""
    return next((key for key, preset in _REAL.items() if preset.calls_itself == name), None)


def preset_for(spec: AgentSpec) -> Preset:
    """The named preset, or else that of the known agent which the command runs."""
    if spec.preset is not None:
        return PRESETS[spec.preset]
    word = _program_in(spec.command or ())
    bare = _VERSION_OR_SUFFIX.sub("", word)
    for preset in _REAL.values():
        named = bare == preset.package or PurePath(bare).name == preset.command[0]
        if named or f"node_modules/{preset.package}/" in word:
            return preset
    return Preset()


def _program_in(command: tuple[str, ...]) -> str:
    """The first word that is not a launcher, or a launcher's option or variable."""
    for word in command:
        if PurePath(word).name not in _LAUNCHERS and not _LAUNCHER_ARGUMENT.match(word):
            return word
    return ""
