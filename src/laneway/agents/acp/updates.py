"""One turn's `session/update` notifications, as laneway's own updates. No I/O."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast, get_args

from laneway.agents.acp import failures
from laneway.agents.acp.rpc import Json, table, tables, text_of
from laneway.domain.work import Picture, Plan, Retrying, Status, Text, Thought, ToolCall, Update

_STATUSES = get_args(Status)
_MOST_CALLS_KEPT = 1000
_OVER = ("completed", "failed")
# All that a finished call still needs. Its input and output can be large.
_SUMMARY = ("title", "kind", "status")
_LONGEST_STREAMED = 200
_LONGEST_ERROR = 2000
_GEMINI_RETRY = re.compile(r"\[Retry \d+/\d+\]")
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Translator:
    def __init__(self, cwd: str = "", *, of_command: bool = False) -> None:
        self._of_command = of_command
        self._last_piece = ""
        self._cwd = cwd
        self.failure: list[str] | None = None
        """The text of an error that Codex reports in place of an answer."""
        self.last_message = ""
        """Its beginning. Claude says an error as a message, before it reports it."""
        self._calls: dict[str, Json] = {}
        self._message_id: object = None
        self._ending = ""
        """The last two characters of the answer so far."""
        self._new_message = False

    def translate(self, update: Json) -> Iterator[Update]:
        if translated := self._without_pictures(update):
            yield translated
        content = update.get("content")
        if update.get("sessionUpdate") == "agent_message_chunk":
            yield from _pictures_in([table(content)])
        # What a tool reads or fetches is for the agent's own eyes.
        elif isinstance(translated, ToolCall) and translated.kind not in ("read", "fetch"):
            yield from _pictures_in([table(item, "content") for item in tables(content)])
            # Codex passes on an MCP tool's result as it came.
            yield from _pictures_in(tables(table(update, "rawOutput", "result").get("content")))

    def _without_pictures(self, update: Json) -> Update | None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                return self._text(update)
            case "agent_thought_chunk":
                text = _text_in(table(update, "content"))
                return _retrying(text) if _GEMINI_RETRY.match(text) else Thought(text)
            case "api_retry":
                return _retrying(f"{update.get('error_status')} {update.get('error')}")
            case "session_info_update" if error := table(update, "_meta", "codex", "error"):
                return _retrying(str(error)) if error.get("willRetry") else None
            case "tool_call":
                self._new_message = True
                return self._tool_call(update)
            case "tool_call_update":
                return self._tool_call(update)
            case "plan":
                entries = tables(update.get("entries"))
                return Plan(tuple((text_of(e.get("content")), _status(e)) for e in entries))
            case "notice":
                parts = (text_of(update.get(key)) for key in ("title", "description"))
                return Thought(": ".join(filter(None, parts)))
            case "session_info_update" if status := table(update, "_meta", "codex", "threadStatus"):
                if status.get("type") == "systemError":
                    self.failure = self.failure or []
                elif status.get("type") == "active":
                    self.failure = None
        return None

    def end_message(self) -> None:
        self._new_message = True

    def titles(self) -> list[str]:
        return [text_of(call.get("title")) for call in self._calls.values()]

    def known_about(self, call: Json) -> Json:
        """A call's fields, with what earlier updates said of it filled in."""
        given = {key: value for key, value in call.items() if value is not None}
        earlier = self._calls.get(text_of(call.get("toolCallId")), {})
        return earlier | given | {"_meta": table(earlier, "_meta") | table(given, "_meta")}

    def _text(self, update: Json) -> Text | None:
        text = _text_in(table(update, "content"))
        if not text:
            return None
        # Claude sends the whole output of some commands twice.
        if self._of_command and len(text) > _LONGEST_STREAMED and text.strip() == self._last_piece:
            return None
        self._last_piece = text.strip() if self._of_command else ""
        if self.failure is not None:
            self.failure.append(text)
            return None
        if (message_id := update.get("messageId")) not in (None, self._message_id):
            self._message_id, self._new_message = message_id, True
        so_far = "" if self._new_message else self.last_message
        self.last_message = so_far + text[: max(0, _LONGEST_ERROR - len(so_far))]
        if self._new_message and self._ending:
            breaks = len(self._ending) - len(self._ending.rstrip("\n"))
            breaks += len(text) - len(text.lstrip("\n"))
            text = "\n" * (2 - breaks) + text
        self._new_message = False
        self._ending = (self._ending + text[-2:])[-2:]
        return Text(text)

    def _tool_call(self, update: Json) -> ToolCall | None:
        call, call_id = self.known_about(update), text_of(update.get("toolCallId"))
        status = _status(call)
        if status in _OVER:
            call = {key: call.get(key) for key in _SUMMARY}
        self._calls[call_id] = call
        if len(self._calls) > _MOST_CALLS_KEPT:
            del self._calls[next(iter(self._calls))]
        # Without a title, this is news of a call from an earlier turn.
        title = relative(text_of(call.get("title")), self._cwd)
        return ToolCall(call_id, title, kind_of(call), status) if title else None


def relative(text: str, cwd: str) -> str:
    """With the paths inside the working directory as short as they can be."""
    inside = rf"(?<![\w/.~-]){re.escape(cwd)}/(?=[\w.])"
    return re.sub(inside, "", text) if cwd and cwd in text else text


def kind_of(call: Json) -> str:
    # Codex calls every MCP tool `execute`, which would let a rule for one cover the shell.
    if table(call, "_meta").get("is_mcp_tool_call"):
        return "other"
    return text_of(call.get("kind")) or "other"


def _retrying(report: str) -> Retrying:
    trouble = failures.trouble_of(report)
    return Retrying(trouble if trouble and trouble != "rejected" else "outage")


def _pictures_in(blocks: list[Json]) -> Iterator[Picture]:
    for block in blocks:
        if block.get("type") == "image" and block.get("mimeType") in _PICTURES:
            with suppress(ValueError):
                if content := base64.b64decode(text_of(block.get("data"))):
                    yield Picture(block["mimeType"], content)


def _status(entry: Json) -> Status:
    status: Any = entry.get("status")
    return cast(Status, status) if status in _STATUSES else "pending"


def _text_in(block: Json) -> str:
    match block.get("type"):
        case "text":
            return text_of(block.get("text"))
        case "resource_link":
            return text_of(block.get("uri"))
        case "resource":
            return text_of(table(block, "resource").get("text"))
    return ""
