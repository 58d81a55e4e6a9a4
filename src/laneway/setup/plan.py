"""A first config in the making, with its secrets. Whoever asks the questions fills it in."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from laneway.agents.git import checkout_around
from laneway.agents.presets import PRESETS
from laneway.config import writing
from laneway.config.explain import explain
from laneway.config.load import parse_config, trust_own
from laneway.config.platforms import DESCRIPTORS
from laneway.config.schema import Config
from laneway.config.variables import read_secrets, secrets_file
from laneway.config.writing import literal
from laneway.domain.findings import Finding
from laneway.platforms.descriptor import Descriptor
from laneway.setup import projects
from laneway.setup.repositories import check_project

AGENT = "coder"
_A_KEY = re.compile(r"_(KEY|TOKEN)$")


class Plan:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.document: dict[str, Any] = {}
        self.secrets: dict[str, str] = {}
        self.stored = read_secrets(secrets_file(path))
        self._typed: dict[tuple[str, str], dict[str, str]] = {}
        """The secrets of each table, by key."""

    def look_up(self, variable: str) -> str:
        return self.stored.get(variable) or os.environ.get(variable, "").strip()

    def set_agent(self, preset: str, keys: Mapping[str, str], cwd: Path | None = None) -> None:
        """`keys` are kept even if they are in the environment, since a service won't have it."""
        table: dict[str, Any] = {"preset": preset}
        if cwd:
            table["cwd"] = literal(str(cwd.resolve()))
        table["permissions"] = "auto"
        if keys:
            table["env"] = {name: f"${{{name}}}" for name in keys}
        self.secrets |= keys
        self.document["agents"] = {AGENT: table}

    def work_in_if_plain(self, place: Path | str) -> bool:
        """A folder that is no git repository can't be cloned, so all threads work in it."""
        if is_plain := isinstance(place, Path) and not checkout_around(place):
            self.document["agents"][AGENT]["cwd"] = literal(str(place))
        return is_plain

    def set_project(self, place: Path | str, token: str, forge: str | None, setup: str) -> None:
        name = projects.name_for(place)
        table = {"path" if isinstance(place, Path) else "url": literal(str(place))}
        if token and (variable := projects.token_variable(place)):
            self._keep_secret(("projects", name), table, "token", variable, token)
            table |= {"forge": forge} if forge else {}
        if setup:
            table["setup"] = literal(setup)
        self.document["projects"] = {name: table}

    def drop_project(self) -> None:
        for name, table in self.document.pop("projects").items():
            if self._typed.pop(("projects", name), None):
                del self.secrets[table["token"].strip("${}")]

    def set_account(self, platform: str, answers: Mapping[str, str]) -> None:
        """The account has the name of its platform."""
        table = {"platform": platform}
        for one in DESCRIPTORS[platform].questions:
            if one.secret:
                where = ("accounts", platform)
                self._keep_secret(where, table, one.key, one.variable, answers[one.key])
            else:
                table[one.key] = literal(answers[one.key])
        if api_url := answers.get("api_url"):
            table["api_url"] = literal(api_url)
        self.document["accounts"] = {platform: table}

    def set_admins(self, ids: Sequence[str]) -> None:
        (table,) = self.document["accounts"].values()
        table |= {"admins": [*map(literal, ids)], "allow": []}

    def config(self) -> Config:
        """What was just typed counts, whatever the environment holds."""
        document = dict(self.document)
        for (section, name), typed in self._typed.items():
            document[section] = {name: document[section][name] | typed}
        return parse_config(document, self.path, (), self.secrets)

    def check_project(self) -> list[Finding]:
        ((name, table),) = self.config().projects.items()
        return check_project(table.named(name))

    def write(self) -> Config:
        config = writing.create(self.path, self.document, self.secrets)
        trust_own(self.path)
        return config

    def _keep_secret(
        self, where: tuple[str, str], table: dict[str, str], key: str, variable: str, value: str
    ) -> None:
        self.secrets[variable], table[key] = value, f"${{{variable}}}"
        self._typed.setdefault(where, {})[key] = literal(value)


def key_variables(preset: str) -> list[str]:
    """Those of an agent's variables that can stand in for its login, the usual one first."""
    return [name for name in PRESETS[preset].variables if _A_KEY.search(name)]


def fault_in(descriptor: Descriptor, key: str, value: str) -> str | None:
    """Of one answer, in words that follow its name."""
    field = descriptor.account.model_fields[key]
    try:
        TypeAdapter(field.rebuild_annotation()).validate_python(value)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        error["loc"] = (key,)
        return explain(error).text
    return None
