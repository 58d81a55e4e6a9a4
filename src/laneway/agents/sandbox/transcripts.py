"""Where an agent keeps what was said to it, so that each session can have its own copy."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from laneway.agents.sandbox.mounts import Mount

_DATABASES = "databases"


class AgentFolder(Struct, frozen=True):
    """One of the agent's own folders. Only the named parts are private, so logins stay shared."""

    variable: str
    default: str
    """Where the folder is in HOME, if the variable is unset."""
    parts: str
    """Names with spaces between them. One with a suffix is a file, and any other a folder."""

    def path(self, env: Mapping[str, str]) -> Path:
        return Path(env.get(self.variable) or Path(env.get("HOME") or Path.home(), self.default))


class Transcripts(Struct, frozen=True):
    folders: tuple[AgentFolder, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    """These move databases, which lie beside the logins, to the given name in a private folder.

    A database is opened at the start. So a spare can't be given its session's, and keeps its own.
    """

    def environment(self, env: Mapping[str, str], state_dir: Path) -> dict[str, str]:
        moved = {name: str(state_dir / _DATABASES / to) for name, to in self.variables.items()}
        # Error reports and the output of commands go there.
        return {**env, **moved, "TMPDIR": str(state_dir / "tmp")}

    def mounts(self, env: Mapping[str, str], state_dir: Path, store: Path) -> list[Mount]:
        """Makes both ends of each. No agent sees `store` itself, so none can put a link there."""
        store.mkdir(0o700, parents=True, exist_ok=True)
        mounts = []
        for folder in self.folders:
            for part in folder.parts.split():
                target = _made((folder.path(env) / part).resolve())
                mounts.append(Mount("write", target, _made(store / Path(part).name)))
        if self.variables:
            mounts.append(Mount("write", state_dir / _DATABASES, _made(store / _DATABASES)))
        return mounts


def _made(path: Path) -> Path:
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if path.suffix:
            path.touch(0o600)
        else:
            path.mkdir(0o700, exist_ok=True)
    return path


CLAUDE = Transcripts(
    (
        AgentFolder(
            "CLAUDE_CONFIG_DIR",
            ".claude",
            "debug file-history plans projects session-env sessions shell-snapshots tasks todos",
        ),
        AgentFolder("XDG_CACHE_HOME", ".cache", "claude-cli-nodejs"),
    )
)
CODEX = Transcripts(
    (
        AgentFolder(
            "CODEX_HOME",
            ".codex",
            "archived_sessions generated_images history.jsonl log memories session_index.jsonl "
            "sessions shell_snapshots",
        ),
    ),
    {"CODEX_SQLITE_HOME": ""},
)
GEMINI = Transcripts((AgentFolder("GEMINI_CLI_HOME", "", ".gemini/history .gemini/tmp"),))
OPENCODE = Transcripts(
    (
        AgentFolder(
            "XDG_DATA_HOME",
            ".local/share",
            "opencode/log opencode/plans opencode/snapshot opencode/storage opencode/tool-output",
        ),
    ),
    {"OPENCODE_DB": "opencode.db"},
)
