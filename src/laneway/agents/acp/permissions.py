"""Answering one session's `session/request_permission` requests."""

import asyncio
import difflib
import json
import logging
import shlex
from collections.abc import Callable, Iterator

from laneway.agents.acp.rpc import Json, RequestId, table, tables, text_of
from laneway.agents.acp.updates import kind_of
from laneway.domain import scopes
from laneway.domain.questions import Question
from laneway.domain.work import Permissions, ToolServer
from laneway.ports import Listener

log = logging.getLogger(__name__)

CANCELLED = {"outcome": {"outcome": "cancelled"}}

# Not `fetch`: a web search runs at the model's provider, where no sandbox holds it.
_LOCAL_KINDS = ("read", "search", "edit", "move", "delete", "execute", "think")


class Gate:
    """Every request gets exactly one answer, and never one that outlasts the call."""

    def __init__(
        self,
        policy: Permissions,
        tools: ToolServer | None,
        respond: Callable[[RequestId, Json], None],
    ) -> None:
        self.refused = False
        """Something was refused during the latest prompt."""
        self._policy = policy
        self._tools = tools
        self._respond = respond
        self._listener: Listener | None = None
        self._locked = True
        self._restrained = False
        self._open: dict[RequestId, asyncio.Task[bool]] = {}

    def begin(self, listener: Listener, *, restrained: bool) -> None:
        """While `restrained`, "auto" asks as "ask" does."""
        self._listener, self._locked, self.refused = listener, False, False
        self._restrained = restrained

    def end(self) -> None:
        """Nobody can be asked any more. Background work keeps what needs no asking."""
        self._listener = None
        for request_id in list(self._open):
            self.withdraw(request_id)

    def lock(self) -> None:
        """Grant nothing until the next prompt."""
        self._locked = True
        self.end()

    def withdraw(self, request_id: RequestId) -> None:
        if question := self._open.pop(request_id, None):
            question.cancel()
            self._respond(request_id, CANCELLED)

    def decide(self, request_id: RequestId, call: Json, options: list[Json]) -> None:
        if self._locked:
            self._respond(request_id, CANCELLED)
        elif self._needs_no_approval(call):
            self._answer(request_id, options, allow=True)
        elif self._policy == "deny" or self._listener is None:
            self._answer(request_id, options, allow=False)
        else:
            question = self._open[request_id] = asyncio.create_task(_ask(self._listener, call))

            def answered(_: object) -> None:
                if self._open.pop(request_id, None):
                    allow = not question.cancelled() and question.result()
                    self._answer(request_id, options, allow=allow)

            question.add_done_callback(answered)

    def _needs_no_approval(self, call: Json) -> bool:
        if self._policy == "allow" or (self._tools and _server_of(call) == self._tools.name):
            return True
        return self._policy == "auto" and not self._restrained and _stays_inside(call)

    def _answer(self, request_id: RequestId, options: list[Json], *, allow: bool) -> None:
        self.refused |= not allow
        # "Always" can reach other lanes, or be written into the agent's own config.
        kind = "allow_once" if allow else "reject_once"
        option = next((o.get("optionId") for o in options if o.get("kind") == kind), None)
        selected = {"outcome": {"outcome": "selected", "optionId": option}}
        self._respond(request_id, CANCELLED if option is None else selected)


async def _ask(listener: Listener, call: Json) -> bool:
    try:
        # A diff of a large file takes a while.
        return (await listener.ask(await asyncio.to_thread(describe, call))).allows
    except Exception:
        log.exception("A permission request could not be put to anyone, so it is refused")
        return False


def _stays_inside(call: Json) -> bool:
    """Another server's tool may act anywhere, whatever kind it claims to be."""
    meta = table(call, "_meta")
    is_a_servers = table(meta, "claudeCode", "mcpServer") or _server_of(call) is not None
    return kind_of(call) in _LOCAL_KINDS and not (is_a_servers or meta.get("is_mcp_tool_approval"))


def _server_of(call: Json) -> object:
    """The MCP server that a call goes to, from fields that the model can't write."""
    meta = table(call, "_meta")
    if meta.get("is_mcp_tool_call") is True:  # Codex
        return table(call, "rawInput").get("server")
    # "dynamic" is a server that the client gave, not one of that name in the repository.
    if (claude := table(meta, "claudeCode", "mcpServer")).get("source") == "dynamic":
        return claude.get("name")
    return table(meta, "gemini-cli", "mcp").get("server_name")


def describe(call: Json) -> Question:
    kind, raw = kind_of(call), call.get("rawInput")
    title = text_of(call.get("title")) or text_of(call.get("name")) or kind
    command = table(raw).get("command")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    # Gemini sends no input, and its title is the command.
    if kind == "execute" and (isinstance(command, str) or not raw):
        line = text_of(command) or title
        return Question.permission(title, kind, line, "sh", scopes.of_command(line))
    if diffs := [item for item in tables(call.get("content")) if item.get("type") == "diff"]:
        lines = (line for diff in diffs for line in _unified(diff))
        paths = [text_of(diff.get("path")) for diff in diffs]
        edits = scopes.of_edits(paths) if kind == "edit" and all(paths) else ()
        return Question.permission(title, kind, "\n".join(lines), "diff", edits)
    shown = json.dumps(raw or {}, indent=2, ensure_ascii=False)
    # With no input to compare, the next call of this title could do anything.
    same = scopes.of_call(title, json.dumps(raw, ensure_ascii=False, sort_keys=True)) if raw else ()
    return Question.permission(title, kind, text_of(shown), "json", same)


def _unified(diff: Json) -> Iterator[str]:
    path = text_of(diff.get("path"))
    old, new = (text_of(diff.get(key)) for key in ("oldText", "newText"))
    yield f"--- {'/dev/null' if diff.get('oldText') is None else path}"
    yield f"+++ {path}"
    hunks = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    yield from list(hunks)[2:]
