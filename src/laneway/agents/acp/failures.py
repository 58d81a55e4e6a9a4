"""Plain words for the errors that agents report."""

import json
import re

from laneway.agents.acp.rpc import RpcError, table, text_of

_AUTH_CODES = (-32000, 401)
_AUTH_WORDS = re.compile(r"\b401\b|unauthori[sz]ed|api[ _-]?key|authenticat", re.IGNORECASE)


def needs_login(error: RpcError) -> bool:
    return error.code in _AUTH_CODES


def cause_of(error: RpcError) -> str:
    data = table(error.data)
    details = text_of(data.get("details") or data.get("message") or error.data)
    message = text_of(error.message).removeprefix("Internal error").lstrip(": ")
    if details not in message:
        message = f"{message}: {details}" if message else details
    return message or f"error {error.code}"


def sounds_like_login(cause: str) -> bool:
    """Some agents pass on a provider's refusal of the key as an ordinary error."""
    return _AUTH_WORDS.search(cause) is not None


def unwrapped(cause: str) -> str:
    """Replace a provider's JSON error body with the message inside it."""
    before, brace, rest = cause.partition("{")
    try:
        body = json.loads(brace + rest)
    except ValueError:
        return cause.strip()
    message = text_of(table(body, "error").get("message") or body.get("message"))
    return (before + message if message else cause).strip()
