"""What each known agent keeps in HOME: its settings, its login and its transcripts."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath

from msgspec import Struct

from laneway.agents import documents
from laneway.agents.documents import Document


class Folder(Struct, frozen=True):
    """One of the agent's folders. Its lists are names with spaces between them."""

    path: str
    """Where it is in HOME, unless `variable` moves it."""
    variable: str
    within: str = ""
    """Where it then is in the folder that the variable names."""
    settings: str = ""
    """The operator's, which every sandbox may read."""
    transcripts: str = ""
    """Kept with a session, and deleted with it. A name with a suffix is a file's."""

    def operators(self, env: Mapping[str, str]) -> Path:
        if moved := env.get(self.variable):
            return Path(moved, self.within)
        return operators_home(env) / self.path


class File(Struct, frozen=True):
    folder: Folder
    name: str

    @property
    def in_home(self) -> PurePath:
        return PurePath(self.folder.path, self.name)

    def operators(self, env: Mapping[str, str]) -> Path:
        return self.folder.operators(env) / self.name


class LoginFile(File, frozen=True):
    lent: Callable[[Document], Document] = lambda login: login
    """The copy for a sandbox. It has no refresh token, where using that would spend it."""
    expiries: Callable[[Document], set[float]] = lambda login: set()
    """When each token in the copy stops working."""
    renews_at: float = 240
    """How many seconds before that the agent is willing to refresh it."""
    needs_prompt: bool = False
    """Opening a session is not enough to make it refresh."""
    overridden_by: tuple[str, ...] = ()
    """With one of these variables the agent doesn't use the login, so it is not lent."""


class MixedFile(File, frozen=True):
    """A JSON file that holds both settings and history, and that the agent rewrites."""

    keys: tuple[str, ...]
    """Those of the settings."""
    project_keys: tuple[str, ...]
    """Likewise in each entry of its table `projects`, which is keyed by a checkout's path."""
    defaults: Document = {}
    """For either kind of key, where the operator's file has none."""

    def settings(self, env: Mapping[str, str]) -> dict[str, object]:
        document = {**self.defaults, **documents.read(self.operators(env))}
        return {key: document[key] for key in self.keys if key in document}

    def project_settings(self, env: Mapping[str, str], checkout: Path | None) -> Document:
        project = documents.read(self.operators(env)).get("projects", {}).get(str(checkout), {})
        project = {**self.defaults, **project}
        return {key: project[key] for key in self.project_keys if key in project}


class Belongings(Struct, frozen=True):
    folders: tuple[Folder, ...] = ()
    login: LoginFile | None = None
    databases: Mapping[str, str] = {}
    """Variables that move its databases to the given name, among the transcripts.

    A database is opened at the start. So a spare can't be given its session's, and keeps its own.
    """
    mixed: MixedFile | None = None
    rewritten: tuple[File, Callable[[Document], Document]] | None = None
    """A TOML file of settings, and how a sandbox's copy differs from the operator's."""

    def settings(self) -> Iterator[File]:
        return (File(folder, name) for folder in self.folders for name in folder.settings.split())

    def transcripts(self) -> Iterator[File]:
        return (File(one, name) for one in self.folders for name in one.transcripts.split())


def operators_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _emptied(login: Document, table: str, key: str) -> Document:
    return {**login, table: {**login[table], key: ""}} if login.get(table) else login


def _claude_lent(login: Document) -> Document:
    # The file also holds the operator's logins to MCP servers.
    oauth = login.get("claudeAiOauth")
    return {"claudeAiOauth": {**oauth, "refreshToken": ""}} if oauth else {}


def _claude_expiry(login: Document) -> set[float]:
    return {login["claudeAiOauth"]["expiresAt"] / 1000}


def _codex_expiry(login: Document) -> set[float]:
    claims = login["tokens"]["access_token"].split(".")[1]
    return {json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"]}


def _opencode_lent(login: Document) -> Document:
    expiring = (provider for provider, entry in login.items() if entry.get("expires"))
    return {**login, **{provider: {**login[provider], "refresh": ""} for provider in expiring}}


def _opencode_expiry(login: Document) -> set[float]:
    return {entry["expires"] / 1000 for entry in login.values() if entry.get("expires")}


_CLAUDE = Folder(
    ".claude",
    "CLAUDE_CONFIG_DIR",
    settings="CLAUDE.md agents commands hooks output-styles plugins rules settings.json skills",
    # Not `plans`: behind a link, Claude asks for permission to write its own plan.
    transcripts="debug file-history projects session-env sessions shell-snapshots tasks todos",
)
CLAUDE = Belongings(
    (_CLAUDE, Folder(".cache", "XDG_CACHE_HOME", transcripts="claude-cli-nodejs")),
    LoginFile(
        _CLAUDE,
        ".credentials.json",
        _claude_lent,
        _claude_expiry,
        overridden_by=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    ),
    mixed=MixedFile(
        Folder("", "CLAUDE_CONFIG_DIR"),
        ".claude.json",
        ("hasCompletedOnboarding", "mcpServers", "oauthAccount", "primaryApiKey"),
        ("hasTrustDialogAccepted", "mcpServers", "enabledMcpjsonServers", "disabledMcpjsonServers"),
        # Without trust, Claude ignores the repository's allow rules. On a server nobody has ever
        # answered its dialog, and naming the repository in the config says as much.
        {"hasTrustDialogAccepted": True, "hasCompletedOnboarding": True},
    ),
)

_SHARED_SKILLS = Folder(".agents", "", settings="skills")

_CODEX = Folder(
    ".codex",
    "CODEX_HOME",
    settings=".env AGENTS.md AGENTS.override.md agents config.toml hooks.json prompts rules skills",
    # `tmp` holds helper programs, which a spare must keep when its HOME is replaced.
    transcripts="archived_sessions generated_images history.jsonl log memories "
    "session_index.jsonl sessions shell_snapshots tmp",
)
CODEX_CONFIG = File(_CODEX, "config.toml")
CODEX = Belongings(
    (_CODEX, _SHARED_SKILLS),
    LoginFile(
        _CODEX, "auth.json", lambda login: _emptied(login, "tokens", "refresh_token"), _codex_expiry
    ),
    databases={"CODEX_SQLITE_HOME": ""},
)

_GEMINI = Folder(
    ".gemini",
    "GEMINI_CLI_HOME",
    ".gemini",
    settings=".env GEMINI.md agents commands extensions google_accounts.json policies "
    "settings.json skills",
    transcripts="history tmp",
)
# Google's refresh token can be used again and again, so each sandbox refreshes for itself.
GEMINI = Belongings((_GEMINI, _SHARED_SKILLS), LoginFile(_GEMINI, "oauth_creds.json"))

_OPENCODE_DATA = Folder(
    ".local/share/opencode",
    "XDG_DATA_HOME",
    "opencode",
    transcripts="log plans snapshot storage tool-output",
)
_OPENCODE_SETTINGS = Folder(
    ".config/opencode",
    "XDG_CONFIG_HOME",
    "opencode",
    settings="AGENTS.md agent agents command commands config.json node_modules opencode.json "
    "opencode.jsonc package-lock.json package.json plugin plugins skill skills tool tools",
)
OPENCODE = Belongings(
    (
        _OPENCODE_DATA,
        _OPENCODE_SETTINGS,
        Folder(".claude", "", settings="CLAUDE.md skills"),
        _SHARED_SKILLS,
    ),
    LoginFile(
        _OPENCODE_DATA,
        "auth.json",
        _opencode_lent,
        _opencode_expiry,
        renews_at=0,
        needs_prompt=True,
    ),
    databases={"OPENCODE_DB": "opencode.db"},
)
