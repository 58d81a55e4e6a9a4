"""One ACP agent process: its handshake, its requests, and the routing of what it sends."""

import asyncio
from collections.abc import Callable, Iterable
from functools import cache
from importlib import metadata
from typing import Protocol, Self

from msgspec import Struct

from laneway.agents.acp import failures
from laneway.agents.acp.permissions import CANCELLED, FORM_CANCELLED
from laneway.agents.acp.rpc import Json, RequestId, Rpc, RpcError, table, text_of
from laneway.agents.process import LONGEST_LINE, Process
from laneway.domain.errors import AgentError
from laneway.domain.trouble import WORDS

START_TIMEOUT = 120.0
"""Long enough for `npx` to fetch the agent."""
CALL_TIMEOUT = 60.0

_VERSION = 1
_LONGEST_CAUSE = 1000


@cache
def _hello() -> Json:
    return {
        "protocolVersion": _VERSION,
        # Without `notices`, Codex puts its warnings in the answer.
        "clientCapabilities": {"session": {"notices": {}}, "elicitation": {"form": {}}},
        "clientInfo": {"name": "laneway", "version": metadata.version("laneway")},
    }


class Capabilities(Struct, frozen=True):
    agent_name: str = ""
    restore: str | None = None
    """The method that brings a saved session back."""
    close: bool = False
    steering: bool = False
    images: bool = False
    http_tools: bool = False
    system_prompt: bool = False

    @classmethod
    def read(cls, hello: Json) -> Self:
        agent = table(hello, "agentCapabilities")
        session = table(agent, "sessionCapabilities")
        load = "session/load" if agent.get("loadSession") else None
        return cls(
            agent_name=text_of(table(hello, "agentInfo").get("name")),
            restore="session/resume" if session.get("resume") is not None else load,
            close=session.get("close") is not None,
            steering=bool(table(hello, "_meta", "steering").get("supported")),
            images=bool(table(agent, "promptCapabilities").get("image")),
            http_tools=bool(table(agent, "mcpCapabilities").get("http")),
            system_prompt=session.get("systemPrompt") is not None,
        )


class Receiver(Protocol):
    """A session, as the messages that name it see it."""

    def updated(self, update: Json) -> None: ...

    def asked(self, request_id: RequestId, params: Json) -> None: ...

    def given_form(self, request_id: RequestId, params: Json) -> None: ...

    def withdrawn(self, request_id: RequestId) -> None: ...


class Connection:
    def __init__(
        self,
        process: Process,
        login: str,
        tokens: Callable[[], Iterable[str]],
        lost: Callable[[], None],
    ) -> None:
        """`tokens` gives the secrets that came after the start. `lost` is called once."""
        self.name = process.program.name
        self.rpc = Rpc(process.write, self)
        self.can = Capabilities()
        self.receivers: dict[str, Receiver] = {}
        self.mixed = False
        """It has served several audiences, so no one of them may see its stderr."""
        self._process = process
        self._login = login
        self._tokens = tokens
        self._lost = lost
        self._verdict: str | None = None
        self._reading = asyncio.create_task(self._read())
        self._greeting = asyncio.create_task(self._greet())

    async def ready(self) -> None:
        if failure := await asyncio.shield(self._greeting):
            raise AgentError(failure)

    @property
    def failed_to_start(self) -> bool:
        return (
            self._greeting.done()
            and not self._greeting.cancelled()
            and bool(self._greeting.result())
        )

    async def call(self, method: str, params: Json, timeout: float | None = None) -> Json:
        """A request that should not take long. The agent's own refusal is an `RpcError`."""
        timeout = timeout or CALL_TIMEOUT
        try:
            async with asyncio.timeout(timeout):
                return await self.rpc.request(method, params)
        except TimeoutError:
            message = f"Agent {self.name} did not answer `{method}` within {timeout:g} s."
            raise AgentError(message) from None

    def end(self, verdict: str) -> None:
        """End the process. Open requests fail with the verdict once its whole tree is gone."""
        self._verdict = self._verdict or verdict
        self._process.close_input()
        self._process.end()

    async def ended(self) -> None:
        await asyncio.wait([self._reading, self._greeting])

    def failure(self, error: RpcError | str) -> AgentError:
        """The agent's own report of a failure, fit to show to a person."""
        cause = error if isinstance(error, str) else failures.cause_of(error)
        cause = self._process.program.mask(failures.unwrapped(cause), self._tokens())
        trouble = failures.trouble_of(error)
        name, way_out = WORDS[trouble or "rejected"]
        text = f"Agent {self.name} {name}: {cause[:_LONGEST_CAUSE]}"
        return AgentError(
            f"{text}\n{self._login if trouble == 'login' else way_out}".strip(), trouble
        )

    def notified(self, method: str, params: Json) -> None:
        if method == "session/update":
            if receiver := self.receivers.get(params["sessionId"]):
                receiver.updated(params["update"])
        elif method == "_claude/sdkMessage":
            if receiver := self.receivers.get(params["sessionId"]):
                message = table(params, "message")
                receiver.updated(message | {"sessionUpdate": message.get("subtype")})
        elif method == "$/cancel_request":
            for receiver in self.receivers.values():
                receiver.withdrawn(params["requestId"])

    def requested(self, request_id: RequestId, method: str, params: Json) -> bool:
        if (
            not (is_form := method == "elicitation/create")
            and method != "session/request_permission"
        ):
            return False
        if receiver := self.receivers.get(str(params.get("sessionId"))):
            (receiver.given_form if is_form else receiver.asked)(request_id, params)
        else:
            self.rpc.respond(request_id, FORM_CANCELLED if is_form else CANCELLED)
        return True

    async def _greet(self) -> str | None:
        """Why the agent is unusable, if it is. A spare's failure may never be looked at."""
        try:
            hello = await self.call("initialize", _hello(), START_TIMEOUT)
        except RpcError as error:
            failure = str(self.failure(error))
        except AgentError as error:
            failure = str(error)
        else:
            if (version := hello.get("protocolVersion")) == _VERSION:
                self.can = Capabilities.read(hello)
                return None
            failure = f"Agent {self.name} speaks ACP version {version}, not {_VERSION}."
        self.end(failure)
        return failure

    async def _read(self) -> None:
        try:
            await self.rpc.read(self._process.stdout)
        except ValueError:
            self.end(f"Agent {self.name} sent a message of over {LONGEST_LINE >> 20} MiB.")
        verdict, tokens = self._verdict, list(self._tokens())
        self._lost()
        self._process.end()
        await self._process.wait()
        self.rpc.fail(verdict or self._process.describe_end(tokens, last_words=not self.mixed))
