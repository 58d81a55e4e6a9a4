"""Real agents use the real tool server, offline against the model stub."""

import pytest

from tests.runtime.rig import until
from tests.runtime.team import do, mcp, send
from tests.support import real_agents
from tests.support.model_stub import ModelStub

pytestmark = [
    pytest.mark.real_agent,
    pytest.mark.parametrize("database_url", [None], ids=["sqlite"]),
    pytest.mark.parametrize("name", ["opencode", "claude"]),
]


@pytest.fixture
async def model(rig, name):
    async with ModelStub() as model:
        real = real_agents.table(name, model.url, rig.folder / name)
        await rig.start(agents={name: real, "helper": rig.agent(description="Does sums.")})
        yield model


async def answer_to(rig, text, timeout=90, **where):
    message = await rig.say(text, **where)
    (answer,) = await until(lambda: rig.texts(message, "answer", "failure", "question"), timeout)
    return answer


async def test_it_sends_work_and_uses_the_result(rig, model):
    answer = await answer_to(rig, do(send("helper", "say forty", "say -two")))
    assert answer == "result: forty-two"
    assert "- helper: Does sums." in str(model.requests[0].body["tools"])


async def test_each_of_its_lanes_calls_as_itself(rig, model):
    await answer_to(rig, "my salary is a secret", chat="dm")
    await answer_to(rig, "my holiday is a secret", chat="dm", by="bob")
    rig.room.sent.clear()
    found = await answer_to(rig, do(mcp("sessions_search", query="secret")), chat="dm")
    assert "salary" in found
    assert "holiday" not in found
