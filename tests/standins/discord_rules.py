"""What Discord demands of a request, whatever the state of the server."""

import json
import re
import time
from functools import cache

from tests.support import outside

FIXTURES = outside.FOLDER / "discord"

_CODE_OR_ESCAPE = re.compile(r"\\([^\w\s]|_)|(`+).+?\2", re.DOTALL)


class DiscordError(Exception):
    def __init__(self, status, code, message):
        super().__init__(message)
        self.status = status
        self.body = {"code": code, "message": message}


class ViolationError(DiscordError):
    """A refusal that a correct client never earns."""

    def __init__(self, message, status=400, code=50035):
        super().__init__(status, code, message)


class TooFastError(DiscordError):
    def __init__(self, retry_after, *, everywhere=False):
        super().__init__(429, 0, "You are being rate limited.")
        self.body |= {"retry_after": retry_after, "global": everywhere}


class Allowance:
    """`limit` calls at once, and then `limit` in each `period`."""

    def __init__(self, limit, period):
        self._step = period / limit
        self._slack = period - self._step
        self._due = 0

    def spend(self, *, everywhere=False):
        now = time.monotonic()
        if (wait := self._due - self._slack - now) > 0:
            raise TooFastError(wait, everywhere=everywhere)
        self._due = max(self._due, now) + self._step

    def headers(self, bucket):
        used_for = max(0, self._due - time.monotonic())
        remaining = max(0, int((self._slack + self._step - used_for) / self._step))
        reset_after = used_for if remaining else used_for - self._slack
        return {
            "X-RateLimit-Bucket": bucket,
            "X-RateLimit-Remaining": str(remaining),
            "X-RateLimit-Reset-After": f"{reset_after + 0.001:.3f}",
        }


@cache
def _specification():
    path = FIXTURES / "openapi-subset.json"
    return json.loads(path.read_text()) if path.exists() else {"paths": {}}


@cache
def _validator(method, path):
    from jsonschema import Draft202012Validator

    operation = _specification()["paths"].get(path, {}).get(method.lower(), {})
    if "requestBody" not in operation:
        return None
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    return Draft202012Validator({**schema, "components": _specification()["components"]})


def check_schema(method, path, body):
    if validator := _validator(method, path):
        for error in validator.iter_errors(body):
            raise ViolationError(f"{error.json_path}: {error.message[:200]}")


def check_message(body, *, has_file=False):
    """The rules for a post, an edit or an interaction's answer that the schema leaves out."""
    content = body.get("content") or ""
    if len(content) > 2000:
        raise ViolationError(f"content has {len(content)} characters")
    if not content.strip() and not has_file:
        raise ViolationError("Cannot send an empty message", code=50006)
    if (body.get("allowed_mentions") or {}).get("parse") != []:
        raise ViolationError("allowed_mentions lets the text ping people")
    if len(str(body.get("nonce", ""))) > 25:
        raise ViolationError("the nonce has more than 25 characters")
    rows = [row["components"] for row in body.get("components") or ()]
    if len(rows) > 5 or not all(1 <= len(row) <= 5 for row in rows):
        raise ViolationError("a message holds up to 5 rows of 1 to 5 buttons")
    buttons = [button for row in rows for button in row]
    if any(len(button["label"]) > 80 or len(button["custom_id"]) > 100 for button in buttons):
        raise ViolationError("a button's label or custom_id is too long")
    if len({button["custom_id"] for button in buttons}) < len(buttons):
        raise ViolationError("two buttons have the same custom_id")


def check_commands(commands):
    for entry in (entry for command in commands for entry in [command, *command["options"]]):
        if not re.fullmatch(r"[-_a-z0-9]{1,32}", entry["name"]):
            raise ViolationError(f"bad command name {entry['name']!r}")
        if not 1 <= len(entry["description"]) <= 100:
            raise ViolationError(f"bad description for {entry['name']!r}")


def as_read(content):
    """The text with its backslash escapes undone. Code has none."""
    if "\\" not in content:
        return content
    return _CODE_OR_ESCAPE.sub(lambda match: match[1] or match[0], content)


def buttons_of(body):
    rows = body.get("components") or ()
    return {button["label"]: button["custom_id"] for row in rows for button in row["components"]}
