"""`laneway doctor`."""

from __future__ import annotations

import re
import shutil
from dataclasses import asdict
from textwrap import TextWrapper
from typing import TYPE_CHECKING, Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath
from laneway.domain.text import counted

if TYPE_CHECKING:
    from laneway.domain.findings import Finding

_INDENT = " " * 11
_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red", "skipped": None}


def doctor(
    ask: Annotated[
        bool, typer.Option(help="Prove each agent's login with one short prompt, which is billed.")
    ] = True,
    live: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Check only this chat, PLATFORM:ACCOUNT:CHAT: post, edit, react, upload, "
            "download and read there, and then clean up.",
        ),
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Check the accounts, the agents and this machine. Safe beside a running gateway."""
    from laneway.cli.doctor.examination import examine, examine_chat

    if not as_json and output.is_attended():
        slow = "An agent's start" if live is None else "A platform's rate limit"
        output.hint(f"Checking. {slow} can take some seconds.")
    report = examine(config_path, ask=ask) if live is None else examine_chat(config_path, live)
    levels = [finding.level for found in report.findings.values() for finding in found]
    if as_json:
        findings = [
            {"subject": subject, **asdict(finding)}
            for subject, found in report.findings.items()
            for finding in found
        ]
        ok = "problem" not in levels
        output.say_json({"ok": ok, "findings": findings, "sharing": report.sharing})
    else:
        for subject, found in report.findings.items():
            output.say(subject)
            for finding in found:
                show(finding)
        if report.sharing:
            output.say("\n  ".join(["who shares a session", *report.sharing]))
        totals = (counted(levels.count(level), level) for level in ("problem", "warning"))
        output.say(f"\n{', '.join(totals)}.")
    if "problem" in levels:
        raise typer.Exit(output.Exit.FAILED)


def show(finding: Finding) -> None:
    typer.secho(f"  {finding.level:<9}", fg=_COLOURS[finding.level], nl=False)
    lines = [*finding.text.strip().splitlines(), *([f"fix: {finding.fix}"] if finding.fix else [])]
    width = max(40, shutil.get_terminal_size((200, 0)).columns - len(_INDENT))
    # A path, a link or a `command` must stay in one piece, so that it can be pasted.
    lines = [re.sub("`.*?`", lambda found: found[0].replace(" ", "\0"), line) for line in lines]
    wrapper = TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    wrapped = (part for line in lines for part in wrapper.wrap(line))
    output.say(f"\n{_INDENT}".join(wrapped).replace("\0", " "))
