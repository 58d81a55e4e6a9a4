"""What an agent's sandbox opens, and what it keeps from the agent that the operator may expect."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from laneway.agents import documents
from laneway.agents.belongings import operators_home
from laneway.agents.build import why_auto_asks
from laneway.agents.launch import Launch, Launcher
from laneway.agents.presets import preset_for
from laneway.agents.program import PROXY_VARIABLE, settings_of
from laneway.agents.sandbox.enter import can_limit_root
from laneway.agents.sandbox.grants import Grants
from laneway.agents.spec import AgentSpec
from laneway.domain.findings import Finding
from laneway.domain.hosts import Host

# What commands look for in a home, to log in to hosts and registries.
_TOOLS_SETTINGS = (
    *(".aws", ".cargo/config.toml", ".config/gcloud", ".config/gh", ".config/pip", ".config/uv"),
    *(".docker", ".git-credentials", ".gitconfig", ".gradle", ".kube", ".m2", ".netrc", ".npmrc"),
    ".ssh",
)
_PATH = re.compile(r"(?:^|(?<=[\s=\"']))~?/[^\s\"':]+")
_SAY_MISSING = 'while IFS= read -r path; do [ -e "$path" ] || printf "%s\\n" "$path"; done'


def check_reach(spec: AgentSpec, launcher: Launcher, shared: tuple[Path, ...]) -> list[Finding]:
    """This blocks for a moment."""
    findings = []
    if spec.permissions == "auto" and (cause := why_auto_asks(spec, launcher, shared)):
        fix = 'Change that, or set permissions to "ask" or "allow".'
        findings.append(Finding("warning", f'"auto" acts as "ask", because {cause}', fix))
    if not launcher.confines:
        return findings

    grants = Grants(spec, preset_for(spec), shared)
    home, hosts, named = operators_home(grants.env), grants.hosts(), _named_by_settings(grants)
    paths = {
        home / path[2:] if path.startswith("~") else Path(path)
        for text in named
        for path in _PATH.findall(text)
    }
    usual = {home / name for name in _TOOLS_SETTINGS}
    try:
        absent = _absent(paths | usual, grants, launcher)
    except (OSError, subprocess.SubprocessError) as error:
        text, _, fix = f"its sandbox can't be built: {error}".partition(". ")
        return [*findings, Finding("problem", text, fix or "Correct its `read` or `write`.")]
    wanted = {host for text in named if (host := documents.host_of(text))}
    closed = {host.as_pattern() for host in wanted if not any(one.opens(host) for one in hosts)}

    if hosts:
        reached = _listed(host.as_pattern() for host in hosts)
        findings.append(Finding("ok", f"of the network it reaches only {reached}"))
    else:
        fix = "If it needs a model or another host, add that to its `hosts`."
        findings.append(Finding("warning" if spec.command else "ok", "it reaches no host", fix))
    if lost := absent - paths:
        findings.append(Finding("ok", f"it can't see {_listed(lost)}, unless `read` lists them"))
    if lost := absent & paths:
        text = f"its settings name {_listed(lost)}, which it can't see"
        findings.append(Finding("warning", text, "Add what it needs to its `read` or `write`."))
    if closed:
        text = f"its settings name {_listed(closed)}, which it can't reach"
        findings.append(Finding("warning", text, "Add what it needs to its `hosts`."))
    if os.geteuid() == 0 and not can_limit_root():
        text = "`max_processes` doesn't hold for root before Linux 6.14"
        findings.append(Finding("warning", text, "Run laneway as a user of its own."))
    return findings


def _named_by_settings(grants: Grants) -> list[str]:
    belongings = grants.preset.belongings
    replaced = {"HOME", "PATH", "TMPDIR", *(folder.variable for folder in belongings.folders)}
    env = {
        name: value
        for name, value in grants.env.items()
        if name not in replaced and not PROXY_VARIABLE.fullmatch(name)
    }
    settings = [env, *settings_of(grants.preset, grants.env)]
    if belongings.mixed:
        settings.append(belongings.mixed.settings(grants.env))
    texts = [text for key, text in documents.pairs(*settings) if key != "$schema"]
    return [*texts, *(grants.spec.command or ())]


def _absent(paths: Iterable[Path], grants: Grants, launcher: Launcher) -> set[Path]:
    """Those that exist on the machine, but not in the agent's sandbox."""
    # The agent's command is there only to bring its toolchain along.
    command = ("/bin/sh", "-c", _SAY_MISSING, *(grants.spec.command or ()))
    launch = Launch(command, Path("/"), {"PATH": grants.env.get("PATH", "")}, (*grants.mounts(),))
    asked = "".join(f"{path}\n" for path in paths if os.path.exists(path))  # noqa: PTH110
    done = subprocess.run(
        launcher.command_line(launch), input=asked, capture_output=True, text=True, timeout=30
    )
    return set(map(Path, done.stdout.splitlines()))


def _listed(things: Iterable[Path | Host]) -> str:
    return ", ".join(sorted(set(map(str, things))))
