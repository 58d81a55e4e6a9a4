"""All the checks, in order. One that fails hides none of the others."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from laneway.app import platform_for
from laneway.cli.doctor import machine
from laneway.cli.doctor.agents import check_agent
from laneway.cli.doctor.live import check_live
from laneway.cli.doctor.sharing import sharing
from laneway.cli.options import read_config, read_config_offline
from laneway.cli.output import UsageError
from laneway.config.advice import advise
from laneway.config.automation import address_fault
from laneway.config.load import find_config
from laneway.config.platforms import DESCRIPTORS, LABELS, as_typed, parse_address
from laneway.config.problems import ConfigError, Problem
from laneway.config.schema import Config
from laneway.domain.conversation import TERMINAL_PLATFORM
from laneway.domain.findings import Finding
from laneway.platforms.uninstalled import Uninstalled
from laneway.setup.accounts import check_account
from laneway.setup.repositories import check_project, check_workspaces

_AGENTS_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class Report:
    findings: dict[str, list[Finding]]
    sharing: list[str]


def examine(path: Path | None, *, ask: bool) -> Report:
    try:
        config = read_config_offline(path)
    except ConfigError as error:
        faults = [_from_config(problem, error.path) for problem in error.problems]
        return Report({"config": faults}, [])
    try:
        config, unset = read_config(path), []
    except ConfigError as error:
        unset = [*error.problems]

    if source := find_config(path):
        faults = [_from_config(problem, source) for problem in unset]
        about = faults or [Finding("ok", f"{source} is valid")]
    else:
        about = [Finding("warning", "there is none, so the defaults apply", "Run `laneway init`.")]
    # Advice without a key is about the secrets file's mode, which `machine.files` reports.
    about += [
        Finding("warning", *_fault_and_fix(advice)) for advice in advise(config) if advice.key
    ]

    database, pairings = machine.database(config)
    findings = {
        "config": about,
        **asyncio.run(_try_out(config, {one.key[:2] for one in unset}, ask)),
        "git": machine.git(config),
        "sandbox": machine.sandbox(config, pairings),
        "database": database,
        "disk": machine.disk(config),
        "workspaces": check_workspaces(config),
        "files": machine.files(config),
    }
    findings = {subject: found for subject, found in findings.items() if found}
    return Report(findings, sharing(config, pairings))


def examine_chat(path: Path | None, typed: str) -> Report:
    """Only the account at that address needs its secrets."""
    config = read_config_offline(path)
    try:
        address = parse_address(typed)
    except ValueError as error:
        raise UsageError(f"--live {error}.") from None
    if address.platform == TERMINAL_PLATFORM:
        raise UsageError("--live checks a chat platform. For the terminal, try `laneway ask`.")
    if fault := address_fault(config, address):
        raise UsageError(f"--live: {Problem((), fault)}")
    try:
        read_config(path, "agents")
    except ConfigError as error:
        if unset := [one for one in error.problems if one.key[:2] == ("accounts", address.account)]:
            raise ConfigError(error.path, unset) from None
    if not (descriptor := DESCRIPTORS[address.platform]).is_installed:
        raise Uninstalled(descriptor).error
    return Report({f"chat {as_typed(address)}": asyncio.run(check_live(config, address))}, [])


async def _try_out(config: Config, unset: set[object], ask: bool) -> dict[str, list[Finding]]:
    slots = asyncio.Semaphore(_AGENTS_AT_ONCE)

    async def agent(name: str) -> list[Finding]:
        async with slots:
            return await check_agent(config, name, ask=ask)

    async def check_its_account(name: str) -> list[Finding]:
        account = config.accounts[name]
        adapter = platform_for(name, account, config.state_dir)
        return await check_account(adapter, LABELS[account.platform])

    checks = {
        f"account {name}": check_its_account(name)
        for name in config.accounts
        if ("accounts", name) not in unset
    }
    checks |= {
        f"project {name}": asyncio.to_thread(check_project, project.named(name))
        for name, project in config.projects.items()
        if ("projects", name) not in unset
    }
    checks |= {f"agent {n}": agent(n) for n in config.agents_here if ("agents", n) not in unset}
    return dict(zip(checks, await asyncio.gather(*checks.values()), strict=True))


def _from_config(problem: Problem, path: Path) -> Finding:
    text, fix = _fault_and_fix(problem)
    return Finding("problem", text, fix or f"Correct {path}.")


def _fault_and_fix(problem: Problem) -> tuple[str, str]:
    text, _, fix = str(problem).partition(". ")
    return text.removesuffix("."), fix
