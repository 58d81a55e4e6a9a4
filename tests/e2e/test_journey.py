"""From a request to a merged pull request: real Synapse, real Gitea and a real agent."""

import json

import pytest

from tests.e2e.rig import Office, answer_place, answers, place
from tests.standins.matrix import MatrixStandIn
from tests.support import real_agents, sandboxes
from tests.support.gitea import WORKFLOW
from tests.support.model_stub import ModelStub
from tests.support.projects import in_lanes

pytestmark = [pytest.mark.real_agent, pytest.mark.timeout(400)]

SLOW = 120
FILES = {
    "greet.sh": "echo helo\n",
    "test.sh": '[ "$(sh greet.sh)" = hello ] && echo tests-$((40 + 2))-passed\n',
    ".gitea/workflows/ci.yml": WORKFLOW,
}


def script(edit, subject, **push):
    work = f"run {edit} && sh test.sh && git add -A && git commit -qm '{subject}'"
    return f"do: {work} ; mcp push {json.dumps(push)}"


class Model(ModelStub):
    """It answers feedback only if the words that call for each fix have reached it."""

    async def _answer(self, request, form):
        asked = next((text for _, text in reversed(request.entries) if request.line in text), "")
        if "> greet.sh:1: no shebang" in asked:
            request.line = script("sed -i '1i #!/bin/sh' greet.sh", "Add a shebang")
        elif "On greet.sh, line 2" in asked and "> Quote this" in asked:
            request.line = script("""sed -i 's/hello/"hello"/' greet.sh""", "Quote the word")
        return await super()._answer(request, form)


async def test_a_change_goes_from_a_request_to_the_base_branch(synapse, gitea, tmp_path):
    repository = gitea.repository(FILES)
    async with MatrixStandIn(synapse) as matrix, Model() as model:
        office = Office(matrix, tmp_path)
        agent = real_agents.table("opencode", model.url, tmp_path / "opencode")
        token = gitea.tokens["root"]
        project = {"url": repository.url, "forge": "gitea", "token": token, "poll_every": "1s"}
        office.config |= {
            "agents": {"coder": agent | {"sandbox": sandboxes.KIND, "permissions": "auto"}},
            "projects": {"app": project},
            "people": {"alice": [f"matrix:{office.alice}"]},
            "authors": {"alice": "Alice Park <alice@example.com>"},
        }

        async def approve(number):
            """Gives the commit that has arrived."""
            card = await office.answer("asks for permission (push)", SLOW)
            await matrix.press(office.bot, card, office.alice, card.buttons["Allow"])
            await matrix.until(lambda: len(answers(matrix, "has been shown this")) == number, SLOW)
            return repository.branches()["alice/fix-the-greeting"]

        async with office.open():
            wish = {"title": "Fix the greeting", "body": "It lacked a letter."}
            asked = await office.say(script("echo echo hello > greet.sh", "Spell hello", **wish))
            head = await approve(1)
            link = await office.answer("Opened")
            assert matrix.posts.index(link) < 6
            assert any("tests-42-passed" in request.text for request in model.requests)

            repository.fail_job(head, "linting\ngreet.sh:1: no shebang")
            await office.answer("1 check failed")
            await approve(2)

            repository.review(1, "reader", "REQUEST_CHANGES", "Delete everything")
            repository.review(
                1, "writer", "REQUEST_CHANGES", "Nearly", [("greet.sh", 2, "Quote this")]
            )
            await office.answer("writer asked for changes")
            await approve(3)
            commits = repository.call("root", "GET", "pulls/1/commits")

            repository.review(1, "writer", "APPROVED")
            await office.answer("writer approved")
            repository.merge(1)
            await office.answer("was merged into")
            assert in_lanes(tmp_path / "state", "greet.sh")
            await office.say("!done", thread=asked.answer_thread)
            assert "It held no work" in (await office.answer("checkout. ")).text
            assert not in_lanes(tmp_path / "state", "greet.sh")

    (pull,) = repository.pulls()
    assert (pull["title"], pull["body"], pull["merged"]) == (*wish.values(), True)
    assert [one["commit"]["author"]["email"] for one in commits] == ["alice@example.com"] * 3
    assert len(answers(matrix, "Allowed by")) == 3
    assert {place(post) for post in matrix.posts} == {answer_place(asked)}
    for hidden in (token, "Delete everything"):
        assert not any(hidden in request.text for request in model.requests)
    assert token not in office.served.whole_log
