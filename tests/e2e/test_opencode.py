"""The whole of it: Slack with its rate limits, the gateway process, and real OpenCode."""

import pytest

from tests.e2e.rig import Office, answer_place, answers, place
from tests.standins.slack import SlackStandIn
from tests.support import real_agents, sandboxes
from tests.support.model_stub import ModelStub
from tests.support.repositories import NOTES, make_repository

pytestmark = [pytest.mark.real_agent, pytest.mark.timeout(400)]

SLOW = 120


async def test_two_threads_work_at_once_and_one_goes_on_after_a_kill(tmp_path):
    repository = make_repository(tmp_path / "app")
    async with SlackStandIn(enforce_rates=True) as slack, ModelStub() as model:
        office = Office(slack, tmp_path)
        del office.account["pace"]
        opencode = real_agents.table("opencode", model.url, tmp_path / "opencode")
        opencode |= {"cwd": str(repository), "sandbox": sandboxes.KIND}
        office.config["agents"] = {"coder": opencode}

        async with office.open():
            slow = await office.say("do: wait slow ; say at last", user=office.bob)
            await model.arrival("wait slow", timeout=SLOW)

            edit = await office.say("do: run echo four >> notes.txt && echo edited-$((6 * 7))")
            card = await office.answer("asks for permission", SLOW)
            await slack.press(office.bot, card, office.alice, card.buttons["Allow"])
            assert place(await office.answer("edited-42", SLOW)) == answer_place(edit)
            assert not answers(slack, "at last")
            model.release("slow")
            assert place(await office.answer("at last", SLOW)) == answer_place(slow)

            await office.served.kill()
            await office.restart()
            thread = {"thread": edit.answer_thread, "mention": False}
            await office.say("do: run tail -1 notes.txt | tr a-z A-Z", **thread)
            card = await office.answer("tr a-z", SLOW)
            await slack.press(office.bot, card, office.alice, card.buttons["Allow"])
            assert place(await office.answer("FOUR", SLOW)) == answer_place(edit)

    # Only the agent's own context holds the tool's result as such; a rebuilt one would quote it.
    resumed = await model.arrival("tr a-z")
    assert any(role == "tool" and "edited-42" in text for role, text in resumed.entries)
    assert len(answers(slack, "edited-42")) == len(answers(slack, "at last")) == 1
    assert (repository / "notes.txt").read_text() == NOTES
    assert slack.api.rate_limited == 0
