"""The questions of `laneway init`. A flag answers one, and so does a default if nobody is there."""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from laneway.agents.presets import PRESETS, installed
from laneway.app import platform_for
from laneway.cli import output
from laneway.cli.doctor import show
from laneway.cli.init.pairing import first_user
from laneway.config.platforms import DESCRIPTORS
from laneway.config.problems import ConfigError, unknown
from laneway.config.variables import secrets_file
from laneway.domain.errors import LanewayError
from laneway.domain.findings import Finding
from laneway.platforms.descriptor import Descriptor, Question
from laneway.platforms.uninstalled import Uninstalled
from laneway.setup import projects
from laneway.setup.accounts import check_account
from laneway.setup.diagnosis import FAILURES, diagnose
from laneway.setup.plan import AGENT, Plan, fault_in, key_variables


class Interview:
    def __init__(self, path: Path, *, asks: bool, quiet: bool) -> None:
        self.asks = asks
        self.plan = Plan(path)
        self._quiet = quiet
        self._typed: dict[str, str] = {}
        """What was typed in view, to offer again at the next try."""

    def choose_agent(self, preset: str | None, cwd: Path | None) -> None:
        if cwd and not cwd.is_dir():
            raise output.UsageError(f"--cwd: there is no folder {cwd}.")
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

        self.plan.set_agent(preset, self._keys(preset), cwd)

    def choose_project(self, given: str | None, setup: str | None, *, check: bool) -> None:
        plan, is_retry = self.plan, False
        agent = plan.document["agents"][AGENT]
        asks = self.asks and agent["preset"] != "demo" and "cwd" not in agent
        while place := self._place(given, asks=asks):
            if plan.work_in_if_plain(place):
                self._say(
                    "That is no git repository, so all threads will work in the folder itself."
                )
                return
            token, forge = self._forge_of(place, is_retry=is_retry)
            line = setup or (self._ask_setup(projects.likely_setup(place)) if self.asks else "")
            plan.set_project(place, token, forge, line)
            self._show(findings := plan.check_project() if check else [])
            if all(finding.level != "problem" for finding in findings):
                return
            if not self.asks:
                raise LanewayError("Nothing was written. --no-check skips the check.")
            if self._choose("Then", ["retype", "continue"]) == "continue":
                return
            plan.drop_project()
            given, is_retry = None, is_retry or bool(token)

    def choose_account(self, platform: str | None, api_url: str | None, *, check: bool) -> bool:
        if platform is None and self.asks:
            self._say("\nWhere will you chat? With none, use the terminal and the web console.")
            platform = self._choose("Platform", [*DESCRIPTORS, "none"])
        if platform is None or platform == "none":
            return False
        descriptor = DESCRIPTORS[platform]
        if not descriptor.is_installed:
            raise Uninstalled(descriptor).error
        if api_url and (fault := fault_in(descriptor, "api_url", api_url)):
            raise output.UsageError(f"--api-url {fault}.")
        flags = {"api_url": api_url} if api_url else {}
        answers = self._given(descriptor.questions) | flags
        if descriptor.sign_in and descriptor.sign_in.gives not in answers:
            answers |= self._given(descriptor.sign_in.questions)
        if missing := descriptor.missing(answers):
            if not self.asks:
                raise output.UsageError(f"--platform {platform} needs {missing} to be set.")
            self._say(descriptor.guide)

        while True:
            if problem := self._complete(descriptor, answers):
                self._show([problem])
                if not self.asks:
                    raise LanewayError("Nothing was written.")
                answers = dict(flags)
                continue
            self.plan.set_account(platform, answers)
            self._show(findings := self._examine(check))
            if all(finding.level != "problem" for finding in findings):
                return True
            if not self.asks:
                raise LanewayError("Nothing was written. --no-check skips the platform's checks.")
            again = self._choose("Then", ["retype", "recheck", "continue"])
            answers = dict(flags) if again == "retype" else answers
            check = check and again != "continue"

    def choose_admins(self, ids: Sequence[str], pairs: bool) -> None:
        (name,) = self.plan.document["accounts"]
        if not ids and pairs:
            sender = first_user(
                self.plan.config(), name, output.warn if self._quiet else output.say
            )
            ids = [sender] if sender else []
        self.plan.set_admins(ids)

    def say_what_is_next(self, config_path: Path | None) -> None:
        laneway = "laneway"
        if Path(sys.argv[0]).name == laneway and not shutil.which(laneway):
            laneway = shlex.quote(min(sys.argv[0], f"./{os.path.relpath(sys.argv[0])}", key=len))
        option = f" --config {shlex.quote(str(config_path))}" if config_path else ""
        accounts = self.plan.document.get("accounts", {})
        steps = [("doctor", "checks the agent's login, and all the rest")]
        if accounts:
            steps.append(("serve", "starts the bot; then send it a direct message"))
        else:
            steps.append(("chat", "talks to the agent here"))
        if any(not table["admins"] for table in accounts.values()):
            steps.append(("pair CODE", "lets you in, with the code that the bot gives you"))
        output.say("\nNext:")
        output.say_table([("", f"{laneway} {step}{option}", f"# {does}") for step, does in steps])

    def _examine(self, check: bool) -> list[Finding]:
        try:
            config = self.plan.config()
        except ConfigError as error:
            if not self.asks:
                raise
            return [Finding("problem", problem.text) for problem in error.problems]
        if not check:
            return []
        ((name, account),) = config.accounts.items()
        adapter = platform_for(name, account, config.state_dir)
        return asyncio.run(check_account(adapter, DESCRIPTORS[account.platform].label))

    def _show(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            if not self._quiet:
                show(finding)
            elif finding.level != "ok":
                output.warn(f"{finding.level}: {finding.text}. {finding.fix}")

    def _given(self, questions: Sequence[Question]) -> dict[str, str]:
        return {one.key: value for one in questions if (value := self._look_up(one.variable))}

    def _complete(self, descriptor: Descriptor, answers: dict[str, str]) -> Finding | None:
        """Ask for what is missing, and then sign in if need be. Gives what went wrong."""
        sign_in = descriptor.sign_in
        for question in descriptor.questions:
            if not sign_in or question.key != sign_in.gives:
                value = answers[question.key] = answers.get(question.key) or self._ask(question)
                # Checked at once, because a password may be sent to where this one points.
                if not question.secret and (fault := fault_in(descriptor, question.key, value)):
                    return Finding("problem", f"{question.variable} {fault}")
            elif all(one.key not in answers for one in (question, *sign_in.questions)) and (
                typed := self._ask(question, " (Enter to sign in with a password)")
            ):
                answers[question.key] = typed
        if sign_in and sign_in.gives not in answers:
            more = {one.key: answers.get(one.key) or self._ask(one) for one in sign_in.questions}
            try:
                answers |= asyncio.run(sign_in.run(answers | more))
            except FAILURES as error:
                return diagnose(error, descriptor.label)
        return None

    def _place(self, given: str | None, *, asks: bool) -> Path | str | None:
        question = "Project: a repository's URL, or a folder (Enter for none)"
        while typed := given or (asks and typer.prompt(question, "", show_default=False).strip()):
            try:
                return projects.locate(typed)
            except ValueError as error:
                if given:
                    raise output.UsageError(f"--project: {error}") from None
                self._say(str(error))
        return None

    def _forge_of(self, place: Path | str, *, is_retry: bool) -> tuple[str, str | None]:
        """Its token, which opens a private repository and pull requests, and its kind."""
        if (variable := projects.token_variable(place)) is None:
            return "", None
        token = "" if is_retry else self._look_up(variable)
        if not token and self.asks:
            question = Question(variable, variable)
            token = self._ask(question, ", for pull requests (Enter to use your git login)")
        if token and self.asks and projects.host_of(place) != "github.com":
            kind = self._choose("Forge", ["gitea", "forgejo", "github", "other"])
            return token, None if kind == "other" else kind
        return token, None

    def _ask_setup(self, likely: str) -> str:
        question = f"Command that sets a checkout up ({'- ' if likely else 'Enter '}for none)"
        typed = str(typer.prompt(question, likely, show_default=bool(likely))).strip()
        return "" if typed == "-" else typed

    def _keys(self, preset: str) -> dict[str, str]:
        names = key_variables(preset)
        variables = PRESETS[preset].variables
        found = self._given([Question(name, name) for name in variables])
        if names and self.asks and {*names}.isdisjoint(found):
            question = Question(names[0], names[0])
            if key := self._ask(question, " (Enter if the agent is logged in)"):
                found[names[0]] = key
        return found

    def _look_up(self, name: str) -> str:
        if value := self.plan.look_up(name):
            where = secrets_file(self.plan.path) if name in self.plan.stored else "the environment"
            self._say(f"Using {name} from {where}.")
        return value

    def _ask(self, question: Question, optional: str = "") -> str:
        text = question.variable + optional + (", not shown" if question.secret else "")
        if question.secret:
            default = "" if optional else None
            return str(typer.prompt(text, default, hide_input=True, show_default=False)).strip()
        typed = self._typed[text] = str(typer.prompt(text, self._typed.get(text))).strip()
        return typed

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
