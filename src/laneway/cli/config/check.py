"""`laneway config check`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, read_config
from laneway.config.problems import ConfigError, Problem, dotted
from laneway.domain.errors import AgentError

if TYPE_CHECKING:
    from laneway.config.schema import Config


def check(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Check the config, without connecting to anything."""
    from laneway.config.advice import advise
    from laneway.config.load import find_config

    path = find_config(config_path)
    try:
        config = read_config(config_path)
    except ConfigError as error:
        if as_json:
            output.say_json({"ok": False, "path": str(path), "problems": _listed(error.problems)})
        raise

    warnings = [*_missing_programs(config), *advise(config)]
    accounts = {name: account.platform for name, account in config.accounts.items()}
    if as_json:
        output.say_json(
            {
                "ok": True,
                "path": path and str(path),
                "problems": [],
                "warnings": _listed(warnings),
                "state_dir": str(config.state_dir),
                "agents": list(config.agents),
                "accounts": accounts,
            }
        )
        return
    output.say(f"{path} is valid." if path else "No laneway.toml was found, so the defaults apply.")
    output.say_table(
        [
            ("state", config.state_dir),
            ("agents", ", ".join(config.agents)),
            ("accounts", ", ".join(f"{name} ({on})" for name, on in accounts.items()) or "none"),
        ]
    )
    for warning in warnings:
        output.warn(f"warning: {warning}")


def _missing_programs(config: Config) -> Iterator[Problem]:
    from laneway.agents.presets import preset_for
    from laneway.agents.program import program_for
    from laneway.app import agent_spec

    for name, agent in config.agents.items():
        spec = agent_spec(name, agent)
        try:
            program_for(spec, preset_for(spec))
        except AgentError as error:
            yield Problem(("agents", name), str(error))


def _listed(problems: Sequence[Problem]) -> list[dict[str, str]]:
    return [{"key": dotted(problem.key), "text": problem.text} for problem in problems]
