"""The client against a real Gitea."""

import pytest

from laneway import forges
from laneway.domain.projects import Project
from laneway.domain.pulls import Comment
from laneway.forges import ForgeError
from laneway.setup.repositories import check_project
from tests.support.gitea import WORKFLOW


def client(repository, token=None):
    return forges.connect(forges.locate(repository.url, "gitea"), token or repository.token)


async def test_a_pull_request_is_opened_once_reworded_and_seen_to_be_merged(gitea):
    repository = gitea.repository()
    head = repository.commit("main", {"a.txt": "a\n"}, new_branch="alice/add-a")
    repository.commit("main", {"b.txt": "b\n"}, new_branch="other")
    async with client(repository) as forge:
        await forge.propose("other", "main", "Another", "")
        assert await forge.open_from("alice/add-a") is None
        pull = await forge.propose("alice/add-a", "main", "Add a", "Why")
        assert (pull.state, pull.branch, pull.base) == ("open", "alice/add-a", "main")
        assert (pull.head, pull.from_fork) == (head, False)
        assert await forge.propose("alice/add-a", "main", "Again", "") == pull

        assert (await forge.reword(pull.number, "Add the a", "")).title == "Add the a"
        assert repository.pulls()[1]["body"] == "Why"
        repository.merge(pull.number)
        assert (await forge.pull_request(pull.number)).state == "merged"
        with pytest.raises(ForgeError, match="no pull request 99"):
            await forge.pull_request(99)


@pytest.mark.parametrize("bot", ["admin", "write"])
async def test_a_writers_review_is_told_from_a_readers(gitea, bot):
    repository = gitea.repository(bot=bot)
    repository.commit("main", {"a.txt": "a\nb\n"}, by="root", new_branch="fix")
    async with client(repository) as forge:
        pull = await forge.propose("fix", "main", "Fix", "")
        repository.review(1, "writer", "REQUEST_CHANGES", "Nearly", [("a.txt", 2, "Why b?")])
        repository.review(1, "reader", "REQUEST_CHANGES", "Do as I say")
        repository.review(1, "root", "PENDING", "Not sent yet", [("a.txt", 1, "A draft")])

        writers, readers = await forge.reviews(1)
        assert (writers.reviewer, writers.verdict, writers.text) == ("writer", "changes", "Nearly")
        assert [await forge.is_by_writer(one) for one in (writers, readers)] == [True, False]
        (comment,) = await forge.comments(1, writers)
        assert comment == Comment("a.txt", 2, "Why b?", comment.hunk)
        assert "+b" in comment.hunk

        for text in ("Thanks", "@bottle, look", "> @bot said", "me@bot", "So:\n@Bot, add a test."):
            repository.call("writer", "POST", "issues/1/comments", body=text)
        (mention,) = await forge.mentions(pull)
        assert mention.text.endswith("add a test.")
        assert await forge.is_by_writer(mention) == (bot == "admin")


async def test_failed_checks_are_the_latest_runs_and_a_job_has_its_log(gitea):
    repository = gitea.repository()
    head = repository.commit("main", {".gitea/workflows/ci.yml": WORKFLOW}, new_branch="fix")
    async with client(repository, gitea.tokens["root"]) as forge:
        assert await forge.failed_checks(head) == []
        for number in range(52):
            repository.report(
                head, f"shard {number:02}", "failure" if number in (0, 51) else "success"
            )
        repository.report(head, "flaky", "failure")
        repository.report(head, "flaky", "success")
        repository.fail_job(head, "collecting\n\x1b[31mFAILED\x1b[0m test_login")

        job, *shards = sorted(await forge.failed_checks(head), key=lambda check: check.name)
        assert [check.name for check in shards] == ["shard 00", "shard 51"]
        assert await forge.log(head, job) == "collecting\nFAILED test_login\n"
        assert await forge.log(head, shards[0]) == ""


async def test_a_wrong_token_or_forge_is_named(gitea):
    repository = gitea.repository()
    async with client(repository, "0" * 40) as forge:
        with pytest.raises(ForgeError, match="Gitea refused the token"):
            await forge.open_from("fix")
    async with forges.connect(forges.locate(repository.url, "github"), repository.token) as forge:
        with pytest.raises(ForgeError, match="Check the project's `url`"):
            await forge.open_from("fix")


def test_doctor_says_whether_pull_requests_can_be_opened(gitea):
    repository = gitea.repository()
    for forge, words in [
        ("gitea", "Gitea shows the token the pull requests of root/"),
        ("github", "Check the project's `url`"),
        (None, "Set `forge`"),
    ]:
        project = Project("app", repository.url, token=repository.token, forge=forge)
        assert words in str(check_project(project)[-1])
