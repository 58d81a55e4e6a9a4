"""The questions of `laneway init`. A flag answers one, and so does a default if nobody is there."""

import asyncio
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import typer
from pydantic import TypeAdapter, ValidationError

from laneway.agents.git import checkout_around
from laneway.agents.presets import PRESETS, installed
from laneway.cli import output
from laneway.cli.doctor import show
from laneway.cli.doctor.accounts import check_account
from laneway.cli.doctor.diagnosis import FAILURES, diagnose
from laneway.cli.doctor.projects import check_project
from laneway.cli.init import projects
from laneway.cli.init.pairing import first_user
from laneway.config.explain import explain
from laneway.config.load import parse_config
from laneway.config.platforms import DESCRIPTORS
from laneway.config.problems import ConfigError, unknown
from laneway.config.schema import Config
from laneway.config.variables import read_secrets, secrets_file
from laneway.config.writing import literal
from laneway.domain.errors import LanewayError
from laneway.domain.findings import Finding
from laneway.platforms.descriptor import Descriptor, Question
from laneway.platforms.uninstalled import Uninstalled

_A_KEY = re.compile(r"_(KEY|TOKEN)$")


class Interview:
    def __init__(self, path: Path, *, asks: bool, quiet: bool) -> None:
        self.asks = asks
        self.document: dict[str, Any] = {}
        self.secrets: dict[str, str] = {}
        self._path = path
        self._quiet = quiet
        self._typed: dict[str, str] = {}
        """What was typed in view, to offer again at the next try."""
        self._stored = read_secrets(secrets_file(path))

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

        table: dict[str, Any] = {"preset": preset}
        if cwd:
            table["cwd"] = literal(str(cwd.resolve()))
        table["permissions"] = "auto"
        if names := self._keys(preset):
            table["env"] = {name: f"${{{name}}}" for name in names}
        self.document["agents"] = {"coder": table}

    def choose_project(self, given: str | None, setup: str | None, *, check: bool) -> None:
        agent = self.document["agents"]["coder"]
        asks = self.asks and agent["preset"] != "demo" and "cwd" not in agent
        while place := self._place(given, asks=asks):
            if isinstance(place, Path) and not checkout_around(place):
                self._say(
                    "That is no git repository, so all threads will work in the folder itself."
                )
                agent["cwd"] = literal(str(place))
                return
            table = {"path" if isinstance(place, Path) else "url": literal(str(place))}
            token = self._add_forge(table, projects.host_of(place))
            if line := setup or (self.asks and self._ask_setup(projects.likely_setup(place))):
                table["setup"] = literal(line)
            self.document["projects"] = {(name := projects.name_for(place)): table}
            if not check or self._project_works(name, token):
                return
            if not self.asks:
                raise LanewayError("Nothing was written. --no-check skips the check.")
            if self._choose("Then", ["retype", "continue"]) == "continue":
                return
            del self.document["projects"]
            given = None

    def choose_account(self, platform: str | None, api_url: str | None, *, check: bool) -> bool:
        if platform is None and self.asks:
            self._say("\nWhere will you chat? With none, use the terminal and the web console.")
            platform = self._choose("Platform", [*DESCRIPTORS, "none"])
        if platform is None or platform == "none":
            return False
        descriptor = DESCRIPTORS[platform]
        if not descriptor.is_installed:
            raise Uninstalled(descriptor).error
        if api_url and (fault := _fault(descriptor, "api_url", api_url)):
            raise output.UsageError(f"--api-url {fault}.")
        flags = {"api_url": api_url} if api_url else {}
        answers = self._given(descriptor.questions) | flags
        if descriptor.sign_in and descriptor.sign_in.gives not in answers:
            answers |= self._given(descriptor.sign_in.questions)
        if missing := _missing(descriptor, answers):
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
            self._set_account(platform, answers)
            self._show(findings := self._examine(check))
            if all(finding.level != "problem" for finding in findings):
                return True
            if not self.asks:
                raise LanewayError("Nothing was written. --no-check skips the platform's checks.")
            again = self._choose("Then", ["retype", "recheck", "continue"])
            answers = dict(flags) if again == "retype" else answers
            check = check and again != "continue"

    def choose_admins(self, ids: Sequence[str], pairs: bool) -> None:
        (name, table), *_ = self.document["accounts"].items()
        if not ids and pairs:
            sender = first_user(self._config(), name, output.warn if self._quiet else output.say)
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

    def _examine(self, check: bool) -> list[Finding]:
        try:
            config = self._config()
        except ConfigError as error:
            if not self.asks:
                raise
            return [Finding("problem", problem.text) for problem in error.problems]
        (name,) = config.accounts
        return asyncio.run(check_account(config, name)) if check else []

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
                if not question.secret and (fault := _fault(descriptor, question.key, value)):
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

    def _set_account(self, platform: str, answers: Mapping[str, str]) -> None:
        table = {"platform": platform}
        for question in DESCRIPTORS[platform].questions:
            if question.secret:
                self.secrets[question.variable] = answers[question.key]
                table[question.key] = f"${{{question.variable}}}"
            else:
                table[question.key] = literal(answers[question.key])
        if api_url := answers.get("api_url"):
            table["api_url"] = literal(api_url)
        self.document["accounts"] = {platform: table}

    def _config(self) -> Config:
        # What was just typed counts, whatever the environment holds.
        (platform, table), *_ = self.document["accounts"].items()
        questions = DESCRIPTORS[platform].questions
        typed = {one.key: literal(self.secrets[one.variable]) for one in questions if one.secret}
        document = self.document | {"accounts": {platform: table | typed}}
        return parse_config(document, self._path, (), self.secrets)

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

    def _add_forge(self, table: dict[str, str], host: str | None) -> str | None:
        """Gives the token, which opens a private repository, and pull requests."""
        if host is None:
            return None
        variable = "GITHUB_TOKEN" if host == "github.com" else "FORGE_TOKEN"
        is_retry = self.secrets.pop(variable, None) is not None
        token = "" if is_retry else self._look_up(variable)
        if not token and self.asks:
            question = Question(variable, variable)
            token = self._ask(question, ", for pull requests (Enter to use your git login)")
        if token:
            self.secrets[variable], table["token"] = token, f"${{{variable}}}"
            if host != "github.com" and self.asks:
                kind = self._choose("Forge", ["gitea", "forgejo", "github", "other"])
                table |= {} if kind == "other" else {"forge": kind}
        return token or None

    def _ask_setup(self, likely: str) -> str:
        question = f"Command that sets a checkout up ({'- ' if likely else 'Enter '}for none)"
        typed = str(typer.prompt(question, likely, show_default=bool(likely))).strip()
        return "" if typed == "-" else typed

    def _project_works(self, name: str, token: str | None) -> bool:
        # What was just typed counts, whatever the environment holds.
        table = self.document["projects"][name] | ({"token": literal(token)} if token else {})
        document = self.document | {"projects": {name: table}}
        config = parse_config(document, self._path, (), self.secrets)
        self._show(findings := check_project(config.projects[name].named(name)))
        return all(finding.level != "problem" for finding in findings)

    def _keys(self, preset: str) -> list[str]:
        """A key in this shell's environment is kept, since a service won't have it."""
        names = [name for name in PRESETS[preset].variables if _A_KEY.search(name)]
        variables = PRESETS[preset].variables
        found = self._given([Question(name, name) for name in variables])
        if names and self.asks and {*names}.isdisjoint(found):
            question = Question(names[0], names[0])
            if key := self._ask(question, " (Enter if the agent is logged in)"):
                found[names[0]] = key
        self.secrets |= found
        return [*found]

    def _look_up(self, name: str) -> str:
        if value := self._stored.get(name, ""):
            self._say(f"Using {name} from {secrets_file(self._path)}.")
        elif value := os.environ.get(name, "").strip():
            self._say(f"Using {name} from the environment.")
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


def _fault(descriptor: Descriptor, key: str, value: str) -> str | None:
    try:
        TypeAdapter(descriptor.account.model_fields[key].rebuild_annotation()).validate_python(
            value
        )
    except ValidationError as invalid:
        error = invalid.errors()[0]
        error["loc"] = (key,)
        return explain(error).text
    return None


def _missing(descriptor: Descriptor, given: Mapping[str, str]) -> str:
    """The variables that would answer the open questions, in words."""

    def unset(questions: Sequence[Question]) -> str:
        return " and ".join(one.variable for one in questions if one.key not in given)

    sign_in = descriptor.sign_in
    if not sign_in or sign_in.gives in given:
        return unset(descriptor.questions)
    if instead := unset(sign_in.questions):
        last = next(one for one in descriptor.questions if one.key == sign_in.gives)
        others = [one for one in descriptor.questions if one is not last]
        return f"{unset([*others, last])} (or, in its place, {instead})"
    return unset([one for one in descriptor.questions if one.key != sign_in.gives])
