"""Calls the API of the rig's gateway, with its token."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest

from laneway.web.door import api_token

sqlite_only = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


class Api:
    def __init__(self, rig):
        self._rig = rig

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        return self

    async def __aexit__(self, *_):
        await self._session.close()

    @property
    def token(self):
        return api_token(self._rig.gateway.config)

    def request(self, method, path, headers=(), **options):
        """A header whose value is None is left out."""
        headers = {"authorization": f"Bearer {self.token}", **dict(headers)}
        headers = {name: value for name, value in headers.items() if value is not None}
        return self._session.request(method, self._rig.url + path, headers=headers, **options)

    async def status(self, method, path, **headers):
        async with self.request(method, path, headers) as response:
            return response.status

    async def call(self, method, path, status, **options):
        async with self.request(method, path, **options) as response:
            text = await response.text()
            assert response.status == status, text
            return (
                json.loads(text) if response.content_type == "application/json" and text else text
            )

    def get(self, path, status=200, **params):
        return self.call("GET", path, status, params=params)

    def post(self, path, status=200, **body):
        return self.call("POST", path, status, json=body)

    def delete(self, path, status=204):
        return self.call("DELETE", path, status)

    async def until(self, path, condition=bool):
        async with asyncio.timeout(20):
            while not condition(found := await self.get(path)):
                await asyncio.sleep(0.02)
        return found

    @asynccontextmanager
    async def events(self, path):
        """Gives a function that waits for the next event."""

        async def next_event():
            async with asyncio.timeout(20):
                while not (line := await response.content.readline()).startswith(b"data:"):
                    assert line, "the stream ended"
            return json.loads(line[5:])

        async with self.request("GET", path) as response:
            assert response.status == 200, await response.text()
            yield next_event
