"""A project on the GitHub stand-in, and steps that commit to it and publish."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.runtime.rig import until
from tests.runtime.team import do, mcp
from tests.standins.github import GitHub
from tests.support.repositories import git, make_repository

sqlite_only = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


@asynccontextmanager
async def hosted(folder):
    """`github.checkout` is a colleague's, whose origin is the stand-in's repository."""
    async with GitHub(folder / "forge") as github:
        github.checkout = make_repository(folder / "colleague")
        git(folder, "clone", "--bare", github.checkout, github.git_dir)
        git(github.checkout, "remote", "add", "origin", github.git_dir)
        github.settings = {"projects": {"app": github.project | {"poll_every": "0.1s"}}}
        yield github
    assert github.violations == []


def commits(subject, file="fix.txt"):
    return f"quietly sh echo '{subject}' >> {file} && git add -A && git commit -qm '{subject}'"


async def told(rig, thread, text, *kinds):
    return await until(lambda: next((s for s in rig.posts(thread, *kinds) if text in s.text), None))


async def asked(rig, *steps, to=None, **arguments):
    """Have the agent do the steps and call `push`. Gives the message and its open card."""
    before = len(rig.posts(to, "question")) if to else 0
    message = await rig.say(do(*steps, mcp("push", **arguments)), to, sender_name="Ann Lee")
    return message, (await until(lambda: rig.posts(message, "question")[before:], 40))[-1]


async def proposed(rig, **more):
    """A thread with an open pull request."""
    thread = await rig.ask(do(commits("Fix login"), "say done"), sender_name="Ann Lee", **more)
    assert "Opened" in await rig.reply_to("!pr", thread, sender_name="Ann Lee")
    return thread


async def looked(rig, github, times=2):
    """Wait until the pull request has been read afresh, and for what comes of that."""

    def looks():
        return sum(path.endswith("/pulls/1") for _, path, _ in github.requests)

    before = looks()
    await until(lambda: looks() >= before + times)
    async with asyncio.timeout(20):
        await rig.gateway.tasks.all_settled()
