"""The `push` tool and `!pr`, with real git and the GitHub stand-in."""

import asyncio
import subprocess
import sys

import pytest

from laneway.forges import Forge
from tests.runtime.publishing import asked, commits, hosted, proposed, sqlite_only, told
from tests.runtime.rig import until
from tests.runtime.team import do, mcp
from tests.standins.github import TOKEN
from tests.support import sandboxes
from tests.support.projects import in_lanes
from tests.support.repositories import git


@pytest.fixture
async def github(tmp_path):
    async with hosted(tmp_path) as server:
        yield server


def branches(github):
    return git(github.git_dir, "branch", "--format=%(refname:short)").split()


def squash(github, number):
    branch = github.pulls[number - 1]["head"]["ref"]
    for step in (
        "fetch",
        f"merge --squash origin/{branch}",
        "commit -m Squashed",
        "push origin main",
    ):
        git(github.checkout, *step.split())
    github.close(number, merged=True)


async def test_one_approval_pushes_what_it_showed_and_opens_the_pull_request(rig, github):
    await rig.start(**github.settings)
    steps = commits("Fix login"), "quietly write draft.txt later"
    thread, card = await asked(rig, *steps, title="Stop the loop", body=f"With {TOKEN}")
    for shown in ("Push 1 commit to ann/stop-the-loop", "Fix login", "1 insertion", "With •••"):
        assert shown in card.text
    assert [button.label for button in card.post.buttons] == ["Allow", "Deny"]
    assert branches(github) == ["main"]

    (clone,) = in_lanes(rig.folder / "state", "fix.txt")
    git(clone.parent, "commit", "--allow-empty", "-m", "Slipped in")
    assert "Only the person" in await rig.press(card, "Allow", by="bob")
    await rig.say("!pr", thread, by="bob")
    await told(rig, thread, "A turn is open here")
    await rig.press(card, "Allow")
    await rig.settle(thread)

    log = git(github.git_dir, "log", "--format=%s, by %an <%ae>", "main..ann/stop-the-loop")
    assert log == "Fix login, by Ann Lee <ann@discord.invalid>"
    (pull,) = github.pulls
    assert (pull["title"], pull["body"], pull["base"]["ref"]) == (
        "Stop the loop",
        "With •••",
        "main",
    )
    assert rig.texts(thread, "notice") == [
        "Pushed 1 commit to **ann/stop-the-loop**. Changes to 1 file aren't committed, and stayed "
        "here. Opened [pull request 1](https://github.com/acme/app/pull/1): Stop the loop"
    ]

    _, card = await asked(rig, to=thread, title="Another title")
    assert "and update pull request 1" in card.text
    await rig.press(card, "Deny")
    await rig.settle(thread)
    assert "denied, so nothing was pushed" in rig.texts(thread, "answer")[-1]
    assert pull["title"] == "Stop the loop"


@sqlite_only
async def test_each_person_in_a_thread_is_the_author_of_their_own_commits(rig, github):
    people = {"people": {"bob": ["discord:bob"]}, "authors": {"bob": "Bob Ray <bob@example.com>"}}
    await rig.start(**github.settings, **people)
    thread = await rig.ask(do("sh git config user.name agent", commits("One")), sender_name="Ann")
    assert "no commit here that main lacks" in await rig.reply_to("!pr", await rig.ask("hello"))
    await rig.ask(do(commits("Two")), thread, by="bob", sender_name="bobby")
    assert "Pushed 2 commits to **bob/one**" in await rig.reply_to("!pr", thread, by="bob")
    assert git(github.git_dir, "log", "--format=%an %ae %cn", "main..bob/one").splitlines() == [
        "Bob Ray bob@example.com Bob Ray",
        "Ann ann@discord.invalid Ann",
    ]
    assert not rig.posts(thread, "question")
    assert "is up to date. Updated" in await rig.reply_to("!pr Better", thread)
    assert [pull["title"] for pull in github.pulls] == ["Better"]


@pytest.mark.parametrize("cut_off", ["before", "after"])
async def test_a_crash_around_the_opening_makes_no_second_of_anything(
    rig, github, monkeypatch, cut_off
):
    propose, reached = Forge.propose, asyncio.Event()

    async def hang(*args):
        if cut_off == "after":
            await propose(*args)
        reached.set()
        await asyncio.Future()

    await rig.start(**github.settings)
    thread = await rig.ask(do(commits("Fix login"), "say done"))
    with monkeypatch.context() as patch:
        patch.setattr(Forge, "propose", hang)
        await rig.say("!pr First title", thread)
        await until(reached.is_set, 40)
        # As with a kill, nothing more is stored.
        rig.db.abandon()
        await rig.restart(crash=True)
    await told(rig, thread, "cut off during `!pr`")
    assert "pull request 1" in await rig.reply_to("!pr Second title", thread)
    assert branches(github) == ["ann/first-title", "main"]
    assert [pull["title"] for pull in github.pulls] == ["Second title"]


@sqlite_only
async def test_with_the_forge_down_the_branch_is_pushed_and_pr_goes_on(rig, github):
    github.settings["projects"]["app"]["poll_every"] = "1h"
    await rig.start(**github.settings)
    thread = await rig.ask(do(commits("Fix login"), "say done"))
    github.faults.extend(["down"] * 100)
    reply = await rig.reply_to("!pr", thread)
    assert "Pushed 1 commit" in reply
    assert "GitHub is down (HTTP 502). Try again later. `!pr` goes on." in reply
    github.faults.clear()
    github.faults.append("lost_reply")
    await rig.ask("!pr", thread)
    await told(rig, thread, "GitHub gave no answer")
    await told(rig, thread, "is now in [pull request 1]")
    assert "See [pull request 1]" in await rig.reply_to("!pr", thread)
    assert len(github.pulls) == 1


@sqlite_only
async def test_a_plain_remote_gets_the_branch_and_no_project_gets_a_reason(rig, github):
    agents = {"coder": rig.agent(cwd=github.checkout)}
    git(github.checkout, "fetch")
    await rig.start(agents=agents)
    thread, card = await asked(rig, commits("Fix login"), title="Fix it")
    assert "pull request" not in card.text.lower()
    await rig.press(card, "Allow")
    await told(rig, thread, "Pull requests need a `[projects.NAME]` table")
    assert branches(github) == ["ann/fix-it", "main"]
    await rig.settle(thread)

    await rig.restart(agents={"coder": rig.agent()})
    assert "works on no project" in await rig.reply_to(do(mcp("push")))
    assert "Each thread has its own" in await rig.reply_to("!pr")


@sqlite_only
async def test_after_a_squash_the_lane_goes_on_from_the_new_base(rig, github):
    await rig.start(**github.settings)
    chat = await proposed(rig, chat="dm")
    for number, release in enumerate((False, True), 1):
        squash(github, number)
        await told(rig, chat, f"Pull request {number}]")
        if release:
            assert await rig.reply_to("!done", chat) == "I released the checkout. It held no work."
        await rig.ask(do(commits(f"Change {number}")), chat)
        assert f"Pushed 1 commit to **ann/change-{number}**. Opened" in await rig.reply_to(
            "!pr", chat
        )
        assert git(github.git_dir, "rev-parse", f"ann/change-{number}~") == github.tip("main")


@sqlite_only
async def test_a_patch_that_is_cut_is_attached(rig, github):
    await rig.start(**github.settings)
    thread = await rig.ask(do(commits("Fix login"), "sh seq 5000 > long.txt"))
    await rig.ask("!diff", thread)
    assert rig.texts(thread)[-1].endswith("The whole patch is attached.")
    ((_, name, patch),) = rig.room.uploads
    assert (name, patch.endswith(b"+5000\n")) == ("coder.diff", True)
    assert "long.txt" not in await rig.reply_to("!diff `./fix.txt`", thread)
    assert "from the repository's root" in await rig.reply_to("!diff ../other", thread)
    assert len(rig.room.uploads) == 1


@pytest.mark.parametrize("sandbox", ["none", sandboxes.KIND])
@sqlite_only
async def test_a_commit_needs_no_identity_in_any_folder(rig, sandbox):
    env = {"HOME": str(rig.folder / "no-home")}
    await rig.start(agents={"coder": rig.agent(sandbox=sandbox, env=env)})
    work = "git init -q && git commit -q --allow-empty -m x && git log --format='%an <%ae>'"
    assert (await rig.reply_to(do(f"sh {work}"))).strip() == "laneway <laneway@localhost>"


@sqlite_only
async def test_work_before_a_merge_is_noticed_gets_a_new_branch_without_the_old_commits(
    rig, github
):
    github.settings["projects"]["app"]["poll_every"] = "1h"
    await rig.start(**github.settings)
    thread = await proposed(rig)
    merged = github.tip("ann/fix-login")
    squash(github, 1)

    assert "This work is merged" in await rig.reply_to("!pr", thread)
    # Not by a turn, which would start from the new base if a poll had seen the merge by then.
    (fix,) = in_lanes(rig.folder / "state", "fix.txt")
    fix.with_name("other.txt").write_text("Tidy\n")
    git(fix.parent, "add", "other.txt")
    git(fix.parent, "commit", "-m", "Tidy up")
    advice = await rig.reply_to("!pr", thread)
    command = advice.split("```sh\n")[1].partition("\n")[0]
    await rig.ask(do(f"sh {command}"), thread)
    assert "Pushed 1 commit to **ann/tidy-up**. Opened" in await rig.reply_to("!pr", thread)
    assert github.tip("ann/fix-login") == merged


@sqlite_only
async def test_an_approval_that_comes_after_the_merge_pushes_nothing(rig, github):
    await rig.start(**github.settings)
    thread = await proposed(rig)
    merged = github.tip("ann/fix-login")
    _, card = await asked(rig, commits("Tidy up", "other.txt"), to=thread, title="Tidy")
    squash(github, 1)
    await rig.press(card, "Allow")
    await rig.settle(thread)
    await told(rig, thread, "merged meanwhile, so nothing was pushed")
    assert (github.tip("ann/fix-login"), len(github.pulls)) == (merged, 1)


def test_a_gateway_loads_no_forge_until_it_needs_one():
    code = "import sys, laneway.runtime.gateway; sys.exit('laneway.forges' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
