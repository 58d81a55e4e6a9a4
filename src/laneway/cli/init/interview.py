"""The questions of `laneway init`. A flag answers one, and so does a default if nobody is there."""

import asyncio
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import typer

from laneway.agents.presets import PRESETS, installed
from laneway.cli import output
from laneway.cli.doctor import show
from laneway.cli.doctor.accounts import check_account
from laneway.cli.init.pairing import first_user
from laneway.config.load import parse_config
from laneway.config.problems import ConfigError, unknown
from laneway.config.schema import AnyAccount
from laneway.config.variables import read_secrets, secrets_file
from laneway.config.writing import TOKEN_VARIABLES, literal
from laneway.domain.errors import LanewayError
from laneway.domain.findings import Finding

_HOW_TO_GET_A_BOT = {
    "telegram": "Send /newbot to https://t.me/BotFather. It answers with the bot's token.",
    "slack": (
        "1. At https://api.slack.com/apps, choose Create New App, From a manifest, and paste\n"
        f"   {files('laneway') / 'platforms/slack/manifest.yaml'}\n"
        "2. Under OAuth & Permissions, install it. That gives the bot token, xoxb-...\n"
        "3. Under Basic Information, make an app-level token with connections:write, xapp-..."
    ),
    "discord": (
        "1. At https://discord.com/developers/applications, choose New Application.\n"
        "2. On its Bot page, switch on Message Content Intent, and press Reset Token."
    ),
}
_A_KEY = re.compile(r"_(KEY|TOKEN)$")


class Interview:
    def __init__(self, path: Path, *, asks: bool, quiet: bool) -> None:
        self.asks = asks
        self.document: dict[str, Any] = {}
        self.secrets: dict[str, str] = {}
        self._path = path
        self._quiet = quiet
        self._stored = read_secrets(secrets_file(path))

    def choose_agent(self, preset: str | None, cwd: Path | None) -> None:
        found = installed()
        if preset is None:
            self._say(f"Agents found on PATH: {', '.join(found) or 'none'}.")
            choices = found or ["demo"]
            preset = self._choose("Agent", choices) if len(choices) > 1 else choices[0]
        if preset == "demo":
            self._say("The demo agent, which has no model, answers until you install one:")
            for name, real in PRESETS.items():
                if real.package:
                    self._say(f"  {name:<9} npm install -g {real.package}")
        elif preset not in found:
            output.warn(f"warning: install it with `npm install -g {PRESETS[preset].package}`.")

        table: dict[str, Any] = {"preset": preset}
        if folder := self._folder(cwd, asks=self.asks and preset != "demo"):
            table["cwd"] = literal(str(folder))
        table["permissions"] = "ask"
        if names := self._keys(preset):
            table["env"] = {name: f"${{{name}}}" for name in names}
        self.document["agents"] = {"coder": table}

    def choose_account(self, platform: str | None, api_url: str | None, *, check: bool) -> bool:
        if platform is None and self.asks:
            self._say("\nWhere will you chat? With none, use the terminal and the web console.")
            platform = self._choose("Platform", [*TOKEN_VARIABLES, "none"])
        if platform is None or platform == "none":
            return False
        variables = TOKEN_VARIABLES[platform]
        table = {"platform": platform} | {key: f"${{{name}}}" for key, name in variables.items()}
        if api_url:
            table["api_url"] = literal(api_url)
        self.document["accounts"] = {platform: table}

        missing = [name for name in variables.values() if not self._take(name)]
        if missing and not self.asks:
            raise output.UsageError(
                f"--platform {platform} needs {' and '.join(missing)} to be set."
            )
        if missing:
            self._say(_HOW_TO_GET_A_BOT[platform])
        while True:
            for name in missing:
                self.secrets[name] = self._ask_secret(name)
            if self._passes(check):
                return True
            if not self.asks:
                raise LanewayError("Nothing was written. --no-check skips the platform's checks.")
            again = self._choose("Then", ["retype", "recheck", "continue"])
            missing = [*variables.values()] if again == "retype" else []
            check = check and again != "continue"

    def choose_admins(self, ids: Sequence[str], pairs: bool) -> None:
        (name, table), *_ = self.document["accounts"].items()
        if not ids and pairs:
            sender = first_user(name, self._account(), output.warn if self._quiet else output.say)
            ids = [sender] if sender else []
        table |= {"admins": [*map(literal, ids)], "allow": []}

    def say_what_is_next(self, config_path: Path | None) -> None:
        laneway = "laneway"
        if Path(sys.argv[0]).name == laneway and not shutil.which(laneway):
            laneway = shlex.quote(min(sys.argv[0], f"./{os.path.relpath(sys.argv[0])}", key=len))
        option = f" --config {shlex.quote(str(config_path))}" if config_path else ""
        accounts = self.document.get("accounts", {})
        steps = [("doctor", "checks the agent's login, and all the rest")]
        if accounts:
            steps.append(("serve", "starts the bot; then send it a direct message"))
        else:
            steps.append(("chat", "talks to the agent here"))
        if any(not table["admins"] for table in accounts.values()):
            steps.append(("pair CODE", "lets you in, with the code that the bot gives you"))
        output.say("\nNext:")
        output.say_table([("", f"{laneway} {step}{option}", f"# {does}") for step, does in steps])

    def _passes(self, check: bool) -> bool:
        try:
            account = self._account()
        except ConfigError as error:
            if not self.asks or any(problem.key[-1] == "api_url" for problem in error.problems):
                raise
            findings = [Finding("problem", problem.text) for problem in error.problems]
        else:
            findings = asyncio.run(check_account(account.platform, account)) if check else []
        for finding in findings:
            if not self._quiet:
                show(finding)
            elif finding.level != "ok":
                output.warn(f"{finding.level}: {finding.text}. {finding.fix}")
        return all(finding.level != "problem" for finding in findings)

    def _account(self) -> AnyAccount:
        # What was just typed counts, whatever the environment holds.
        (platform, table), *_ = self.document["accounts"].items()
        typed = {
            key: literal(self.secrets[name]) for key, name in TOKEN_VARIABLES[platform].items()
        }
        document = self.document | {"accounts": {platform: table | typed}}
        return parse_config(document, self._path, (), self.secrets).accounts[platform]

    def _folder(self, given: Path | None, *, asks: bool) -> Path | None:
        if given and not given.is_dir():
            raise output.UsageError(f"--cwd: there is no folder {given}.")
        while asks and not given:
            question = "Project folder (Enter: an empty one for each session)"
            if not (typed := typer.prompt(question, default="", show_default=False).strip()):
                return None
            if (folder := Path(os.path.expanduser(typed))).is_dir():  # noqa: PTH111
                given = folder
            else:
                self._say(f"There is no folder {folder}.")
        return given and given.resolve()

    def _keys(self, preset: str) -> list[str]:
        """A key in this shell's environment is kept, since a service won't have it."""
        names = [name for name in PRESETS[preset].variables if _A_KEY.search(name)]
        found = [name for name in PRESETS[preset].variables if self._take(name)]
        asks = names and self.asks and {*names}.isdisjoint(found)
        if asks and (key := self._ask_secret(names[0], " (Enter if the agent is logged in)")):
            self.secrets[names[0]] = key
            found.append(names[0])
        return found

    def _take(self, name: str) -> bool:
        if value := self._stored.get(name):
            self._say(f"Using {name} from {secrets_file(self._path)}.")
        elif value := os.environ.get(name, "").strip():
            self._say(f"Using {name} from the environment.")
        if value:
            self.secrets[name] = value
        return bool(value)

    def _ask_secret(self, name: str, optional: str = "") -> str:
        question, default = f"{name}{optional}, not shown", "" if optional else None
        return str(typer.prompt(question, default, hide_input=True, show_default=False)).strip()

    def _choose(self, what: str, choices: Sequence[str]) -> str:
        while self.asks:
            typed = typer.prompt(f"{what} ({', '.join(choices)})", choices[0]).strip().lower()
            matches = [choice for choice in choices if choice.startswith(typed)]
            if len(matches) == 1:
                return matches[0]
            self._say(f"  {unknown('choice', typed, choices)}")
        return choices[0]

    def _say(self, text: str) -> None:
        if not self._quiet:
            output.say(text)
