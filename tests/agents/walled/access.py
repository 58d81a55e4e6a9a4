"""The whole way to a new host: Slack, the gateway process, and real Claude."""

import json

from aiohttp import web

from tests.e2e.rig import Office
from tests.standins.slack import SlackStandIn
from tests.support import island, real_agents
from tests.support.model_stub import ModelStub

HOST = "docs.example.com"
FETCH = f"run curl -s http://{HOST}"
ASK = f"mcp request_access {json.dumps({'hosts': [HOST], 'reason': 'To read the manual'})}"


async def manual(request):
    return web.Response(text="page-one")


async def test_the_owner_opens_a_refused_host_for_their_thread_alone(tmp_path):
    runner = web.ServerRunner(web.Server(manual))
    await runner.setup()
    await web.TCPSite(runner, island.PUBLIC, 80).start()
    async with SlackStandIn() as slack, ModelStub() as model:
        office, table = Office(slack, tmp_path), real_agents.table("claude", model.url, tmp_path)
        table["env"]["NO_PROXY"] = HOST
        office.config["agents"] = {"coder": table | {"permissions": "auto"}}
        async with office.open():
            await office.say(f"do: {FETCH} ; {ASK} ; {FETCH} && echo , $ANTHROPIC_API_KEY")
            card = await office.answer("To read the manual", 60)
            await slack.press(
                office.bot, card, office.alice, card.buttons["Allow in this conversation"]
            )
            answer = await office.answer("page-one")
            assert f"has not opened {HOST}" in model.requests[-1].results[0]

            await office.say(f"do: {FETCH}", chat=slack.channel(), user=office.bob)
            await office.answer(f"has not opened {HOST}", 60)
    await runner.cleanup()
    assert real_agents.KEY in model.requests[3].results[-1]
    assert real_agents.KEY not in answer.text
