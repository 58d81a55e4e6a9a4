"""A first config for a gateway that has none, as `laneway init` makes it."""

import asyncio
import json
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import Field

from laneway.agents.presets import PRESETS, installed
from laneway.config import writing
from laneway.config.editing import Draft
from laneway.config.load import find_config, path_for_config
from laneway.config.platforms import DESCRIPTORS
from laneway.config.problems import ConfigError, unknown
from laneway.config.schema import Config
from laneway.config.text import read_text
from laneway.domain.errors import LanewayError
from laneway.domain.findings import Finding
from laneway.domain.projects import ForgeKind
from laneway.platforms.descriptor import Descriptor, Question
from laneway.platforms.uninstalled import Uninstalled
from laneway.runtime.gateway import Gateway
from laneway.setup import projects
from laneway.setup.accounts import check_account
from laneway.setup.diagnosis import FAILURES, diagnose
from laneway.setup.plan import Plan, fault_in, key_variables
from laneway.store.chats import pairing
from laneway.web.api.common import Body, Here, Id
from laneway.web.api.pairings import NO_SUCH_CODE, Acceptance

router = APIRouter(prefix="/api/setup", tags=["setup"])

Line = Annotated[str, Field(max_length=4000, pattern=r"^[^\x00-\x1f\x7f]*$")]


@dataclass(frozen=True, slots=True)
class AgentOffer:
    preset: str
    key: str | None
    """The variable that can stand in for its login."""


@dataclass(frozen=True, slots=True)
class Asked:
    key: str
    variable: str
    secret: bool
    required: bool


@dataclass(frozen=True, slots=True)
class PlatformOffer:
    name: str
    label: str
    guide: str
    questions: list[Asked]


@dataclass(frozen=True, slots=True)
class Offer:
    needed: bool
    """Whether this gateway has no config."""
    path: str
    agents: list[AgentOffer]
    to_install: dict[str, str]
    """The npm package of each agent that isn't installed."""
    platforms: list[PlatformOffer]
    without_admin: list[str]
    """The accounts that have none."""


class Wishes(Body):
    agent: Id
    agent_key: Line = ""
    project: Line = Field(default="", description="A repository's URL, or a folder.")
    project_token: Line = ""
    forge: ForgeKind | None = None
    setup: Line = ""
    platform: Id | None = None
    answers: dict[Id, Line] = Field(default={}, description="By each question's key.")


@dataclass(frozen=True, slots=True)
class Outcome:
    """Nothing is written if a finding is a problem."""

    written: bool
    findings: list[Finding]


@router.get("")
async def get_setup(here: Here) -> Offer:
    """What there is to choose from."""
    config, found = here.gateway.config, installed()
    return Offer(
        needed=_has_none(config),
        path=str(path_for_config(None)),
        agents=[AgentOffer(p, next(iter(key_variables(p)), None)) for p in (*found, "demo")],
        to_install={n: p.package for n, p in PRESETS.items() if p.package and n not in found},
        platforms=[
            PlatformOffer(name, one.label, one.guide, _questions(one))
            for name, one in DESCRIPTORS.items()
        ],
        without_admin=[name for name, table in config.accounts.items() if not table.admins],
    )


@router.post("")
async def write_first_config(here: Here, wishes: Wishes) -> Outcome:
    """Check the tokens and the project, write the config, and put it in force."""
    gateway = here.gateway
    if not _has_none(gateway.config):
        raise HTTPException(409, "There is a config already. `laneway config set` changes it.")
    plan = Plan(path_for_config(None))
    try:
        _add_agent(plan, wishes)
        findings = await asyncio.to_thread(_add_project, plan, wishes) if wishes.project else []
        # Signing in makes a device on the platform, so it waits until all else is right.
        if wishes.platform and _are_fine(findings):
            findings += await _add_account(gateway, plan, wishes.platform, wishes.answers)
    except ConfigError as error:
        findings = [Finding("problem", str(problem)) for problem in error.problems]
    except ValueError as error:
        findings = [Finding("problem", str(error))]
    if _are_fine(findings):
        await asyncio.to_thread(plan.write)
        try:
            await gateway.reloader.reload()
        except LanewayError as error:
            fix = "Mend that, and run `laneway config reload`."
            raise LanewayError(f"{plan.path} is written, but not in force. {error} {fix}") from None
    return Outcome(_are_fine(findings), findings)


@router.post("/admin", status_code=204)
async def accept_first_admin(here: Here, acceptance: Acceptance) -> None:
    """Pair the person whom the bot gave this code, and name them its admin in the config."""
    gateway, code = here.gateway, acceptance.code.strip().upper()
    config = gateway.config
    for one in await gateway.db.read(pairing.listing):
        if one.code == code and not one.accepted_at and (at := config.accounts.get(one.account)):
            if at.admins:
                raise HTTPException(409, "That bot has an admin already.")
            await asyncio.to_thread(_name_admin, config, one.account, one.sender)
            await gateway.reloader.reload()
            # The config alone lets them in, so that taking them out of it is enough.
            await gateway.db.write(pairing.revoke, one.account, one.sender)
            return
    raise HTTPException(404, NO_SUCH_CODE)


def _has_none(config: Config) -> bool:
    return config.is_unwritten and find_config(None) is None


def _are_fine(findings: list[Finding]) -> bool:
    return all(finding.level != "problem" for finding in findings)


def _questions(descriptor: Descriptor) -> list[Asked]:
    sign_in = descriptor.sign_in
    others = list(sign_in.questions) if sign_in else []
    if all(one.key != "api_url" for one in descriptor.questions):
        others.append(Question("api_url", "API address", secret=False))
    required = {one.key for one in descriptor.questions} - {sign_in and sign_in.gives}
    return [
        Asked(one.key, one.variable, one.secret, one.key in required)
        for one in (*descriptor.questions, *others)
    ]


def _add_agent(plan: Plan, wishes: Wishes) -> None:
    if wishes.agent not in (offered := [*installed(), "demo"]):
        raise ValueError(unknown("agent", wishes.agent, offered))
    keys = {
        name: value for name in PRESETS[wishes.agent].variables if (value := plan.look_up(name))
    }
    if wishes.agent_key:
        keys |= dict.fromkeys(key_variables(wishes.agent)[:1], wishes.agent_key)
    plan.set_agent(wishes.agent, keys)


def _add_project(plan: Plan, wishes: Wishes) -> list[Finding]:
    place = projects.locate(wishes.project)
    if plan.work_in_if_plain(place):
        return [Finding("warning", f"{place} is no git repository, so all threads work in it")]
    plan.set_project(place, wishes.project_token, wishes.forge, wishes.setup)
    return plan.check_project()


async def _add_account(
    gateway: Gateway, plan: Plan, platform: str, given: dict[str, str]
) -> list[Finding]:
    """Only what was typed counts: a token from the environment must not go to a typed address."""
    if (descriptor := DESCRIPTORS.get(platform)) is None:
        raise ValueError(unknown("platform", platform, list(DESCRIPTORS)))
    if not descriptor.is_installed:
        raise Uninstalled(descriptor).error
    answers = {key: value for key, value in given.items() if value}
    if (url := answers.get("api_url")) and (fault := fault_in(descriptor, "api_url", url)):
        raise ValueError(f"The address {fault}.")
    if missing := descriptor.missing(answers):
        raise ValueError(f"{descriptor.label} needs {missing}.")
    if descriptor.sign_in and descriptor.sign_in.gives not in answers:
        try:
            answers |= await descriptor.sign_in.run(answers)
        except FAILURES as error:
            return [diagnose(error, descriptor.label)]
    plan.set_account(platform, answers)
    plan.set_admins([])
    adapter = gateway.reloader.parts.platform(platform, plan.config().accounts[platform])
    return await check_account(adapter, descriptor.label)


def _name_admin(config: Config, account: str, sender: str) -> None:
    if (path := config.source) is None:
        raise HTTPException(409, "This gateway's config didn't come from a file.")
    with writing.editing(path):
        draft = Draft(path, read_text(path, encoding="utf-8"), lambda: "demo")
        admins = json.dumps([writing.literal(sender)], ensure_ascii=False)
        writing.replace_keeping_trust(
            path, draft.with_value(("accounts", account, "admins"), admins).text
        )
