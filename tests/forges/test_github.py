"""The client against a stand-in, which holds it to GitHub's own description of its API."""

import time

import pytest

from laneway import forges
from laneway.domain.pulls import Comment, number_in
from laneway.forges import ForgeError, PassingForgeError, Site
from tests.standins import github_rules
from tests.standins.github import TOKEN, GitHub

COMMIT = "a" * 40
needs_description = pytest.mark.skipif(
    not github_rules.DESCRIPTION.exists(), reason="needs GitHub's API description: make tools"
)


@pytest.fixture
async def github(tmp_path):
    async with GitHub(tmp_path) as server:
        server.tip = lambda branch: None if branch == "absent" else COMMIT
        yield server
    assert server.violations == []


@pytest.fixture
async def forge(github):
    async with forges.connect(Site("github", github.url, "acme/app"), TOKEN) as client:
        yield client


async def test_a_pull_request_is_opened_once_and_a_forks_is_not_ours(github, forge):
    github.open("fix", fork=True)
    assert (await forge.pull_request(1)).from_fork
    assert await forge.open_from("fix") is None

    pull = await forge.propose("fix", "main", "Fix it", "Why")
    assert (pull.number, pull.head, pull.state) == (2, COMMIT, "open")
    assert await forge.propose("fix", "main", "Again", "") == pull
    await forge.reword(2, "Fix it well", "")
    assert (github.pulls[1]["title"], github.pulls[1]["body"]) == ("Fix it well", "Why")

    github.close(1, merged=False)
    github.close(2, merged=True)
    assert [(await forge.pull_request(number)).state for number in (1, 2)] == ["closed", "merged"]
    with pytest.raises(ForgeError, match="GitHub refused: base invalid"):
        await forge.propose("other", "absent", "Fix", "")


async def test_asking_again_costs_nothing_and_a_new_page_is_found_behind_a_full_one(github, forge):
    for _ in range(100):
        github.review("writer", "COMMENTED")
    assert len(await forge.reviews(1)) == 100
    remaining = github.remaining
    assert len(await forge.reviews(1)) == 100
    assert github.remaining == remaining

    github.review("reader", "CHANGES_REQUESTED", "No", [("a.py", 7, "Why?")])
    github.review("ghost[bot]", "APPROVED")
    github.review("writer", "PENDING", "Not sent yet", [("b.py", 1, "A draft")])
    github.review("writer", "DISMISSED")
    *_, writers, readers, bots = await forge.reviews(1)
    assert [status for *_, status in github.requests[-2:]] == [304, 200]
    assert [await forge.is_by_writer(r) for r in (writers, readers, bots)] == [True, False, False]
    assert await forge.comments(1, readers) == [Comment("a.py", 7, "Why?", "@@ -0,0 +1 @@\n+x")]


@pytest.mark.parametrize("fine_grained", [False, True])
async def test_failed_checks_come_with_their_logs_up_to_the_error(github, forge, fine_grained):
    github.is_fine_grained = fine_grained
    for number in range(100):
        github.finish_job(COMMIT, f"shard {number}", "success")
    log = (
        "noise\n" * 100_000 + "\x1b[31mFAILED\x1b[0m test_login\n##[error]Exit code 1.\nCleaning up"
    )
    github.finish_job(COMMIT, "tests", log=log)
    github.finish_job(COMMIT, "superseded", "cancelled")
    github.finish_job("b" * 40, "of another commit")
    github.set_status(COMMIT, "deploy", "error", "No room")

    job, status = await forge.failed_checks(COMMIT)
    assert (job.name, status.name, status.summary) == ("tests", "deploy", "No room")
    end = await forge.log(COMMIT, job)
    assert end.endswith("noise\nFAILED test_login\n##[error]Exit code 1.")
    assert len(end) < 2**18
    assert await forge.log(COMMIT, status) == ""


@pytest.mark.parametrize("limit", ["primary", "secondary"])
async def test_nothing_is_asked_until_a_rate_limit_is_over(github, forge, limit):
    if limit == "primary":
        github.remaining, github.resets_at = 0, time.time() + 150
    else:
        github.faults.append("secondary_limit")
    for _ in range(3):
        with pytest.raises(PassingForgeError, match=r"limiting requests\. Try again in 2 min"):
            await forge.open_from("fix")
    assert len(github.requests) == 1


async def test_each_failure_names_its_cause(github, forge):
    github.faults.append("down")
    with pytest.raises(PassingForgeError, match=r"GitHub is down \(HTTP 502\)"):
        await forge.open_from("fix")
    for repository, token, words in [
        ("acme/app", "wrong", "refused the token"),
        ("acme/typo", TOKEN, "no such thing in acme/typo"),
    ]:
        async with forges.connect(Site("github", github.url, repository), token) as other:
            with pytest.raises(ForgeError, match=words):
                await other.open_from("fix")


@needs_description
async def test_githubs_own_examples_of_its_answers_are_understood(github, forge):
    github.gives_examples = True
    assert (await forge.pull_request(1347)).branch == "new-topic"
    assert (await forge.open_from("new-topic")).number == 1347
    assert (await forge.propose("new-topic", "master", "T", "B")).base == "master"
    (review,) = await forge.reviews(12)
    assert (review.reviewer, review.verdict) == ("octocat", "approved")
    assert await forge.is_by_writer(review)
    assert await forge.comments(12, review) == []
    assert await forge.mentions(await forge.pull_request(1347)) == []
    assert await forge.failed_checks(COMMIT) == []


@needs_description
def test_the_description_refuses_a_wrong_request():
    route, where = f"{github_rules.REPOSITORY}/pulls", {"owner": "acme", "repo": "app"}
    assert github_rules.faults_of_request("GET", route, where, {"limit": "50"}, None)
    assert github_rules.faults_of_request("GET", route, where, {"state": "merged"}, None)
    assert github_rules.faults_of_request("POST", route, where, {}, {"head": "a", "titel": "T"})
    assert github_rules.faults_of_answer("GET", route, 200, [{"number": "1"}])


@pytest.mark.parametrize(
    ("remote", "kind", "api_url"),
    [
        ("https://github.com/acme/app", None, "https://api.github.com"),
        ("git@github.com:acme/app.git", None, "https://api.github.com"),
        ("ssh://git@ssh.github.com:443/acme/app.git", None, "https://api.github.com"),
        ("https://git.example/acme/app.git/", "github", "https://git.example/api/v3"),
        ("https://acme.ghe.com/acme/app", "github", "https://api.acme.ghe.com"),
        ("http://git.example:3000/git/acme/app", "gitea", "http://git.example:3000/git/api/v1"),
        ("ssh://git@git.example:2222/acme/app.git", "forgejo", "https://git.example/api/v1"),
        ("https://github.com.example/acme/app", None, None),
        ("/srv/acme/app.git", "gitea", None),
    ],
)
def test_a_remote_leads_to_its_api(remote, kind, api_url):
    expected = api_url and Site(kind or "github", api_url, "acme/app")
    assert forges.locate(remote, kind) == expected


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("#12", 12),
        ("https://github.com/Acme/App/pull/12/files#diff-1", 12),
        ("<https://git.example/sub/acme/app/pulls/12>", 12),
        ("https://github.com/acme/other/pull/12", None),
        ("fix-12", None),
    ],
)
def test_a_pull_request_is_named_by_number_or_link(text, number):
    assert number_in(text, "git@github.com:acme/app.git") == number
