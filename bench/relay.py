"""The least that a gateway can be: Telegram to one ACP agent and back. It stores nothing.

It is called as a launcher is, with STATE_DIR TELEGRAM_URL BOT_TOKEN MODEL_URL.
"""

import asyncio
import itertools
import json
import os
import shlex
import sys
from collections import defaultdict
from subprocess import PIPE

import aiohttp
import uvloop


class Relay:
    def __init__(self, http, api, agent):
        self._http, self._api, self._agent = http, api, agent
        self._ids = itertools.count()
        self._replies = {}
        self._sessions = {}
        self._said = defaultdict(list)

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._read_agent())
            await self._request("initialize", protocolVersion=1)
            offset = 0
            while True:
                for update in await self._call("getUpdates", offset=offset, timeout=50):
                    offset = update["update_id"] + 1
                    tasks.create_task(self._answer(update["message"]))

    async def _answer(self, message):
        chat = message["chat"]["id"]
        if chat not in self._sessions:
            opened = await self._request("session/new", cwd="/", mcpServers=[])
            self._sessions[chat] = opened["sessionId"]
        session, prompt = self._sessions[chat], [{"type": "text", "text": message["text"]}]
        await self._request("session/prompt", sessionId=session, prompt=prompt)
        await self._call("sendMessage", chat_id=chat, text="".join(self._said.pop(session)))

    async def _call(self, method, **parameters):
        async with self._http.post(f"{self._api}/{method}", json=parameters) as response:
            return (await response.json())["result"]

    def _request(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        reply = self._replies[request["id"]] = asyncio.get_running_loop().create_future()
        self._agent.stdin.write(json.dumps(request).encode() + b"\n")
        return reply

    async def _read_agent(self):
        async for line in self._agent.stdout:
            match json.loads(line):
                case {"id": number, "result": result}:
                    self._replies.pop(number).set_result(result)
                case {"params": {"sessionId": session, "update": {"content": {"text": text}}}}:
                    self._said[session].append(text)


async def main(url, token):
    command = shlex.split(os.environ["PEER_AGENT"])
    agent = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    async with aiohttp.ClientSession() as http:
        await Relay(http, f"{url}/bot{token}", agent).run()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[2:4]))
