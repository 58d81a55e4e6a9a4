"""Finding the plan in a request to leave plan mode. Each agent puts it somewhere else. No I/O."""

import re

from laneway.agents.acp.rpc import Json, table, tables, text_of

_GEMINI_REQUEST = "Requesting plan approval for: "
_GEMINI_MODE = re.compile(r"\[MODE_UPDATE\] (\w+)")
_UNSEEN = "The plan is in a file that I haven't been shown. Reply to ask for its text."


class PlanFile:
    """Gemini names only a file. Its text is taken from the edit that wrote it, not from the disk,
    where the agent could have put a link to anything.
    """

    def __init__(self) -> None:
        self._name = self._text = ""

    def note(self, update: Json) -> None:
        if update.get("status") == "completed":
            for item in tables(update.get("content")):
                if item.get("type") == "diff" and "/plans/" in (path := text_of(item.get("path"))):
                    self._name, self._text = path.rpartition("/")[2], text_of(item.get("newText"))

    def filled_in(self, call: Json) -> Json:
        """The request as other agents make it. The model can write a title, but not an id."""
        title = text_of(call.get("title"))
        is_exit = text_of(call.get("toolCallId")).startswith("exit_plan_mode")
        if not (is_exit and title.startswith(_GEMINI_REQUEST)):
            return call
        text = self._text.strip() if title.endswith(f"/{self._name}") else ""
        return call | {"kind": "switch_mode", "rawInput": {"plan": text or _UNSEEN}}


def plan_in(call: Json) -> str:
    """Empty if the request is for anything else."""
    if call.get("kind") != "switch_mode":
        return ""
    texts = (text_of(table(item, "content").get("text")) for item in tables(call.get("content")))
    return (text_of(table(call, "rawInput").get("plan")) or "\n\n".join(texts)).strip()


def announced_mode(update: Json) -> str | None:
    """Gemini reports a change of mode as a piece of its answer."""
    found = _GEMINI_MODE.fullmatch(text_of(table(update, "content").get("text")))
    return found[1] if found else None
