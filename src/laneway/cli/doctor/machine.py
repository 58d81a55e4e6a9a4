"""What laneway needs of the machine. Looking creates no state."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from laneway.agents.git import checkout_around
from laneway.cli.options import existing_state
from laneway.config.load import read_document
from laneway.config.schema import Config
from laneway.config.showing import MASK, shown
from laneway.config.variables import secrets_file
from laneway.domain.errors import DamagedStoreError, LanewayError
from laneway.domain.findings import Finding
from laneway.isolation import check_sandbox
from laneway.store.chats import pairing
from laneway.store.chats.pairing import Pairing
from laneway.store.upkeep import integrity

_OLDEST_GIT = (2, 32)
_TOO_LITTLE, _LITTLE = 100 * 10**6, 2 * 10**9


def git(config: Config) -> list[Finding]:
    agents = (config.agents[name] for name in config.agents_here)
    needed = any(a.cwd and a.workspace == "worktree" and checkout_around(a.cwd) for a in agents)
    needed |= bool(config.projects)
    try:
        said = subprocess.run(["git", "--version"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        said = b""
    version = tuple(map(int, re.findall(rb"\d+", said)[:2]))
    have = f"git {'.'.join(map(str, version))} is installed" if version else "git isn't installed"
    if version >= _OLDEST_GIT:
        return [Finding("ok", have)]
    if not version:
        text = f"{have}, so no agent can have a clone, or ask to edit a file"
        fix = "Install git 2.32 or later."
    else:
        text = f"{have}, and a clone for each lane needs 2.32 or later"
        fix = 'Install a recent git, or set workspace = "shared" for agents in a repository.'
    return [Finding("problem" if needed else "warning", text, fix)]


def sandbox(config: Config, pairings: Sequence[Pairing]) -> list[Finding]:
    findings = []
    bare = [name for name in config.agents_here if config.agents[name].sandbox == "none"]
    if exposure := check_sandbox(config, pairings):
        findings.append(
            Finding("problem" if exposure.refused else "warning", exposure.fault, exposure.fixes)
        )
    elif len(bare) < len(config.agents_here):
        findings.append(Finding("ok", "bubblewrap works"))
    if bare:
        text = f"{', '.join(bare)} can read laneway's tokens and every session"
        findings.append(Finding("warning", text, 'Remove sandbox = "none" if that is not meant.'))
    return findings


def database(config: Config) -> tuple[list[Finding], list[Pairing]]:
    kind = "PostgreSQL" if config.database else "SQLite"
    try:
        with existing_state(config) as tx:
            if tx is None:
                return [Finding("ok", "there is none yet; the first start makes it")], []
            integrity.verify(tx, bool(config.database))
            pairings = pairing.listing(tx)
    except DamagedStoreError as error:
        fix = "Stop the gateway, and put a backup in its place with `laneway db restore`."
        return [Finding("problem", f"it is damaged: {error.finding}", fix)], []
    except LanewayError as error:
        text, _, advice = str(error).partition(". ")
        fix = "Check that the server runs, and the `database` URL."
        if not config.database:
            fix = "Check the file's owner, and the room on its disk."
        return [Finding("problem", text, advice or fix)], []
    return [Finding("ok", f"{kind} answers, and is current and undamaged")], pairings


def disk(config: Config) -> list[Finding]:
    state = config.state_dir
    nearest = next(path for path in (state, *state.parents) if os.path.exists(path))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        fix = "Set state_dir to a folder of your own."
        return [Finding("problem", f"{nearest} is not a folder that you can write in", fix)]
    free = shutil.disk_usage(nearest).free
    text = f"{free / 10**9:,.1f} GB free for {state}"
    if free >= _LITTLE:
        return [Finding("ok", text)]
    fix = "Make room. `laneway db stats` shows what laneway holds."
    return [Finding("problem" if free < _TOO_LITTLE else "warning", text, fix)]


def files(config: Config) -> list[Finding]:
    faults = []
    guarded = [(config.state_dir, 0o077, "700", "can look into")]
    if source := config.source:
        guarded.append((secrets_file(source), 0o077, "600", "can read"))
        if _holds_secrets(config, source):
            guarded.append((source, 0o066, "600", "can read the secrets in"))
        else:
            guarded.append((source, 0o002, "go-w", "can change"))
    for path, bits, mode, power in guarded:
        if os.access(path, os.F_OK) and path.stat().st_mode & bits:
            fix = f"chmod {mode} {shlex.quote(str(path))}"
            faults.append(Finding("problem", f"other users {power} {path}", fix))
    return faults or [Finding("ok", "no other user can reach the secrets or the state")]


def _holds_secrets(config: Config, source: Path) -> bool:
    """An agent's `env` is left out, since most of what it holds is no secret."""
    if not source.exists():
        return False
    visible = shown(config, read_document(source))
    return MASK in str({name: value for name, value in visible.items() if name != "agents"})
