"""All the checks, in order. One that fails hides none of the others."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from laneway.cli.doctor import machine
from laneway.cli.doctor.accounts import check_account
from laneway.cli.doctor.agents import check_agent
from laneway.cli.doctor.sharing import sharing
from laneway.cli.options import read_config, read_config_offline
from laneway.config.advice import advise
from laneway.config.load import find_config
from laneway.config.problems import ConfigError, Problem
from laneway.config.schema import Config
from laneway.domain.findings import Finding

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
        about = [_from_config(one, source) for one in unset] or [
            Finding("ok", f"{source} is valid")
        ]
    else:
        about = [Finding("warning", "there is none, so the defaults apply", "Run `laneway init`.")]
    # The check of the files says that one itself.
    about += [Finding("warning", *_parted(advice)) for advice in advise(config) if advice.key]

    database, pairings = machine.database(config)
    findings = {
        "config": about,
        **asyncio.run(_try_out(config, {one.key[:2] for one in unset}, ask)),
        "git": machine.git(config),
        "sandbox": machine.sandbox(config, pairings),
        "database": database,
        "disk": machine.disk(config),
        "files": [*machine.files(config)],
    }
    return Report(
        {name: found for name, found in findings.items() if found}, sharing(config, pairings)
    )


async def _try_out(config: Config, unset: set[object], ask: bool) -> dict[str, list[Finding]]:
    places = asyncio.Semaphore(_AGENTS_AT_ONCE)

    async def agent(name: str) -> list[Finding]:
        async with places:
            return await check_agent(config, name, ask=ask)

    checks = {
        f"account {name}": check_account(name, account)
        for name, account in config.accounts.items()
        if ("accounts", name) not in unset
    }
    checks |= {f"agent {n}": agent(n) for n in config.agents_here if ("agents", n) not in unset}
    return dict(zip(checks, await asyncio.gather(*checks.values()), strict=True))


def _from_config(problem: Problem, path: Path) -> Finding:
    text, fix = _parted(problem)
    return Finding("problem", text, fix or f"Correct {path}.")


def _parted(problem: Problem) -> tuple[str, str]:
    """A config's problem is a fault, and then a sentence that mends it."""
    text, _, fix = str(problem).partition(". ")
    return text.removesuffix("."), fix
