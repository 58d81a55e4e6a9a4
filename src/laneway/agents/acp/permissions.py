"""Answering one session's requests: for a permission, for a plan's approval, and for a form."""

import asyncio
import json
import logging
import shlex
from collections.abc import Callable, Coroutine, Iterator
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from laneway.agents.acp import forms
from laneway.agents.acp.plans import plan_in
from laneway.agents.acp.rpc import Json, RequestId, table, tables, text_of
from laneway.agents.acp.updates import kind_of, relative
from laneway.agents.git import hunks
from laneway.domain import scopes
from laneway.domain.questions import Question
from laneway.domain.work import Permissions, ToolServer
from laneway.ports import Listener

log = logging.getLogger(__name__)

CANCELLED = {"outcome": {"outcome": "cancelled"}}
FORM_CANCELLED = {"action": "cancel"}

# Not `fetch`: a web search runs at the model's provider, where no sandbox holds it.
_LOCAL_KINDS = ("read", "search", "edit", "move", "delete", "execute", "think")


class _Request(NamedTuple):
    asking: asyncio.Task[Json]
    cancelled: Json
    """The response if it is withdrawn."""


class Gate:
    """Every request gets exactly one answer, and never one that outlasts the call."""

    def __init__(
        self,
        policy: Permissions,
        tools: ToolServer | None,
        cwd: str,
        respond: Callable[[RequestId, Json], None],
    ) -> None:
        self.refused = False
        """Something was refused during the latest prompt."""
        self.plan_sent_back = False
        """The latest prompt's plan got feedback, so the next prompt is to revise it."""
        self._policy = policy
        self._tools = tools
        self._cwd = cwd
        self._respond = respond
        self._listener: Listener | None = None
        self._locked = True
        self._restrained = False
        self._open: dict[RequestId, _Request] = {}

    def begin(self, listener: Listener, *, restrained: bool) -> None:
        """While `restrained`, "auto" asks as "ask" does. Approving a plan ends that."""
        self._listener, self._locked, self._restrained = listener, False, restrained
        self.refused = self.plan_sent_back = False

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
        if request := self._open.pop(request_id, None):
            request.asking.cancel()
            self._respond(request_id, request.cancelled)

    def decide(self, request_id: RequestId, call: Json, options: list[Json]) -> None:
        is_plan = bool(plan_in(call))
        if self._locked:
            self._respond(request_id, CANCELLED)
        elif self._needs_no_approval(call) and not (is_plan and self._restrained):
            self._respond(request_id, self._chosen(options, allow=True))
        elif (self._policy == "deny" and not is_plan) or self._listener is None:
            self._respond(request_id, self._chosen(options, allow=False))
        else:
            self._begin(request_id, self._ask(self._listener, call, options), CANCELLED)

    def fill_in(self, request_id: RequestId, params: Json) -> None:
        """A form grants nothing, so it is put to a person whatever the policy."""
        if self._listener is None or params.get("mode", "form") != "form":
            self._respond(request_id, FORM_CANCELLED)
        else:
            self._begin(request_id, _fill_in(self._listener, params), FORM_CANCELLED)

    def _begin(self, id_: RequestId, work: Coroutine[None, None, Json], cancelled: Json) -> None:
        def respond(asking: asyncio.Task[Json]) -> None:
            failure = None if asking.cancelled() else asking.exception()
            if failure:
                log.error("A question could not be put to anyone", exc_info=failure)
            if self._open.pop(id_, None):
                self._respond(id_, cancelled if failure or asking.cancelled() else asking.result())

        self._open[id_] = _Request(asyncio.create_task(work), cancelled)
        self._open[id_].asking.add_done_callback(respond)

    async def _ask(self, listener: Listener, call: Json, options: list[Json]) -> Json:
        try:
            # A diff of a large file takes a while.
            question = await asyncio.to_thread(describe, call, self._cwd)
            answer = await listener.ask(question)
        except Exception:
            log.exception("A permission request could not be put to anyone, so it is refused")
            return self._chosen(options, allow=False)
        if question.form == "plan":
            self._restrained &= not answer.allows
            self.plan_sent_back |= bool(answer.feedback)
        return self._chosen(options, allow=answer.allows)

    def _needs_no_approval(self, call: Json) -> bool:
        if self._policy == "allow" or (self._tools and _server_of(call) == self._tools.name):
            return True
        return self._policy == "auto" and not self._restrained and _stays_inside(call)

    def _chosen(self, options: list[Json], *, allow: bool) -> Json:
        self.refused |= not allow
        # "Always" can reach other lanes, or be written into the agent's own config.
        kind = "allow_once" if allow else "reject_once"
        option = next((o.get("optionId") for o in options if o.get("kind") == kind), None)
        selected = {"outcome": {"outcome": "selected", "optionId": option}}
        return CANCELLED if option is None else selected


async def _fill_in(listener: Listener, params: Json) -> Json:
    fields = forms.fields_of(params)
    content: Json = {}
    if len(fields) > forms.MOST_FIELDS:
        return FORM_CANCELLED
    for field in fields:
        answer = await listener.ask(field.question)
        while not answer.missing and field.content(answer) is None:
            title = f"That has to be a{'n integer' if field.type == 'integer' else ' number'}."
            question = replace(field.question, title=f"{title} {field.question.title}")
            answer = await listener.ask(question)
        if answer.missing == "withdrawn":
            return FORM_CANCELLED
        if answer.missing:
            break
        content |= field.content(answer) or {}
    # A form with no fields is a question of yes or no.
    if not content or content.pop("", True) is False:
        return {"action": "decline"}
    if any(field.required and field.key not in content for field in fields):
        return {"action": "decline"}
    return {"action": "accept", "content": content}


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


def describe(call: Json, cwd: str) -> Question:
    if plan := plan_in(call):
        return Question.plan(relative(plan, cwd))
    kind, raw = kind_of(call), call.get("rawInput")
    title = text_of(call.get("title")) or text_of(call.get("name")) or kind
    command = table(raw).get("command")
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    # Gemini sends no input, and its title is the command.
    if kind == "execute" and _stays_inside(call) and (isinstance(command, str) or not raw):
        line, folder = text_of(command) or title, _other_folder(table(raw), cwd)
        shown = f"cd {shlex.quote(folder)}\n{line}" if folder else line
        return Question.permission(title, kind, shown, "sh", scopes.of_command(line, folder))
    title = relative(title, cwd)
    if diffs := [item for item in tables(call.get("content")) if item.get("type") == "diff"]:
        paths = [relative(text_of(diff.get("path")), cwd) for diff in diffs]
        lines = (line for each in zip(diffs, paths, strict=True) for line in _unified(*each))
        edits = scopes.of_edits(paths) if kind == "edit" and all(paths) else ()
        return Question.permission(title, kind, "\n".join(lines), "diff", edits)
    shown = relative(json.dumps(raw, indent=2, ensure_ascii=False), cwd) if raw else ""
    # With no input to compare, the next call of this title could do anything.
    same = scopes.of_call(title, json.dumps(raw, ensure_ascii=False, sort_keys=True)) if raw else ()
    return Question.permission(title, kind, text_of(shown), "json", same)


def _other_folder(arguments: Json, cwd: str) -> str:
    """Where a command is to run, unless that is the lane's own folder."""
    named = text_of(arguments.get("cwd") or arguments.get("workdir") or arguments.get("dir_path"))
    return "" if PurePath(cwd, named) == PurePath(cwd) else relative(named, cwd)


def _unified(diff: Json, path: str) -> Iterator[str]:
    old, new = (text_of(diff.get(key)) for key in ("oldText", "newText"))
    yield f"--- {'/dev/null' if diff.get('oldText') is None else path}"
    yield f"+++ {path}"
    yield from hunks(old.splitlines(), new.splitlines())
