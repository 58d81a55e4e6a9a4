"""What a valid config probably doesn't mean. None of this stops the gateway."""

import re
from collections.abc import Iterator

from laneway.config.checks import listed_senders
from laneway.config.platforms import DESCRIPTORS
from laneway.config.problems import Problem, quoted, unknown
from laneway.config.schema import Config
from laneway.config.variables import secrets_file
from laneway.domain.access import EVERYONE
from laneway.domain.spelling import did_you_mean


def advise(config: Config) -> Iterator[Problem]:
    secrets = config.source and secrets_file(config.source)
    if secrets and secrets.exists() and secrets.stat().st_mode & 0o077:
        yield Problem((), f"other users can read {secrets}. Close it with `chmod 600`")

    for name, agent in config.agents.items():
        if agent.cwd and not agent.cwd.is_dir():
            yield Problem(("agents", name, "cwd"), f"there is no folder {agent.cwd}")

    lets_in = [binding for binding in config.bindings if binding.allow or binding.admins]
    for name, account in config.accounts.items():
        bound = any(binding.account in (None, name) for binding in lets_in)
        if not (account.allow or account.admins or bound):
            fix = "Add ids, or write to the bot and accept its code with `laneway pair`"
            yield Problem(("accounts", name, "allow"), f"lets nobody in. {fix}")

    any_id = re.compile("|".join(descriptor.sender_id for descriptor in DESCRIPTORS.values()))
    for key, entry in listed_senders(config):
        if entry not in (EVERYONE, *config.people) and not any_id.fullmatch(entry):
            fix = did_you_mean(entry, config.people) or "`!whoami` in a chat shows an id"
            yield Problem(key, f"{quoted(entry)} is neither in [people] nor like an id. {fix}")

    for platform, descriptor in DESCRIPTORS.items():
        teams = config.teams_on(platform)
        for name, entries in config.people.items():
            for entry in entries:
                team = entry.removeprefix(f"{platform}:").rpartition("/")[0]
                if entry.startswith(f"{platform}:") and team and teams and team not in teams:
                    kind = f"{descriptor.label} team"
                    yield Problem(("people", name), unknown(kind, team, teams))
